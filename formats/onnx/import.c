// From a checked document and its inputs' types to a graph. Nodes are lowered in the file's order, and
// shape arithmetic folds away as it goes.
#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "formats/onnx/model.h"
#include "formats/onnx/notes.h"

#include <inttypes.h>

enum { MAX_PRIMITIVES = 4 * SW_ONNX_MAX_NODES };
enum { VALUES_PER_NODE = 16 }; // a node that handles more counts as several

typedef struct sw_onnx_importer {
    const sw_onnx_model *model;
    sw_graph *graph;
    sw_arena *scratch;
    sw_folder folder;
    sw_map values; // by name: sw_onnx_value
    struct sw_onnx_statistics statistics;
    int source;      // of the latest node
    int repeated;    // sources that the later turns of loops have taken
    int64_t lowered; // nodes
} importer;

static void bind(importer *self, const char *name, sw_onnx_value value) {
    sw_map_put_name(self->scratch, &self->values, name, sw_arena_copy(self->scratch, &value, sizeof value));
}

static sw_status look_up(const importer *self, const char *name, sw_onnx_value *value) {
    const sw_onnx_value *found = sw_map_get_name(&self->values, name);
    if (!found || (!found->node && !found->sequence && !found->is_none && !found->why_unknown))
        return sw_error(SW_INVALID,
                        "'%s' is an optional output that is not supported; export the model without using it",
                        name);
    *value = *found;
    return SW_OK;
}

static sw_status check_kind(const char *name, sw_onnx_value value, bool wants_sequence) {
    if (value.why_unknown)
        return sw_error(SW_INVALID, "%s", value.why_unknown);
    if (wants_sequence ? value.sequence != NULL : value.node != NULL)
        return SW_OK;
    return sw_error(SW_INVALID, "'%s' is %s, expected a %s", name,
                    value.is_none ? "an empty optional"
                    : value.node  ? "a tensor"
                                  : "a sequence",
                    wants_sequence ? "sequence" : "tensor");
}

static bool are_alike(sw_dtype a, sw_dtype b) {
    return sw_dtype_is_float(a) == sw_dtype_is_float(b) && (a == SW_BOOL) == (b == SW_BOOL);
}

static bool fits_from(const sw_shape *given, const sw_shape *declared, int first_axis) {
    for (int i = first_axis; i < declared->rank && given->rank == declared->rank; i++)
        if (declared->dims[i] != SW_FREE_EXTENT && declared->dims[i] != given->dims[i])
            return false;
    return declared->rank < 0 || given->rank == declared->rank;
}

static const char *port_text(sw_arena *arena, const sw_type *type) {
    sw_text text = sw_text_in(arena);
    sw_text_add(&text, "%s[%s", sw_dtype_name(type->dtype), type->shape.rank < 0 ? "..." : "");
    for (int i = 0; i < type->shape.rank; i++) {
        int64_t extent = type->shape.dims[i];
        sw_text_add(&text, "%s%s", i ? "," : "",
                    extent == SW_FREE_EXTENT ? "any" : sw_arena_format(arena, "%" PRId64, extent));
    }
    sw_text_add(&text, "]");
    return text.chars;
}

static sw_status check_input(sw_arena *arena, const sw_port *port, const sw_type *given) {
    if (!are_alike(given->dtype, port->type.dtype) || !fits_from(&given->shape, &port->type.shape, 1))
        return sw_error(SW_INVALID,
                        "input '%s' is %s, and the model expects %s; give it data of that type, or export "
                        "the model for this data",
                        port->name, sw_type_text(given).chars, port_text(arena, &port->type));
    if (!fits_from(&given->shape, &port->type.shape, 0))
        return sw_error(SW_INVALID,
                        "input '%s' has a batch of %" PRId64 ", and the export froze its batch at %" PRId64
                        "; export the model again with dynamic_shapes=({0: \"batch\"},) and optimize=False "
                        "(dynamic_axes for the TorchScript exporter)",
                        port->name, given->shape.dims[0], port->type.shape.dims[0]);
    return SW_OK;
}

static sw_status import_inputs(importer *self) {
    const sw_model *model = &self->model->model;
    for (int i = 0; i < model->inputs.count; i++) {
        const sw_port *port = &model->inputs.items[i];
        const sw_type *given = &self->folder.request->inputs[i].type;
        SW_TRY(check_input(self->scratch, port, given));
        self->graph->origin.name = port->name;
        sw_node *input = sw_input(self->graph, SW_SPACE_DATA, i, *given, port->name);
        bind(self, port->name, (sw_onnx_value){.node = sw_cast(self->graph, input, port->type.dtype)});
    }
    return sw_graph_take_error(self->graph);
}

static sw_status import_initializers(importer *self) {
    const sw_onnx_document *document = &self->model->document;
    for (int i = 0; i < document->initializers.count; i++) {
        const sw_onnx_initializer *stored = &document->initializers.items[i];
        int weight = self->model->weight_of[i];
        sw_type type = {SW_F32, stored->tensor.type.shape};
        self->graph->origin.name = stored->name;
        sw_node *node = weight == SW_NOT_A_WEIGHT
                            ? sw_literal(self->graph, &stored->tensor)
                            : sw_input(self->graph, SW_SPACE_WEIGHT, weight, type, stored->name);
        bind(self, stored->name, (sw_onnx_value){.node = node});
    }
    return sw_graph_take_error(self->graph);
}

static sw_status evaluate_setting(sw_onnx_call *call, int input) {
    const sw_type *type = &call->in[input]->type;
    if (sw_shape_size(&type->shape) > SW_ONNX_MAX_LIST)
        return sw_error(SW_INVALID, "is %s, expected a short list", sw_type_text(type).chars);
    return sw_fold_value(call->folder, call->in[input], &call->settings[input]);
}

// Stores the first reason for which an input is unknown, if there is one.
static sw_status gather_inputs(const importer *self, sw_onnx_call *call, const char **why_unknown) {
    int room = (int)sw_max(call->node->input_count, SW_ONNX_MAX_OPERANDS);
    sw_onnx_value *values = SW_NEW(self->scratch, sw_onnx_value, room);
    call->values = values;
    call->in = SW_NEW(self->scratch, sw_node *, room);
    for (int i = call->node->input_count - 1; i >= 0; i--) {
        if (call->node->inputs[i][0])
            SW_TRY(look_up(self, call->node->inputs[i], &values[i]));
        call->in[i] = values[i].node;
        *why_unknown = values[i].why_unknown ? values[i].why_unknown : *why_unknown;
    }
    return SW_OK;
}

static sw_status lower(sw_onnx_call *call) {
    const sw_onnx_op *op = call->op;
    for (int i = 0; i < call->node->input_count; i++) {
        const char *name = call->node->inputs[i];
        if (name[0] && !op->takes_any)
            SW_TRY(check_kind(name, call->values[i], i == 0 && op->takes_sequence));
        if (name[0] && sw_onnx_is_setting(op, i))
            SW_TRY(sw_context(evaluate_setting(call, i), "its input '%s'", name));
    }
    sw_status status = op->lower(call);
    if (!status)
        call->out[0] = sw_onnx_restore_gradient(call->graph, call->node, call->in, call->out[0]);
    return sw_first_failure(sw_graph_take_error(call->graph), status);
}

// A lack of data is no failure yet, and becomes the reason for unknown outputs.
static sw_status try_lowering(importer *self, sw_onnx_call *call, const char **why_unknown) {
    if (*why_unknown) {
        call->out[0] = call->op->lower_unknown ? call->op->lower_unknown(call) : NULL;
        *why_unknown = call->out[0] ? NULL : *why_unknown;
        return sw_graph_take_error(self->graph);
    }
    sw_status status = lower(call);
    if (!status || !self->folder.lacked_data)
        return status;
    self->folder.lacked_data = false;
    *why_unknown = sw_arena_format(self->scratch, "node '%s' (%s): %s", call->node->name, call->node->op,
                                   sw_status_message(status));
    sw_status_free(status);
    return SW_OK;
}

static sw_status count_node(importer *self, int64_t values) {
    self->lowered += 1 + values / VALUES_PER_NODE;
    if (self->graph->nodes.count > MAX_PRIMITIVES)
        return sw_error(SW_INVALID, "the model needs more than %d primitive ops, expected fewer",
                        MAX_PRIMITIVES);
    return self->lowered > SW_ONNX_MAX_NODES ? sw_onnx_too_many_nodes() : SW_OK;
}

static sw_status bind_outputs(importer *self, const sw_onnx_call *call, const char *why_unknown) {
    const sw_onnx_node *node = call->node;
    int64_t values = node->input_count + node->output_count;
    for (int i = 0; i < node->output_count; i++) {
        sw_onnx_value value = call->out[i] ? (sw_onnx_value){.node = call->out[i]} : call->results[i];
        value = why_unknown ? (sw_onnx_value){.why_unknown = why_unknown} : value;
        value.maker = node;
        value.operands = call->values;
        if (value.node)
            SW_TRY(sw_fold(&self->folder, &value.node));
        if (node->outputs[i][0])
            bind(self, node->outputs[i], value);
        values += value.sequence ? value.sequence->count / VALUES_PER_NODE : 0;
    }
    return count_node(self, values);
}

// A node's source follows from its place in the document, whichever branches are taken, and rises through
// the turns of a loop. So each has a layer of the pipeline, and a dropout mask, of its own.
static sw_origin next_origin(importer *self, int index) {
    self->repeated = (int)sw_max(self->repeated, self->source - index);
    self->source = index + 1 + self->repeated;
    return (sw_origin){.source = self->source, .name = self->model->document.nodes.items[index].name};
}

static sw_status import_node(importer *self, int index) {
    const sw_onnx_node *node = &self->model->document.nodes.items[index];
    self->graph->origin = next_origin(self, index);
    sw_onnx_call call = {
        .node = node,
        .op = self->model->ops[index],
        .opset = node->opset,
        .is_from_pytorch = self->model->document.is_from_pytorch,
        .graph = self->graph,
        .folder = &self->folder,
        .out = SW_NEW(self->scratch, sw_node *, node->output_count),
        .results = SW_NEW(self->scratch, sw_onnx_value, node->output_count),
        .importer = self,
        .statistics = &self->statistics,
    };
    const char *why_unknown = NULL;
    SW_TRY(gather_inputs(self, &call, &why_unknown));
    SW_TRY(try_lowering(self, &call, &why_unknown));
    return bind_outputs(self, &call, why_unknown);
}

static sw_status import_nodes(importer *self, int first, int end) {
    const sw_onnx_node *nodes = self->model->document.nodes.items;
    for (int i = first; i < end; i = nodes[i].end)
        SW_TRY(sw_context(import_node(self, i), "node '%s' (%s)", nodes[i].name, nodes[i].op));
    return SW_OK;
}

sw_status sw_onnx_run_body(sw_onnx_call *call, const sw_onnx_body *body, const sw_onnx_value *inputs,
                           sw_onnx_value *outputs) {
    importer *self = call->importer;
    SW_TRY(count_node(self, body->input_count + body->output_count));
    for (int i = 0; i < body->input_count; i++)
        bind(self, body->inputs[i], inputs[i]);
    SW_TRY(import_nodes(self, body->first, body->end));
    self->graph->origin.name = call->node->name;
    for (int i = 0; i < body->output_count; i++) {
        SW_TRY(look_up(self, body->outputs[i], &outputs[i]));
        if (outputs[i].why_unknown)
            return sw_error(SW_INVALID, "%s", outputs[i].why_unknown);
    }
    return SW_OK;
}

static sw_status export_outputs(const importer *self, sw_forward *forward) {
    const sw_model *model = &self->model->model;
    sw_graph *graph = self->graph;
    for (int i = 0; i < model->outputs.count; i++) {
        const char *name = model->outputs.items[i].name;
        sw_onnx_value value = {0};
        SW_TRY(look_up(self, name, &value));
        SW_TRY(check_kind(name, value, false));
        sw_graph_add_output(graph, name, value.node);
    }
    for (int i = 0; i < self->statistics.list.count; i++) {
        const sw_onnx_statistic *statistic = &self->statistics.list.items[i];
        SW_PUSH(graph->arena, &forward->updates,
                (sw_running_update){graph->outputs.count, statistic->weight, statistic->momentum});
        sw_graph_add_output(graph, model->weights.items[statistic->weight].name, statistic->node);
    }
    return sw_graph_take_error(graph);
}

static sw_status import_graph(importer *self, sw_forward *forward) {
    SW_TRY(import_inputs(self));
    SW_TRY(import_initializers(self));
    SW_TRY(import_nodes(self, 0, self->model->document.nodes.count));
    SW_TRY(export_outputs(self, forward));
    sw_graph_prune(self->graph);
    return SW_OK;
}

sw_status sw_onnx_import(const sw_model *model, sw_arena *arena, const sw_model_request *request,
                         sw_forward *forward) {
    *forward = (sw_forward){.graph = sw_graph_create(arena)};
    importer self = {
        .model = (const sw_onnx_model *)model,
        .graph = forward->graph,
        .scratch = sw_arena_create(),
        .folder = {.graph = forward->graph, .model = model, .request = request},
    };
    sw_status status = import_graph(&self, forward);
    sw_arena_destroy(self.scratch);
    return sw_context(status, "%s", model->name);
}
