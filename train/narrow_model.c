#include "train/narrow_model.h"

#include "base/numbers.h"
#include "graph/ops.h"

typedef struct {
    sw_model model;
    const sw_model *whole;
    int output;
    const char *const *lacks;
    int *places; // by input of the whole model: its number in this one, if it stays
} narrowed;

static bool is_data(const sw_node *node) {
    return sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_DATA;
}

static sw_status build_output(const sw_model *model, int output, sw_arena *arena,
                              const sw_model_request *request, sw_forward *forward) {
    SW_TRY(model->build(model, arena, request, forward));
    sw_graph *graph = forward->graph;
    graph->outputs.items[0] = graph->outputs.items[output];
    graph->outputs.count = 1;
    forward->updates.count = 0;
    sw_graph_prune(graph);
    return SW_OK;
}

// Labels have the batch of the samples that they label, and their free extents, counted from the last.
static sw_type presumed_type(sw_type port, const sw_shape *like) {
    if (port.shape.rank < 0)
        port.shape = *like;
    port.shape.dims[0] = like->dims[0];
    for (int axis = 1; axis < port.shape.rank; axis++)
        if (port.shape.dims[axis] == SW_FREE_EXTENT)
            port.shape.dims[axis] = like->dims[sw_max(0, axis + like->rank - port.shape.rank)];
    return port;
}

static const char *first_lack(const narrowed *self) {
    for (int i = 0; i < self->whole->inputs.count; i++)
        if (self->lacks[i])
            return self->lacks[i];
    return NULL;
}

static sw_status renumber_inputs(const narrowed *self, sw_graph *graph) {
    for (int id = 0; id < graph->nodes.count; id++) {
        sw_node *node = graph->nodes.items[id];
        if (!is_data(node))
            continue;
        if (self->lacks[node->attrs->index])
            return sw_error(SW_INVALID, "%s", self->lacks[node->attrs->index]);
        sw_attrs *attrs = sw_arena_copy(graph->arena, node->attrs, sizeof *attrs);
        attrs->index = self->places[attrs->index];
        node->attrs = attrs;
    }
    return SW_OK;
}

static sw_status build(const sw_model *model, sw_arena *arena, const sw_model_request *request,
                       sw_forward *forward) {
    const narrowed *self = (const narrowed *)model;
    const sw_model *whole = self->whole;
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, whole->inputs.count);
    for (int i = 0; i < whole->inputs.count; i++)
        if (self->lacks[i])
            inputs[i].type = presumed_type(whole->inputs.items[i].type, &request->inputs[0].type.shape);
        else
            inputs[i] = request->inputs[self->places[i]];
    sw_status status =
        build_output(whole, self->output, arena, &(sw_model_request){.inputs = inputs}, forward);
    if (status && first_lack(self))
        return sw_context(status, "%s", first_lack(self));
    return status ? status : renumber_inputs(self, forward->graph);
}

static sw_status load_weight(const sw_model *model, int weight, uint64_t seed, float *values) {
    const sw_model *whole = ((const narrowed *)model)->whole;
    return whole->load_weight(whole, weight, seed, values);
}

const sw_model *sw_narrow_model(sw_arena *arena, const sw_model *whole, int output,
                                const char *const *lacks) {
    narrowed *self = SW_NEW(arena, narrowed, 1);
    *self = (narrowed){{whole->name, .weights = whole->weights, .data_files = whole->data_files,
                        .build = build, .load_weight = load_weight},
                       whole,
                       output,
                       lacks,
                       SW_NEW(arena, int, whole->inputs.count)};
    for (int i = 0; i < whole->inputs.count; i++) {
        self->places[i] = self->model.inputs.count;
        if (!lacks[i])
            SW_PUSH(arena, &self->model.inputs, whole->inputs.items[i]);
    }
    SW_PUSH(arena, &self->model.outputs, whole->outputs.items[output]);
    self->model.outputs.items[0].type.dtype = SW_F32;
    return &self->model;
}

static bool fixes_a_sample(const sw_shape *shape) {
    for (int axis = 1; axis < shape->rank; axis++)
        if (shape->dims[axis] == SW_FREE_EXTENT)
            return false;
    return shape->rank > 0;
}

const bool *sw_find_unread_inputs(sw_arena *arena, const sw_model *model, int output, int64_t samples) {
    bool *unread = SW_NEW(arena, bool, model->inputs.count);
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++) {
        inputs[i].type = model->inputs.items[i].type;
        inputs[i].type.shape.dims[0] = samples;
        if (model->inputs.count == 1 || !fixes_a_sample(&inputs[i].type.shape))
            return unread;
    }
    sw_arena *scratch = sw_arena_create();
    sw_forward forward = {0};
    sw_status status = build_output(model, output, scratch, &(sw_model_request){.inputs = inputs}, &forward);
    for (int i = 0; !status && i < model->inputs.count; i++)
        unread[i] = true;
    for (int id = 0; !status && id < forward.graph->nodes.count; id++)
        if (is_data(forward.graph->nodes.items[id]))
            unread[forward.graph->nodes.items[id]->attrs->index] = false;
    sw_status_free(status);
    sw_arena_destroy(scratch);
    return unread;
}
