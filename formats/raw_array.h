// npy and IDX files: each is a short header, then one array's elements.
#pragma once

#include "formats/array.h"

typedef struct {
    sw_type type;
    size_t data_start;
    bool big_endian, column_major;
    bool extended; // the elements are long doubles of 16 bytes, and become f64
} sw_raw_header;

// Whether the bytes start as such a file does. A file that is cut off may end before that is certain.
bool sw_is_npy(sw_bytes file);
bool sw_is_idx(sw_bytes file);

SW_NODISCARD sw_status sw_npy_header(sw_arena *arena, sw_bytes file, sw_raw_header *header);
SW_NODISCARD sw_status sw_idx_header(sw_bytes file, sw_raw_header *header);

// All of an npy file that comes before the elements of a row-major array, whose type NumPy has.
sw_bytes sw_npy_format_header(sw_arena *arena, const sw_type *type);

// Fails when the file is shorter than a header that ends at `end`.
SW_NODISCARD sw_status sw_raw_check_header_end(sw_bytes file, size_t end);

// Fails unless the file has just such an array and `other_bytes`.
SW_NODISCARD sw_status sw_raw_check_size(sw_bytes file, const sw_type *type, size_t other_bytes);

// Checks the file's size, and gives its elements: in place if they are row-major in the host's byte order.
SW_NODISCARD sw_status sw_raw_array(sw_arena *arena, const sw_data_file *file, sw_raw_header header,
                                    sw_array *array);
