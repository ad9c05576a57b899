#include "train/prediction_fit.h"

#include "graph/ops.h"
#include "train/input_bounds.h"

static size_t largest_bytes(const sw_graph *graph) {
    bool *has_samples = SW_NEW(graph->arena, bool, graph->nodes.count);
    size_t largest = 0;
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *node = graph->nodes.items[id];
        has_samples[id] = sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_DATA;
        for (int i = 0; i < node->input_count; i++)
            has_samples[id] |= has_samples[node->inputs[i]->id];
        bool is_stored = has_samples[id] && node->op->op_class != SW_CLASS_VIEW;
        if (is_stored && sw_type_bytes(&node->type) > largest)
            largest = sw_type_bytes(&node->type);
    }
    return largest;
}

static sw_status fit(sw_arena *arena, sw_arena *scratch, const sw_model *model, sw_data *data,
                     int64_t samples, sw_pass_sizes *sizes) {
    sw_tensor *inputs = SW_NEW(scratch, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        inputs[i].type = sw_data_input_type(data, i, samples);
    sw_forward forward = {0};
    SW_TRY(model->build(model, scratch, &(sw_model_request){.inputs = inputs}, &forward));
    *sizes = (sw_pass_sizes){forward.graph->outputs.items[0].node->type, largest_bytes(forward.graph)};
    sw_data_needs needs = {.target = {SW_F32, SW_SHAPE(0)}};
    sw_bound_inputs(arena, forward.graph, model->inputs.count, &needs);
    return sw_data_expect(data, &needs);
}

sw_status sw_fit_for_prediction(sw_arena *arena, const sw_model *model, sw_data *data, int64_t samples,
                                sw_pass_sizes *sizes) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = fit(arena, scratch, model, data, samples, sizes);
    sw_arena_destroy(scratch);
    return status;
}
