#include "formats/onnx/tensor.h"

#include "base/numbers.h"
#include "formats/file.h"

#include <errno.h>
#include <inttypes.h>
#include <schema.pb-c.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used in place, in ONNX's byte order");

enum { FLOAT_DATA_FIELD = 4, RAW_DATA_FIELD = 9, DOUBLE_DATA_FIELD = 10 };
enum { LOCATION_EXTERNAL = 1 };

int sw_onnx_dtype_code(sw_dtype dtype) {
    static const int codes[SW_DTYPE_COUNT] = {
        [SW_F32] = 1,  [SW_U8] = 2,   [SW_I8] = 3,   [SW_U16] = 4,  [SW_I16] = 5,
        [SW_I32] = 6,  [SW_I64] = 7,  [SW_BOOL] = 9, [SW_F16] = 10, [SW_F64] = 11,
        [SW_U32] = 12, [SW_U64] = 13, [SW_BF16] = 16};
    return codes[dtype];
}

sw_status sw_onnx_dtype(int64_t code, sw_dtype *dtype) {
    for (sw_dtype known = 0; known < SW_DTYPE_COUNT; known++)
        if (sw_onnx_dtype_code(known) == code) {
            *dtype = known;
            return SW_OK;
        }
    return sw_error(SW_INVALID,
                    "ONNX element type %" PRId64 " is not supported; expected bool, an integer of 8 to 64 "
                    "bits or a float of 16 to 64 bits, so export the model in float32",
                    code);
}

static sw_status read_type(const SwPb__Tensor *proto, sw_type *type) {
    SW_TRY(sw_onnx_dtype(proto->data_type, &type->dtype));
    if (proto->n_dims > SW_MAX_RANK)
        return sw_error(SW_INVALID, "has %zu axes, expected at most %d", proto->n_dims, SW_MAX_RANK);
    type->shape.rank = (int)proto->n_dims;
    for (size_t i = 0; i < proto->n_dims; i++)
        type->shape.dims[i] = proto->dims[i];
    return sw_shape_check(&type->shape);
}

static sw_status wrong_size(const sw_type *type, size_t found, size_t expected, const char *unit) {
    return sw_error(SW_INVALID, "holds %zu %s, expected %zu for %s; export the model again", found, unit,
                    expected, sw_type_text(type).chars);
}

static const char *entry(const SwPb__Tensor *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(proto->external_data[i]->key, key) == 0)
            return proto->external_data[i]->value;
    return NULL;
}

// Leaves `count` alone if there is no such entry.
static sw_status read_count(const SwPb__Tensor *proto, const char *key, size_t *count) {
    const char *text = entry(proto, key);
    if (!text)
        return SW_OK;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || end == text || *end || value < 0)
        return sw_error(SW_INVALID, "its external data's %s is '%s', expected a count of bytes", key, text);
    *count = (size_t)value;
    return SW_OK;
}

static sw_status map_external(sw_onnx_store *store, const char *location, const sw_bytes **result) {
    if ((*result = sw_map_get_name(&store->external_files, location)))
        return SW_OK;
    if (!location[0] || location[0] == '/' || strstr(sw_arena_format(store->arena, "/%s/", location), "/../"))
        return sw_error(SW_INVALID,
                        "its external data is at '%s', expected a path inside the model's folder; save the "
                        "model again with its data beside it",
                        location);
    const char *path = sw_path_join(store->arena, sw_path_directory(store->arena, store->path), location);
    sw_bytes *span = SW_NEW(store->arena, sw_bytes, 1);
    SW_TRY(sw_context(sw_map_file(store->arena, path, span), "its data file must stay beside the model"));
    sw_map_put_name(store->arena, &store->external_files, location, span);
    SW_PUSH(store->arena, &store->document->data_files, path);
    *result = span;
    return SW_OK;
}

static sw_status find_external(sw_onnx_store *store, const SwPb__Tensor *proto, sw_bytes *payload) {
    const char *location = entry(proto, "location");
    const sw_bytes *file;
    size_t offset = 0;
    SW_TRY(map_external(store, location ? location : "", &file));
    SW_TRY(read_count(proto, "offset", &offset));
    SW_TRY(read_count(proto, "length", &payload->size));
    if (offset > file->size || payload->size > file->size - offset)
        return sw_error(SW_INVALID, "%s is cut off: it has %zu bytes, expected at least %zu; copy it again",
                        location, file->size, offset + payload->size);
    payload->data = file->data + offset;
    return SW_OK;
}

// Types that are narrower than their field, f16 and bf16 among them, lie in each entry's low bytes.
static sw_status narrow(sw_arena *arena, const void *entries, size_t count, size_t entry_bytes,
                        sw_tensor *tensor) {
    size_t expected = (size_t)sw_shape_size(&tensor->type.shape), bytes = sw_dtype_size(tensor->type.dtype);
    if (count != expected)
        return wrong_size(&tensor->type, count, expected, "elements");
    SW_TRY(sw_tensor_create(arena, tensor->type, tensor));
    for (size_t i = 0; i < count; i++)
        memcpy((char *)tensor->data + i * bytes, (const char *)entries + i * entry_bytes, bytes);
    return SW_OK;
}

static sw_status read_typed(sw_arena *arena, const SwPb__Tensor *proto, sw_tensor *tensor) {
    switch (tensor->type.dtype) {
    case SW_F32:
        return narrow(arena, proto->float_data, proto->n_float_data, sizeof(float), tensor);
    case SW_F64:
        return narrow(arena, proto->double_data, proto->n_double_data, sizeof(double), tensor);
    case SW_I64:
        return narrow(arena, proto->int64_data, proto->n_int64_data, sizeof(int64_t), tensor);
    case SW_U32:
    case SW_U64:
        return narrow(arena, proto->uint64_data, proto->n_uint64_data, sizeof(uint64_t), tensor);
    default:
        return narrow(arena, proto->int32_data, proto->n_int32_data, sizeof(int32_t), tensor);
    }
}

// Takes out of the message the elements that can be used where they lie: raw_data, or floats that are
// packed in one run, which is the same bytes. Leaves payload->data NULL if there are none.
static sw_status take_payload(sw_arena *arena, sw_bytes *message, sw_bytes *payload) {
    static const int fields[] = {RAW_DATA_FIELD, FLOAT_DATA_FIELD, DOUBLE_DATA_FIELD};
    for (int i = 0; i < SW_COUNT(fields) && !payload->data; i++) {
        sw_bytes rest = *message;
        sw_spans taken;
        SW_TRY(sw_wire_take(arena, &rest, fields[i], &taken));
        if (taken.count == 1) {
            *message = rest;
            *payload = taken.items[0];
        }
    }
    return SW_OK;
}

static sw_status read_data(sw_onnx_store *store, const SwPb__Tensor *proto, sw_bytes payload,
                           sw_onnx_initializer *result) {
    sw_tensor *tensor = &result->tensor;
    SW_TRY(read_type(proto, &tensor->type));
    size_t bytes = sw_type_bytes(&tensor->type);
    if (proto->data_location == LOCATION_EXTERNAL) {
        payload.size = bytes;
        SW_TRY(find_external(store, proto, &payload));
    } else if (!payload.data) {
        return read_typed(store->arena, proto, tensor);
    }
    if (payload.size != bytes)
        return wrong_size(&tensor->type, payload.size, bytes, "bytes");
    tensor->data = (void *)payload.data;
    result->is_mapped = true;
    return SW_OK;
}

sw_status sw_onnx_read_tensor(sw_onnx_store *store, sw_bytes message, sw_onnx_initializer *result) {
    sw_bytes payload = {0};
    SW_TRY(take_payload(store->arena, &message, &payload));
    const SwPb__Tensor *proto = sw_wire_decode(store->arena, &sw_pb__tensor__descriptor, message);
    if (!proto)
        return sw_wire_malformed();
    result->name = proto->name;
    return sw_context(read_data(store, proto, payload, result), "tensor '%s'", proto->name);
}
