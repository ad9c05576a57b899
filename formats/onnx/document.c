#include "formats/onnx/document.h"

#include "formats/file.h"
#include "formats/onnx/nodes.h"
#include "formats/onnx/notes.h"
#include "formats/onnx/port.h"

#include <schema.pb-c.h>
#include <string.h>

enum { MODEL_GRAPH_FIELD = 7 };

static sw_status read_ports(sw_arena *arena, const SwPb__Graph *graph, sw_onnx_document *document) {
    sw_map stored = {0};
    for (int i = 0; i < document->initializers.count; i++)
        sw_map_put_name(arena, &stored, document->initializers.items[i].name, document);
    sw_port port;
    for (size_t i = 0; i < graph->n_input; i++) {
        if (sw_map_get_name(&stored, graph->input[i]->name))
            continue;
        SW_TRY(sw_context(sw_onnx_read_port(graph->input[i], &port), "input '%s'", graph->input[i]->name));
        port.type.dtype = sw_onnx_computed(port.type.dtype);
        SW_PUSH(arena, &document->inputs, port);
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        SW_TRY(sw_context(sw_onnx_read_port(graph->output[i], &port), "output '%s'", graph->output[i]->name));
        SW_PUSH(arena, &document->outputs, port);
    }
    return SW_OK;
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
