// Models past protobuf's limit, with the limit lowered.
#include "formats/onnx/onnx.h"
#include "formats/onnx/write.h"
#include "formats/safetensors.h"
#include "models/builtin.h"
#include "tests/support/models.h"
#include "tests/support/scratch.h"

#include <string.h>

enum { SEED = 7 };

static size_t size_of(sw_arena *arena, const char *path) {
    sw_bytes bytes;
    assert_ok(sw_map_file(arena, path, &bytes));
    return bytes.size;
}

static void save_values(sw_arena *arena, const sw_model *model) {
    sw_named_tensors tensors = {0};
    for (int i = 0; i < model->weights.count; i++)
        if (sw_is_saved(&model->weights.items[i]))
            SW_PUSH(arena, &tensors,
                    (sw_named_tensor){model->weights.items[i].name, weight_values(arena, model, i, SEED)});
    assert_ok(sw_safetensors_write("weights.safetensors", tensors.items, tensors.count));
}

static sw_model *rewritten(sw_arena *arena, const sw_model *model, const char *path, size_t most_bytes) {
    sw_model *result = NULL;
    assert_ok(sw_onnx_write(model, "weights.safetensors", path, most_bytes));
    assert_ok(sw_onnx_open(arena, path, &result));
    assert_true(result->weights.count > 0);
    for (int i = 0; i < result->weights.count; i++) {
        sw_tensor found = weight_values(arena, result, i, 0);
        sw_tensor wanted =
            weight_values(arena, model, weight_index(model, result->weights.items[i].name), SEED);
        assert_memory_equal(found.data, wanted.data, sw_type_bytes(&wanted.type));
    }
    return result;
}

static void large_tensors_leave_a_file_that_is_too_large(void **state) {
    sw_builtin_spec spec = {SW_BUILTIN_LLAMA, .vocab = 500, .length = 64, .width = 32,
                            .heads = 2,       .hidden = 24, .depth = 1};
    sw_model *builtin = NULL;
    assert_ok(sw_builtin_model(*state, &spec, &builtin));
    save_values(*state, builtin);
    const sw_model *whole = rewritten(*state, builtin, "whole.onnx", SW_ONNX_MOST_BYTES);
    size_t bytes = size_of(*state, "whole.onnx");
    assert_int_equal(whole->data_files.count, 0);
    assert_int_equal(rewritten(*state, builtin, "fits.onnx", bytes)->data_files.count, 0);

    const sw_model *split = rewritten(*state, builtin, "split.onnx", bytes - 1);
    assert_true(split->data_files.count == 1 && strstr(split->data_files.items[0], "split.onnx.data"));
    assert_true(size_of(*state, "split.onnx") < bytes / 4);
    assert_int_equal(rewritten(*state, split, "joined.onnx", SW_ONNX_MOST_BYTES)->data_files.count, 0);
    assert_int_equal(size_of(*state, "joined.onnx"), bytes);
    const sw_model *moved = rewritten(*state, split, "moved.onnx", 0);
    assert_true(moved->data_files.count == 1 && strstr(moved->data_files.items[0], "moved.onnx.data"));
}

int main(void) {
    const struct CMUnitTest tests[] = {scratch_test(large_tensors_leave_a_file_that_is_too_large)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
