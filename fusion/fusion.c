// The pass manager.
#include "fusion/fusion.h"

#include "base/numbers.h"
#include "fusion/pass.h"
#include "graph/verify.h"

#include <math.h>

typedef enum { PREPROCESS, CLUSTER, HIGH_LEVEL_1, SPLIT, HIGH_LEVEL_2, COMBINE, POSTPROCESS } stage;

static const char *const stage_names[] = {"preprocess",    "cluster", "highlevelopt1", "split",
                                          "highlevelopt2", "combine", "postprocess"};

// A pass's id is its place in its stage. Users' settings hold those, so a new pass goes last in its stage.
// clang-format off
static const struct {
    stage stage;
    int level;
    const char *name;
    sw_pass *run;
    enum { ANYWHERE, ON_GPUS, ON_CPUS } where;
} passes[SW_PASS_COUNT] = {
    [SW_PASS_ATTENTION] = {PREPROCESS, 2, "attention", sw_pass_attention, ANYWHERE},

    [SW_PASS_EXPANDER] = {CLUSTER, 1, "graph_kernel_expander", sw_pass_expand, ANYWHERE},
    [SW_PASS_CLUSTER] = {CLUSTER, 1, "graph_kernel_cluster", sw_pass_cluster, ANYWHERE},

    [SW_PASS_INSERT_PAD_OPS] = {HIGH_LEVEL_1, 1, "insert_pad_ops", sw_pass_insert_pad_ops, ON_GPUS},

    [SW_PASS_REORDER_OPS] = {HIGH_LEVEL_1, 2, "reorder_ops", sw_pass_reorder_ops, ANYWHERE},
    [SW_PASS_RAISE_REDUCTION_PRECISION] = {HIGH_LEVEL_1, 2, "raise_reduction_precision", sw_pass_raise_reduction_precision, ANYWHERE},
    [SW_PASS_ARITHMETIC_SIMPLIFY] = {HIGH_LEVEL_1, 2, "arithmetic_simplify", sw_pass_simplify, ANYWHERE},
    [SW_PASS_CSE] = {HIGH_LEVEL_1, 2, "cse", sw_pass_cse, ANYWHERE},

    [SW_PASS_TRANSFORM_OP_OPTIMIZER] = {HIGH_LEVEL_1, 3, "transform_op_optimizer", sw_pass_optimize_transposes, ANYWHERE},

    [SW_PASS_SPLITTER] = {SPLIT, 1, "graph_kernel_splitter", sw_pass_split, ANYWHERE},
    [SW_PASS_ELIMINATE_REDUNDANT_PARAMETERS] = {SPLIT, 1, "eliminate_redundant_parameters",
        sw_pass_eliminate_redundant_parameters, ANYWHERE},

    [SW_PASS_MATMUL_TAIL] = {HIGH_LEVEL_2, 2, "matmul_tail", sw_pass_matmul_tail, ANYWHERE},

    [SW_PASS_ATOMIC_ADD] = {HIGH_LEVEL_2, 2, "atomic_add", sw_pass_atomic_add, ON_GPUS},

    [SW_PASS_STITCH_FUSION] = {HIGH_LEVEL_2, 3, "stitch_fusion", sw_pass_stitch_fusion, ANYWHERE},
    [SW_PASS_PARALLEL_FUSION] = {COMBINE, 3, "parallel_fusion", sw_pass_parallel_fusion, ANYWHERE},

    [SW_PASS_REWRITE_OUTPUT_SHAPE] = {POSTPROCESS, 1, "rewrite_output_shape", sw_pass_rewrite_output_shape, ANYWHERE},
    [SW_PASS_DEPTH_FIRST] = {POSTPROCESS, 2, "depth_first", sw_pass_depth_first, ON_CPUS},
};
// clang-format on

// What runs at every level, before the passes of a stage. No kernel could be lowered without these.
static const struct {
    stage before;
    const char *name;
    sw_pass *run;
} steps[] = {
    {CLUSTER, "drop_empty", sw_pass_drop_empty}, // makes the copy that later passes may change
    {SPLIT, "tile_attention", sw_pass_tile_attention},
    {SPLIT, "join_pieces", sw_pass_join_pieces},
    {HIGH_LEVEL_2, "seal", sw_pass_seal},
    {HIGH_LEVEL_2, "choose_layouts", sw_pass_choose_layouts},
};

sw_pass_info sw_pass_info_of(sw_pass_code code) {
    stage own = passes[code].stage;
    int id = 0;
    for (int earlier = 0; earlier <= (int)code; earlier++)
        id += passes[earlier].stage == own;
    return (sw_pass_info){(int)own,
                          id,
                          stage_names[own],
                          passes[code].name,
                          passes[code].level,
                          passes[code].where == ON_GPUS,
                          passes[code].where == ON_CPUS};
}

sw_pass *sw_pass_function(sw_pass_code code) {
    return passes[code].run;
}

// Round figures for a core at 3 GHz and for a data-centre GPU.
static double roofline_seconds(const void *context, const sw_work *work) {
    const sw_target *target = context;
    bool gpu = target->kind == SW_TARGET_GPU;
    double threads = gpu ? 1e5 : fmax(target->threads, 1);
    double busy = work->parallelism > 0 ? fmin(work->parallelism / threads, 1) : 1;
    double additions = busy * (gpu ? 1e13 : threads * 3e9 * fmax(target->vector_bytes / 4.0, 1));
    bool on_tensor_cores = target->matrix_multiple && work->product_dtype != SW_F32 && !work->ragged;
    double flops = additions * (!gpu ? 4 : on_tensor_cores ? 16 : 2);
    double bandwidth = busy * (gpu ? 1e12 : threads * 1e10);
    return (gpu ? 5e-6 : 2e-6) +
           fmax(work->product_flops / flops + work->element_ops / additions, work->bytes / bandwidth);
}

static sw_status run_and_check(sw_pass *pass, const sw_pass_context *context, sw_graph **graph) {
    sw_contract contract = sw_contract_of(context->scratch, *graph);
    SW_TRY(pass(context, graph));
    return sw_verify_against(*graph, &contract);
}

sw_status sw_run_pass(sw_pass *pass, const sw_target *target, const sw_fusion_options *options,
                      sw_graph **graph) {
    sw_cost_model cost = options->cost.seconds ? options->cost : (sw_cost_model){roofline_seconds, target};
    sw_pass_context context = {target, options, sw_arena_create(), cost};
    sw_status status = run_and_check(pass, &context, graph);
    sw_arena_destroy(context.scratch);
    return status;
}

static sw_status dump(const sw_fusion_options *options, const char *label, const sw_graph *graph) {
    const sw_fusion_dump *sink = &options->dump;
    return sink->write ? sink->write(sink->context, sink->graph_name, label, graph) : SW_OK;
}

static sw_status run_listed(sw_pass_code code, const sw_target *target, const sw_fusion_options *options,
                            sw_graph **graph) {
    sw_pass_info pass = sw_pass_info_of(code);
    SW_TRY(sw_context(sw_run_pass(passes[code].run, target, options, graph), "pass %s.%s", pass.stage_name,
                      pass.pass_name));
    if (options->report)
        options->report->ran |= SW_PASS_BIT(code);
    return dump(options,
                sw_arena_format((*graph)->arena, "stage%d_%s_%d_%s", pass.stage_id, pass.stage_name,
                                pass.pass_id, pass.pass_name),
                *graph);
}

static sw_status run_stage(stage own, const sw_target *target, const sw_fusion_options *options,
                           sw_graph **graph) {
    for (int i = 0; i < SW_COUNT(steps); i++)
        if (steps[i].before == own)
            SW_TRY(sw_context(sw_run_pass(steps[i].run, target, options, graph), "pass %s", steps[i].name));
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++)
        if (passes[code].stage == own && code != SW_PASS_DEPTH_FIRST &&
            sw_pass_verdict_of(code, target, options) == SW_PASS_RUNS)
            SW_TRY(run_listed(code, target, options, graph));
    return SW_OK;
}

sw_status sw_preprocess(const sw_graph *graph, const sw_target *target, const sw_fusion_options *options,
                        sw_graph **result) {
    *result = (sw_graph *)graph; // its passes change nothing in place
    SW_TRY(dump(options, "forward", graph));
    return run_stage(PREPROCESS, target, options, result);
}

sw_status sw_fuse(const sw_graph *graph, const sw_target *target, const sw_fusion_options *options,
                  sw_graph **fused) {
    *fused = (sw_graph *)graph;
    SW_TRY(dump(options, "input", graph));
    for (stage own = CLUSTER; own <= POSTPROCESS; own++)
        SW_TRY(run_stage(own, target, options, fused));
    return dump(options, "output", *fused);
}

sw_status sw_finish_fusion(const sw_graph *fused, const sw_target *target, const sw_fusion_options *options,
                           sw_graph **result) {
    *result = (sw_graph *)fused; // its pass changes nothing in place
    return sw_pass_verdict_of(SW_PASS_DEPTH_FIRST, target, options) == SW_PASS_RUNS
               ? run_listed(SW_PASS_DEPTH_FIRST, target, options, result)
               : SW_OK;
}
