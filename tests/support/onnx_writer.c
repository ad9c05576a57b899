#include "tests/support/onnx_writer.h"

#include "formats/file.h"
#include "formats/onnx/onnx.h"
#include "tests/support/check.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { WIRE_DELIMITED = 2, WIRE_FIXED32 = 5, MAX_LITERAL = 32 };

static void put_varint(sw_text *message, uint64_t value) {
    do {
        uint8_t byte = (value & 0x7F) | (value > 0x7F ? 0x80 : 0);
        sw_text_add_bytes(message, &byte, 1);
    } while (value >>= 7);
}

void put_number(sw_text *message, int field, int64_t value) {
    put_varint(message, (uint64_t)field << 3);
    put_varint(message, (uint64_t)value);
}

static void put_float(sw_text *message, int field, float value) {
    put_varint(message, (uint64_t)field << 3 | WIRE_FIXED32);
    sw_text_add_bytes(message, &value, sizeof value);
}

void put_bytes(sw_text *message, int field, const void *bytes, size_t count) {
    put_varint(message, (uint64_t)field << 3 | WIRE_DELIMITED);
    put_varint(message, count);
    sw_text_add_bytes(message, bytes, count);
}

void put_string(sw_text *message, int field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

void put_message(sw_text *message, int field, sw_text inner) {
    put_bytes(message, field, inner.chars, inner.length);
}

void put_entry(sw_text *message, int field, const char *key, const char *value) {
    sw_text entry = sw_text_in(message->arena);
    put_string(&entry, 1, key);
    put_string(&entry, 2, value);
    put_message(message, field, entry);
}

sw_text onnx_tensor(sw_arena *arena, const char *name, int type, sw_shape shape) {
    sw_text tensor = sw_text_in(arena);
    for (int i = 0; i < shape.rank; i++)
        put_number(&tensor, 1, shape.dims[i]);
    put_number(&tensor, 2, type);
    put_string(&tensor, 8, name);
    return tensor;
}

static sw_text value_info(sw_arena *arena, const char *name, int element, sw_shape shape) {
    sw_text dims = sw_text_in(arena), tensor = sw_text_in(arena), type = sw_text_in(arena),
            info = sw_text_in(arena);
    for (int i = 0; i < shape.rank; i++) {
        sw_text dim = sw_text_in(arena);
        if (shape.dims[i] == SW_FREE_EXTENT)
            put_string(&dim, 2, "batch");
        else
            put_number(&dim, 1, shape.dims[i]);
        put_message(&dims, 1, dim);
    }
    put_number(&tensor, 1, element);
    if (shape.rank >= 0)
        put_message(&tensor, 2, dims);
    put_message(&type, 1, tensor);
    put_string(&info, 1, name);
    put_message(&info, 2, type);
    return info;
}

onnx_file onnx_begin(sw_arena *arena, sw_shape x) {
    const char *folder = "export";
    assert_ok(sw_make_directories(folder));
    onnx_file file = {arena, folder, sw_text_in(arena), 20, "pytorch"};
    onnx_input(&file, "x", ONNX_F32, x);
    put_message(&file.graph, 12, value_info(arena, "y", ONNX_F32, (sw_shape){.rank = -1}));
    return file;
}

void onnx_input(onnx_file *file, const char *name, int type, sw_shape shape) {
    put_message(&file->graph, 11, value_info(file->arena, name, type, shape));
}

void onnx_initializer(onnx_file *file, sw_text tensor) {
    put_message(&file->graph, 5, tensor);
}

void onnx_floats(onnx_file *file, const char *name, sw_shape shape, const float *values) {
    sw_text tensor = onnx_tensor(file->arena, name, ONNX_F32, shape);
    put_bytes(&tensor, 9, values, (size_t)sw_shape_size(&shape) * sizeof(float));
    onnx_initializer(file, tensor);
}

void onnx_mark(onnx_file *file, const char *name, const char *kind) {
    sw_text info = sw_text_in(file->arena);
    put_string(&info, 1, name);
    put_entry(&info, 4, "pkg.torch.export.graph_signature.InputSpec.kind", kind);
    put_message(&file->graph, 13, info);
}

typedef struct {
    bool is_list;
    int type, count;
    double values[MAX_LITERAL];
} literal;

static bool parse_literal(const char *word, literal *result) {
    *result = (literal){.is_list = word[0] == '['};
    result->type = strchr(word, '.') ? ONNX_F32 : strstr(word, "i32") ? ONNX_I32 : ONNX_I64;
    if (!result->is_list && !isdigit((unsigned char)word[0]) && word[0] != '-')
        return false;
    for (const char *next = word + result->is_list; *next && *next != ']'; next += *next == ',') {
        char *end;
        assert_true(result->count < MAX_LITERAL);
        result->values[result->count++] = strtod(next, &end);
        next = end;
    }
    return true;
}

// A Constant node whose elements are in the typed fields, unpacked. Returns its output's name.
static const char *put_constant(onnx_file *file, const literal *given) {
    sw_text tensor = onnx_tensor(file->arena, "", given->type, (sw_shape){given->is_list, {given->count}});
    for (int i = 0; i < given->count; i++)
        if (given->type == ONNX_F32)
            put_float(&tensor, 4, (float)given->values[i]);
        else
            put_number(&tensor, given->type == ONNX_I32 ? 5 : 7, (int64_t)given->values[i]);
    const char *name = sw_arena_format(file->arena, "constant_%zu", file->graph.length);
    sw_text attribute = sw_text_in(file->arena), node = sw_text_in(file->arena);
    put_string(&attribute, 1, "value");
    put_message(&attribute, 5, tensor);
    put_number(&attribute, 20, 4);
    put_string(&node, 2, name);
    put_string(&node, 4, "Constant");
    put_message(&node, 5, attribute);
    put_message(&file->graph, 1, node);
    return name;
}

static void put_attribute(sw_text *node, const char *name, const char *value) {
    sw_text attribute = sw_text_in(node->arena);
    literal given;
    put_string(&attribute, 1, name);
    if (value[0] == '[' && isalpha((unsigned char)value[1])) {
        for (const char *next = value + 1; *next; next += strcspn(next, ",]") + 1)
            put_bytes(&attribute, 9, next, strcspn(next, ",]"));
        put_number(&attribute, 20, 8);
    } else if (!parse_literal(value, &given)) {
        put_string(&attribute, 4, value);
        put_number(&attribute, 20, 3);
    } else if (given.type == ONNX_F32) {
        for (int i = 0; i < given.count; i++)
            put_float(&attribute, given.is_list ? 7 : 2, (float)given.values[i]);
        put_number(&attribute, 20, given.is_list ? 6 : 1);
    } else {
        for (int i = 0; i < given.count; i++)
            put_number(&attribute, given.is_list ? 8 : 3, (int64_t)given.values[i]);
        put_number(&attribute, 20, given.is_list ? 7 : 2);
    }
    put_message(node, 5, attribute);
}

static void put_node(onnx_file *file, char *text) {
    sw_text node = sw_text_in(file->arena);
    char *rest;
    put_string(&node, 4, strtok_r(text, " ", &rest));
    int field = 1; // the inputs, then the outputs
    for (char *word; (word = strtok_r(NULL, " ", &rest));) {
        char *equals = strchr(word, '=');
        literal given;
        if (word[0] == '>') {
            field = 2;
        } else if (equals) {
            *equals = 0;
            put_attribute(&node, word, equals + 1);
        } else {
            put_string(&node, field,
                       parse_literal(word, &given) ? put_constant(file, &given)
                       : word[0] == '_'            ? ""
                                                   : word);
        }
    }
    put_message(&file->graph, 1, node);
}

void onnx_nodes(onnx_file *file, const char *text) {
    char *rest;
    for (char *node = strtok_r(sw_arena_string(file->arena, text), ";", &rest); node;
         node = strtok_r(NULL, ";", &rest))
        put_node(file, node);
}

sw_status onnx_open(const onnx_file *file, sw_model **model) {
    sw_text message = sw_text_in(file->arena), opset = sw_text_in(file->arena);
    put_number(&opset, 2, file->opset);
    put_number(&message, 1, 10);
    put_string(&message, 2, file->producer);
    put_message(&message, 7, file->graph);
    put_message(&message, 8, opset);
    const char *path = sw_path_join(file->arena, file->folder, "model.onnx");
    assert_ok(sw_write_file(path, &(sw_bytes){(unsigned char *)message.chars, message.length}, 1));
    return sw_onnx_open(file->arena, path, model);
}
