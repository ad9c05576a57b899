// Walks the file's bytes, not the decoded document, so the fields that Swingle does not read stay as they
// are. It opens only the messages that can hold a tensor or a node.
#include "base/numbers.h"
#include "formats/onnx/tensor.h"
#include "formats/onnx/write_parts.h"

#include <string.h>

typedef enum { MODEL, FUNCTION, GRAPH, NODE, ATTRIBUTE, TENSOR, OTHER } message_kind;

enum { DEEPEST = 100 }; // as protobuf's own readers

typedef struct {
    sw_onnx_draft *draft;
    const sw_onnx_model *model;
    sw_onnx_store store;
    sw_map weights; // by name: an entry of weight_of
    sw_map read;    // the names of the values that the main graph reads or returns
} copier;

static message_kind kind_of(message_kind parent, const sw_wire_field *field) {
    static const struct {
        message_kind parent;
        uint64_t number;
        message_kind kind;
    } nested[] = {
        {MODEL, SW_MODEL_GRAPH, GRAPH},
        {MODEL, 25, FUNCTION},
        {FUNCTION, 7, NODE},
        {GRAPH, SW_GRAPH_NODE, NODE},
        {GRAPH, SW_GRAPH_INITIALIZER, TENSOR},
        {NODE, SW_NODE_ATTRIBUTE, ATTRIBUTE},
        {ATTRIBUTE, SW_ATTRIBUTE_TENSOR, TENSOR},
        {ATTRIBUTE, 6, GRAPH},
        {ATTRIBUTE, 10, TENSOR},
        {ATTRIBUTE, 11, GRAPH},
    };
    for (int i = 0; field->is_delimited && i < SW_COUNT(nested); i++)
        if (nested[i].parent == parent && nested[i].number == field->number)
            return nested[i].kind;
    return OTHER;
}

// The payload of the message's last field of that number; with no data if there is none.
static sw_bytes find_field(sw_bytes message, uint64_t number) {
    sw_bytes found = {0};
    for (sw_wire_field field; sw_wire_next(&message, &field);)
        found = field.number == number ? field.payload : found;
    return found;
}

static bool has_text(sw_bytes message, uint64_t number, const char *text) {
    sw_bytes found = find_field(message, number);
    return found.size == strlen(text) && (!found.size || !memcmp(found.data, text, found.size));
}

// float_data to int64_data, raw_data to uint64_data, external_data and data_location.
static bool holds_elements(uint64_t number) {
    return (number >= 4 && number <= 7) || (number >= 9 && number <= 11) || number == 13 || number == 14;
}

// A weight gets its new value, and a tensor from external data moves with the model.
static sw_status copy_tensor(copier *c, sw_bytes message, bool may_be_weight) {
    enum { EXTERNAL_DATA = 13 };
    sw_bytes name = find_field(message, SW_TENSOR_NAME);
    const int *weight = may_be_weight && name.data ? sw_map_get(&c->weights, name.data, name.size) : NULL;
    sw_onnx_initializer stored = {0};
    if (!weight && !find_field(message, EXTERNAL_DATA).data) {
        sw_rope_add(&c->draft->main, message);
        return SW_OK;
    }
    if (weight)
        stored = c->model->document.initializers.items[c->model->initializer_of.items[*weight]];
    else
        SW_TRY(sw_onnx_read_tensor(&c->store, message, &stored));
    for (sw_wire_field field; sw_wire_next(&message, &field);)
        if (!holds_elements(field.number))
            sw_rope_add(&c->draft->main, field.whole);
    sw_piece_of_file same = {.bytes = {stored.tensor.data, sw_type_bytes(&stored.tensor.type)}};
    sw_draft_elements(c->draft,
                      weight ? sw_weight_piece(&c->model->model, *weight, stored.tensor.type.dtype) : same);
    return SW_OK;
}

// How many of a node's inputs and outputs serve inference, and the attribute that does not.
typedef struct {
    int inputs, outputs;
    const char *attribute;
} serving;

static bool has_read_statistics(const copier *c, sw_bytes node) {
    int outputs = 0;
    for (sw_wire_field field; sw_wire_next(&node, &field);)
        if (field.number == SW_NODE_OUTPUT && outputs++ && field.payload.size &&
            sw_map_get(&c->read, field.payload.data, field.payload.size))
            return true;
    return false;
}

static serving serving_part(const copier *c, message_kind kind, sw_bytes message) {
    enum { DOMAIN = 7 };
    bool is_standard =
        kind == NODE && (has_text(message, DOMAIN, "") || has_text(message, DOMAIN, "ai.onnx"));
    if (is_standard && has_text(message, SW_NODE_OP_TYPE, "Dropout"))
        return (serving){2, INT32_MAX, NULL};
    if (is_standard && has_text(message, SW_NODE_OP_TYPE, "BatchNormalization") &&
        !has_read_statistics(c, message))
        return (serving){INT32_MAX, 1, "training_mode"};
    return (serving){INT32_MAX, INT32_MAX, NULL};
}

static bool serves(serving *left, const sw_wire_field *field) {
    if (field->number == SW_NODE_INPUT)
        return left->inputs-- > 0;
    if (field->number == SW_NODE_OUTPUT)
        return left->outputs-- > 0;
    return field->number != SW_NODE_ATTRIBUTE || !left->attribute ||
           !has_text(field->payload, SW_ATTRIBUTE_NAME, left->attribute);
}

static sw_status copy_message(copier *c, message_kind kind, sw_bytes message, int depth);

// The model is at depth 0, so the main graph's initializers are at 2.
static sw_status copy_field(copier *c, message_kind kind, const sw_wire_field *field, int depth) {
    sw_rope *rope = &c->draft->main;
    if (kind == OTHER) {
        sw_rope_add(rope, field->whole);
        return SW_OK;
    }
    sw_rope_mark mark = sw_rope_begin(rope);
    SW_TRY(kind == TENSOR ? copy_tensor(c, field->payload, depth == 2)
                          : copy_message(c, kind, field->payload, depth));
    sw_rope_end(rope, mark, (int)field->number);
    return SW_OK;
}

static sw_status copy_message(copier *c, message_kind kind, sw_bytes message, int depth) {
    serving left = serving_part(c, kind, message);
    for (sw_wire_field field; message.size;) {
        if (depth > DEEPEST || !sw_wire_next(&message, &field))
            return sw_context(sw_wire_malformed(), "%s", c->model->model.name);
        if (serves(&left, &field))
            SW_TRY(copy_field(c, kind_of(kind, &field), &field, depth + 1));
    }
    return SW_OK;
}

static void note_name(sw_arena *arena, sw_map *map, const char *name, const void *value) {
    sw_map_put(arena, map, name, strlen(name), (void *)value);
}

sw_status sw_draft_from_file(sw_onnx_draft *draft, const sw_onnx_model *model) {
    sw_arena *arena = draft->main.arena;
    const sw_onnx_document *document = &model->document;
    copier c = {draft, model, .store = {.arena = arena, .path = model->model.name}};
    c.store.document = SW_NEW(arena, sw_onnx_document, 1);
    for (int i = 0; i < model->model.weights.count; i++)
        note_name(arena, &c.weights, model->model.weights.items[i].name,
                  &model->weight_of[model->initializer_of.items[i]]);
    for (int i = 0; i < document->outputs.count; i++)
        note_name(arena, &c.read, document->outputs.items[i].name, model);
    for (int i = 0; i < document->nodes.count; i++)
        for (int input = 0; input < document->nodes.items[i].input_count; input++)
            note_name(arena, &c.read, document->nodes.items[i].inputs[input], model);
    return copy_message(&c, MODEL, document->file, 0);
}
