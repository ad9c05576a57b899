// ONNX stores parameters, buffers and constants alike. This tells them apart by the rules in
// docs/models.md: from the exporter's marks where the file has any, and else from how each is used.
#include "base/map.h"
#include "formats/onnx/model.h"

#include <string.h>

typedef struct {
    int as_operand; // times
    bool as_setting, as_statistic;
} usage;

typedef enum { CONSTANT, BUFFER, PARAMETER } role;

static void note_uses(sw_arena *arena, const sw_onnx_node *node, const sw_onnx_op *op, sw_map *by_name) {
    bool is_alias = strcmp(op->name, "Identity") == 0;
    bool is_batch_norm = strcmp(op->name, "BatchNormalization") == 0;
    for (int i = 0; i < node->input_count; i++) {
        usage *use = sw_map_get_name(by_name, node->inputs[i]);
        if (!use)
            continue;
        if (is_alias)
            sw_map_put_name(arena, by_name, node->outputs[0], use);
        else if (is_batch_norm && i >= SW_ONNX_FIRST_STATISTIC)
            use->as_statistic = true;
        else if (sw_onnx_is_setting(op, i))
            use->as_setting = true;
        else
            use->as_operand++;
    }
}

// By initializer.
static usage *find_uses(sw_arena *arena, const sw_onnx_model *model) {
    const sw_onnx_document *document = &model->document;
    usage *uses = SW_NEW(arena, usage, document->initializers.count);
    sw_map by_name = {0};
    for (int i = 0; i < document->initializers.count; i++)
        sw_map_put_name(arena, &by_name, document->initializers.items[i].name, &uses[i]);
    for (int i = 0; i < document->nodes.count; i++)
        note_uses(arena, &document->nodes.items[i], model->ops[i], &by_name);
    return uses;
}

static bool has_marks(const sw_onnx_document *document) {
    for (int i = 0; i < document->initializers.count; i++)
        if (document->initializers.items[i].mark[0])
            return true;
    return document->signature.count > 0;
}

// The exporter's optimizer leaves no mark on what it makes of a parameter.
static role marked_role(const sw_onnx_initializer *stored) {
    const char *mark = stored->mark;
    if (!mark[0] && stored->listed)
        return stored->listed->is_parameter ? PARAMETER : BUFFER;
    if (stored->folded_from.count)
        return PARAMETER;
    return strcmp(mark, "PARAMETER") == 0 ? PARAMETER : strcmp(mark, "BUFFER") == 0 ? BUFFER : CONSTANT;
}

// TorchScript's exporter names what it computed itself "onnx::Mul_12" or "/layer/Constant_output_0".
static bool is_literal(const sw_onnx_document *document, const sw_onnx_initializer *stored) {
    const sw_shape *shape = &stored->tensor.type.shape;
    if (!document->is_from_pytorch)
        return shape->rank == 0;
    return sw_shape_size(shape) == 1 && (stored->name[0] == '/' || strstr(stored->name, "::"));
}

static role role_of(const sw_onnx_document *document, const sw_onnx_initializer *stored, usage use,
                    bool is_marked) {
    if (!sw_dtype_is_float(stored->tensor.type.dtype))
        return CONSTANT;
    if (use.as_statistic)
        return BUFFER;
    if (is_marked)
        return marked_role(stored);
    return is_literal(document, stored) || (use.as_setting && !use.as_operand) ? CONSTANT : PARAMETER;
}

void sw_onnx_list_weights(sw_arena *arena, sw_onnx_model *model) {
    const sw_onnx_document *document = &model->document;
    const usage *uses = find_uses(arena, model);
    bool is_marked = has_marks(document);
    model->weight_of = SW_NEW(arena, int, document->initializers.count);
    for (int i = 0; i < document->initializers.count; i++) {
        const sw_onnx_initializer *stored = &document->initializers.items[i];
        role found = role_of(document, stored, uses[i], is_marked);
        model->weight_of[i] = found == CONSTANT ? SW_NOT_A_WEIGHT : model->model.weights.count;
        if (found == CONSTANT)
            continue;
        SW_PUSH(arena, &model->initializer_of, i);
        SW_PUSH(arena, &model->model.weights,
                (sw_weight){stored->name, stored->tensor.type.shape, found == PARAMETER, uses[i].as_statistic,
                            .is_shared = uses[i].as_operand > 1, .is_persistent = stored->is_persistent});
    }
}
