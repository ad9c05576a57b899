// All that can be known to be wrong with a document before its inputs have shapes. After this, a lowering
// can trust its counts of inputs and outputs, and the kinds of its attributes.
#include "base/map.h"
#include "base/text.h"
#include "formats/onnx/model.h"

#include <inttypes.h>
#include <string.h>

enum { OLDEST_OPSET = 11, NEWEST_OPSET = 29 };

static sw_status find_ops(sw_arena *arena, sw_onnx_model *model) {
    const sw_onnx_document *document = &model->document;
    model->ops = SW_NEW(arena, const sw_onnx_op *, document->nodes.count);
    sw_text missing = sw_text_in(arena);
    sw_map listed = {0};
    for (int i = 0; i < document->nodes.count; i++) {
        sw_onnx_node *node = &document->nodes.items[i];
        const sw_onnx_op *custom = sw_onnx_custom_row(arena, &model->custom_ops, document, node);
        model->ops[i] = custom ? custom : sw_onnx_op_named(node->op);
        if (model->ops[i] || sw_map_get_name(&listed, node->op))
            continue;
        sw_map_put_name(arena, &listed, node->op, node);
        sw_text_add(&missing, "%s%s (node '%s')", missing.length ? ", " : "", node->op, node->name);
    }
    if (missing.length == 0)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "unsupported op%s %s; write those layers with the ops that docs/ops.md lists, and "
                    "export the model again, or name a function of your own in the job's model.custom_ops",
                    listed.count > 1 ? "s" : "", missing.chars);
}

static sw_status check_custom_ops_are_used(const sw_onnx_model *model) {
    for (int i = 0; i < model->custom_ops.count; i++) {
        const sw_custom_op *op = &model->custom_ops.items[i];
        bool is_used = false;
        for (int node = 0; node < model->document.nodes.count; node++)
            is_used |= sw_onnx_is_custom(op, &model->document.nodes.items[node]);
        if (!is_used)
            return sw_error(SW_INVALID,
                            "no node is a '%s'; correct the name in model.custom_ops, or remove it",
                            op->name);
    }
    return SW_OK;
}

static bool takes(const sw_onnx_op *op, const sw_onnx_attribute *attribute) {
    size_t name_length = strlen(attribute->name), kind_length = strlen(attribute->kind);
    for (const char *word = op->attributes; word && *word; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        if (length == name_length + 1 + kind_length && strncmp(word, attribute->name, name_length) == 0 &&
            word[name_length] == ':' && strncmp(word + name_length + 1, attribute->kind, kind_length) == 0)
            return true;
        word += length;
    }
    return false;
}

static sw_status check_signature(const sw_onnx_op *op, const sw_onnx_node *node) {
    for (int i = 0; i < node->attributes.count; i++) {
        const sw_onnx_attribute *attribute = &node->attributes.items[i];
        if (!takes(op, attribute))
            return sw_error(SW_INVALID, "the attribute %s:%s is not supported, expected %s%s",
                            attribute->name, attribute->kind, op->attributes ? "one of " : "none",
                            op->attributes ? op->attributes : "");
    }
    bool is_variadic = op->optional == SW_VARIADIC;
    if (!is_variadic && node->input_count > op->required + op->optional)
        return sw_error(SW_INVALID, "has %d inputs, expected at most %d", node->input_count,
                        op->required + op->optional);
    if (node->input_count < op->required)
        return sw_error(SW_INVALID, "has %d inputs, expected at least %d", node->input_count, op->required);
    for (int i = 0; i < (is_variadic && !op->takes_any ? node->input_count : op->required); i++)
        if (!node->inputs[i][0])
            return sw_error(SW_INVALID, "input %d is left out, and the op needs it", i);
    return node->output_count > 0 ? SW_OK : sw_error(SW_INVALID, "has no outputs, expected at least 1");
}

static sw_status check_opset(const sw_onnx_op *op, int64_t opset) {
    int since = op->since ? op->since : OLDEST_OPSET, until = op->until ? op->until : NEWEST_OPSET;
    if (opset >= since && opset <= until)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "the opset is %" PRId64 ", expected %d to %d; export the model with opset_version=20",
                    opset, since, until);
}

static sw_status check_node(const sw_onnx_op *op, const sw_onnx_node *node) {
    bool is_custom = op != sw_onnx_op_named(node->op);
    if (!is_custom)
        SW_TRY(check_opset(op, node->opset));
    return check_signature(op, node);
}

sw_status sw_onnx_check(sw_arena *arena, sw_onnx_model *model) {
    SW_TRY(find_ops(arena, model));
    SW_TRY(check_custom_ops_are_used(model));
    for (int i = 0; i < model->document.nodes.count; i++) {
        const sw_onnx_node *node = &model->document.nodes.items[i];
        SW_TRY(sw_context(check_node(model->ops[i], node), "node '%s' (%s)", node->name, node->op));
    }
    return SW_OK;
}
