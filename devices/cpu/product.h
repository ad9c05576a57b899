// One matrix product on the calling thread: what a lone matmul's parts and a tiled kernel's stages run.
#pragma once

#include "graph/target.h"

// Strides count elements, and one of the two is 1 unless an extent of 1 makes it moot.
typedef struct {
    void *start;
    sw_dtype dtype; // f32 or bf16
    int64_t row_stride, column_stride;
} sw_block;

// A matrix cut into runs of `width` columns, each stored row-major, `stride` floats after the last.
typedef struct {
    float *start;
    int64_t width, stride;
} sw_panels;

enum { SW_MOST_STREAMS = 4 };

// Ranges of memory that the caller reads next. The product fetches them into the cache as it sums, and uses
// this up.
typedef struct {
    const char *starts[SW_MOST_STREAMS];
    int count, left;
    int64_t bytes;   // of each
    int64_t fetched; // of the last one that is left
} sw_streams;

typedef struct {
    int64_t m, n, k;
    sw_block a, b, c;
    bool adds; // to what c holds
    // If it has a start, b is read from there. c then has dense rows.
    sw_panels packed;
    sw_streams *streams; // or NULL
} sw_product;

// Enough for any product.
size_t sw_product_scratch_bytes(const sw_target *target);

// Room for a b that several products share, to be filled by sw_pack_panels. It serves any of its leading rows
// and columns. `memory` is aligned to a cache line.
size_t sw_packed_bytes(const sw_target *target, int64_t k, int64_t n);
sw_panels sw_packed_in(void *memory, const sw_target *target, int64_t k);

// c[m, n] = a[m, k] b[k, n], summed in f32. `scratch` is aligned to a cache line. False on failure.
bool sw_multiply(const sw_target *target, const sw_product *product, void *scratch);

// Products of one shape in f32, each that many floats after the last.
typedef struct {
    int64_t count, a_stride, b_stride, c_stride;
} sw_stack;

// As sw_multiply on each, which would cost as much as a small product itself. c has dense rows.
bool sw_multiply_stack(const sw_target *target, sw_product first, sw_stack stack, void *scratch);
