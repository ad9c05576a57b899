// The generator keeps the promises that tests of compiled kernels rely on.
#include "graph/build.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

enum { SEEDS = 200 };

static sw_graph *in_double_precision(const sw_graph *graph) {
    sw_rewrite rewrite = sw_rewrite_begin(graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        sw_node *copy = sw_rewrite_copy(&rewrite, graph->nodes.items[id]);
        if (copy && copy->type.dtype == SW_F32)
            rewrite.image[id] = sw_cast(rewrite.to, copy, SW_F64);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const sw_node *node = graph->outputs.items[i].node;
        rewrite.image[node->id] = sw_cast(rewrite.to, rewrite.image[node->id], node->type.dtype);
    }
    sw_graph *result = NULL;
    assert_ok(sw_rewrite_end(&rewrite, &result));
    return result;
}

static void rounding_hardly_moves_the_outputs(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        sw_arena *arena = sw_arena_create();
        random_graph r = make_random_graph(arena, seed);
        int count = r.graph->outputs.count;
        sw_tensor *single = SW_NEW(arena, sw_tensor, count), *twice = SW_NEW(arena, sw_tensor, count);
        assert_true(count > 0);
        assert_ok(sw_graph_verify(r.graph));
        assert_ok(sw_interpret(arena, r.graph, r.feeds, r.feed_count, single));
        assert_ok(sw_interpret(arena, in_double_precision(r.graph), r.feeds, r.feed_count, twice));
        for (int i = 0; i < count; i++)
            if (!tensors_agree(&single[i], &twice[i], RANDOM_GRAPH_TOLERANCE / 10))
                fail_msg("seed %d, output %d:\n%s", seed, i, sw_graph_print(arena, r.graph));
        sw_arena_destroy(arena);
    }
}

static void every_forward_op_turns_up(void **state) {
    bool seen[SW_OP_COUNT] = {
        [SW_OP_RANDOM] = true, // inside dropout
        [SW_OP_ALL_SUM] = true,     [SW_OP_CONV_INPUT_GRAD] = true, [SW_OP_CONV_WEIGHT_GRAD] = true,
        [SW_OP_POOL_GRAD] = true,   [SW_OP_ATTENTION_GRAD] = true,  [SW_OP_CUSTOM] = true,
        [SW_OP_CUSTOM_GRAD] = true, [SW_OP_CUSTOM_RESULT] = true, // see custom_test.c
    };
    for (int seed = 0; seed < SEEDS; seed++) {
        const sw_graph *graph = make_random_graph(*state, seed).graph;
        for (int id = 0; id < graph->nodes.count; id++)
            seen[graph->nodes.items[id]->op->code] = true;
    }
    for (int code = 0; code < SW_OP_COUNT; code++)
        if (!seen[code])
            fail_msg("no graph has %s", sw_op_of(code)->name);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_hardly_moves_the_outputs),
        arena_test(every_forward_op_turns_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
