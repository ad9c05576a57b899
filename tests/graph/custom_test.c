// A custom op against the same arithmetic in primitives.
#include "graph/custom.h"

#include "base/numbers.h"
#include "graph/autodiff.h"
#include "graph/build.h"
#include "graph/shard.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"
#include "tests/support/gradients.h"

#include <string.h>

enum { ROWS = 7, WIDTH = 3 };

// (x [rows, width], w [width]) -> (x * w, the sums of x's rows)
static int forward(int count, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream,
                   void *extra) {
    if (count != 4 || ndims[1] != 1 || strcmp(dtypes[0], "float32") != 0 || stream || extra)
        return 1;
    const float *x = params[0], *w = params[1];
    float *scaled = params[2], *sums = params[3];
    for (int64_t i = 0; i < shapes[0][0] * WIDTH; i++) {
        scaled[i] = x[i] * w[i % WIDTH];
        sums[i / WIDTH] += x[i];
    }
    return shapes[3][0] != shapes[0][0];
}

static int backward(int count, void **params, int *ndims, int64_t **shapes, const char **dtypes, void *stream,
                    void *extra) {
    (void)ndims, (void)dtypes, (void)stream, (void)extra;
    const float *x = params[0], *w = params[1], *of_scaled = params[4], *of_sums = params[5];
    float *dx = params[6], *dw = params[7];
    for (int64_t i = 0; i < shapes[0][0] * WIDTH; i++) {
        dx[i] = of_scaled[i] * w[i % WIDTH] + of_sums[i / WIDTH];
        dw[i % WIDTH] += of_scaled[i] * x[i];
    }
    return count != 8;
}

static const sw_custom_op batched = {
    "Pair", {NULL, "forward", "backward"}, .function = forward, .gradient = backward, .batched = 1};

// With no op, in primitives. The op's operand is a transposed view, which it cannot read in place.
static sw_graph *network(sw_arena *arena, const sw_custom_op *op) {
    sw_graph *g = sw_graph_create(arena);
    sw_node *data = sw_input(g, SW_SPACE_DATA, 0, (sw_type){SW_F32, SW_SHAPE(ROWS, WIDTH)}, "x");
    sw_node *w = sw_input(g, SW_SPACE_WEIGHT, 0, (sw_type){SW_F32, SW_SHAPE(WIDTH)}, "w");
    sw_node *x = sw_swap_last_axes(g, sw_unary(g, SW_OP_TANH, sw_swap_last_axes(g, data)));
    sw_node *operands[] = {x, w}, *results[] = {sw_mul(g, x, w), sw_sum(g, x, SW_AXIS(1))};
    if (op)
        sw_build_custom(g, op, &(sw_nodes){operands, .count = 2},
                        (sw_type[]){results[0]->type, results[1]->type}, 2, results);
    sw_graph_add_output(g, "y", sw_mul(g, sw_unary(g, SW_OP_SIN, results[0]), results[1]));
    assert_ok(sw_graph_take_error(g));
    sw_graph_prune(g);
    return g;
}

static void values_and_gradients_are_those_of_primitives(void **state) {
    sw_custom_op whole = batched;
    whole.batched = 0;
    const sw_custom_op *ops[] = {&batched, &whole};
    sw_device *device = test_device(*state, (sw_cpu_options){0});
    random_graph plain = with_feeds(add_gradients(network(*state, NULL), false));
    for (int i = 0; i < SW_COUNT(ops); i++) {
        const sw_graph *custom = add_gradients(network(*state, ops[i]), false);
        assert_true(same_values_on(custom, &plain, 1e-6));
        for (int level = 0; level <= 3; level++)
            assert_true(runs_as_interpreted(device, fused_on(&device->target, custom, level), &plain, 1e-5));
    }
}

static void a_batched_op_runs_on_a_share(void **state) {
    sw_graph *custom = NULL, *plain = NULL;
    assert_ok(sw_shard(network(*state, &batched), (sw_share){ROWS, 2, 3}, &custom));
    assert_ok(sw_shard(network(*state, NULL), (sw_share){ROWS, 2, 3}, &plain));
    assert_true(same_values(add_gradients(custom, false), add_gradients(plain, false), 1e-6));
}

static void any_other_op_mixes_samples(void **state) {
    sw_custom_op whole = batched;
    whole.batched = 0;
    const sw_node *mixer = NULL;
    assert_ok(sw_find_sample_mixer(network(*state, &whole), ROWS, &mixer));
    assert_true(mixer && sw_is(mixer, SW_OP_CUSTOM));
}

static void a_missing_gradient_is_named(void **state) {
    sw_custom_op blind = batched;
    blind.cpu.gradient = NULL;
    sw_graph *g = network(*state, &blind);
    sw_node *gradient = NULL;
    assert_fails(sw_differentiate(g, sw_sum_all(g, g->outputs.items[0].node), g->nodes.items, 1, &gradient),
                 SW_INVALID, "model.custom_ops.Pair.gradient");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(values_and_gradients_are_those_of_primitives),
        arena_test(a_batched_op_runs_on_a_share),
        arena_test(any_other_op_mixes_samples),
        arena_test(a_missing_gradient_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
