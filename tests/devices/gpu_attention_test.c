// Attention on the GPU, generated and by cuDNN, against the unfused graph.
// gpu: stand-in
#include "graph/attention.h"
#include "graph/precision.h"
#include "tests/support/attention_forms.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"
#include "tests/support/gpu.h"

#include <float.h>
#include <math.h>

// bf16 has 8 bits, so a weight that rounds the other way moves a result by about the first. cuDNN rounds its
// output too, and its backward pass sums that over a head's features.
static const double BF16_TOLERANCE = 1.0 / 128, CUDNN_TOLERANCE = 1.0 / 32;

static sw_graph *matched(sw_arena *arena, attention_form f) {
    return after_pass(sw_pass_attention, attention_graph(arena, f), &test_target);
}

static gpu_census check_form(sw_device *device, attention_form f, sw_dtype dtype) {
    sw_arena *arena = sw_arena_create();
    sw_graph *graph = with_attention_gradients(matched(arena, f));
    if (dtype != SW_F32)
        assert_ok(sw_narrow_products(graph, dtype, &graph));
    random_graph expected =
        with_feeds(dtype == SW_F32 ? with_attention_gradients(attention_graph(arena, f)) : graph);
    const sw_graph *fused = fused_on(&device->target, graph, 2);
    gpu_census census = census_of(arena, program_of(fused, &expected), &device->target);
    double tolerance = dtype == SW_F32 ? 1e-5 : census.attentions ? CUDNN_TOLERANCE : BF16_TOLERANCE;
    if (!runs_as_interpreted(device, fused, &expected, tolerance))
        fail_msg("features %d in %s", f.features, sw_dtype_name(dtype));
    sw_arena_destroy(arena);
    return census;
}

// One pass forward and two backward, which keep only a few numbers for each query.
static void check_generated(sw_device *device, attention_form f, sw_dtype dtype) {
    gpu_census census = check_form(device, f, dtype);
    assert_int_equal(census.tiled_products, 3);
    assert_int_equal(census.products + census.attentions, 0);
}

static void each_form_agrees(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){0});
    for (int feature = 1; feature <= CONSTANT_CAUSAL; feature *= 2)
        check_generated(device, (attention_form){feature, 17, 19, 6}, SW_F32);
    check_generated(device, (attention_form){2 * EXPORTED_SCALE - 1, 19, 19, 6}, SW_F32);
    check_generated(device, (attention_form){PADDED, 1, 129, 6}, SW_F32);
    check_generated(device, (attention_form){CAUSAL, 1, 1, 6}, SW_F32);
    check_generated(device, (attention_form){TRAINED_BIAS, 9, 1, 1}, SW_F32);
}

static void blocks_and_tiles_add_up(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){0});
    check_generated(device, (attention_form){CONSTANT_CAUSAL | GROUPED | DROPOUT, 131, 129, 8}, SW_F32);
    check_generated(device, (attention_form){CONSTANT_CAUSAL, 40, 150, 5}, SW_F32);
    check_generated(device, (attention_form){CONSTANT_CAUSAL | TRAINED_BIAS, 70, 70, 4}, SW_F32);
    check_generated(device, (attention_form){EXPORTED_SCALE, 64, 64, 128}, SW_F32);
}

static void tensor_cores_agree(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){0});
    check_generated(device, (attention_form){CONSTANT_CAUSAL | DROPOUT, 128, 128, 32}, SW_BF16);
    check_generated(device, (attention_form){PADDED | GROUPED, 37, 75, 20}, SW_BF16);
    check_generated(device, (attention_form){PADDED, 20, 33, 128}, SW_BF16);
}

// With one tile and one store of its sums, a compiler is tempted to move a product into that store's branch.
static void tensor_cores_get_whole_warps(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){0});
    check_generated(device, (attention_form){PADDED, 4, 16, 8}, SW_BF16);
    check_generated(device, (attention_form){PADDED, 1, 1, 2}, SW_BF16);
}

static void plain_attention_in_bf16_goes_to_cudnn(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){.any_order = true});
    const attention_form forms[] = {{CONSTANT_CAUSAL | NAN_FILTER, 128, 128, 64},
                                    {EXPORTED_SCALE, 72, 136, 16},
                                    {CONSTANT_CAUSAL | FLAT_HEADS, 65, 65, 8}};
    for (const attention_form *f = forms; f < forms + 3; f++) {
        gpu_census census = check_form(device, *f, SW_BF16);
        assert_int_equal(census.attentions, 3);
        assert_int_equal(census.tiled_products, 0);
    }
}

// A row that is masked throughout, or has an infinite score, gives NaN, and spoils no other row.
static void infinite_scores_act_as_they_do_unfused(void **state) {
    sw_device *device = test_gpu_device(*state, (sw_cuda_options){0});
    const attention_form f = {TRAINED_BIAS, 20, 40, 4};
    random_graph expected = with_feeds(attention_graph(*state, f));
    sw_tensor *bias = &expected.feeds[expected.feed_count - 1].tensor;
    for (int64_t key = 0; key < f.keys; key++) {
        sw_tensor_set_real(bias, key, -INFINITY);
        sw_tensor_set_real(bias, f.keys + key, key == 37 ? 0 : -INFINITY);
        sw_tensor_set_real(bias, 2 * f.keys + key, -FLT_MAX);
    }
    sw_tensor_set_real(bias, 3 * f.keys + 5, INFINITY);
    sw_tensor_set_real(bias, 4 * f.keys + 39, NAN);
    const sw_graph *fused = fused_on(&device->target, matched(*state, f), 2);
    assert_int_equal(census_of(*state, program_of(fused, &expected), &device->target).tiled_products, 1);
    assert_true(runs_as_interpreted(device, fused, &expected, 1e-5));
}

static void a_head_too_wide_for_registers_runs_stage_by_stage(void **state) {
    gpu_census census = check_form(test_gpu_device(*state, (sw_cuda_options){0}),
                                   (attention_form){CAUSAL, 9, 11, 136}, SW_F32);
    assert_int_equal(census.tiled_products, 0);
    assert_int_equal(census.products, 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(each_form_agrees),
        arena_test(blocks_and_tiles_add_up),
        arena_test(tensor_cores_agree),
        arena_test(tensor_cores_get_whole_warps),
        arena_test(plain_attention_in_bf16_goes_to_cudnn),
        arena_test(infinite_scores_act_as_they_do_unfused),
        arena_test(a_head_too_wide_for_registers_runs_stage_by_stage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
