// Defines the sw_register_tile NAMED(tile). Included once for each instruction set, with:
//   NAMED(name)            the instance's own spelling of a name
//   FEATURES               for the target attribute
//   LANES, VECTORS         floats in a vector, and vectors in a row of the tile
//   MULTIPLY_ADD(a, b, c)  on vectors
//   HAS_MASKS              only with AVX-512, since AVX2's masked stores are slow on some processors
// Rows and vectors are constants wherever the loops are inlined, so that the sums stay in registers.
#include "devices/cpu/register_tile.h"
#include "devices/cpu/unrolled.h"

#define vector NAMED(vector)
#define unaligned NAMED(unaligned)
#define store_part NAMED(store_part)
#define store_tile NAMED(store_tile)
#define add_term NAMED(add_term)
#define multiply_tile NAMED(multiply_tile)
#define multiply_edge NAMED(multiply_edge)
#define multiply_rows NAMED(multiply_rows)
#define WIDTH (VECTORS * LANES)

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef vector unaligned __attribute__((aligned(sizeof(float))));

SPECIALISED void store_part(float *c, vector sums, int lanes, bool adds) {
#ifdef HAS_MASKS
    __mmask16 mask = (__mmask16)((1U << lanes) - 1);
    _mm512_mask_storeu_ps(c, mask, adds ? (vector)_mm512_maskz_loadu_ps(mask, c) + sums : sums);
#else
    for (int lane = 0; lane < lanes; lane++)
        c[lane] = adds ? c[lane] + sums[lane] : sums[lane];
#endif
}

// Of the last vector in each row, `last_lanes` are stored.
SPECIALISED void store_tile(vector sums[][VECTORS], int rows, int vectors, int last_lanes, float *c,
                            int64_t pitch, bool adds) {
    UNROLLED_FOR (i, rows) {
        unaligned *row = (unaligned *)(c + i * pitch);
        UNROLLED_FOR (j, vectors)
            if (j == vectors - 1 && last_lanes < LANES)
                store_part((float *)(row + j), sums[i][j], last_lanes, adds);
            else
                row[j] = adds ? row[j] + sums[i][j] : sums[i][j];
    }
}

SPECIALISED void add_term(vector sums[][VECTORS], int rows, int vectors, const float *a, int64_t a_stride,
                          const float *b) {
    UNROLLED_FOR (i, rows) {
        vector factor = a[i * a_stride] - (vector){0}; // in every lane
        UNROLLED_FOR (j, vectors)
            sums[i][j] = MULTIPLY_ADD(factor, ((const unaligned *)b)[j], sums[i][j]);
    }
}

// One that `streams` fetches a little with each term: a burst would wait for the processor's few miss
// buffers.
SPECIALISED void multiply_tile(const sw_tile_row *t, int rows, int vectors, int last_lanes, bool streams,
                               const float *b, float *c) {
    vector sums[SW_TILE_ROWS][VECTORS];
    UNROLLED_FOR (i, rows) {
        __builtin_prefetch(c + i * t->c_pitch + vectors * LANES - 1, 1);
        UNROLLED_FOR (j, vectors)
            sums[i][j] = (vector){0};
    }
    const float *a = t->a;
    int64_t left = t->depth;
    const char *line = streams ? sw_take_stretch(t->streams, left * t->stream_step) : NULL;
    UNROLLED_TWICE
    do {
        if (streams) {
            __builtin_prefetch(line, 1, 2);
            line += t->stream_step;
        }
        add_term(sums, rows, vectors, a, t->a_row_stride, b);
        a += t->a_depth_stride, b += t->b_pitch;
    } while (--left);
    if (t->adds)
        store_tile(sums, rows, vectors, last_lanes, c, t->c_pitch, true);
    else
        store_tile(sums, rows, vectors, last_lanes, c, t->c_pitch, false);
}

// Fewer columns than a tile has.
SPECIALISED void multiply_edge(const sw_tile_row *t, int rows, int columns, const float *b, float *c) {
    UNROLLED_FOR (last, VECTORS)
        if (last == (columns - 1) / LANES)
            multiply_tile(t, rows, last + 1, columns - last * LANES, false, b, c);
}

SPECIALISED void multiply_rows(const sw_tile_row *t, int rows) {
    const float *b = t->b;
    int64_t column = 0;
    for (; column + WIDTH <= t->columns; column += WIDTH, b += t->b_panel_stride) {
        int64_t ahead = column / WIDTH * SW_LINE_FLOATS; // each tile fetches a line of a's next rows
        if (t->a_depth_stride == 1 && ahead < t->depth)
            UNROLLED_FOR (i, rows)
                __builtin_prefetch(t->a + (rows + i) * t->a_row_stride + ahead, 0, 2);
        for (int i = 0; t->ahead && i < SW_LOOKAHEADS; i++)
            sw_fetch_row(&t->ahead[i]);
        if (rows == SW_TILE_ROWS && t->streams && t->streams->left)
            multiply_tile(t, rows, VECTORS, LANES, true, b, t->c + column);
        else
            multiply_tile(t, rows, VECTORS, LANES, false, b, t->c + column);
    }
    if (column < t->columns)
        multiply_edge(t, rows, (int)(t->columns - column), b, t->c + column);
}

static __attribute__((target(FEATURES))) void NAMED(multiply)(const sw_tile_row *row) {
    sw_tile_row t = *row; // which no store to c can change
    for (; t.rows >= SW_TILE_ROWS; t.rows -= SW_TILE_ROWS) {
        multiply_rows(&t, SW_TILE_ROWS);
        t.a += t.a_strip_stride, t.c += SW_TILE_ROWS * t.c_pitch;
    }
    // clang-format off
    switch (t.rows) {
    case 1:  multiply_rows(&t, 1); break;
    case 2:  multiply_rows(&t, 2); break;
    case 3:  multiply_rows(&t, 3); break;
    case 4:  multiply_rows(&t, 4); break;
    case 5:  multiply_rows(&t, 5); break;
    default: break;
    }
    // clang-format on
}

static const sw_register_tile NAMED(tile) = {LANES, WIDTH, NAMED(multiply)};

#undef vector
#undef unaligned
#undef store_part
#undef store_tile
#undef add_term
#undef multiply_tile
#undef multiply_edge
#undef multiply_rows
#undef WIDTH
#undef NAMED
#undef FEATURES
#undef LANES
#undef VECTORS
#undef MULTIPLY_ADD
#undef HAS_MASKS
