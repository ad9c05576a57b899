#include "formats/onnx/onnx.h"
#include "graph/verify.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

static sw_type some_type_of(const sw_port *port) {
    sw_type type = port->type;
    if (type.shape.rank < 0)
        type.shape = SW_SHAPE(2, 3);
    for (int i = 0; i < type.shape.rank; i++)
        type.shape.dims[i] = type.shape.dims[i] == SW_FREE_EXTENT ? 2 : type.shape.dims[i];
    return type;
}

// Whatever is imported must be a sound graph.
sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    sw_model *model = NULL;
    SW_TRY(sw_onnx_open(arena, path, &model));
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        inputs[i].type = some_type_of(&model->inputs.items[i]);
    sw_forward forward;
    SW_TRY(model->build(model, arena, &(sw_model_request){inputs, .training = input.size % 2}, &forward));
    sw_status flaw = sw_graph_verify(forward.graph);
    assert(!flaw);
    for (int i = 0; i < model->weights.count; i++) {
        sw_tensor weight;
        SW_TRY(sw_tensor_create(arena, (sw_type){SW_F32, model->weights.items[i].shape}, &weight));
        SW_TRY(model->load_weight(model, i, 0, weight.data));
    }
    return SW_OK;
}
