// Runs of narrow layers become one kernel each way, with the values that the layers give apart.
#include "graph/autodiff.h"
#include "graph/build.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

enum { ROWS = 4099, WIDTH = 64, LAYERS = 3 };

typedef sw_node *between_layers(sw_graph *g, sw_node *x);

static sw_node *next_input(sw_graph *g, sw_nodes *inputs, sw_shape shape) {
    SW_PUSH(g->arena, inputs, sw_input(g, SW_SPACE_DATA, inputs->count, (sw_type){SW_F32, shape}, NULL));
    return inputs->items[inputs->count - 1];
}

static sw_graph *network(sw_arena *arena, int64_t rows, between_layers *between) {
    const int64_t widths[LAYERS + 1] = {3, WIDTH, WIDTH + 1, 2};
    sw_graph *g = sw_graph_create(arena);
    sw_nodes inputs = {0};
    sw_node *x = next_input(g, &inputs, SW_SHAPE(rows, widths[0])), *gradients[2 * LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        sw_node *weight = sw_swap_last_axes(g, next_input(g, &inputs, SW_SHAPE(widths[i + 1], widths[i])));
        x = sw_matmul(g, i ? between(g, x) : x, weight);
        x = sw_add(g, x, next_input(g, &inputs, SW_SHAPE(widths[i + 1])));
    }
    sw_node *loss = sw_scale(g, sw_sum_all(g, sw_mul(g, x, x)), 1.0 / ROWS / WIDTH);
    sw_graph_add_output(g, "loss", loss);
    assert_ok(sw_differentiate(g, loss, inputs.items + 1, 2 * LAYERS, gradients));
    for (int i = 0; i < 2 * LAYERS; i++)
        sw_graph_add_output(g, "gradient", gradients[i]);
    return g;
}

static int count_joined(sw_arena *arena, int64_t rows, between_layers *between) {
    random_graph fed = with_feeds(network(arena, rows, between));
    const sw_graph *apart = fused_at(fed.graph, 2),
                   *joined = after_pass(sw_pass_depth_first, apart, &test_target);
    for (int threads = 1; threads <= 3; threads += 2)
        assert_true(runs_as_interpreted(test_device(arena, (sw_cpu_options){.share.threads = threads}),
                                        joined, &fed, 2e-5));
    const sw_program *program = program_of(joined, &fed);
    int long_kernels = 0;
    for (int i = 0; i < program->actions.count; i++)
        long_kernels +=
            program->actions.items[i].kernel && program->actions.items[i].kernel->stages.count >= 2 * LAYERS;
    return long_kernels;
}

static sw_node *squashed(sw_graph *g, sw_node *x) {
    return sw_unary(g, SW_OP_TANH, x);
}

static sw_node *softened(sw_graph *g, sw_node *x) {
    return sw_softmax(g, x, SW_AXIS(1));
}

static sw_node *centred(sw_graph *g, sw_node *x) {
    return sw_sub(g, squashed(g, x), sw_mean(g, squashed(g, x), SW_AXIS(0)));
}

static sw_node *reversed(sw_graph *g, sw_node *x) {
    const sw_shape *shape = &x->type.shape;
    return squashed(g, sw_slice(g, x, SW_SHAPE(shape->dims[0] - 1, 0), SW_SHAPE(-1, 1), *shape));
}

static void layers_that_keep_rows_apart_join(void **state) {
    assert_int_equal(count_joined(*state, ROWS, squashed), 2);
    assert_int_equal(count_joined(*state, ROWS, softened), 2);
}

static void rows_that_mix_end_a_run(void **state) {
    assert_int_equal(count_joined(*state, ROWS, centred), 0);
    assert_int_equal(count_joined(*state, ROWS, reversed), 0);
}

static void a_batch_that_fits_the_cache_stays_apart(void **state) {
    assert_int_equal(count_joined(*state, 500, squashed), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {arena_test(layers_that_keep_rows_apart_join),
                                       arena_test(rows_that_mix_end_a_run),
                                       arena_test(a_batch_that_fits_the_cache_stays_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
