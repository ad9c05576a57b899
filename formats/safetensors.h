// The safetensors format: named tensors in one file.
#pragma once

#include "formats/file.h"
#include "graph/type.h"

typedef struct {
    const char *name;
    sw_tensor tensor;
} sw_named_tensor;

typedef SW_VEC(sw_named_tensor) sw_named_tensors;

// Whether the bytes start as such a file does.
bool sw_is_safetensors(sw_bytes file);

// Maps the file and checks all of its header. The tensors come in the order of their data, which is
// read-only and lasts as long as the arena.
SW_NODISCARD sw_status sw_safetensors_read(sw_arena *arena, const char *path, sw_named_tensors *tensors);
// The same for bytes at hand; `path` is for messages.
SW_NODISCARD sw_status sw_safetensors_parse(sw_arena *arena, const char *path, sw_bytes bytes,
                                            sw_named_tensors *tensors);

// Writes straight from the tensors' memory, as sw_write_file does. Names must differ.
SW_NODISCARD sw_status sw_safetensors_write(const char *path, const sw_named_tensor *tensors, int count);
// The same for tensors whose data comes one at a time, in order, and lasts until the next is asked for.
typedef sw_status sw_tensor_source(void *context, int index, const void **data);
SW_NODISCARD sw_status sw_safetensors_write_from(const char *path, const sw_named_tensor *tensors, int count,
                                                 sw_tensor_source *source, void *context);

// All of such a file that comes before the tensors' data.
SW_NODISCARD sw_status sw_safetensors_header(sw_arena *arena, const sw_named_tensor *tensors, int count,
                                             sw_bytes *bytes);

// NULL when there is none of that name.
const sw_tensor *sw_find_tensor(const sw_named_tensors *tensors, const char *name);
// For messages: "a, b, c", cut short when there are many.
const char *sw_tensor_names(sw_arena *arena, const sw_named_tensors *tensors);
