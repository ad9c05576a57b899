// Copies between blocks of f32 or bf16 and the f32 arrays that products and convolutions compute on.
#pragma once

#include "devices/cpu/product.h"

static inline sw_block sw_block_at(sw_block x, int64_t row, int64_t column) {
    x.start = (char *)x.start + (row * x.row_stride + column * x.column_stride) * (x.dtype == SW_F32 ? 4 : 2);
    return x;
}

static inline sw_block sw_block_transposed(sw_block x) {
    return (sw_block){x.start, x.dtype, x.column_stride, x.row_stride};
}

// `from` has `count` elements, `stride` apart.
void sw_widen(float *to, const void *from, sw_dtype dtype, int64_t stride, int64_t count);
// Rounds to nearest even. `to` has `count` elements, `stride` apart.
void sw_narrow(void *to, sw_dtype dtype, int64_t stride, const float *from, int64_t count);

// For f32: to[column][row] = from[row][column].
void sw_transpose_floats(float *to, int64_t to_pitch, const float *from, int64_t rows, int64_t columns);

// Fills out the last panel with zeros. The width is at least 4.
void sw_pack_panels(sw_panels to, sw_block from, int64_t rows, int64_t columns);
