// Where a file keeps its weights, which of them train, and files that are wrong.
#include "base/numbers.h"
#include "base/random.h"
#include "formats/file.h"
#include "formats/onnx/onnx.h"
#include "graph/verify.h"
#include "tests/support/check.h"
#include "tests/support/models.h"
#include "tests/support/onnx_writer.h"
#include "tests/support/scratch.h"

#include <string.h>

static const float pair[] = {1.5F, -2};
static const sw_shape any = {.rank = -1};

static sw_model *opened(const onnx_file *file) {
    sw_model *model = NULL;
    assert_ok(onnx_open(file, &model));
    return model;
}

static sw_status try_open(const onnx_file *file) {
    return onnx_open(file, &(sw_model *){0});
}

// y = x + w, where w has two elements and the caller adds its data.
static onnx_file with_weight(sw_arena *arena, int type, sw_text data) {
    onnx_file file = onnx_begin(arena, any);
    sw_text tensor = onnx_tensor(arena, "w", type, SW_SHAPE(2));
    sw_text_add_bytes(&tensor, data.chars, data.length);
    onnx_initializer(&file, tensor);
    onnx_nodes(&file, "CastLike w x > v; Add x v > y");
    return file;
}

static void assert_adds(const onnx_file *file, float first, float second) {
    const sw_model *model = opened(file);
    sw_tensor x = {{SW_F32, SW_SHAPE(2)}, (float[]){0, 0}};
    const sw_graph *graph = build_model(file->arena, model, (sw_model_request){.inputs = &x}).graph;
    assert_memory_equal(run_model(file->arena, model, graph, &x, model)->data, ((float[]){first, second}), 8);
}

static void every_type_is_read_from_raw_and_typed_fields(void **state) {
    static const struct {
        int type, field;
        const char *bytes;
        size_t count;
        float first, second;
    } rows[] = {
#define BYTES(text) text, sizeof(text) - 1
        {1, 9, BYTES("\0\0\xC0\x3F\0\0\0\xC0"), 1.5F, -2},
        {1, 4, BYTES("\0\0\xC0\x3F\0\0\0\xC0"), 1.5F, -2},
        {11, 10, BYTES("\0\0\0\0\0\0\xF8\x3F\0\0\0\0\0\0\0\xC0"), 1.5F, -2},
        {10, 9, BYTES("\0\x3E\0\xC0"), 1.5F, -2},
        {10, 5, BYTES("\x80\x7C\x80\x80\x03"), 1.5F, -2},
        {16, 9, BYTES("\xC0\x3F\0\xC0"), 1.5F, -2},
        {2, 5, BYTES("\x01\xFF\x01"), 1, 255},
        {3, 9, BYTES("\x01\xFE"), 1, -2},
        {4, 5, BYTES("\x01\xFF\xFF\x03"), 1, 65535},
        {5, 5, BYTES("\x01\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01"), 1, -2},
        {6, 9, BYTES("\x01\0\0\0\xFE\xFF\xFF\xFF"), 1, -2},
        {7, 7, BYTES("\xAC\x02\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01"), 300, -2},
        {9, 5, BYTES("\x01\0"), 1, 0},
        {12, 11, BYTES("\x01\xAC\x02"), 1, 300},
        {13, 11, BYTES("\x01\xAC\x02"), 1, 300},
    };
    for (int i = 0; i < SW_COUNT(rows); i++) {
        sw_text data = sw_text_in(*state);
        put_bytes(&data, rows[i].field, rows[i].bytes, rows[i].count);
        onnx_file file = with_weight(*state, rows[i].type, data);
        assert_adds(&file, rows[i].first, rows[i].second);
    }
}

static void floats_may_be_packed_in_several_runs(void **state) {
    sw_text data = sw_text_in(*state);
    put_bytes(&data, 4, &pair[0], sizeof(float));
    onnx_file file = with_weight(*state, ONNX_F32, data);
    assert_fails(try_open(&file), SW_INVALID, "tensor 'w'", "4 bytes, expected 8");
    put_bytes(&data, 4, &pair[1], sizeof(float));
    file = with_weight(*state, ONNX_F32, data);
    assert_adds(&file, pair[0], pair[1]);
    file = with_weight(*state, 8, data);
    assert_fails(try_open(&file), SW_INVALID, "tensor 'w'", "element type 8");
}

// data.bin holds three bytes and then the pair.
static onnx_file with_external(sw_arena *arena, const char *location, const char *offset,
                               const char *length) {
    sw_text data = sw_text_in(arena);
    put_entry(&data, 13, "location", location);
    put_entry(&data, 13, "offset", offset);
    if (length)
        put_entry(&data, 13, "length", length);
    put_number(&data, 14, 1);
    onnx_file file = with_weight(arena, ONNX_F32, data);
    sw_bytes parts[] = {{(const unsigned char *)"abc", 3}, {(const unsigned char *)pair, sizeof pair}};
    assert_ok(sw_write_file(sw_path_join(arena, file.folder, "data.bin"), parts, 2));
    return file;
}

static void external_data_is_read_beside_the_model(void **state) {
    onnx_file file = with_external(*state, "data.bin", "3", "8");
    assert_adds(&file, pair[0], pair[1]);
    sw_model *model = NULL;
    assert_ok(onnx_open(&file, &model));
    assert_int_equal(model->data_files.count, 1);
    assert_string_equal(model->data_files.items[0], sw_path_join(*state, file.folder, "data.bin"));
    file = with_external(*state, "./data.bin", "3", NULL);
    assert_adds(&file, pair[0], pair[1]);
}

static void bad_external_data_is_refused(void **state) {
    static const char *const rows[][4] = {
        {"lost.bin", "3", "8", "lost.bin"},
        {"data.bin", "4", "8", "cut off"},
        {"data.bin", "3", "4", "expected 8"},
        {"data.bin", "-1", "8", "offset is '-1'"},
        {"data.bin", "3", "8x", "length is '8x'"},
        {"/data.bin", "3", "8", "inside the model's folder"},
        {"../data.bin", "3", "8", "inside the model"},
        {"a/../../data.bin", "3", "8", "inside the model"},
    };
    for (int i = 0; i < SW_COUNT(rows); i++) {
        onnx_file file = with_external(*state, rows[i][0], rows[i][1], rows[i][2]);
        assert_fails(try_open(&file), SW_INVALID, "model.onnx", "tensor 'w'", rows[i][3]);
    }
}

static const char *role_of(const sw_model *model, const char *name) {
    int index = weight_index(model, name);
    if (index < 0)
        return "constant";
    const sw_weight *weight = &model->weights.items[index];
    return weight->trains ? "parameter" : weight->is_statistic ? "statistic" : "buffer";
}

static onnx_file with_many_uses(sw_arena *arena) {
    onnx_file file = onnx_begin(arena, any);
    static const char *const vectors[] = {"scale", "bias", "mean", "variance", "table"};
    static const char *const scalars[] = {"temperature", "onnx::Mul_7", "ratio"};
    for (int i = 0; i < SW_COUNT(vectors); i++)
        onnx_floats(&file, vectors[i], SW_SHAPE(2), pair);
    for (int i = 0; i < SW_COUNT(scalars); i++)
        onnx_floats(&file, scalars[i], (sw_shape){0}, pair);
    onnx_input(&file, "scale", ONNX_F32, SW_SHAPE(2));
    onnx_nodes(&file, "Identity variance > alias; BatchNormalization x scale bias mean alias > a;"
                      "Sum a table temperature onnx::Mul_7 > b; Dropout b ratio > y");
    return file;
}

static void without_marks_use_decides_what_trains(void **state) {
    onnx_file file = with_many_uses(*state);
    const sw_model *model = opened(&file);
    assert_int_equal(model->inputs.count, 1);
    assert_string_equal(role_of(model, "scale"), "parameter");
    assert_string_equal(role_of(model, "table"), "parameter");
    assert_string_equal(role_of(model, "temperature"), "parameter");
    assert_string_equal(role_of(model, "mean"), "statistic");
    assert_string_equal(role_of(model, "variance"), "statistic");
    assert_string_equal(role_of(model, "onnx::Mul_7"), "constant");
    assert_string_equal(role_of(model, "ratio"), "constant");
    file.producer = "another";
    assert_string_equal(role_of(opened(&file), "temperature"), "constant");
}

static void marks_decide_what_trains(void **state) {
    onnx_file file = with_many_uses(*state);
    onnx_mark(&file, "scale", "PARAMETER");
    onnx_mark(&file, "table", "BUFFER");
    onnx_mark(&file, "mean", "BUFFER");
    onnx_mark(&file, "bias", "CONSTANT_TENSOR");
    const sw_model *model = opened(&file);
    assert_string_equal(role_of(model, "scale"), "parameter");
    assert_string_equal(role_of(model, "table"), "buffer");
    assert_string_equal(role_of(model, "mean"), "statistic");
    assert_string_equal(role_of(model, "bias"), "constant");
    assert_string_equal(role_of(model, "temperature"), "constant");
}

static void a_merged_statistic_cannot_be_updated(void **state) {
    onnx_file file = with_many_uses(*state);
    const sw_model *model = opened(&file);
    sw_model_request request = {&(sw_tensor){.type = {SW_F32, SW_SHAPE(3, 2)}}, true, SW_NORM_TRAIN};
    assert_fails(model->build(model, *state, &request, &(sw_forward){0}), SW_INVALID, "'alias'", "frozen");
}

static void unsupported_ops_are_listed_together(void **state) {
    onnx_file file = onnx_begin(*state, any);
    onnx_nodes(&file, "Wobble x > a; Relu a > b; ImageDecoder b > c; Wobble c > y");
    assert_fails(try_open(&file), SW_INVALID,
                 "model.onnx: unsupported ops Wobble (node 'a'), ImageDecoder (node 'c');", "docs/ops.md");
}

static void malformed_graphs_are_refused_at_open(void **state) {
    static const char *const rows[][2] = {
        {"Add x > y", "1 inputs, expected at least 2"},
        {"Relu x x > y", "2 inputs, expected at most 1"},
        {"Add x _ > y", "input 1 is left out"},
        {"Concat x _ > y axis=0", "input 1 is left out"},
        {"Relu x; Relu x > y", "no outputs"},
        {"Add x b > a; Relu a > b; Relu b > y", "reads 'b'"},
        {"Relu x > y; Relu x > y", "'y' is defined twice"},
        {"Relu x > a", "output 'y'"},
        {"Relu x > y alpha=0.5", "alpha:float is not supported"},
        {"Softmax x > y axis=1.0", "axis:float is not supported, expected one of axis:int"},
    };
    for (int i = 0; i < SW_COUNT(rows); i++) {
        onnx_file file = onnx_begin(*state, any);
        onnx_nodes(&file, rows[i][0]);
        assert_fails(try_open(&file), SW_INVALID, "model.onnx", rows[i][1]);
    }
}

static void an_old_opset_is_refused(void **state) {
    onnx_file file = onnx_begin(*state, any);
    onnx_nodes(&file, "Relu x > y");
    file.opset = 5;
    assert_fails(try_open(&file), SW_INVALID, "opset is 5", "opset_version=20");
}

static sw_status build_for(const onnx_file *file, sw_type type) {
    const sw_model *model = opened(file);
    return model->build(model, file->arena, &(sw_model_request){.inputs = &(sw_tensor){.type = type}},
                        &(sw_forward){0});
}

static void inputs_are_checked_against_the_ports(void **state) {
    onnx_file file = onnx_begin(*state, SW_SHAPE(SW_FREE_EXTENT, 3));
    onnx_nodes(&file, "Relu x > y");
    assert_ok(build_for(&file, (sw_type){SW_F64, SW_SHAPE(5, 3)}));
    assert_fails(build_for(&file, (sw_type){SW_F32, SW_SHAPE(5, 4)}), SW_INVALID, "'x' is f32[5,4]",
                 "f32[any,3]");
    assert_fails(build_for(&file, (sw_type){SW_F32, SW_SHAPE(5)}), SW_INVALID, "f32[any,3]");
    assert_fails(build_for(&file, (sw_type){SW_I64, SW_SHAPE(5, 3)}), SW_INVALID, "i64[5,3]");
    file = onnx_begin(*state, SW_SHAPE(7, 3));
    onnx_nodes(&file, "Relu x > y");
    assert_fails(build_for(&file, (sw_type){SW_F32, SW_SHAPE(5, 3)}), SW_INVALID, "batch of 5", "at 7",
                 "dynamic_shapes", "optimize=False");
}

// Opens the bytes and builds the graph for the resnet case's input.
static sw_status import_bytes(const char *path, sw_bytes bytes) {
    assert_ok(sw_write_file(path, &bytes, 1));
    sw_arena *arena = sw_arena_create();
    sw_tensor x[] = {{.type = {SW_F32, SW_SHAPE(2, 3, 13, 13)}}};
    sw_model *model = NULL;
    sw_forward forward = {0};
    sw_status status = sw_onnx_open(arena, path, &model);
    if (!status && model->inputs.count <= SW_COUNT(x))
        status = model->build(model, arena, &(sw_model_request){x, true, SW_NORM_TRAIN}, &forward);
    if (!status && forward.graph)
        assert_ok(sw_graph_verify(forward.graph));
    sw_arena_destroy(arena);
    return status;
}

static void a_file_cut_anywhere_is_refused(void **state) {
    const char *path = "cut.onnx";
    sw_bytes whole = {0};
    assert_ok(sw_map_file(*state, case_path(*state, "resnet", "model.onnx"), &whole));
    assert_ok(import_bytes(path, whole));
    for (size_t size = 0; size < whole.size; size += size < 40 || size + 450 > whole.size ? 1 : 401)
        assert_fails(import_bytes(path, (sw_bytes){whole.data, size}), SW_INVALID, "cut.onnx", "cut off");
    assert_fails(sw_onnx_open(*state, case_path(*state, "mlp", "x.npy"), &(sw_model *){0}), SW_INVALID,
                 "no ONNX");
    assert_fails(sw_onnx_open(*state, case_path(*state, "mlp", "job.yaml"), &(sw_model *){0}), SW_INVALID,
                 "no ONNX");
}

static void a_damaged_file_is_refused_or_gives_a_sound_graph(void **state) {
    enum { NODE_BYTES = 4000 }; // the nodes come before the weights
    const char *path = "damaged.onnx";
    sw_bytes whole = {0};
    assert_ok(sw_map_file(*state, case_path(*state, "resnet", "model.onnx"), &whole));
    unsigned char *bytes = sw_arena_copy(*state, whole.data, whole.size);
    for (uint64_t trial = 0; trial < 400; trial++) {
        size_t position = sw_random_bits(1, trial) % NODE_BYTES;
        bytes[position] ^= 1U << sw_random_bits(2, trial) % 8;
        sw_status status = import_bytes(path, (sw_bytes){bytes, whole.size});
        if (status)
            assert_fails(status, SW_INVALID, "damaged.onnx");
        bytes[position] = whole.data[position];
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_is_read_from_raw_and_typed_fields),
        scratch_test(floats_may_be_packed_in_several_runs),
        scratch_test(external_data_is_read_beside_the_model),
        scratch_test(bad_external_data_is_refused),
        scratch_test(without_marks_use_decides_what_trains),
        scratch_test(marks_decide_what_trains),
        scratch_test(a_merged_statistic_cannot_be_updated),
        scratch_test(unsupported_ops_are_listed_together),
        scratch_test(malformed_graphs_are_refused_at_open),
        scratch_test(an_old_opset_is_refused),
        scratch_test(inputs_are_checked_against_the_ports),
        scratch_test(a_file_cut_anywhere_is_refused),
        scratch_test(a_damaged_file_is_refused_or_gives_a_sound_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
