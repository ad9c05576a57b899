#include "train/compile.h"

#include "graph/build.h"
#include "scheduler/cost.h"

// Borrows `rates`.
static sw_fusion_options priced_fusion(const sw_compile_options *options, const sw_rates *rates) {
    sw_fusion_options fusion = options->fusion;
    fusion.cost = sw_roofline(rates);
    return fusion;
}

sw_compile_options sw_compile_options_for(const sw_job *job, const sw_target *target) {
    const sw_job_recompute *keys = &job->recompute;
    return (sw_compile_options){*target,
                                sw_job_fusion_options(job),
                                {.increment_threshold = (size_t)keys->increment_threshold,
                                 .peak_threshold = (size_t)keys->peak_threshold,
                                 .budget_bytes = (size_t)keys->budget.bytes,
                                 .budget_share = keys->budget.percent / 100}};
}

sw_status sw_compile_begin(const sw_compile_options *options, sw_graph **graph) {
    sw_rates rates = sw_typical_rates(&options->target);
    sw_fusion_options fusion = priced_fusion(options, &rates);
    return sw_preprocess(*graph, &options->target, &fusion, graph);
}

const sw_output *sw_bind_begin(sw_bound_graph *bound, sw_graph *graph, const sw_layout *layout) {
    *bound = (sw_bound_graph){.graph = graph, .layout = layout};
    const sw_output *outputs = graph->outputs.items;
    graph->outputs = (__typeof__(graph->outputs)){0};
    return outputs;
}

sw_node *sw_bind_input(sw_bound_graph *bound, const char *name, sw_address address, sw_shape shape) {
    SW_PUSH(bound->graph->arena, &bound->state, address);
    return sw_input(bound->graph, SW_SPACE_STATE, bound->state.count - 1, (sw_type){SW_F32, shape}, name);
}

void sw_bind_output(sw_bound_graph *bound, const char *name, sw_address address, sw_node *node) {
    SW_PUSH(bound->graph->arena, &bound->outputs, address);
    SW_PUSH(bound->graph->arena, &bound->before_pause, false);
    sw_graph_add_output(bound->graph, name, node);
}

void sw_bind_handover(sw_bound_graph *bound, sw_address address, sw_node *node, bool internal,
                      bool before_pause) {
    SW_PUSH(bound->graph->arena, &bound->outputs, address);
    SW_PUSH(bound->graph->arena, &bound->before_pause, before_pause);
    sw_graph_add_output_like(bound->graph,
                             &(sw_output){node ? node->origin.name : NULL, .internal = internal}, node);
}

static sw_node *added_to_old(sw_bound_graph *bound, int output, sw_node *value) {
    const char *name = bound->graph->outputs.items[output].name;
    if (bound->outputs.items[output].region == SW_REGION_SLOT)
        return value;
    return sw_add(bound->graph, sw_bind_input(bound, name, bound->outputs.items[output], value->type.shape),
                  value);
}

// Each sum directly follows its term, so that no term waits in the arena for the end of the program.
sw_status sw_bind_accumulating(sw_bound_graph *bound) {
    const sw_graph *from = bound->graph;
    sw_rewrite rewrite = sw_rewrite_begin(from);
    bound->graph = rewrite.to;
    sw_ints *outputs_of = SW_NEW(from->arena, sw_ints, from->nodes.count);
    for (int i = 0; i < from->outputs.count; i++) {
        SW_PUSH(from->arena, &outputs_of[from->outputs.items[i].node->id], i);
        SW_PUSH(from->arena, &rewrite.to->outputs, from->outputs.items[i]);
    }
    for (int id = 0; id < from->nodes.count; id++) {
        sw_node *term = sw_rewrite_copy(&rewrite, from->nodes.items[id]);
        for (int i = 0; term && i < outputs_of[id].count; i++) {
            int output = outputs_of[id].items[i];
            rewrite.to->outputs.items[output].node = added_to_old(bound, output, term);
        }
    }
    return sw_graph_take_error(rewrite.to);
}

static sw_address input_address(const void *context, const sw_node *node) {
    const sw_bound_graph *bound = context;
    int64_t index = node->attrs->index;
    switch (node->attrs->space) {
    case SW_SPACE_DATA:
        return bound->data[index];
    case SW_SPACE_WEIGHT:
        return sw_float_address(SW_REGION_WEIGHTS, bound->layout->starts[index]);
    case SW_SPACE_KEY:
        return (sw_address){SW_REGION_SCALARS, offsetof(sw_scalars, key)};
    case SW_SPACE_FIRST:
        return (sw_address){SW_REGION_SCALARS, offsetof(sw_scalars, first)};
    default:
        return bound->state.items[index];
    }
}

static bool pauses(const sw_bound_graph *bound) {
    for (int i = 0; i < bound->before_pause.count; i++)
        if (bound->before_pause.items[i])
            return true;
    return false;
}

static sw_bindings bindings_of(const sw_bound_graph *bound) {
    const sw_layout *layout = bound->layout;
    int count = bound->reduces ? layout->buckets.count : 0;
    sw_bucket *buckets = SW_NEW(bound->graph->arena, sw_bucket, count);
    for (int i = 0; i < count; i++) {
        sw_span span = layout->buckets.items[i];
        buckets[i] = (sw_bucket){sw_float_address(SW_REGION_GRADIENTS, span.start),
                                 (size_t)span.count * sizeof(float)};
    }
    return (sw_bindings){input_address,  bound, bound->outputs.items,
                         buckets,        count, pauses(bound) ? bound->before_pause.items : NULL,
                         SW_REGION_STASH};
}

sw_status sw_fuse_bound(const sw_bound_graph *bound, const sw_compile_options *options,
                        const sw_graph **fused) {
    SW_TRY(sw_graph_take_error(bound->graph));
    sw_graph_prune(bound->graph);
    sw_rates rates = sw_typical_rates(&options->target);
    sw_fusion_options fusion = priced_fusion(options, &rates);
    sw_graph *graph = NULL;
    SW_TRY(sw_fuse(bound->graph, &options->target, &fusion, &graph));
    if (pauses(bound))
        sw_put_forward_first(graph);
    if (bound->layout->early_count)
        sw_put_updates_early(graph);
    *fused = graph;
    return SW_OK;
}

// A joined kernel holds all its layers' tensors at once. Speed is not bought with memory that a plan counts
// on.
static sw_status try_depth_first(sw_arena *arena, const sw_graph *fused, const sw_compile_options *options,
                                 const sw_bindings *bindings, sw_program **program) {
    sw_graph *graph = NULL;
    SW_TRY(sw_finish_fusion(fused, &options->target, &options->fusion, &graph));
    if (graph == fused)
        return SW_OK;
    sw_program *joined = NULL;
    SW_TRY(sw_program_build(arena, graph, bindings, &joined));
    if (joined->activation_bytes <= (*program)->activation_bytes &&
        joined->stash_bytes <= (*program)->stash_bytes)
        *program = joined;
    return SW_OK;
}

sw_status sw_compile_fused(sw_arena *arena, const sw_bound_graph *bound, const sw_graph *fused,
                           const sw_compile_options *options, sw_compiled *compiled) {
    *compiled = (sw_compiled){0};
    sw_rates rates = sw_typical_rates(&options->target);
    sw_cost_model cost = sw_roofline(&rates);
    sw_graph *graph = NULL;
    SW_TRY(sw_recompute(arena, fused, &options->target, &cost, &options->recompute, &graph,
                        &compiled->recompute));
    sw_bindings bindings = bindings_of(bound);
    sw_program *program = NULL;
    SW_TRY(sw_program_build(arena, graph, &bindings, &program));
    if (graph == fused)
        SW_TRY(try_depth_first(arena, fused, options, &bindings, &program));
    compiled->program = bound->idle ? sw_program_idle(arena, program, &bindings) : program;
    return SW_OK;
}

sw_status sw_compile(sw_arena *arena, const sw_bound_graph *bound, const sw_compile_options *options,
                     sw_compiled *compiled) {
    const sw_graph *fused = NULL;
    SW_TRY(sw_fuse_bound(bound, options, &fused));
    return sw_compile_fused(arena, bound, fused, options, compiled);
}
