#include "formats/onnx/document.h"

#include "base/text.h"
#include "formats/file.h"
#include "formats/onnx/notes.h"
#include "formats/onnx/tensor.h"

#include <schema.pb-c.h>
#include <string.h>

enum { MODEL_GRAPH_FIELD = 7, GRAPH_INITIALIZER_FIELD = 5 };
enum {
    KIND_FLOAT = 1,
    KIND_INT = 2,
    KIND_STRING = 3,
    KIND_TENSOR = 4,
    KIND_FLOATS = 6,
    KIND_INTS = 7,
    KIND_STRINGS = 8
};

static bool is_standard(const char *domain) {
    return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

static const char *joined(sw_arena *arena, char *const *strings, size_t count) {
    sw_text text = sw_text_in(arena);
    for (size_t i = 0; i < count; i++)
        sw_text_add(&text, "%s%s", i ? "," : "", strings[i]);
    return text.chars;
}

static sw_status read_attribute(sw_onnx_store *store, SwPb__Attribute *proto, sw_onnx_attribute *result) {
    const sw_onnx_attribute by_kind[] = {
        [KIND_FLOAT] = {.kind = "float", .value = {{.dtype = SW_F32}, &proto->f}},
        [KIND_INT] = {.kind = "int", .value = {{.dtype = SW_I64}, &proto->i}},
        [KIND_STRING] = {.kind = "string", .text = proto->s},
        [KIND_TENSOR] = {.kind = "tensor"},
        [KIND_FLOATS] = {.kind = "floats",
                         .value = {{SW_F32, SW_SHAPE((int64_t)proto->n_floats)}, proto->floats}},
        [KIND_INTS] = {.kind = "ints", .value = {{SW_I64, SW_SHAPE((int64_t)proto->n_ints)}, proto->ints}},
        [KIND_STRINGS] = {.kind = "strings"},
    };
    bool is_known = proto->type > 0 && proto->type <= KIND_STRINGS && by_kind[proto->type].kind;
    *result = is_known ? by_kind[proto->type] : (sw_onnx_attribute){.kind = "other"};
    result->name = proto->name;
    if (proto->type == KIND_STRINGS)
        result->text = joined(store->arena, proto->strings, proto->n_strings);
    if (proto->type != KIND_TENSOR)
        return SW_OK;
    sw_onnx_initializer stored = {0};
    SW_TRY(sw_onnx_read_tensor(store, (sw_bytes){proto->t.data, proto->t.len}, &stored));
    result->value = stored.tensor;
    return SW_OK;
}

static sw_status read_node(sw_onnx_store *store, const SwPb__Node *proto, sw_onnx_node *node) {
    *node = (sw_onnx_node){
        .op = is_standard(proto->domain)
                  ? proto->op_type
                  : sw_arena_format(store->arena, "%s.%s", proto->domain, proto->op_type),
        .name = proto->name[0] || proto->n_output == 0 ? proto->name : proto->output[0],
        .inputs = proto->input,
        .outputs = proto->output,
        .input_count = (int)proto->n_input,
        .output_count = (int)proto->n_output,
        .traced_call = sw_onnx_traced_call(proto),
    };
    for (size_t i = 0; i < proto->n_attribute; i++) {
        sw_onnx_attribute attribute;
        SW_TRY(sw_context(read_attribute(store, proto->attribute[i], &attribute), "node '%s' (%s)",
                          node->name, node->op));
        SW_PUSH(store->arena, &node->attributes, attribute);
    }
    return SW_OK;
}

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

static sw_status read_initializers(sw_onnx_store *store, const SwPb__Graph *graph, const sw_spans *messages,
                                   sw_onnx_document *document) {
    if (graph->n_sparse_initializer > 0)
        return sw_error(SW_INVALID,
                        "sparse initializers are not supported; export the model with dense ones");
    for (int i = 0; i < messages->count; i++) {
        sw_onnx_initializer initializer = {.name = ""};
        SW_TRY(sw_onnx_read_tensor(store, messages->items[i], &initializer));
        SW_PUSH(store->arena, &document->initializers, initializer);
    }
    return SW_OK;
}

static sw_status read_graph(sw_onnx_store *store, sw_bytes message, sw_onnx_document *document) {
    sw_spans initializers;
    SW_TRY(sw_wire_take(store->arena, &message, GRAPH_INITIALIZER_FIELD, &initializers));
    const SwPb__Graph *graph = sw_wire_decode(store->arena, &sw_pb__graph__descriptor, message);
    if (!graph)
        return sw_wire_malformed();
    SW_TRY(read_initializers(store, graph, &initializers, document));
    for (size_t i = 0; i < graph->n_node; i++) {
        sw_onnx_node node;
        SW_TRY(read_node(store, graph->node[i], &node));
        SW_PUSH(store->arena, &document->nodes, node);
    }
    sw_onnx_read_notes(store->arena, graph, document);
    collect_types(store->arena, graph->value_info, graph->n_value_info, &document->declared);
    collect_types(store->arena, graph->output, graph->n_output, &document->declared);
    return read_ports(store->arena, graph, document);
}

static sw_status read_model(sw_onnx_store *store, sw_bytes message, sw_onnx_document *document) {
    sw_spans graphs;
    SW_TRY(sw_wire_take(store->arena, &message, MODEL_GRAPH_FIELD, &graphs));
    if (graphs.count != 1)
        return sw_wire_malformed();
    // The opsets follow the graph, so a file that is cut off between two fields lacks them.
    const SwPb__Model *model = sw_wire_decode(store->arena, &sw_pb__model__descriptor, message);
    if (!model || model->ir_version <= 0 || model->n_opset_import == 0)
        return sw_wire_malformed();
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_standard(model->opset_import[i]->domain))
            document->opset = model->opset_import[i]->version;
    document->is_from_pytorch = strcmp(model->producer_name, "pytorch") == 0;
    return read_graph(store, graphs.items[0], document);
}

sw_status sw_onnx_read(sw_arena *arena, const char *path, sw_onnx_document *document) {
    *document = (sw_onnx_document){0};
    sw_bytes file;
    SW_TRY(sw_map_file(arena, path, &file));
    sw_onnx_store store = {.arena = arena, .path = path, .document = document};
    return sw_context(read_model(&store, file, document), "%s", path);
}
