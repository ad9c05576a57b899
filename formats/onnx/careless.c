// PyTorch's exporters, left to their defaults, make a file for inference: it computes the same outputs, but
// its weights are no longer the model's parameters. This finds the traces that each of those changes leaves.
#include "base/map.h"
#include "base/text.h"
#include "formats/onnx/model.h"
#include "formats/onnx/onnx.h"

#include <inttypes.h>
#include <string.h>

typedef enum { FROZEN_BATCH, FOLDED, UNTIED, FOLDED_NORM, MERGED, FAULT_COUNT } fault;

typedef struct {
    sw_arena *arena;
    const sw_onnx_model *model;
    const sw_onnx_document *document;
    sw_map stored;   // by name: the initializers
    sw_map reported; // the names that a fault has already
    struct {
        const char *example;
        int count;
    } faults[FAULT_COUNT];
} inspection;

static void report(inspection *self, fault kind, const char *name) {
    if (sw_map_get_name(&self->reported, name))
        return;
    sw_map_put_name(self->arena, &self->reported, name, self);
    if (self->faults[kind].count++ == 0)
        self->faults[kind].example = name;
}

static const sw_onnx_initializer *stored_floats(const inspection *self, const char *name) {
    const sw_onnx_initializer *stored = sw_map_get_name(&self->stored, name);
    return stored && sw_dtype_is_float(stored->tensor.type.dtype) ? stored : NULL;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

// The last part of a name such as "blocks.0.bias".
static const char *attribute_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static void find_frozen_batch(inspection *self) {
    for (int i = 0; i < self->document->inputs.count; i++) {
        const sw_port *input = &self->document->inputs.items[i];
        if (input->type.shape.rank > 0 && input->type.shape.dims[0] != SW_FREE_EXTENT)
            report(self, FROZEN_BATCH, input->name);
    }
}

// As TorchScript's exporter names what it folds, in newer and older versions, and as the default one does.
static bool is_made_up(const char *name) {
    const char *number = starts_with(name, "val_") ? name + strlen("val_") : name;
    return strstr(name, "::") || name[0] == '/' || strspn(number, "0123456789") == strlen(number);
}

// Where the file says nothing of its parameters, one that would train under a made-up name was folded.
static void find_renamed(inspection *self) {
    const sw_model *model = &self->model->model;
    for (int i = 0; i < model->weights.count; i++) {
        const sw_weight *weight = &model->weights.items[i];
        const sw_onnx_initializer *stored = stored_floats(self, weight->name);
        if (weight->trains && !stored->mark[0] && is_made_up(weight->name))
            report(self, starts_with(weight->name, "onnx::Conv") ? FOLDED_NORM : FOLDED, weight->name);
    }
}

// TorchScript's exporter keeps the first of several equal tensors, and makes each other one an Identity of
// it.
static void find_aliases(inspection *self) {
    for (int i = 0; i < self->document->nodes.count; i++) {
        const sw_onnx_node *node = &self->document->nodes.items[i];
        if (strcmp(node->op, "Identity") == 0 && starts_with(node->name, "Identity_") &&
            stored_floats(self, node->inputs[0]))
            report(self, MERGED, node->outputs[0]);
    }
}

static void find_folded(inspection *self) {
    for (int i = 0; i < self->document->initializers.count; i++) {
        const sw_onnx_initializer *stored = &self->document->initializers.items[i];
        for (int j = 0; j < stored->folded_from.count; j++) {
            const char *source = stored->folded_from.items[j];
            report(self, stored_floats(self, source) ? UNTIED : FOLDED, source);
        }
    }
}

// What tells a parameter that the optimizer removed from one that is unused, or is another's second name.
typedef struct {
    bool is_unoptimized;      // it has a Constant node: the optimizer makes each an initializer
    bool is_optimized;        // it has an initializer that the exporter did not mark
    bool rewrote_parameter;   // and that one has a parameter's name
    bool shares_fresh_weight; // several nodes read a weight that is all one value, as a new norm's are
    sw_map traced;            // the arguments of the traced calls, if the nodes still have them
} evidence;

static bool is_uniform(const sw_tensor *tensor) {
    size_t bytes = sw_type_bytes(&tensor->type), step = sw_dtype_size(tensor->type.dtype);
    return bytes > step && memcmp(tensor->data, (const char *)tensor->data + step, bytes - step) == 0;
}

static evidence gather_evidence(const inspection *self) {
    const sw_onnx_document *document = self->document;
    evidence found = {0};
    for (int i = 0; i < document->nodes.count; i++) {
        const sw_onnx_node *node = &document->nodes.items[i];
        found.is_unoptimized |= strcmp(node->op, "Constant") == 0;
        const char *call = node->traced_call ? node->traced_call : "";
        for (const char *sign = strchr(call, '%'); sign; sign = strchr(sign + 1, '%'))
            sw_map_put(self->arena, &found.traced, sign + 1, strcspn(sign + 1, "%,)] "), self->arena);
    }
    for (int i = 0; i < document->initializers.count; i++) {
        const sw_onnx_initializer *stored = &document->initializers.items[i];
        int weight = self->model->weight_of[i];
        found.is_optimized |= !stored->mark[0];
        found.rewrote_parameter |= !stored->mark[0] && stored->listed && stored->listed->is_parameter;
        found.shares_fresh_weight |= weight != SW_NOT_A_WEIGHT &&
                                     self->model->model.weights.items[weight].is_shared &&
                                     is_uniform(&stored->tensor);
    }
    return found;
}

static bool has_sibling(const inspection *self, const char *name, const char *attribute) {
    int module = (int)(attribute_of(name) - name);
    return stored_floats(self, sw_arena_format(self->arena, "%.*s%s", module, name, attribute));
}

static bool was_removed(const inspection *self, const evidence *found, const sw_onnx_listed *parameter) {
    if (found->is_unoptimized)
        return false;
    if (found->is_optimized || sw_map_get(&found->traced, parameter->alias, strlen(parameter->alias)))
        return true;
    bool lost_bias =
        strcmp(attribute_of(parameter->name), "bias") == 0 && has_sibling(self, parameter->name, "weight");
    return lost_bias || (found->traced.count == 0 && found->shares_fresh_weight);
}

static void find_missing(inspection *self) {
    const sw_onnx_document *document = self->document;
    evidence found = gather_evidence(self);
    for (int i = 0; i < document->signature.count && found.rewrote_parameter; i++) {
        const char *name = document->signature.items[i].name;
        if (!stored_floats(self, name) && strcmp(attribute_of(name), "running_mean") == 0)
            report(self, FOLDED_NORM, name);
    }
    for (int i = 0; i < document->signature.count && !self->faults[FOLDED_NORM].count; i++) {
        const sw_onnx_listed *listed = &document->signature.items[i];
        if (listed->is_parameter && !sw_map_get_name(&self->stored, listed->name) &&
            was_removed(self, &found, listed))
            report(self, MERGED, listed->name);
    }
}

static const char *list_faults(const inspection *self) {
    static const char *const words[FAULT_COUNT] = {
        [FROZEN_BATCH] = "froze the batch size", [FOLDED] = "folded weights into other tensors",
        [UNTIED] = "untied shared weights",      [FOLDED_NORM] = "folded batch norm into the layer before it",
        [MERGED] = "merged or dropped weights",
    };
    sw_text text = sw_text_in(self->arena);
    for (int kind = 0; kind < FAULT_COUNT; kind++) {
        int others = self->faults[kind].count - 1;
        if (others >= 0)
            sw_text_add(&text, "%s%s (%s'%s'%s)", text.length ? ", " : "", words[kind],
                        kind == FROZEN_BATCH ? "input " : "", self->faults[kind].example,
                        others ? sw_arena_format(self->arena, " and %d more", others) : "");
    }
    return text.chars;
}

static const char *careful_call(const inspection *self) {
    bool has_norm = self->faults[FOLDED_NORM].count > 0;
    for (int i = 0; i < self->model->model.weights.count; i++)
        has_norm |= self->model->model.weights.items[i].is_statistic;
    sw_text text = sw_text_in(self->arena);
    sw_text_add(&text, "torch.onnx.export(model.%s(), example, \"model.onnx\", dynamo=True, optimize=False, ",
                has_norm ? "eval" : "train");
    sw_text_add(&text, "dynamic_shapes=(");
    for (int i = 0; i < self->document->inputs.count; i++)
        sw_text_add(&text, "%s{0: \"batch\"},", i ? " " : "");
    sw_text_add(&text, ")), where the example has at least 2 samples%s",
                has_norm ? ", and set model.batch_norm=train" : "");
    return text.chars;
}

// No export mends this: ONNX keeps no assignment but batch norm's.
static sw_status check_mutations(const inspection *self) {
    const sw_model *model = &self->model->model;
    for (int i = 0; i < model->weights.count; i++) {
        const sw_weight *weight = &model->weights.items[i];
        const sw_onnx_listed *listed = stored_floats(self, weight->name)->listed;
        if (listed && listed->is_mutated && !weight->is_statistic)
            return sw_error(
                SW_INVALID,
                "%s: the PyTorch model updates its buffer '%s' in every forward pass, and the export "
                "lost that; put that layer in eval mode and export the model again, or set "
                "model.check_export=false to train with the buffer as it is",
                model->name, weight->name);
    }
    return SW_OK;
}

static sw_status inspect(inspection *self) {
    for (int i = 0; i < self->document->initializers.count; i++) {
        sw_onnx_initializer *stored = &self->document->initializers.items[i];
        sw_map_put_name(self->arena, &self->stored, stored->name, stored);
    }
    find_frozen_batch(self);
    if (self->document->signature.count) {
        find_folded(self);
        find_missing(self);
    } else {
        find_renamed(self);
        find_aliases(self);
    }
    if (self->reported.count == 0)
        return check_mutations(self);
    return sw_error(
        SW_INVALID,
        "%s: the export %s, so it would not train as the PyTorch model does; export it again with "
        "%s; docs/models.md has other ways, and model.check_export=false trains the file as it is",
        self->model->model.name, list_faults(self), careful_call(self));
}

sw_status sw_onnx_check_export(const sw_model *model) {
    const sw_onnx_model *file = (const sw_onnx_model *)model;
    if (!file->document.is_from_pytorch)
        return SW_OK;
    inspection self = {.arena = sw_arena_create(), .model = file, .document = &file->document};
    sw_status status = inspect(&self);
    sw_arena_destroy(self.arena);
    return status;
}
