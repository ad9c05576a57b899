// Attention in the forms that models write: each becomes one kernel each way, with the unfused values.
#include "base/numbers.h"
#include "graph/attention.h"
#include "tests/support/attention_forms.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

enum { DEPTH = 6 };

static int count_tiled_kernels(const sw_program *program) {
    int count = 0;
    for (int i = 0; i < program->actions.count; i++)
        count += program->actions.items[i].kernel && program->actions.items[i].kernel->stages.count >= 3;
    return count;
}

static void check_form(sw_device *device, attention_form f) {
    sw_arena *arena = sw_arena_create();
    sw_graph *matched = after_pass(sw_pass_attention, attention_graph(arena, f), &test_target);
    assert_int_equal(count_ops(matched, "attention"), 1);
    assert_int_equal(
        count_ops(matched, "matmul") + count_ops(matched, "softmax") + count_ops(matched, "dropout"), 0);
    random_graph unfused = with_feeds(with_attention_gradients(attention_graph(arena, f)));
    const sw_graph *fused = fused_at(with_attention_gradients(matched), 2);
    assert_int_equal(count_tiled_kernels(program_of(fused, &unfused)), 2);
    if (!runs_as_interpreted(device, fused, &unfused, 1e-5))
        fail_msg("features %d", f.features);
    sw_arena_destroy(arena);
}

static void each_form_is_one_kernel_each_way(void **state) {
    sw_device *device = test_device(*state, (sw_cpu_options){0});
    for (int feature_bit = 1; feature_bit <= EXPORTED_SCALE; feature_bit *= 2)
        check_form(device, (attention_form){feature_bit, 17, 19, DEPTH});
    check_form(device, (attention_form){2 * EXPORTED_SCALE - 1, 19, 19, DEPTH});
    check_form(device, (attention_form){CAUSAL, 1, 1, DEPTH});
    check_form(device, (attention_form){PADDED, 1, 129, DEPTH});
}

// A small cache makes several blocks of queries, the last one short.
static void blocks_of_queries_add_up(void **state) {
    sw_device *device = test_device(*state, (sw_cpu_options){.share = {.threads = 3, .cache_bytes = 4096}});
    check_form(device,
               (attention_form){CAUSAL | PADDED | GROUPED | DROPOUT | EXPORTED_SCALE, 131, 129, DEPTH});
    check_form(device, (attention_form){TRAINED_BIAS | FLAT_HEADS, 101, 17, DEPTH});
}

static int count_causal_kernels(sw_arena *arena, attention_form f) {
    random_graph fed = with_feeds(
        with_attention_gradients(after_pass(sw_pass_attention, attention_graph(arena, f), &test_target)));
    const sw_program *program = program_of(fused_at(fed.graph, 2), &fed);
    int count = 0;
    for (int i = 0; i < program->actions.count; i++)
        count +=
            program->actions.items[i].kernel && program->actions.items[i].kernel->stages.items[0].key_loop;
    return count;
}

// With 5 threads the 8 matrices' sums are cut into legs. A trained bias's gradient is stored for every score.
static void causal_tiles_stop_after_their_queries(void **state) {
    const attention_form forms[] = {{CAUSAL, 150, 150, DEPTH},
                                    {CONSTANT_CAUSAL | DROPOUT | NAN_FILTER, 101, 131, DEPTH},
                                    {CAUSAL | PADDED | FLAT_HEADS, 131, 70, DEPTH},
                                    {CAUSAL | GROUPED, 1, 40, DEPTH},
                                    {CAUSAL | TRAINED_BIAS, 100, 100, DEPTH}};
    for (int i = 0; i < SW_COUNT(forms); i++) {
        check_form(test_device(*state, (sw_cpu_options){.share.threads = 5, .vector_bytes = 16 << i % 3}),
                   forms[i]);
        assert_int_equal(count_causal_kernels(*state, forms[i]), forms[i].features & TRAINED_BIAS ? 0 : 2);
    }
}

static int facts_of(sw_arena *arena, int features) {
    const sw_graph *graph = after_pass(
        sw_pass_attention, attention_graph(arena, (attention_form){features, 5, 7, 6}), &test_target);
    double scale = 0;
    int facts = sw_find_attention_facts(graph->outputs.items[0].node, &scale);
    assert_true((float)scale == (facts & SW_PLAIN_ATTENTION ? 1 / 1.5F : 0));
    return facts;
}

static void facts_are_only_what_the_masks_prove(void **state) {
    assert_int_equal(facts_of(*state, 0), SW_PLAIN_ATTENTION);
    assert_int_equal(facts_of(*state, CAUSAL), SW_PLAIN_ATTENTION | SW_CAUSAL_ATTENTION);
    assert_int_equal(facts_of(*state, CONSTANT_CAUSAL), SW_PLAIN_ATTENTION | SW_CAUSAL_ATTENTION);
    assert_int_equal(facts_of(*state, CONSTANT_CAUSAL | DROPOUT), SW_CAUSAL_ATTENTION);
    assert_int_equal(facts_of(*state, PADDED), 0);
    assert_int_equal(facts_of(*state, TRAINED_BIAS), 0);
}

static size_t arena_bytes_at(sw_arena *arena, int64_t length) {
    attention_form f = {CAUSAL | PADDED | DROPOUT | GROUPED | NAN_FILTER, length, length, DEPTH};
    random_graph fed = with_feeds(
        with_attention_gradients(after_pass(sw_pass_attention, attention_graph(arena, f), &test_target)));
    return program_of(fused_at(fed.graph, 2), &fed)->arena_bytes;
}

static void memory_grows_with_the_length_not_its_square(void **state) {
    assert_true(arena_bytes_at(*state, 4096) <= 8 * arena_bytes_at(*state, 512));
}

static const char plain[] =
    "%q = input : f32[2,5,3]\n%k = input : f32[2,3,7]\n%v = input : f32[2,7,4]\n"
    "%s = matmul %q %k\n%p = softmax %s axes=[2]\n%y = matmul %p %v\noutput \"y\" %y\n";

static void the_pattern_becomes_one_op(void **state) {
    sw_graph *graph = parsed(*state, plain), *matched = after_pass(sw_pass_attention, graph, &test_target);
    assert_true(sw_is(matched->outputs.items[0].node, SW_OP_ATTENTION));
    assert_true(same_values(matched, graph, 1e-6));
}

static void scores_that_something_else_reads_stay(void **state) {
    sw_graph *graph = parsed(*state, sw_arena_format(*state, "%soutput \"p\" %%p\n", plain));
    assert_int_equal(count_ops(after_pass(sw_pass_attention, graph, &test_target), "attention"), 0);
}

// As T5's table of relative positions: its gradient would have the kernel store its own with heads last.
static void a_trained_bias_may_lie_heads_last(void **state) {
    const char *text = "%q = input index=0 : f32[2,5,3]\n%k = input index=1 : f32[2,3,7]\n"
                       "%v = input index=2 : f32[2,7,4]\n%t = input index=3 : f32[5,7,2]\n"
                       "%b = transpose %t order=[2,0,1]\n%s = matmul %q %k\n%z = add %s %b\n"
                       "%p = softmax %z axes=[2]\n%y = matmul %p %v\noutput \"y\" %y\n";
    sw_graph *matched = after_pass(sw_pass_attention, parsed(*state, text), &test_target);
    assert_int_equal(count_ops(matched, "attention"), 1);
    random_graph unfused = with_feeds(with_attention_gradients(parsed(*state, text)));
    assert_true(runs_as_interpreted(test_device(*state, (sw_cpu_options){0}),
                                    fused_at(with_attention_gradients(matched), 2), &unfused, 1e-5));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(the_pattern_becomes_one_op),
        arena_test(scores_that_something_else_reads_stay),
        arena_test(each_form_is_one_kernel_each_way),
        arena_test(blocks_of_queries_add_up),
        arena_test(a_trained_bias_may_lie_heads_last),
        arena_test(causal_tiles_stop_after_their_queries),
        arena_test(facts_are_only_what_the_masks_prove),
        arena_test(memory_grows_with_the_length_not_its_square),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
