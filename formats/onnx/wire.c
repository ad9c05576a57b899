#include "formats/onnx/wire.h"

#include <string.h>

sw_status sw_wire_malformed(void) {
    return sw_error(SW_INVALID, "the file is cut off, damaged or no ONNX model; copy it again, or export "
                                "the model with torch.onnx.export");
}

static bool advance(sw_bytes *rest, uint64_t bytes) {
    if (bytes > rest->size)
        return false;
    rest->data += bytes;
    rest->size -= bytes;
    return true;
}

static bool read_varint(sw_bytes *rest, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *value |= (uint64_t)(rest->data[i] & 0x7F) << (7 * i);
        if (rest->data[i] < 0x80)
            return advance(rest, i + 1);
    }
    return false;
}

// Reads what lies between a field's tag and its payload. A varint counts as that, with no payload.
static bool read_payload_size(sw_bytes *rest, uint64_t wire_type, uint64_t *size) {
    uint64_t skipped;
    *size = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 0;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        return read_varint(rest, &skipped);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return read_varint(rest, size);
    return *size > 0;
}

bool sw_wire_next(sw_bytes *rest, sw_wire_field *result) {
    const uint8_t *start = rest->data;
    uint64_t tag, size;
    if (!read_varint(rest, &tag) || tag >> 3 == 0 || !read_payload_size(rest, tag & 7, &size) ||
        !advance(rest, size))
        return false;
    *result = (sw_wire_field){.number = tag >> 3,
                              .is_delimited = (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
                              .whole = {start, (size_t)(rest->data - start)},
                              .payload = {rest->data - size, size}};
    return true;
}

static void copy_other_fields(sw_bytes message, uint64_t number, uint8_t *to) {
    for (sw_wire_field next; sw_wire_next(&message, &next);)
        if (!next.is_delimited || next.number != number)
            to = mempcpy(to, next.whole.data, next.whole.size);
}

sw_status sw_wire_take(sw_arena *arena, sw_bytes *message, uint64_t number, sw_spans *taken) {
    *taken = (sw_spans){0};
    size_t kept = message->size;
    for (sw_bytes rest = *message; rest.size > 0;) {
        sw_wire_field next;
        if (!sw_wire_next(&rest, &next))
            return sw_wire_malformed();
        if (next.is_delimited && next.number == number) {
            SW_PUSH(arena, taken, next.payload);
            kept -= next.whole.size;
        }
    }
    if (taken->count == 0)
        return SW_OK;
    void *copy;
    SW_TRY(sw_arena_reserve(arena, kept, &copy));
    copy_other_fields(*message, number, copy);
    *message = (sw_bytes){copy, kept};
    return SW_OK;
}

static void *allocate(void *arena, size_t bytes) {
    void *memory = NULL;
    sw_status_free(sw_arena_reserve(arena, bytes, &memory));
    return memory;
}

static void leave_to_arena(void *arena, void *memory) {
    (void)arena;
    (void)memory;
}

void *sw_wire_decode(sw_arena *arena, const ProtobufCMessageDescriptor *descriptor, sw_bytes message) {
    ProtobufCAllocator allocator = {allocate, leave_to_arena, arena};
    return protobuf_c_message_unpack(descriptor, &allocator, message.size, message.data);
}
