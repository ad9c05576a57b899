// The pass manager: which passes run, and what the op lists do.
#include "base/numbers.h"
#include "base/text.h"
#include "fusion/names.h"
#include "graph/build.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

#include <string.h>

static const char chain[] = "%x = input : f32[5,17]\n"
                            "%a = exp %x\n"
                            "%b = mul %a %x\n"
                            "%c = softmax %b axes=[1]\n"
                            "%d = relu %c\n"
                            "%e = add %d %x\n"
                            "output \"y\" %e\n";

static sw_graph *fused_with(sw_graph *graph, sw_fusion_options options) {
    sw_graph *fused = NULL;
    assert_ok(sw_fuse(graph, &test_target, &options, &fused));
    random_graph fed = with_feeds(graph);
    assert_true(runs_as_interpreted(test_device(graph->arena, (sw_cpu_options){0}), fused, &fed, 1e-5));
    return fused;
}

static sw_pass_set passes_that_run(void **state, const sw_target *target, sw_fusion_options options) {
    sw_fusion_report report = {0};
    options.report = &report;
    sw_graph *graph = parsed(*state, chain);
    assert_ok(sw_preprocess(graph, target, &options, &graph));
    assert_ok(sw_fuse(graph, target, &options, &graph));
    assert_ok(sw_finish_fusion(graph, target, &options, &graph));
    return report.ran;
}

static void every_pass_is_built_and_found_by_id_and_name(void **state) {
    for (sw_pass_code code = 0, found = 0; code < SW_PASS_COUNT; code++) {
        sw_pass_info pass = sw_pass_info_of(code);
        if (!sw_pass_function(code))
            fail_msg("%s has no function", pass.pass_name);
        assert_ok(sw_find_pass(*state, sw_pass_name(*state, code), &found));
        assert_int_equal(found, code);
        assert_ok(
            sw_find_pass(*state, sw_arena_format(*state, "%d.%d", pass.stage_id, pass.pass_id), &found));
        assert_int_equal(found, code);
    }
}

static void ids_stay_as_users_have_written_them(void **state) {
    sw_text ids = sw_text_in(*state);
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++) {
        sw_pass_info pass = sw_pass_info_of(code);
        sw_text_add(&ids, "%d.%d=%s ", pass.stage_id, pass.pass_id, pass.pass_name);
    }
    assert_string_equal(
        ids.chars, "0.1=attention 1.1=graph_kernel_expander 1.2=graph_kernel_cluster 2.1=insert_pad_ops "
                   "2.2=reorder_ops 2.3=raise_reduction_precision 2.4=arithmetic_simplify 2.5=cse "
                   "2.6=transform_op_optimizer 3.1=graph_kernel_splitter 3.2=eliminate_redundant_parameters "
                   "4.1=matmul_tail 4.2=atomic_add 4.3=stitch_fusion 5.1=parallel_fusion "
                   "6.1=rewrite_output_shape 6.2=depth_first ");
}

static void a_pass_runs_from_its_level_on_a_target_that_suits_it(void **state) {
    for (int level = 0; level <= 3; level++) {
        sw_pass_set on_cpu = passes_that_run(state, &test_target, (sw_fusion_options){.opt_level = level});
        sw_pass_set on_gpu = passes_that_run(state, &test_gpu, (sw_fusion_options){.opt_level = level});
        for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++) {
            sw_pass_info pass = sw_pass_info_of(code);
            assert_int_equal(on_gpu >> code & 1, level >= pass.level && !pass.cpu_only);
            assert_int_equal(on_cpu >> code & 1, level >= pass.level && !pass.gpu_only);
        }
    }
}

static void each_pass_can_be_forced_on_or_off(void **state) {
    sw_pass_set all = (SW_PASS_BIT(SW_PASS_COUNT) - 1) & ~SW_PASS_BIT(SW_PASS_DEPTH_FIRST); // of a GPU
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++) {
        sw_pass_set one = SW_PASS_BIT(code);
        sw_fusion_options on = {.enable_pass = one}, off = {.opt_level = 3, .disable_pass = one};
        assert_int_equal(passes_that_run(state, &test_gpu, on), one & all);
        assert_int_equal(passes_that_run(state, &test_gpu, off), all & ~one);
        assert_int_equal(passes_that_run(state, &test_target, on), sw_pass_info_of(code).gpu_only ? 0 : one);
    }
}

static void stitch_and_parallel_fusion_have_switches(void **state) {
    sw_pass_set stitch = SW_PASS_BIT(SW_PASS_STITCH_FUSION), parallel = SW_PASS_BIT(SW_PASS_PARALLEL_FUSION);
    sw_fusion_options low = {.enable_stitch_fusion = SW_FORCED_ON};
    sw_fusion_options high = {.opt_level = 3, .enable_stitch_fusion = SW_FORCED_OFF};
    assert_int_equal(passes_that_run(state, &test_target, low), stitch);
    assert_int_equal(passes_that_run(state, &test_target, high) & (stitch | parallel), parallel);
    low = (sw_fusion_options){.enable_parallel_fusion = SW_FORCED_ON};
    assert_int_equal(passes_that_run(state, &test_target, low), parallel);
}

static void any_set_of_passes_keeps_the_values(void **state) {
    sw_device *device = test_device(*state, (sw_cpu_options){0});
    for (uint64_t seed = 1; seed <= 40; seed++) {
        random_graph fed = make_random_graph(*state, seed);
        sw_fusion_options options = {.enable_pass = (sw_pass_set)(seed * 0x9E3779B97F4A7C15U >> 40)};
        sw_graph *fused = NULL;
        assert_ok(sw_fuse(fed.graph, &test_target, &options, &fused));
        assert_true(runs_as_interpreted(device, fused, &fed, RANDOM_GRAPH_TOLERANCE));
    }
}

static sw_op_names named(void **state, bool expands, const char *names) {
    sw_op_names ops = {0};
    for (char *rest = sw_arena_string(*state, names); rest;)
        assert_ok(sw_add_ops_named(*state, (sw_op_list){.expands = expands}, strsep(&rest, ","), &ops));
    return ops;
}

static int kernels_with(void **state, sw_op_choice expand, sw_op_choice cluster) {
    sw_fusion_options options = {.opt_level = 2, .expand_ops = expand, .cluster_ops = cluster};
    return count_kernels(fused_with(parsed(*state, chain), options));
}

static void an_op_left_closed_runs_by_itself(void **state) {
    const sw_op_choice all = {0};
    assert_int_equal(kernels_with(state, all, all), 1);
    assert_int_equal(kernels_with(state, (sw_op_choice){.disable = named(state, true, "Softmax")}, all), 3);
    assert_int_equal(kernels_with(state, (sw_op_choice){.only = named(state, true, "Softmax")}, all), 3);
    assert_int_equal(kernels_with(state, (sw_op_choice){.only = named(state, true, "GeLUGrad")}, all), 4);
    sw_op_choice overruled = {.disable = named(state, true, "ReLU"),
                              .only = named(state, true, "relu,softmax")};
    assert_int_equal(kernels_with(state, overruled, all), 1);
}

static void an_op_left_unclustered_runs_by_itself(void **state) {
    const sw_op_choice all = {0};
    assert_int_equal(kernels_with(state, all, (sw_op_choice){.disable = named(state, false, "Add")}), 2);
    assert_int_equal(kernels_with(state, all, (sw_op_choice){.disable = named(state, false, "Softmax")}), 3);
    assert_int_equal(
        kernels_with(state, all, (sw_op_choice){.only = named(state, false, "Mul,Softmax,ReLU")}), 3);
}

static void recompute_fusion_has_a_switch(void **state) {
    const char *text = "%x = input : f32[8,16]\n"
                       "%a = neg %x\n"
                       "%b = exp %a role=input_gradient\n"
                       "output \"y\" %b\n";
    const struct {
        int level;
        sw_switch flag;
        int kernels;
    } cases[] = {{1, SW_BY_LEVEL, 2}, {1, SW_FORCED_ON, 1}, {2, SW_BY_LEVEL, 1}, {2, SW_FORCED_OFF, 2}};
    for (int i = 0; i < SW_COUNT(cases); i++) {
        sw_fusion_options options = {.opt_level = cases[i].level, .enable_recompute_fusion = cases[i].flag};
        assert_int_equal(count_kernels(fused_with(parsed(*state, text), options)), cases[i].kernels);
    }
}

static sw_node *expand_to_the_wrong_shape(sw_graph *graph, const sw_node *node) {
    return sw_sum_all(graph, sw_unary(graph, SW_OP_EXP, node->inputs[0]));
}

static sw_node *expand_with_an_error(sw_graph *graph, const sw_node *node) {
    return sw_unary(graph, SW_OP_NOT, sw_unary(graph, SW_OP_EXP, node->inputs[0]));
}

static void a_failed_expansion_rolls_back(void **state) {
    sw_op ops[] = {*sw_op_of(SW_OP_SIGMOID), *sw_op_of(SW_OP_SIGMOID)};
    ops[0].expand = expand_to_the_wrong_shape;
    ops[1].expand = expand_with_an_error;
    for (int i = 0; i < SW_COUNT(ops); i++) {
        ops[i].name = "custom";
        sw_graph *graph = sw_graph_create(*state), *fused = NULL;
        sw_node *x = sw_input(graph, SW_SPACE_DATA, 0, (sw_type){SW_F32, {2, {3, 4}}}, "x");
        sw_graph_add_output(graph, "y",
                            sw_unary(graph, SW_OP_RELU, sw_graph_add(graph, &ops[i], &x, 1, NULL)));
        const sw_graph *opened = after_pass(sw_pass_expand, graph, &test_target);
        assert_ptr_equal(opened->nodes.items[1]->op, &ops[i]);
        assert_int_equal(count_ops(opened, "exp") + count_ops(opened, "relu"), 0);
        assert_fails(sw_fuse(graph, &test_target, &(sw_fusion_options){.opt_level = 1}, &fused),
                     i ? SW_INVALID : SW_FAILED, "custom");
    }
}

static sw_status change_an_output(const sw_pass_context *context, sw_graph **graph) {
    (void)context;
    (*graph)->outputs.items[0].node = sw_sum_all(*graph, (*graph)->outputs.items[0].node);
    return SW_OK;
}

static void a_pass_may_not_change_an_outputs_type(void **state) {
    sw_graph *graph = parsed(*state, chain);
    assert_fails(sw_run_pass(change_an_output, &test_target, &(sw_fusion_options){0}, &graph), SW_FAILED,
                 "f32[5,17]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(every_pass_is_built_and_found_by_id_and_name),
        arena_test(ids_stay_as_users_have_written_them),
        arena_test(a_pass_runs_from_its_level_on_a_target_that_suits_it),
        arena_test(each_pass_can_be_forced_on_or_off),
        arena_test(stitch_and_parallel_fusion_have_switches),
        arena_test(any_set_of_passes_keeps_the_values),
        arena_test(an_op_left_closed_runs_by_itself),
        arena_test(an_op_left_unclustered_runs_by_itself),
        arena_test(recompute_fusion_has_a_switch),
        arena_test(a_failed_expansion_rolls_back),
        arena_test(a_pass_may_not_change_an_outputs_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
