#include "base/numbers.h"
#include "tests/support/scratch.h"
#include "train/data.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TYPE(dtype, ...) ((sw_type){(dtype), SW_SHAPE(__VA_ARGS__)})
enum { ANY = SW_FREE_EXTENT };
static const sw_data_needs ten_classes = {.target = {SW_I64, {0}}, .classes = 10};

// Element i is i, modulo `period`.
static void save_counting(sw_arena *arena, const char *path, sw_type type, int period) {
    double *values = SW_NEW(arena, double, sw_shape_size(&type.shape));
    for (int i = 0; i < sw_shape_size(&type.shape); i++)
        values[i] = i % period;
    save_npy(path, type, values);
}

// Sample i is the number i, with the label i % 10.
static void save_numbered(sw_arena *arena, int samples) {
    save_counting(arena, "x.npy", TYPE(SW_F32, samples, 1), samples);
    save_counting(arena, "y.npy", TYPE(SW_I64, samples), 10);
}

// For a model whose one input "x" has that type. The overrides are separated by semicolons.
static sw_status try_open(sw_arena *arena, sw_type input, const sw_data_needs *needs, const char *overrides,
                          sw_data **data) {
    SW_VEC(const char *) list = {0};
    char *rest = sw_arena_string(arena, overrides);
    while (rest && *rest)
        SW_PUSH(arena, &list, strsep(&rest, ";"));
    sw_job *job = SW_NEW(arena, sw_job, 1);
    sw_model *model = SW_NEW(arena, sw_model, 1);
    model->name = "m.onnx";
    SW_PUSH(arena, &model->inputs, (sw_port){"x", input});
    save_text("job.yaml", "model: {file: m.onnx}\ndata:\n  inputs: {x: x.npy}\n  target: y.npy\ntrain: "
                          "{epochs: 2, batch: 4}\n");
    assert_ok(sw_job_load(arena, "job.yaml", list.items, list.count, job));
    SW_TRY(sw_data_open(arena, job, model, data));
    SW_TRY(sw_data_expect(*data, needs));
    return sw_data_check(*data, 0, 1);
}

static sw_data *open_data(sw_arena *arena, sw_type input, const sw_data_needs *needs, const char *overrides) {
    sw_data *data = NULL;
    assert_ok(try_open(arena, input, needs, overrides, &data));
    return data;
}

static sw_data *open_numbered(sw_arena *arena, const char *overrides) {
    return open_data(arena, TYPE(SW_F32, ANY, 1), &ten_classes, overrides);
}

typedef struct {
    sw_tensor x, y;
} filled;

// The whole batch, filled in that many shares.
static filled fill(sw_arena *arena, const sw_data *data, sw_batch batch, int shares) {
    filled all;
    assert_ok(sw_tensor_create(arena, sw_data_input_type(data, 0, batch.size), &all.x));
    assert_ok(sw_tensor_create(arena, sw_data_target_type(data, batch.size), &all.y));
    for (int share = 0; share < shares; share++) {
        int64_t first = sw_part_start(batch.size, shares, share),
                end = sw_part_start(batch.size, shares, share + 1);
        void *x = (char *)all.x.data + sw_type_bytes(&all.x.type) * first / batch.size;
        void *y = (char *)all.y.data + sw_type_bytes(&all.y.type) * first / batch.size;
        sw_data_fill(data, &batch, first, end - first, &x, y);
    }
    return all;
}

static bool same(sw_tensor a, sw_tensor b) {
    return sw_type_equal(&a.type, &b.type) && !memcmp(a.data, b.data, sw_type_bytes(&a.type));
}

// Counts each numbered sample of the batch, and checks that it kept its label.
static void tally(sw_arena *arena, const sw_data *data, sw_batch batch, int *counts) {
    filled got = fill(arena, data, batch, 1);
    for (int64_t i = 0; i < batch.size; i++) {
        assert_int_equal(sw_tensor_integer(&got.y, i), sw_tensor_integer(&got.x, i) % 10);
        counts[sw_tensor_integer(&got.x, i)]++;
    }
}

static void batches_end_short(void **state) {
    save_numbered(*state, 10);
    sw_data *data = open_numbered(*state, "data.shuffle=false");
    assert_true(sw_data_steps_per_epoch(data) == 3 && sw_data_total_steps(data) == 6 &&
                !sw_data_eval_batches(data));
    assert_memory_equal(fill(*state, data, sw_data_train_batch(data, 4), 3).x.data, ((float[]){4, 5, 6, 7}),
                        16);
    sw_batch last = sw_data_train_batch(data, 5);
    assert_true(last.epoch == 1 && last.start == 8 && last.size == 2);

    data = open_numbered(*state, "data.drop_last=true;train.steps=9");
    assert_true(sw_data_steps_per_epoch(data) == 2 && sw_data_total_steps(data) == 9);
    assert_int_equal(sw_data_train_batch(data, 2).size, 4);
    assert_int_equal(sw_data_train_batch(open_numbered(*state, "train.batch=11"), 1).size, 10);
    assert_fails(
        try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, "train.batch=11;data.drop_last=true", &data),
        SW_INVALID, "train.batch: found 11", "10 training samples");
}

static void the_seed_and_the_epoch_alone_decide_the_order(void **state) {
    save_numbered(*state, 1000);
    sw_data *data = open_numbered(*state, "train.batch=1000"),
            *halves = open_numbered(*state, "train.batch=500");
    sw_tensor order = fill(*state, data, sw_data_train_batch(data, 1), 1).x;
    assert_true(same(order, fill(*state, data, sw_data_train_batch(data, 1), 3).x));
    assert_memory_equal((float *)order.data + 500,
                        fill(*state, halves, sw_data_train_batch(halves, 3), 1).x.data, 2000);
    assert_false(same(order, fill(*state, data, sw_data_train_batch(data, 0), 1).x));
    data = open_numbered(*state, "train.batch=1000;train.seed=1");
    assert_false(same(order, fill(*state, data, sw_data_train_batch(data, 1), 1).x));
}

static void held_out_samples_never_train(void **state) {
    save_numbered(*state, 103);
    sw_data *data = open_numbered(*state, "data.eval.fraction=0.2");
    int trained[103] = {0}, evaluated[103] = {0};
    assert_true(sw_data_train_samples(data) == 82 && sw_data_eval_samples(data) == 21);
    for (int64_t step = 0; step < sw_data_total_steps(data); step++)
        tally(*state, data, sw_data_train_batch(data, step), trained);
    for (int64_t i = 0; i < sw_data_eval_batches(data); i++)
        tally(*state, data, sw_data_eval_batch(data, i), evaluated);
    for (int i = 0; i < 103; i++)
        assert_true((trained[i] == 2 && !evaluated[i]) || (!trained[i] && evaluated[i] == 1));

    sw_data *other = open_numbered(*state, "data.eval.fraction=0.2;train.seed=1");
    sw_batch first = sw_data_eval_batch(data, 0);
    assert_false(same(fill(*state, data, first, 1).x, fill(*state, other, first, 1).x));
    assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, "data.eval.fraction=0.001", &data),
                 SW_INVALID, "data.eval.fraction", "none to evaluate");
}

static void evaluation_files_are_read_in_order_and_checked(void **state) {
    const char *overrides = "data.eval={inputs: {x: ex.npy}, target: ey.npy}";
    save_numbered(*state, 10);
    save_counting(*state, "ex.npy", TYPE(SW_F64, 6), 6);
    save_counting(*state, "ey.npy", TYPE(SW_U8, 6), 6);
    sw_data *data = open_numbered(*state, overrides);
    assert_int_equal(sw_data_eval_batches(data), 2);
    assert_memory_equal(fill(*state, data, sw_data_eval_batch(data, 1), 1).x.data, ((float[]){4, 5}), 8);
    save_npy("ey.npy", TYPE(SW_U8, 6), (double[]){0, 0, 0, 0, 0, 10});
    assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, overrides, &data), SW_INVALID,
                 "ey.npy: sample 5");
}

// Rows of every length take their own way through the gathering.
static void every_type_converts(void **state) {
    const int lengths[] = {1, 2, 4, 7, 5000};
    const sw_dtype wanted[] = {SW_F32, SW_F64, SW_I64};
    for (sw_dtype dtype = 0; dtype < SW_BOOL; dtype++)
        for (int i = 0; i < SW_COUNT(lengths) * 4 && dtype != SW_BF16; i++) {
            int length = lengths[i / 4], divide = i % 4 == 3 || i % 4 == 1 ? 255 : 1;
            save_counting(*state, "x.npy", TYPE(dtype, 6, length), 101);
            save_counting(*state, "y.npy", TYPE(dtype, 6), 6);
            sw_data *data = open_data(*state, TYPE(wanted[i % 4 % 3], ANY, length), &ten_classes,
                                      sw_arena_format(*state, "data.inputs.x.divide=%d", divide));
            filled got = fill(*state, data, sw_data_train_batch(data, 0), 1);
            for (int element = 0; element < 4 * length; element++) {
                int64_t stored =
                    (sw_tensor_integer(&got.y, element / length) * length + element % length) % 101;
                assert_true((float)sw_tensor_real(&got.x, element) == (float)stored / (float)divide);
            }
        }
}

static void only_unambiguous_shapes_fit(void **state) {
    const struct {
        sw_shape found, port;
        const char *result; // the fitted shape, or part of the message
    } cases[] = {
        {SW_SHAPE(2, 3, 4), SW_SHAPE(ANY, 12), "[5,12]"},
        {SW_SHAPE(2, 3, 4), SW_SHAPE(ANY, 1, 3, 4), "[5,1,3,4]"},
        {SW_SHAPE(2, 3, 4, 1), SW_SHAPE(7, 1, 3, 4), "[5,1,3,4]"},
        {SW_SHAPE(2, 3, 4), SW_SHAPE(ANY, 1, ANY, ANY), "[5,1,3,4]"},
        {SW_SHAPE(2, 1, 4), SW_SHAPE(ANY, ANY, 4), "[5,1,4]"},
        {SW_SHAPE(2, 3, 4), {.rank = -1}, "[5,3,4]"},
        {SW_SHAPE(2), SW_SHAPE(ANY, 1), "[5,1]"},
        {SW_SHAPE(2, 4, 3), SW_SHAPE(ANY, 3, 4),
         "samples of [4,3], expected samples of [3,4]; the sizes agree"},
        {SW_SHAPE(2, 12), SW_SHAPE(ANY, 3, 4), "transpose or reshape"},
        {SW_SHAPE(2, 3, 5), SW_SHAPE(ANY, ANY, 4), "expected samples of [?,4]"},
        {SW_SHAPE(2, 3, 4), SW_SHAPE(ANY, ANY), "expected samples of [?]"},
        {SW_SHAPE(0, 4), SW_SHAPE(ANY, 4), "at least one sample"},
        {{0}, SW_SHAPE(ANY, 1), "at least one sample"},
    };
    save_counting(*state, "y.npy", TYPE(SW_I64, 2, 1), 2);
    for (int i = 0; i < SW_COUNT(cases); i++) {
        sw_data *data = NULL;
        save_counting(*state, "x.npy", (sw_type){SW_F32, cases[i].found}, 9);
        sw_status status = try_open(*state, (sw_type){SW_F32, cases[i].port}, &ten_classes, "", &data);
        if (cases[i].result[0] != '[') {
            assert_fails(status, SW_INVALID, "job.yaml:3: data.inputs.x: ", "x.npy: ", cases[i].result);
            continue;
        }
        assert_ok(status);
        sw_type type = sw_data_input_type(data, 0, 5);
        assert_string_equal(sw_shape_text(&type.shape).chars, cases[i].result);
    }
}

static void files_must_match_the_model_and_each_other(void **state) {
    const char *const cases[][2] = {
        {"data.inputs={X: x.npy}", "m.onnx has no input 'X', only 'x'"},
        {"data.inputs.z=x.npy", "data.inputs.z: m.onnx has no input 'z'"},
        {"data.target=absent.npy", "absent.npy: cannot read"},
        {"data.target=short.npy", "short.npy has 9 samples, expected 10 as in"},
        {"data.target=hot.npy", "argmax of one-hot labels"},
        {"data.target.scale=2", "cannot be scaled"},
    };
    sw_data *data = NULL;
    save_numbered(*state, 10);
    save_counting(*state, "short.npy", TYPE(SW_I64, 9), 9);
    save_counting(*state, "hot.npy", TYPE(SW_F32, 10, 10), 2);
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, cases[i][0], &data), SW_INVALID,
                     cases[i][1]);

    sw_job job;
    sw_model model = {.name = "m.onnx",
                      .inputs = {(sw_port[]){{"x", TYPE(SW_F32, ANY)}, {"mask", TYPE(SW_I64, ANY)}}, 2, 2}};
    assert_ok(sw_job_load(*state, "job.yaml", NULL, 0, &job));
    assert_fails(sw_data_open(*state, &job, &model, &data), SW_INVALID,
                 "job.yaml:3: ", "no file feeds the input 'mask'");
}

static void bad_values_name_their_sample(void **state) {
    const struct {
        sw_dtype dtype;
        double label;
        const char *message;
    } cases[] = {{SW_I64, 10, "sample 2 has the label 10, expected one from 0 to 9"},
                 {SW_I8, -1, "sample 2 has the label -1"},
                 {SW_U64, 0x1p63, "label 9223372036854775808"},
                 {SW_F32, 1.5, "sample 2 is 1.5, expected a whole number"},
                 {SW_F64, INFINITY, "label inf"},
                 {SW_F64, NAN, "is nan"}};
    sw_data *data = NULL;
    save_numbered(*state, 4);
    for (int i = 0; i < SW_COUNT(cases); i++) {
        save_npy("y.npy", TYPE(cases[i].dtype, 4), (double[]){9, -100, cases[i].label, 0});
        assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, "", &data), SW_INVALID,
                     "y.npy: ", cases[i].message);
        for (int part = 0; part < 5; part++)
            if (part != 2)
                assert_ok(sw_data_check(data, part, 5));
        assert_fails(sw_data_check(data, 2, 5), SW_INVALID, cases[i].message);
    }
    sw_data_needs needs = ten_classes;
    needs.input_bounds = (int64_t[]){700};
    save_numbered(*state, 4);
    save_counting(*state, "x.npy", TYPE(SW_I32, 4, 300), 1200);
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, 300), &needs, "", &data), SW_INVALID,
                 "x.npy: sample 2, element 100, is 700, expected a value from 0 to 699");
    assert_fails(try_open(*state, TYPE(SW_U8, ANY, 300), &ten_classes, "", &data), SW_INVALID, "is 256",
                 "0 to 255");
}

static void ignored_labels_do_not_count(void **state) {
    const int lengths[] = {1, 300, 2500};
    save_numbered(*state, 9);
    for (int i = 0; i < SW_COUNT(lengths); i++) {
        save_counting(*state, "y.npy", TYPE(SW_I32, 9, lengths[i]), 7);
        sw_data_needs needs = {.target = TYPE(SW_I64, lengths[i]), .classes = 7};
        sw_data *data = open_data(*state, TYPE(SW_F32, ANY, 1), &needs, "loss.ignore_index=3;train.batch=8");
        for (int step = 0; step < 4; step++) {
            sw_batch batch = sw_data_train_batch(data, step);
            sw_tensor labels = fill(*state, data, batch, 1).y;
            int64_t valid = 0;
            for (int64_t element = 0; element < batch.size * lengths[i]; element++)
                valid += sw_tensor_integer(&labels, element) != 3;
            assert_int_equal(sw_data_valid_targets(data, &batch), valid);
        }
    }
    sw_data *data =
        open_data(*state, TYPE(SW_F32, ANY, 1), &(sw_data_needs){.target = TYPE(SW_F32, 2500)}, "loss=mse");
    sw_batch batch = sw_data_train_batch(data, 0);
    assert_int_equal(sw_data_valid_targets(data, &batch), 4 * 2500);
}

static void synthetic_data_suits_the_model(void **state) {
    sw_data_needs needs = {.target = TYPE(SW_F32, 50), .input_bounds = (int64_t[]){7}};
    const char *overrides = "data.synthetic=true;loss=mse;train.batch=200;data.samples=200";
    sw_data *data = open_data(*state, TYPE(SW_I32, ANY, 50), &needs, overrides);
    sw_batch batch = sw_data_train_batch(data, 0);
    filled got = fill(*state, data, batch, 1);
    double sum = 0, squares = 0;
    unsigned tokens = 0;
    for (int i = 0; i < 10000; i++) {
        tokens |= 1U << sw_tensor_integer(&got.x, i);
        sum += sw_tensor_real(&got.y, i);
        squares += pow(sw_tensor_real(&got.y, i), 2);
    }
    assert_true(tokens == 127 && fabs(sum / 10000) < 0.05 && fabs(squares / 10000 - 1) < 0.05);
    assert_true(same(got.y, fill(*state, data, batch, 3).y));

    data = open_data(*state, TYPE(SW_I32, ANY, 50), &needs,
                     sw_arena_format(*state, "%s;data.shuffle=no", overrides));
    sw_tensor in_order = fill(*state, data, batch, 1).y; // a sample is the same wherever it stands
    assert_non_null(memmem(in_order.data, sw_type_bytes(&in_order.type), got.y.data, 50 * sizeof(float)));
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, ANY), &needs, overrides, &data), SW_INVALID,
                 "data.synthetic", "'x'");
}

static void shards_join_in_natural_order(void **state) {
    assert_ok(sw_make_directories("[set]"));
    const struct {
        const char *path;
        int first, rows;
    } shards[] = {
        {"[set]/x1.npy", 0, 3}, {"[set]/x2.npy", 3, 0}, {"[set]/x10.npy", 3, 2}, {"last.npy", 5, 4}};
    save_numbered(*state, 9);
    for (int i = 0; i < SW_COUNT(shards); i++)
        save_npy(shards[i].path, TYPE(SW_F32, shards[i].rows, 1),
                 (double[]){0, 1, 2, 3, 4, 5, 6, 7, 8} + shards[i].first);
    for (int shuffles = 0; shuffles < 2; shuffles++) {
        const char *order = sw_arena_format(*state, "train.batch=9;data.shuffle=%s", shuffles ? "on" : "off");
        sw_data *whole = open_numbered(*state, order),
                *joined = open_numbered(
                    *state, sw_arena_format(*state, "%s;data.inputs.x=['[[]set]/x*.npy', last.npy]", order));
        sw_batch batch = sw_data_train_batch(whole, 1);
        assert_true(same(fill(*state, whole, batch, 1).x, fill(*state, joined, batch, 2).x));
    }
    const char *const refused[][2] = {{"data.inputs.x=[last.npy, y.npy]", "y.npy: found i64[9], but "},
                                      {"data.inputs.x=none*.npy", "none*.npy: cannot read"},
                                      {"data.target=[a.npy, b.npy]", "b.npy: sample 1 has the label 10"}};
    sw_data *data = NULL;
    save_counting(*state, "a.npy", TYPE(SW_U8, 7), 9);
    save_npy("b.npy", TYPE(SW_U8, 2), (double[]){0, 10});
    for (int i = 0; i < SW_COUNT(refused); i++)
        assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &ten_classes, refused[i][0], &data), SW_INVALID,
                     refused[i][1]);
}

static void a_corpus_is_cut_into_samples_and_their_successors(void **state) {
    sw_data_needs needs = {.target = TYPE(SW_I64, 3), .classes = 256, .input_bounds = (int64_t[]){256}};
    const char *overrides =
        "data={tokens: [a.txt, b.txt, c.txt], length: 3, shuffle: no, eval: {tokens: c.txt}}";
    save_text("a.txt", "abcdefghi");
    save_text("b.txt", "jkl");
    save_text("c.txt", "mnop");
    sw_data *data = open_data(*state, TYPE(SW_I64, ANY, ANY), &needs, overrides);
    assert_true(sw_data_train_samples(data) == 3 && sw_data_eval_samples(data) == 1);
    filled got = fill(*state, data, sw_data_train_batch(data, 0), 2);
    for (int i = 0; i < 9; i++) {
        assert_int_equal(sw_tensor_integer(&got.x, i), "abcdefmno"[i]);
        assert_int_equal(sw_tensor_integer(&got.y, i), "bcdefgnop"[i]);
    }
    assert_int_equal(
        sw_data_train_samples(open_data(*state, TYPE(SW_I32, ANY, 3), &needs, "data.tokens=a.txt")), 2);
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, 4), &needs, overrides, &data), SW_INVALID,
                 "takes 4 tokens");
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, ANY), &needs, "data.tokens=a.txt", &data), SW_INVALID,
                 "set data.length");
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, 3), &needs, "data.tokens=b.txt", &data), SW_INVALID,
                 "b.txt: found fewer than the 4 tokens");
    needs.classes = 'p';
    assert_fails(try_open(*state, TYPE(SW_I64, ANY, 3), &needs, overrides, &data), SW_INVALID,
                 "c.txt: sample 0, element 2, has the label 112");
}

static void a_corpus_also_gives_a_mask_and_positions(void **state) {
    sw_type port = TYPE(SW_I64, ANY, ANY);
    sw_port ports[] = {
        {"attention_mask", port}, {"input_ids", port}, {"position_ids", port}, {"other", port}};
    sw_model model = {.name = "m.onnx", .inputs = {ports, 3, 4}};
    sw_job job;
    sw_data *data = NULL;
    save_text("a.txt", "abcde");
    save_text(
        "job.yaml",
        "{model: {file: m}, data: {tokens: a.txt, length: 2, shuffle: no}, train: {steps: 1, batch: 2}}");
    assert_ok(sw_job_load(*state, "job.yaml", NULL, 0, &job));
    assert_ok(sw_data_open(*state, &job, &model, &data));
    assert_ok(sw_data_expect(data, &(sw_data_needs){.target = TYPE(SW_I64, 2), .classes = 256}));
    int64_t values[3][4];
    sw_batch batch = sw_data_train_batch(data, 0);
    sw_data_fill(data, &batch, 0, 2, (void *[]){values[0], values[1], values[2]}, NULL);
    assert_memory_equal(values, ((int64_t[]){1, 1, 1, 1, 'a', 'b', 'c', 'd', 0, 1, 0, 1}), sizeof values);
    model.inputs.count = 4;
    assert_fails(sw_data_open(*state, &job, &model, &data), SW_INVALID, "cannot feed the input 'other'");
}

static long resident_kib(void) {
    long pages = 0;
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    assert_true(file && fgets(line, sizeof line, file) && !fclose(file));
    pages = strtol(strchr(line, ' '), NULL, 10);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

// A sparse file of 1 GiB, each of whose samples starts with its label.
static void large_data_streams(void **state) {
    enum { SAMPLES = 2048, LENGTH = 1 << 17, ROW_BYTES = 4 * LENGTH };
    struct stat header;
    save_counting(*state, "y.npy", TYPE(SW_I64, SAMPLES), 10);
    save_raw_npy("x.npy", 1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2048, 131072)}", "", 0);
    int file = open("x.npy", O_WRONLY);
    assert_true(!fstat(file, &header) && !ftruncate(file, header.st_size + (off_t)SAMPLES * ROW_BYTES));
    for (int i = 0; i < SAMPLES; i++)
        assert_int_equal(pwrite(file, &(float){(float)(i % 10)}, 4, header.st_size + (off_t)i * ROW_BYTES),
                         4);
    sw_data *data = open_data(*state, TYPE(SW_F32, ANY, LENGTH), &ten_classes, "");
    float *x = SW_NEW(*state, float, 4 * LENGTH);
    int64_t y[4];
    long before = resident_kib();
    sw_batch batch;
    for (int step = 0; step < 100; step++) { // 200 MiB
        batch = sw_data_train_batch(data, step);
        sw_data_fill(data, &batch, 0, 4, (void *[]){x}, y);
        for (int i = 0; i < 4; i++)
            assert_true(x[i * LENGTH] == (float)y[i]);
    }
    assert_true(resident_kib() - before < 16 << 10);
    assert_ok(sw_data_failure(data));
    assert_true(!ftruncate(file, header.st_size) && !close(file));
    sw_data_fill(data, &batch, 0, 4, (void *[]){x}, y);
    assert_fails(sw_data_failure(data), SW_FAILED, "x.npy: ", "became shorter");
}

static void probabilities_lie_from_0_to_1(void **state) {
    const sw_data_needs needs = {.target = TYPE(SW_F32, 1), .is_probability = true};
    sw_data *data = NULL;
    save_numbered(*state, 4);
    assert_fails(try_open(*state, TYPE(SW_F32, ANY, 1), &needs, "", &data), SW_INVALID,
                 "sample 2 is 2, but binary");
    open_data(*state, TYPE(SW_F32, ANY, 1), &needs, "data.target.divide=3");
    data = open_data(*state, TYPE(SW_F32, ANY, 1), &needs, "data.synthetic=true;train.batch=50");
    sw_tensor targets = fill(*state, data, sw_data_train_batch(data, 0), 1).y;
    for (int i = 0; i < 50; i++)
        assert_true(sw_tensor_real(&targets, i) > 0 && sw_tensor_real(&targets, i) < 1);
}

// Row i has the number 1e9 + i * i, a constant, and one of three labels. Shard b.csv has the last two.
static void save_tables(void) {
    save_text("a.csv", "n,c,kind\n1000000000,7,oak\n1000000001,7,elm\n1000000004,7,oak\n1000000009,7,elm\n");
    save_text("b.csv", "KIND;C;N\nash;7;1000000016\noak;7;1000000025\n");
}

static const char tables[] =
    "data.inputs.x={file: [a.csv, b.csv], columns: [n, c], standardize: true};"
    "data.target={file: [a.csv, b.csv], columns: kind};data.shuffle=no;train.batch=6";

static void statistics_are_of_the_training_samples(void **state) {
    save_tables();
    sw_data *data = open_data(*state, TYPE(SW_F32, ANY, 2), &ten_classes,
                              sw_arena_format(*state, "%s;data.eval.fraction=0.34", tables));
    sw_tensor x = fill(*state, data, sw_data_train_batch(data, 0), 2).x;
    double sum = 0, squares = 0;
    for (int i = 0; i < 4; i++) {
        sum += sw_tensor_real(&x, 2 * i);
        squares += pow(sw_tensor_real(&x, 2 * i), 2);
        assert_true(sw_tensor_real(&x, 2 * i + 1) == 0);
    }
    assert_true(sw_data_train_samples(data) == 4 && fabs(sum) < 1e-6 && fabs(squares - 4) < 1e-5);
}

static void labels_are_sorted_over_all_shards_and_recorded(void **state) {
    sw_preparations read;
    save_tables();
    sw_data *data = open_data(*state, TYPE(SW_F32, ANY, 2), &ten_classes, tables);
    sw_batch batch = sw_data_train_batch(data, 0);
    assert_memory_equal(fill(*state, data, batch, 1).y.data, ((int64_t[]){2, 1, 2, 1, 0, 2}), 48);
    assert_ok(sw_data_write_preparations(data, "p.json"));
    assert_ok(sw_preparations_read(*state, "p.json", &read));
    assert_string_equal(sw_find_preparation(&read, NULL)->labels.items[0], "ash");
    assert_true(fabs(sw_find_preparation(&read, "x")->mean[0] - (1e9 + 55.0 / 6)) < 1e-6);
    data = open_data(*state, TYPE(SW_F32, ANY, 2), &ten_classes,
                     sw_arena_format(*state, "%s;data.target.labels=[oak, fir, elm, ash]", tables));
    assert_memory_equal(fill(*state, data, batch, 1).y.data, ((int64_t[]){0, 2, 0, 2, 3, 0}), 48);
    save_text("p.json", "{\"version\": 1, \"inputs\": {\"x\": {\"mean\": [1, 2], \"std\": [1]}}}");
    assert_fails(sw_preparations_read(*state, "p.json", &read), SW_INVALID, "p.json: ", "alike in length");
}

static void a_preparation_that_cannot_apply_is_refused(void **state) {
    const char *const cases[][2] = {
        {"data.target.labels=[oak, elm]", "b.csv: line 2: column 'KIND' has 'ash'"},
        {"data.target.labels=[a, b, c, d, e, f, g, h, oak, elm, ash]", "at most the model's 10 classes"},
        {"data.target.standardize=true", "cannot be scaled"},
        {"data.inputs.x.columns=kind", "found 3 text labels ('ash', 'elm', 'oak'), expected numbers"},
        {"data.inputs.x.file=x.npy", "columns and decimal are for CSV"},
        {"data.inputs.x=a.csv", "columns: [NAME"},
        {"data.inputs.x={file: nan.npy, standardize: true};data.target=y.npy",
         "element 1 of some sample is NaN"},
        {"data.eval={inputs: {x: {file: a.csv, divide: 2}}, target: a.csv}", "remove scale and divide"},
        {"data.eval={inputs: {x: x.npy}, target: a.csv}", "expected 2 values each"},
        {"data.eval={inputs: {x: a.csv}, target: {file: a.csv, labels: [oak, elm]}}", "labels differ"},
        {"data.eval={inputs: {x: a.csv}, target: {file: a.csv, standardize: true}}", "was not standardized"},
    };
    sw_data *data = NULL;
    save_tables();
    save_numbered(*state, 2);
    save_npy("nan.npy", TYPE(SW_F32, 2, 2), (double[]){0, NAN, 0, 0});
    for (int i = 0; i < SW_COUNT(cases); i++)
        assert_fails(try_open(*state, TYPE(SW_F32, ANY, ANY), &ten_classes,
                              sw_arena_format(*state, "%s;%s", tables, cases[i][0]), &data),
                     SW_INVALID, cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(batches_end_short),
        scratch_test(the_seed_and_the_epoch_alone_decide_the_order),
        scratch_test(held_out_samples_never_train),
        scratch_test(evaluation_files_are_read_in_order_and_checked),
        scratch_test(every_type_converts),
        scratch_test(only_unambiguous_shapes_fit),
        scratch_test(files_must_match_the_model_and_each_other),
        scratch_test(bad_values_name_their_sample),
        scratch_test(ignored_labels_do_not_count),
        scratch_test(synthetic_data_suits_the_model),
        scratch_test(shards_join_in_natural_order),
        scratch_test(a_corpus_is_cut_into_samples_and_their_successors),
        scratch_test(a_corpus_also_gives_a_mask_and_positions),
        scratch_test(large_data_streams),
        scratch_test(statistics_are_of_the_training_samples),
        scratch_test(labels_are_sorted_over_all_shards_and_recorded),
        scratch_test(a_preparation_that_cannot_apply_is_refused),
        scratch_test(probabilities_lie_from_0_to_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
