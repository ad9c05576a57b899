// The innermost loops of a product, which hold a tile of the result in vector registers.
#pragma once

#include "devices/cpu/product.h"

enum { SW_TILE_ROWS = 6, SW_LINE_FLOATS = 16 };

// An operand's block that is to be packed next. Each tile starts to fetch one of its stored rows, so that
// memory works while the sums do.
typedef struct {
    const char *start;
    int64_t rows, row_bytes, pitch_bytes;
} sw_lookahead;

enum { SW_NEXT_A, SW_NEXT_B, SW_LOOKAHEADS };

// c[rows, columns] = a[rows, depth] b[depth, columns]. No extent is 0. a is a run of strips, each as high as
// a tile. b is a run of panels, each as wide as one, and is read in whole vectors even past `columns`.
typedef struct {
    int64_t rows, columns, depth;
    const float *a, *b;
    float *c;
    int64_t a_row_stride, a_depth_stride, a_strip_stride, b_pitch, b_panel_stride, c_pitch; // in floats
    bool adds;
    sw_lookahead *ahead; // NULL, or SW_LOOKAHEADS of them, which the tiles use up
    sw_streams *streams; // or NULL
    int64_t stream_step; // the bytes of them to fetch with each term
} sw_tile_row;

static inline __attribute__((always_inline)) void sw_fetch_row(sw_lookahead *x) {
    if (x->rows == 0)
        return;
    for (int64_t offset = 0; offset < x->row_bytes; offset += SW_LINE_FLOATS * (int64_t)sizeof(float))
        __builtin_prefetch(x->start + offset, 0, 2);
    x->start += x->pitch_bytes, x->rows--;
}

// It may reach past the range, which does no harm to a prefetch.
static inline const char *sw_take_stretch(sw_streams *x, int64_t bytes) {
    const char *start = x->starts[x->left - 1] + x->fetched;
    x->fetched += bytes;
    if (x->fetched >= x->bytes)
        x->left--, x->fetched = 0;
    return start;
}

typedef struct {
    int lanes, width; // floats in a vector, and in a row of a tile
    void (*multiply)(const sw_tile_row *row);
} sw_register_tile;

const sw_register_tile *sw_register_tile_for(sw_isa isa);

// sw_multiply, with that tile in place of the target's.
bool sw_multiply_on(const sw_register_tile *tile, const sw_target *target, const sw_product *product,
                    void *scratch);
