// Each rank runs its own samples through its own predictor.
#include "train/session/session.h"

// The form's samples, in the types that the model takes.
static sw_status convert_inputs(sw_arena *scratch, const sw_model *model, const sw_form *form,
                                sw_tensor **inputs) {
    sw_batch batch = {.size = form->job.train.batch};
    void **buffers = SW_NEW(scratch, void *, model->inputs.count);
    *inputs = SW_NEW(scratch, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++) {
        SW_TRY(sw_tensor_create(scratch, sw_data_input_type(form->data, i, batch.size), &(*inputs)[i]));
        buffers[i] = (*inputs)[i].data;
    }
    sw_data_fill(form->data, &batch, 0, batch.size, buffers, NULL);
    return SW_OK;
}

// Not collective.
static sw_status predict(sw_arena *scratch, sw_session *session, sw_offer offer, const sw_predictions *arrays,
                         int count) {
    const sw_model *model = session->model;
    sw_tensor *own = NULL, *inputs = NULL;
    int64_t samples = 0;
    SW_TRY(sw_read_offer(scratch, model, offer, &own, &samples));
    if (!samples)
        return SW_OK;
    const int *ports = NULL;
    sw_form *form = NULL;
    const sw_tensor *outputs = NULL;
    SW_TRY(sw_match_predictions(scratch, model, arrays, count, &ports));
    SW_TRY(sw_find_form(session, own, SW_FOR_PREDICTING, &form));
    SW_TRY(sw_fill_form(session, form, own, 0));
    SW_TRY(convert_inputs(scratch, model, form, &inputs));
    SW_TRY(sw_predictor_run(session->predictor, inputs, &outputs));
    for (int i = 0; i < count; i++)
        SW_TRY(sw_write_prediction(&model->outputs.items[ports[i]], &outputs[ports[i]], &arrays[i]));
    return SW_OK;
}

sw_status sw_session_run(sw_session *session, sw_offer offer, const sw_predictions *outputs,
                         int output_count) {
    SW_TRY(sw_update_predictor(session));
    sw_arena *scratch = sw_arena_create();
    sw_status status = predict(scratch, session, offer, outputs, output_count);
    sw_arena_destroy(scratch);
    return sw_agree(session->world, status);
}
