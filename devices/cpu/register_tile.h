// The innermost loops of a product, which hold a tile of the result in vector registers.
#pragma once

#include "devices/cpu/product.h"

enum { SW_TILE_ROWS = 6, SW_LINE_FLOATS = 16 };

// c[rows, columns] = a[rows, depth] b[depth, columns]. No extent is 0. a is a run of strips, each as high as
// a tile. b is a run of panels, each as wide as one, and is read in whole vectors even past `columns`.
typedef struct {
    int64_t rows, columns, depth;
    const float *a, *b;
    float *c;
    int64_t a_row_stride, a_depth_stride, a_strip_stride, b_pitch, b_panel_stride, c_pitch; // in floats
    bool adds;
} sw_tile_row;

typedef struct {
    int lanes, width; // floats in a vector, and in a row of a tile
    void (*multiply)(const sw_tile_row *row);
} sw_register_tile;

const sw_register_tile *sw_register_tile_for(sw_isa isa);

// sw_multiply, with that tile in place of the target's.
bool sw_multiply_on(const sw_register_tile *tile, const sw_target *target, const sw_product *product,
                    void *scratch);
