// One array from a file of any binary data format.
#pragma once

#include "formats/data_file.h"
#include "graph/type.h"

// Row-major elements in the host's byte order, from byte `start` of a file.
typedef struct {
    sw_type type;
    sw_data_file file;
    size_t start;
} sw_array;

// Whether the file starts as npy, safetensors or IDX does.
bool sw_is_array(sw_bytes file);

// Tells the three apart by content. `name` picks a tensor of a safetensors file, and may be NULL when there
// is only one. An array in another order, byte order or precision is converted, through formats/derived.h.
SW_NODISCARD sw_status sw_array_open(sw_arena *arena, const sw_data_file *file, const char *name,
                                     sw_array *array);

// Fails for what is no data at all, but is often given as such: a zip archive, or a Git LFS pointer. The
// message does not name the file.
SW_NODISCARD sw_status sw_refuse_wrappers(sw_bytes file);

// The whole of such a file's array, which may be gzipped. It is mapped read-only until the arena ends.
SW_NODISCARD sw_status sw_array_read(sw_arena *arena, const char *path, const char *name, sw_tensor *array);
