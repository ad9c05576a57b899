// protobuf-c copies every field that it meets, known or not. These functions keep the large ones out of
// its way, so that a weight is never held twice.
#pragma once

#include "formats/file.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

typedef SW_VEC(sw_bytes) sw_spans;

typedef struct {
    uint64_t number;
    bool is_delimited;
    sw_bytes whole, payload;
} sw_wire_field;

// Takes the first field off `rest`. False at its end, or if it is malformed.
bool sw_wire_next(sw_bytes *rest, sw_wire_field *result);

// Stores in `taken` where each length-delimited field of that number lies in the message, and replaces
// the message with a copy that lacks them. With none taken, the message stays as it is.
SW_NODISCARD sw_status sw_wire_take(sw_arena *arena, sw_bytes *message, uint64_t number, sw_spans *taken);

// NULL if the message is malformed.
void *sw_wire_decode(sw_arena *arena, const ProtobufCMessageDescriptor *descriptor, sw_bytes message);

SW_NODISCARD __attribute__((returns_nonnull)) sw_status sw_wire_malformed(void);
