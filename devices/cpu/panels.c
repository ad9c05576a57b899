// Everything moves in fours, which every x86-64 processor can do.
#include "devices/cpu/panels.h"

#include "base/numbers.h"
#include "devices/cpu/register_tile.h"

#include <emmintrin.h>
#include <string.h>

// For functions whose `dtype` and `width` become constants.
#define INLINED static inline __attribute__((always_inline))

enum { AVX2_WIDTH = 16, ROWS_AHEAD = 8 };

INLINED float load_one(const void *from, sw_dtype dtype, int64_t index) {
    if (dtype == SW_F32)
        return ((const float *)from)[index];
    uint32_t bits = (uint32_t)((const uint16_t *)from)[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

INLINED __m128 load_four(const void *from, sw_dtype dtype, int64_t index) {
    if (dtype == SW_F32)
        return _mm_loadu_ps((const float *)from + index);
    __m128i halves = _mm_loadl_epi64((const void *)((const uint16_t *)from + index));
    return _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), halves));
}

INLINED void prefetch(const void *from, sw_dtype dtype, int64_t index) {
    __builtin_prefetch((const char *)from + index * (dtype == SW_F32 ? 4 : 2));
}

// At least four elements. The last four may overlap those before.
INLINED void copy_run(float *to, const void *from, sw_dtype dtype, int64_t index, int64_t count) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count - 4; i += 4)
        _mm_storeu_ps(to + i, load_four(from, dtype, index + i));
    _mm_storeu_ps(to + count - 4, load_four(from, dtype, index + count - 4));
}

void sw_widen(float *to, const void *from, sw_dtype dtype, int64_t stride, int64_t count) {
    if (stride != 1 || count < 4)
        for (int64_t i = 0; i < count; i++)
            to[i] = load_one(from, dtype, i * stride);
    else if (dtype == SW_F32)
        memcpy(to, from, (size_t)count * sizeof(float));
    else
        copy_run(to, from, SW_BF16, 0, count);
}

INLINED uint16_t rounded(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bool is_nan = (int32_t)(bits & 0x7fffffff) > 0x7f800000;
    return (uint16_t)((is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void sw_narrow(void *to, sw_dtype dtype, int64_t stride, const float *from, int64_t count) {
    if (dtype == SW_F32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i * stride] = from[i];
    } else if (stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i] = rounded(from[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i * stride] = rounded(from[i]);
    }
}

// Whole panels from dense rows, which are read in the order that they lie in.
INLINED void pack_rows(sw_panels to, int64_t width, sw_block from, sw_dtype dtype, int64_t rows,
                       int64_t panels) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t panel = 0; panel < panels; panel++) {
            int64_t index = row * from.row_stride + panel * width;
            for (int64_t last = width - 1; last >= 0; last -= SW_LINE_FLOATS)
                prefetch(from.start, dtype, index + ROWS_AHEAD * from.row_stride + last);
            copy_run(to.start + panel * to.stride + row * width, from.start, dtype, index, width);
        }
}

// Four dense columns of at least four rows. The last four rows may overlap those before.
INLINED void pack_four_columns(float *to, int64_t width, sw_block from, sw_dtype dtype, int64_t rows) {
    int64_t pitch = from.column_stride;
    for (int64_t next = 0; next < rows; next += 4) {
        int64_t row = sw_min(next, rows - 4);
        // A line of each of the columns ahead, in turn.
        prefetch(from.start, dtype, (ROWS_AHEAD + (next >> 2 & 3)) * pitch + row);
        __m128 x0 = load_four(from.start, dtype, row), x1 = load_four(from.start, dtype, row + pitch),
               x2 = load_four(from.start, dtype, row + 2 * pitch),
               x3 = load_four(from.start, dtype, row + 3 * pitch);
        _MM_TRANSPOSE4_PS(x0, x1, x2, x3);
        _mm_storeu_ps(to + row * width, x0);
        _mm_storeu_ps(to + (row + 1) * width, x1);
        _mm_storeu_ps(to + (row + 2) * width, x2);
        _mm_storeu_ps(to + (row + 3) * width, x3);
    }
}

void sw_transpose_floats(float *to, int64_t to_pitch, const float *from, int64_t rows, int64_t columns) {
    enum { STRETCH = 8 }; // of `to`'s rows, whose lines stay in the first-level cache at any pitch
    int64_t whole_rows = rows & -4, whole_columns = columns & -STRETCH;
    for (int64_t column = 0; column < whole_columns; column += STRETCH)
        for (int64_t row = 0; row < whole_rows; row += 4)
            pack_four_columns(to + column * to_pitch + row, to_pitch,
                              (sw_block){(float *)from + row * columns + column, SW_F32, 1, columns}, SW_F32,
                              STRETCH);
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = column < whole_columns ? whole_rows : 0; row < rows; row++)
            to[column * to_pitch + row] = from[row * columns + column];
}

// At most a panel's columns.
INLINED void pack_panel(float *to, int64_t width, sw_block from, sw_dtype dtype, int64_t rows,
                        int64_t columns) {
    if (columns < width)
        memset(to, 0, (size_t)(rows * width) * sizeof(float));
    if (from.column_stride == 1 && columns >= 4) {
        for (int64_t row = 0; row < rows; row++)
            copy_run(to + row * width, from.start, dtype, row * from.row_stride, columns);
        return;
    }
    int64_t column = 0;
    for (; from.row_stride == 1 && rows >= 4 && column + 4 <= columns; column += 4)
        pack_four_columns(to + column, width, sw_block_at(from, 0, column), dtype, rows);
    for (; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            to[row * width + column] =
                load_one(from.start, dtype, row * from.row_stride + column * from.column_stride);
}

INLINED void pack(sw_panels to, sw_block from, sw_dtype dtype, int64_t rows, int64_t columns) {
    int64_t panel = from.column_stride == 1 ? columns / to.width : 0;
    if (to.width == SW_TILE_ROWS)
        pack_rows(to, SW_TILE_ROWS, from, dtype, rows, panel);
    else if (to.width == AVX2_WIDTH)
        pack_rows(to, AVX2_WIDTH, from, dtype, rows, panel);
    else
        pack_rows(to, to.width, from, dtype, rows, panel);
    for (int64_t column = panel * to.width; column < columns; column += to.width, panel++)
        pack_panel(to.start + panel * to.stride, to.width, sw_block_at(from, 0, column), dtype, rows,
                   sw_min(to.width, columns - column));
}

void sw_pack_panels(sw_panels to, sw_block from, int64_t rows, int64_t columns) {
    if (from.dtype == SW_F32)
        pack(to, from, SW_F32, rows, columns);
    else
        pack(to, from, SW_BF16, rows, columns);
}
