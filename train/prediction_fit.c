#include "train/prediction_fit.h"

#include "train/input_bounds.h"

static sw_status fit(sw_arena *arena, sw_arena *scratch, const sw_model *model, sw_data *data,
                     int64_t samples, sw_type *first_output) {
    sw_tensor *inputs = SW_NEW(scratch, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        inputs[i].type = sw_data_input_type(data, i, samples);
    sw_forward forward = {0};
    SW_TRY(model->build(model, scratch, &(sw_model_request){.inputs = inputs}, &forward));
    *first_output = forward.graph->outputs.items[0].node->type;
    sw_data_needs needs = {.target = {SW_F32, SW_SHAPE(0)}};
    sw_bound_inputs(arena, forward.graph, model->inputs.count, &needs);
    return sw_data_expect(data, &needs);
}

sw_status sw_fit_for_prediction(sw_arena *arena, const sw_model *model, sw_data *data, int64_t samples,
                                sw_type *first_output) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = fit(arena, scratch, model, data, samples, first_output);
    sw_arena_destroy(scratch);
    return status;
}
