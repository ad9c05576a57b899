#include "formats/onnx/notes.h"

#include "formats/onnx/ops.h"

#include <stdlib.h>
#include <string.h>

static const char *find_note(SwPb__Entry *const *entries, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i]->key, key) == 0)
            return entries[i]->value;
    return "";
}

#define NOTE(proto, key) find_note((proto)->metadata_props, (proto)->n_metadata_props, key)

const char *sw_onnx_traced_call(const SwPb__Node *node) {
    return NOTE(node, "pkg.torch.onnx.fx_node");
}

// Its lines read "p_fc_weight: PARAMETER target='fc.weight'".
static void read_signature(sw_arena *arena, const char *text, sw_onnx_document *document, sw_map *mutated) {
    char *lines = sw_arena_string(arena, text), *next_line = NULL;
    for (char *line = strtok_r(lines, "\n", &next_line); line; line = strtok_r(NULL, "\n", &next_line)) {
        char *rest = NULL;
        const char *alias = strtok_r(line, ":", &rest), *kind = strtok_r(NULL, " ", &rest);
        const char *name = kind && strtok_r(NULL, "'", &rest) ? strtok_r(NULL, "'", &rest) : NULL;
        if (!name)
            continue;
        bool is_parameter = strcmp(kind, "PARAMETER") == 0;
        if (is_parameter || strcmp(kind, "BUFFER") == 0)
            SW_PUSH(arena, &document->signature, (sw_onnx_listed){name, alias, .is_parameter = is_parameter});
        else if (strcmp(kind, "BUFFER_MUTATION") == 0)
            sw_map_put_name(arena, mutated, name, document);
    }
}

// The note reads "['fc.weight', 'val_3']".
static void find_folded(sw_arena *arena, const char *note, const sw_map *listed,
                        sw_onnx_initializer *stored) {
    char *words = sw_arena_string(arena, note), *rest = NULL;
    for (char *word = strtok_r(words, "'", &rest); word; word = strtok_r(NULL, "'", &rest)) {
        const sw_onnx_listed *source = sw_map_get_name(listed, word);
        if (source && source->is_parameter)
            SW_PUSH(arena, &stored->folded_from, source->name);
    }
}

static void note_value(sw_arena *arena, const SwPb__ValueInfo *info, const sw_map *by_name,
                       const sw_map *listed) {
    sw_onnx_initializer *stored = sw_map_get_name(by_name, info->name);
    if (!stored)
        return;
    const char *mark = NOTE(info, "pkg.torch.export.graph_signature.InputSpec.kind");
    stored->mark = mark[0] ? mark : stored->mark;
    stored->is_persistent |=
        strcmp(NOTE(info, "pkg.torch.export.graph_signature.InputSpec.persistent"), "True") == 0;
    if (sw_dtype_is_float(stored->tensor.type.dtype))
        find_folded(arena, NOTE(info, "pkg.onnxscript.optimizer.folded_from"), listed, stored);
}

// The exporter leaves the training switch off on batch norm, and on the dropout inside attention.
static void note_training(sw_onnx_node *node, const sw_map *mutated) {
    if (strcmp(node->op, "BatchNormalization") == 0 && node->input_count > SW_ONNX_FIRST_STATISTIC)
        node->was_training = sw_map_get_name(mutated, node->inputs[SW_ONNX_FIRST_STATISTIC]) != NULL;
    if (strcmp(node->op, "Dropout") == 0)
        node->was_training = node->input_count == 2;
}

void sw_onnx_read_notes(sw_arena *arena, const SwPb__Graph *graph, sw_onnx_document *document) {
    sw_map listed = {0}, by_name = {0}, mutated = {0};
    read_signature(arena, NOTE(graph, "pkg.torch.export.ExportedProgram.graph_signature"), document,
                   &mutated);
    for (int i = 0; i < document->signature.count; i++) {
        sw_onnx_listed *entry = &document->signature.items[i];
        entry->is_mutated = sw_map_get_name(&mutated, entry->name) != NULL;
        sw_map_put_name(arena, &listed, entry->name, entry);
    }
    for (int i = 0; i < document->initializers.count; i++) {
        sw_onnx_initializer *stored = &document->initializers.items[i];
        stored->mark = "";
        stored->listed = sw_map_get_name(&listed, stored->name);
        sw_map_put_name(arena, &by_name, stored->name, stored);
    }
    for (size_t i = 0; i < graph->n_value_info; i++)
        note_value(arena, graph->value_info[i], &by_name, &listed);
    for (size_t i = 0; i < graph->n_input; i++)
        note_value(arena, graph->input[i], &by_name, &listed);
    for (int i = 0; i < document->nodes.count && document->signature.count; i++)
        note_training(&document->nodes.items[i], &mutated);
}

// From a call that reads "...aten.embedding.default](args = (%p_weight, %x, 0), kwargs = {})"; -1 for none.
static int64_t padding_row(const char *call) {
    const char *rest = call ? strstr(call, "aten.embedding.default](args = (") : NULL;
    for (int skipped = 0; rest && skipped < 2; skipped++) {
        rest += strcspn(rest, ",)");
        rest = *rest == ',' ? rest + 1 : NULL;
    }
    char *end = NULL;
    int64_t row = rest ? strtoll(rest, &end, 10) : -1;
    return end == rest ? -1 : row;
}

sw_node *sw_onnx_restore_gradient(sw_graph *graph, const sw_onnx_node *node, sw_node *const *inputs,
                                  sw_node *result) {
    if (!result || !sw_dtype_is_float(result->type.dtype))
        return result;
    if (strcmp(node->op, "Identity") == 0 && strncmp(node->name, "node_detach", strlen("node_detach")) == 0)
        return sw_unary(graph, SW_OP_DETACH, result);
    int64_t row = strcmp(node->op, "Gather") == 0 ? padding_row(node->traced_call) : -1;
    if (row < 0 || inputs[0]->type.shape.rank != 2)
        return result;
    sw_shape column = result->type.shape;
    column.dims[column.rank - 1] = 1;
    sw_node *pads = sw_binary(graph, SW_OP_EQUAL, inputs[1], sw_fill_integer(graph, inputs[1]->type, row));
    return sw_select(graph, sw_reshape(graph, pads, column), sw_unary(graph, SW_OP_DETACH, result), result);
}
