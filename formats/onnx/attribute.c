#include "formats/onnx/attribute.h"

#include "base/text.h"

enum { KIND_FLOAT = 1, KIND_INT, KIND_STRING, KIND_TENSOR, KIND_GRAPH, KIND_FLOATS, KIND_INTS, KIND_STRINGS };
enum { KIND_TYPE = 13 };

static const char *joined(sw_arena *arena, char *const *strings, size_t count) {
    sw_text text = sw_text_in(arena);
    for (size_t i = 0; i < count; i++)
        sw_text_add(&text, "%s%s", i ? "," : "", strings[i]);
    return text.chars;
}

sw_status sw_onnx_read_attribute(sw_onnx_store *store, SwPb__Attribute *proto, sw_onnx_attribute *result) {
    const sw_onnx_attribute by_kind[] = {
        [KIND_FLOAT] = {.kind = "float", .value = {{.dtype = SW_F32}, &proto->f}},
        [KIND_INT] = {.kind = "int", .value = {{.dtype = SW_I64}, &proto->i}},
        [KIND_STRING] = {.kind = "string", .text = proto->s},
        [KIND_TENSOR] = {.kind = "tensor"},
        [KIND_GRAPH] = {.kind = "graph"},
        [KIND_FLOATS] = {.kind = "floats",
                         .value = {{SW_F32, SW_SHAPE((int64_t)proto->n_floats)}, proto->floats}},
        [KIND_INTS] = {.kind = "ints", .value = {{SW_I64, SW_SHAPE((int64_t)proto->n_ints)}, proto->ints}},
        [KIND_STRINGS] = {.kind = "strings"},
        [KIND_TYPE] = {.kind = "type"},
    };
    bool is_known = proto->type > 0 && proto->type <= KIND_TYPE && by_kind[proto->type].kind;
    *result = is_known ? by_kind[proto->type] : (sw_onnx_attribute){.kind = "other"};
    if (proto->type == KIND_STRINGS)
        result->text = joined(store->arena, proto->strings, proto->n_strings);
    if (proto->type != KIND_TENSOR)
        return SW_OK;
    sw_onnx_initializer stored = {0};
    SW_TRY(sw_onnx_read_tensor(store, (sw_bytes){proto->t.data, proto->t.len}, &stored));
    result->value = stored.tensor;
    return SW_OK;
}
