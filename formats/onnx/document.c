#include "formats/onnx/document.h"

#include "formats/file.h"
#include "formats/onnx/nodes.h"
#include "formats/onnx/notes.h"

#include <schema.pb-c.h>
#include <string.h>

enum { MODEL_GRAPH_FIELD = 7 };

static sw_status read_port_shape(const SwPb__Shape *proto, sw_shape *shape) {
    if (proto->n_dim > SW_MAX_RANK)
        return sw_error(SW_INVALID, "has %zu axes, expected at most %d", proto->n_dim, SW_MAX_RANK);
    shape->rank = (int)proto->n_dim;
    sw_shape fixed = {0};
    for (int i = 0; i < shape->rank; i++) {
        const SwPb__Dimension *dim = proto->dim[i];
        shape->dims[i] = SW_FREE_EXTENT;
        if (dim->extent_case == SW_PB__DIMENSION__EXTENT_DIM_VALUE && dim->dim_value >= 0)
            fixed.dims[fixed.rank++] = shape->dims[i] = dim->dim_value;
    }
    return sw_shape_check(&fixed);
}

static sw_status read_port(const SwPb__ValueInfo *proto, sw_port *port) {
    *port = (sw_port){proto->name, {SW_F32, {.rank = -1}}};
    const SwPb__TensorType *type = proto->type ? proto->type->tensor_type : NULL;
    if (!type)
        return sw_error(SW_INVALID, "is not declared as a tensor; export a model that takes and returns "
                                    "plain tensors");
    SW_TRY(sw_onnx_dtype(type->elem_type, &port->type.dtype));
    return type->shape ? read_port_shape(type->shape, &port->type.shape) : SW_OK;
}

static sw_status read_ports(sw_arena *arena, const SwPb__Graph *graph, sw_onnx_document *document) {
    sw_map stored = {0};
    for (int i = 0; i < document->initializers.count; i++)
        sw_map_put_name(arena, &stored, document->initializers.items[i].name, document);
    sw_port port;
    for (size_t i = 0; i < graph->n_input; i++) {
        if (sw_map_get_name(&stored, graph->input[i]->name))
            continue;
        SW_TRY(sw_context(read_port(graph->input[i], &port), "input '%s'", graph->input[i]->name));
        port.type.dtype = sw_onnx_computed(port.type.dtype);
        SW_PUSH(arena, &document->inputs, port);
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        SW_TRY(sw_context(read_port(graph->output[i], &port), "output '%s'", graph->output[i]->name));
        SW_PUSH(arena, &document->outputs, port);
    }
    return SW_OK;
}

// Only custom ops need these, so a type that Swingle lacks is no error.
static void collect_types(sw_arena *arena, SwPb__ValueInfo *const *infos, size_t count, sw_map *types) {
    for (size_t i = 0; i < count; i++) {
        sw_port port;
        sw_status status = read_port(infos[i], &port);
        if (!status)
            sw_map_put_name(arena, types, port.name, sw_arena_copy(arena, &port.type, sizeof port.type));
        sw_status_free(status);
    }
}

static sw_status read_model(sw_onnx_store *store, sw_bytes message, const sw_custom_ops *custom_ops) {
    sw_onnx_document *document = store->document;
    sw_spans graphs;
    SW_TRY(sw_wire_take(store->arena, &message, MODEL_GRAPH_FIELD, &graphs));
    if (graphs.count != 1)
        return sw_wire_malformed();
    // The opsets follow the graph, so a file that is cut off between two fields lacks them.
    const SwPb__Model *model = sw_wire_decode(store->arena, &sw_pb__model__descriptor, message);
    if (!model || model->ir_version <= 0 || model->n_opset_import == 0)
        return sw_wire_malformed();
    document->is_from_pytorch = strcmp(model->producer_name, "pytorch") == 0;
    const SwPb__Graph *graph = NULL;
    SW_TRY(sw_onnx_decode_graph(store, graphs.items[0], &graph, &document->initializers));
    SW_TRY(read_ports(store->arena, graph, document));
    SW_TRY(sw_onnx_read_nodes(store, model, graph, custom_ops));
    sw_onnx_read_notes(store->arena, graph, document);
    collect_types(store->arena, graph->value_info, graph->n_value_info, &document->declared);
    collect_types(store->arena, graph->output, graph->n_output, &document->declared);
    return SW_OK;
}

sw_status sw_onnx_too_many_nodes(void) {
    return sw_error(SW_INVALID,
                    "with its functions inlined and its loops unrolled, the model has more than %d "
                    "nodes, expected fewer",
                    SW_ONNX_MAX_NODES);
}

sw_status sw_onnx_read(sw_arena *arena, const char *path, const sw_custom_ops *custom_ops,
                       sw_onnx_document *document) {
    *document = (sw_onnx_document){0};
    SW_TRY(sw_map_file(arena, path, &document->file));
    sw_onnx_store store = {.arena = arena, .path = path, .document = document};
    return sw_context(read_model(&store, document->file, custom_ops), "%s", path);
}
