// A product's tail that reads several whole matrices, as an optimizer's update does, would wait for memory.
// Such a kernel takes short tiles, and each one's product fetches the rows that its tail will read.
#pragma once

#include "devices/cpu/product.h"
#include "graph/kernel.h"

typedef struct {
    int count; // 0 for any other kernel
    int buffers[SW_MOST_STREAMS];
    int64_t offsets[SW_MOST_STREAMS], row_bytes; // in bytes
} sw_tail_streams;

sw_tail_streams sw_find_tail_streams(const sw_kernel *kernel, const sw_target *target);

// Of one tile.
sw_streams sw_streams_of_rows(const sw_tail_streams *tail, char *const *buffers, int64_t first, int64_t rows);
