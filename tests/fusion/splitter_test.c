// What the expander, the clusterer and the splitter make of small graphs, and that values stay.
#include "graph/autodiff.h"
#include "graph/build.h"
#include "graph/lower.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

static const sw_graph *checked(sw_graph *graph, int opt_level) {
    random_graph fed = with_feeds(graph);
    const sw_graph *fused = fused_at(graph, opt_level);
    assert_true(runs_as_interpreted(test_device(graph->arena, (sw_cpu_options){0}), fused, &fed, 1e-5));
    return fused;
}

static int kernels_at(void **state, const char *text, int opt_level) {
    return count_kernels(checked(parsed(*state, text), opt_level));
}

static int stored_values(const sw_graph *fused) {
    const bool *stored = sw_find_stored(fused, fused->arena);
    int count = 0;
    for (int id = 0; id < fused->nodes.count; id++)
        count += stored[id] && fused->nodes.items[id]->kernel;
    return count;
}

// Adds the gradients of the first `count` nodes, for an incoming gradient that is an input.
static sw_graph *with_backward_pass(sw_graph *graph, int count) {
    sw_node *y = graph->outputs.items[0].node, *gradients[3];
    sw_node *loss = sw_mul(graph, y, sw_input(graph, SW_SPACE_STATE, 0, y->type, "dy"));
    assert_ok(sw_differentiate(graph, loss, graph->nodes.items, count, gradients));
    for (int i = 0; i < count; i++)
        sw_graph_add_output(graph, "gradient", gradients[i]);
    return graph;
}

static const char chain[] = "%x = input : f32[5,17]\n"
                            "%a = gelu %x\n"
                            "%b = softmax %a axes=[1]\n"
                            "%c = mul %b %x\n"
                            "output \"y\" %c\n";

static void level_0_gives_a_kernel_an_op(void **state) {
    assert_int_equal(kernels_at(state, chain, 0), 3);
}

static void level_1_fuses_across_ops(void **state) {
    assert_int_equal(kernels_at(state, chain, 1), 1);
}

static void softmax_is_one_kernel_each_way(void **state) {
    sw_graph *graph = parsed(*state, "%x = input : f32[3,4,129]\n"
                                     "%y = softmax %x axes=[2]\n"
                                     "output \"y\" %y\n");
    const sw_graph *fused = checked(with_backward_pass(graph, 1), 2);
    assert_int_equal(count_kernels(fused), 2);
    assert_int_equal(stored_values(fused), 2);
}

static void layer_norm_is_one_kernel_each_way(void **state) {
    sw_graph *graph = parsed(*state, "%x = input : f32[3,4,36]\n"
                                     "%scale = input space=weight : f32[1,1,36]\n"
                                     "%bias = input space=weight : f32[1,1,36]\n"
                                     "%s = broadcast %scale : f32[3,4,36]\n"
                                     "%b = broadcast %bias : f32[3,4,36]\n"
                                     "%y = layer_norm %x %s %b axes=[2] real=1e-5\n"
                                     "output \"y\" %y\n");
    assert_int_equal(count_kernels(checked(with_backward_pass(graph, 3), 2)), 2);
}

static void a_path_through_a_product_keeps_kernels_apart(void **state) {
    assert_int_equal(kernels_at(state,
                                "%x = input : f32[8,8]\n"
                                "%a = exp %x\n"
                                "%p = matmul %a %a\n"
                                "%t = transpose %p order=[1,0]\n"
                                "%s = softmax %t axes=[1]\n"
                                "%y = add %a %s\n"
                                "output \"y\" %y\n",
                                1),
                     3);
}

static void a_column_sum_ends_its_kernel(void **state) {
    assert_int_equal(kernels_at(state,
                                "%x = input : f32[70,17]\n"
                                "%a = tanh %x\n"
                                "%s = reduce_sum %a axes=[0]\n"
                                "%b = broadcast %s : f32[70,17]\n"
                                "%y = sub %a %b\n"
                                "output \"y\" %y\n",
                                2),
                     2);
}

static void views_cost_no_kernel(void **state) {
    assert_int_equal(kernels_at(state,
                                "%x = input : f32[2,5,12]\n"
                                "%a = neg %x\n"
                                "%heads = reshape %a : f32[2,5,3,4]\n"
                                "%t = transpose %heads order=[0,2,1,3]\n"
                                "%low = slice %t starts=[0,0,0,0] : f32[2,3,5,2]\n"
                                "%high = slice %t starts=[0,0,0,2] : f32[2,3,5,2]\n"
                                "%swapped = concat %high %low axis=3\n"
                                "%awkward = reshape %swapped : f32[8,15]\n"
                                "%y = abs %awkward\n"
                                "output \"y\" %y\n",
                                2),
                     1);
}

static void a_costly_op_is_not_repeated_under_a_broadcast(void **state) {
    assert_int_equal(kernels_at(state,
                                "%x = input : f32[40,17]\n"
                                "%w = input : f32[1,17]\n"
                                "%e = exp %w\n"
                                "%b = broadcast %e : f32[40,17]\n"
                                "%y = mul %x %b\n"
                                "output \"y\" %y\n",
                                2),
                     2);
}

static void a_cheap_producer_is_copied_rather_than_stored(void **state) {
    static const char text[] = "%x = input : f32[9,17]\n"
                               "%bias = input space=weight : f32[1,17]\n"
                               "%b = broadcast %bias : f32[9,17]\n"
                               "%z = add %x %b\n"
                               "%y = gelu %z\n"
                               "output \"y\" %y\n";
    assert_int_equal(stored_values(checked(with_backward_pass(parsed(*state, text), 1), 1)), 3);
    assert_int_equal(stored_values(checked(with_backward_pass(parsed(*state, text), 1), 2)), 2);
}

static void a_product_writes_the_order_that_its_reader_needs(void **state) {
    assert_int_equal(kernels_at(state,
                                "%p = input : f32[2,3,5,5]\n"
                                "%v = input : f32[2,3,5,4]\n"
                                "%w = input : f32[12,7]\n"
                                "%heads = matmul %p %v\n"
                                "%t = transpose %heads order=[0,2,1,3]\n"
                                "%rows = reshape %t : f32[10,12]\n"
                                "%y = matmul %rows %w\n"
                                "%out = transpose %y order=[1,0]\n"
                                "output \"y\" %out\n",
                                0),
                     2);
}

static void pieces_are_written_side_by_side_for_a_product(void **state) {
    assert_int_equal(kernels_at(state,
                                "%x = input : f32[5,4]\n"
                                "%low = neg %x\n"
                                "%high = abs %x\n"
                                "%both = concat %low %high axis=1\n"
                                "%t = transpose %both order=[1,0]\n"
                                "%y = matmul %both %t\n"
                                "output \"y\" %y\n",
                                1),
                     2);
}

// As an unrolled loop cuts its input and joins its outputs, and their gradients do the reverse.
static void no_kernel_chooses_among_many_pieces(void **state) {
    enum { STEPS = 70 };
    sw_graph *graph = sw_graph_create(*state);
    sw_node *x = sw_input(graph, SW_SPACE_DATA, 0, (sw_type){SW_F32, SW_SHAPE(STEPS, 3)}, "x"), *steps[STEPS];
    for (int i = 0; i < STEPS; i++)
        steps[i] = sw_slice_axis(graph, x, 0, STEPS - 1 - i, 1);
    sw_graph_add_output(graph, "y", sw_concat(graph, steps, STEPS, 0));
    const sw_graph *fused = checked(with_backward_pass(graph, 1), 2);
    for (int id = 0; id < fused->nodes.count; id++) {
        assert_false(sw_is(fused->nodes.items[id], SW_OP_PAD));
        assert_in_range(fused->nodes.items[id]->input_count, 0, 8);
    }
}

static void collectives_keep_their_order(void **state) {
    const sw_graph *fused = checked(parsed(*state, "%x = input : f32[4]\n"
                                                   "%a = exp %x\n"
                                                   "%first = all_sum %a rank_group=replicas source=1\n"
                                                   "%second = all_sum %x rank_group=replicas source=2\n"
                                                   "%b = mul %second %x\n"
                                                   "output \"first\" %first\n"
                                                   "output \"b\" %b\n"),
                                    2);
    int kernels[3] = {0};
    for (int id = 0; id < fused->nodes.count; id++)
        kernels[fused->nodes.items[id]->origin.source] = fused->nodes.items[id]->kernel;
    assert_true(kernels[1] > 0 && kernels[1] < kernels[2]);
}

static void empty_tensors_and_bare_outputs_work(void **state) {
    kernels_at(state,
               "%x = input : f32[3,2]\n"
               "%none = input : f32[3,0]\n"
               "%joined = concat %none %x %none axis=1\n"
               "%largest = reduce_max %none axes=[1]\n"
               "%t = transpose %none order=[1,0]\n"
               "%product = matmul %none %t\n"
               "%e = exp %none\n"
               "output \"joined\" %joined\n"
               "output \"largest\" %largest\n"
               "output \"product\" %product\n"
               "output \"e\" %e\n"
               "output \"x\" %x\n"
               "output \"again\" %joined\n",
               2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(level_0_gives_a_kernel_an_op),
        arena_test(level_1_fuses_across_ops),
        arena_test(softmax_is_one_kernel_each_way),
        arena_test(layer_norm_is_one_kernel_each_way),
        arena_test(a_path_through_a_product_keeps_kernels_apart),
        arena_test(a_column_sum_ends_its_kernel),
        arena_test(views_cost_no_kernel),
        arena_test(a_costly_op_is_not_repeated_under_a_broadcast),
        arena_test(a_cheap_producer_is_copied_rather_than_stored),
        arena_test(a_product_writes_the_order_that_its_reader_needs),
        arena_test(pieces_are_written_side_by_side_for_a_product),
        arena_test(no_kernel_chooses_among_many_pieces),
        arena_test(collectives_keep_their_order),
        arena_test(empty_tensors_and_bare_outputs_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
