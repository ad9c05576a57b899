// A block of b is packed into panels that stay in the second-level cache. Six rows of a at a time stay in
// the first and meet every panel, so c is written along its rows.
#include "devices/cpu/product.h"

#include "base/numbers.h"
#include "devices/cpu/onednn.h"
#include "devices/cpu/panels.h"
#include "devices/cpu/register_tile.h"

#include <string.h>

// Sizes count floats.
enum {
    LINE = SW_LINE_FLOATS,
    DEPTH = 12 * LINE, // of a block: long enough to hide the update of c
    GREATEST_DEPTH = 32 * LINE,
    STRIP_ROWS = 16 * SW_TILE_ROWS, // of a, packed at once
    STRIP_SIZE = STRIP_ROWS * (DEPTH + LINE),
    SHORT_SPAN = 16 << 10,
    STAGED_COLUMNS = 256,
    STAGED_SIZE = 4 * STRIP_ROWS * STAGED_COLUMNS,
};

typedef struct {
    const sw_target *target;
    const sw_register_tile *tile;
    int64_t cache_size;
    float *strip, *staged, *panels; // the panels take half of the cache
} workspace;

static int64_t cache_size(const sw_target *target) {
    int64_t bytes = sw_min(sw_max(target->cache_bytes, 256 << 10), 2 << 20);
    return sw_round_up(bytes / (int64_t)sizeof(float), 2 * LINE);
}

size_t sw_product_scratch_bytes(const sw_target *target) {
    return (size_t)(STRIP_SIZE + STAGED_SIZE + cache_size(target) / 2) * sizeof(float);
}

static workspace workspace_in(float *scratch, const sw_register_tile *tile, const sw_target *target) {
    float *staged = scratch + STRIP_SIZE;
    return (workspace){target, tile, cache_size(target), scratch, staged, staged + STAGED_SIZE};
}

// The length of equal pieces of at most `most`, a multiple of `unit`.
static int64_t even_length(int64_t extent, int64_t most, int64_t unit) {
    return extent <= most ? extent : sw_round_up(sw_ceil_div(extent, sw_ceil_div(extent, most)), unit);
}

// The spare line keeps the panels' rows out of each other's cache sets.
static int64_t panel_stride(int64_t depth, int64_t width) {
    return depth * width + LINE;
}

size_t sw_packed_bytes(const sw_target *target, int64_t k, int64_t n) {
    int64_t width = sw_register_tile_for(target->isa)->width;
    return (size_t)sw_round_up(sw_ceil_div(n, width) * panel_stride(k, width), LINE) * sizeof(float);
}

sw_panels sw_packed_in(void *memory, const sw_target *target, int64_t k) {
    int64_t width = sw_register_tile_for(target->isa)->width;
    return (sw_panels){memory, width, panel_stride(k, width)};
}

// The part from row i, column j and term k on, for a j that starts a panel. The caller narrows it.
static sw_product product_from(const sw_product *p, int64_t i, int64_t j, int64_t k) {
    sw_product rest = *p;
    rest.m -= i, rest.n -= j, rest.k -= k, rest.adds |= k > 0;
    rest.a = sw_block_at(p->a, i, k), rest.c = sw_block_at(p->c, i, j);
    if (rest.packed.start)
        rest.packed.start += j / rest.packed.width * rest.packed.stride + k * rest.packed.width;
    else
        rest.b = sw_block_at(p->b, k, j);
    return rest;
}

// Whether to walk an operand across its stored rows in place. Rows that are spread over a long `span` may
// share a few cache sets, and packing costs the same however many `uses` each element has.
static bool walks_in_place(const workspace *w, int64_t span, int64_t uses) {
    enum { FEW_USES = 64, HARDLY_ANY_USES = 2 * SW_TILE_ROWS };
    return span <= SHORT_SPAN || uses <= (span <= w->cache_size ? FEW_USES : HARDLY_ANY_USES);
}

static bool reads_b_in_place(const workspace *w, const sw_product *p) {
    bool has_vectors = p->b.dtype == SW_F32 && p->b.column_stride == 1 && !(p->n & (w->tile->lanes - 1));
    return p->packed.start || (has_vectors && walks_in_place(w, p->k * p->b.row_stride, p->m));
}

static bool reads_a_in_place(const workspace *w, sw_block a, int64_t depth, int64_t columns) {
    return a.dtype == SW_F32 && walks_in_place(w, depth * a.column_stride, columns);
}

static void place_b(const workspace *w, const sw_product *p, sw_tile_row *row) {
    int64_t width = w->tile->width;
    sw_panels panels = p->packed;
    if (!reads_b_in_place(w, p)) {
        panels = (sw_panels){w->panels, width, panel_stride(p->k, width)};
        sw_pack_panels(panels, p->b, p->k, p->n);
    }
    if (panels.start)
        row->b = panels.start, row->b_pitch = width, row->b_panel_stride = panels.stride;
    else
        row->b = p->b.start, row->b_pitch = p->b.row_stride, row->b_panel_stride = width;
}

static void place_a(const workspace *w, sw_block a, sw_tile_row *row) {
    if (reads_a_in_place(w, a, row->depth, row->columns)) {
        row->a = a.start, row->a_row_stride = a.row_stride, row->a_depth_stride = a.column_stride;
        row->a_strip_stride = SW_TILE_ROWS * a.row_stride;
    } else if (a.column_stride == 1) {
        for (int64_t i = 0; i < row->rows; i++)
            sw_widen(w->strip + i * row->depth, sw_block_at(a, i, 0).start, a.dtype, 1, row->depth);
        row->a = w->strip, row->a_row_stride = row->depth, row->a_depth_stride = 1;
        row->a_strip_stride = SW_TILE_ROWS * row->depth;
    } else {
        sw_panels panels = {w->strip, SW_TILE_ROWS, panel_stride(row->depth, SW_TILE_ROWS)};
        sw_pack_panels(panels, sw_block_transposed(a), row->depth, row->rows);
        row->a = panels.start, row->a_row_stride = 1, row->a_depth_stride = SW_TILE_ROWS;
        row->a_strip_stride = panels.stride;
    }
}

static sw_lookahead lookahead_of(sw_block x, int64_t rows, int64_t columns) {
    int64_t size = (int64_t)sw_dtype_size(x.dtype);
    return x.column_stride == 1 ? (sw_lookahead){x.start, rows, columns * size, x.row_stride * size}
                                : (sw_lookahead){x.start, columns, rows * size, x.column_stride * size};
}

// The strip from row `top` on, if it will be packed.
static sw_lookahead strip_ahead(const workspace *w, const sw_product *p, int64_t top) {
    return !p || reads_a_in_place(w, p->a, p->k, p->n)
               ? (sw_lookahead){0}
               : lookahead_of(sw_block_at(p->a, top, 0), sw_min(STRIP_ROWS, p->m - top), p->k);
}

// A little faster than the tiles cover the streams' rows, and at most a line.
static int64_t stream_step(const workspace *w, const sw_product *p) {
    enum { UNIT = 4 };
    int64_t floats = sw_ceil_div((int64_t)p->streams->count * SW_TILE_ROWS * w->tile->width, p->k);
    return sw_min(sw_round_up(floats, UNIT), LINE) * (int64_t)sizeof(float);
}

// For a b that fits the panels. `next` is NULL, or the block that follows.
static void multiply_block(const workspace *w, const sw_product *p, const sw_product *next) {
    sw_lookahead ahead[SW_LOOKAHEADS] = {0};
    sw_tile_row row = {
        .columns = p->n, .depth = p->k, .c_pitch = p->c.row_stride, .adds = p->adds, .streams = p->streams};
    row.stream_step = p->streams ? stream_step(w, p) : 0;
    place_b(w, p, &row);
    for (int64_t top = 0; top < p->m; top += STRIP_ROWS) {
        int64_t left = p->m - top;
        ahead[SW_NEXT_A] = left > STRIP_ROWS ? strip_ahead(w, p, top + STRIP_ROWS) : strip_ahead(w, next, 0);
        if (next && !reads_b_in_place(w, next) && left <= 2 * STRIP_ROWS && !ahead[SW_NEXT_B].start)
            ahead[SW_NEXT_B] = lookahead_of(next->b, next->k, next->n);
        row.ahead = ahead[SW_NEXT_A].rows || ahead[SW_NEXT_B].rows ? ahead : NULL;
        row.rows = sw_min(STRIP_ROWS, left);
        row.c = sw_block_at(p->c, top, 0).start;
        place_a(w, sw_block_at(p->a, top, 0), &row);
        w->tile->multiply(&row);
    }
}

// Where all of b's columns fit the panels, deeper blocks read longer stretches of a's rows.
static int64_t most_depth(const workspace *w, const sw_product *p) {
    int64_t fitting = w->cache_size / 2 / sw_round_up(p->n, w->tile->width) - LINE;
    return p->a.dtype == SW_F32 && p->a.column_stride == 1
               ? sw_max(DEPTH, sw_min(GREATEST_DEPTH, fitting / LINE * LINE))
               : DEPTH;
}

static void multiply_blocks(const workspace *w, const sw_product *p) {
    int64_t width = w->tile->width;
    if (p->k <= DEPTH && (p->n + width) * (p->k + LINE) <= w->cache_size / 2) {
        multiply_block(w, p, NULL);
        return;
    }
    int64_t depth = even_length(p->k, most_depth(w, p), LINE);
    int64_t columns = even_length(p->n, w->cache_size / 2 / panel_stride(depth, width) * width, width);
    sw_product block = {0};
    for (int64_t j = 0; j < p->n; j += columns)
        for (int64_t k = 0; k < p->k; k += depth) {
            sw_product next = product_from(p, 0, j, k);
            next.n = sw_min(columns, next.n), next.k = sw_min(depth, next.k);
            if (block.m)
                multiply_block(w, &block, &next);
            block = next;
        }
    multiply_block(w, &block, NULL);
}

// With AVX-512, oneDNN keeps the f32 products that are large enough for it to pack both operands.
// bench/products.c shows it mostly ahead on those.
static bool suits_onednn(const sw_target *target, const sw_product *p) {
    enum { ONEDNN_PACKS_FROM = 300 };
    if (p->a.dtype != p->b.dtype || p->packed.start)
        return false;
    if (p->a.dtype == SW_BF16)
        return target->has_bf16;
    return target->isa == SW_ISA_AVX512 && p->m * p->n >= ONEDNN_PACKS_FROM * (p->m + p->n);
}

// For a c of f32 with dense rows.
static bool multiply_in_place(const workspace *w, const sw_product *p) {
    if (p->k == 0) {
        for (int64_t i = 0; !p->adds && i < p->m; i++)
            memset(sw_block_at(p->c, i, 0).start, 0, (size_t)p->n * sizeof(float));
        return true;
    }
    dnnl_status_t result = suits_onednn(w->target, p) ? sw_onednn_gemm(p) : dnnl_unimplemented;
    if (result != dnnl_unimplemented)
        return result == dnnl_success;
    multiply_blocks(w, p);
    return true;
}

// For any c of at most STAGED_SIZE elements.
static bool multiply_and_convert(const workspace *w, sw_product p) {
    sw_block c = p.c;
    p.c = (sw_block){w->staged, SW_F32, p.n, 1};
    for (int64_t i = 0; p.adds && i < p.m; i++)
        sw_widen(w->staged + i * p.n, sw_block_at(c, i, 0).start, c.dtype, c.column_stride, p.n);
    bool ok = multiply_in_place(w, &p);
    bool transposes = c.dtype == SW_F32 && c.row_stride == 1;
    if (transposes)
        sw_transpose_floats(c.start, c.column_stride, w->staged, p.m, p.n);
    for (int64_t i = 0; !transposes && i < p.m; i++)
        sw_narrow(sw_block_at(c, i, 0).start, c.dtype, c.column_stride, w->staged + i * p.n, p.n);
    return ok;
}

static bool multiply_staged(const workspace *w, const sw_product *p) {
    int64_t width = w->tile->width,
            most_rows = STAGED_SIZE / sw_min(sw_round_up(p->n, width), STAGED_COLUMNS);
    int64_t rows = even_length(p->m, most_rows / SW_TILE_ROWS * SW_TILE_ROWS, SW_TILE_ROWS);
    int64_t columns = even_length(p->n, STAGED_SIZE / rows / width * width, width);
    bool ok = true;
    for (int64_t i = 0; i < p->m; i += rows)
        for (int64_t j = 0; j < p->n; j += columns) {
            sw_product block = product_from(p, i, j, 0);
            block.m = sw_min(rows, block.m), block.n = sw_min(columns, block.n);
            ok &= multiply_and_convert(w, block);
        }
    return ok;
}

// c' = b' a' is the same product.
static sw_product transposed(const sw_product *p) {
    sw_block a = sw_block_transposed(p->b), b = sw_block_transposed(p->a);
    return (sw_product){p->n, p->m, p->k, a, b, sw_block_transposed(p->c), p->adds, {0}, p->streams};
}

static bool has_dense_rows(const sw_product *p) {
    return p->c.column_stride == 1 || p->n == 1;
}

// Vectors run along c's rows. Rows that would leave them half empty become columns, if a lies that way.
static bool is_too_narrow(const sw_product *p, int lanes) {
    return 2 * p->n <= lanes && p->m >= lanes && p->k >= LINE && p->a.row_stride == 1;
}

// A large b that lies by columns, as a layer's weights do, is dear to pack for few rows. The transposed
// product reads it where it lies, and moves only a and c.
static bool has_few_rows(const workspace *w, const sw_product *p) {
    int64_t moved = p->m * (p->k + p->n), width = w->tile->width;
    return p->b.dtype == SW_F32 && p->c.dtype == SW_F32 && p->b.row_stride == 1 && !p->adds &&
           2 * moved <= p->k * p->n && 8 * sw_round_up(p->m, w->tile->lanes) <= 9 * p->m &&
           2 * p->m >= width && !suits_onednn(w->target, p);
}

bool sw_multiply_on(const sw_register_tile *tile, const sw_target *target, const sw_product *product,
                    void *scratch) {
    if (product->m == 0 || product->n == 0)
        return true;
    workspace w = workspace_in(scratch, tile, target);
    sw_product p = has_dense_rows(product) ? *product : transposed(product);
    if (!p.packed.start && (is_too_narrow(&p, tile->lanes) || has_few_rows(&w, &p)))
        p = transposed(&p);
    return p.c.dtype == SW_F32 && has_dense_rows(&p) ? multiply_in_place(&w, &p) : multiply_staged(&w, &p);
}

bool sw_multiply(const sw_target *target, const sw_product *product, void *scratch) {
    return sw_multiply_on(sw_register_tile_for(target->isa), target, product, scratch);
}

bool sw_multiply_stack(const sw_target *target, sw_product p, sw_stack stack, void *scratch) {
    workspace w = workspace_in(scratch, sw_register_tile_for(target->isa), target);
    bool ok = true;
    if (p.k <= DEPTH && p.k * sw_max(p.m, p.n) <= SHORT_SPAN && reads_b_in_place(&w, &p) &&
        reads_a_in_place(&w, p.a, p.k, p.n)) {
        sw_tile_row row = {p.m, p.n, p.k, .c = p.c.start, .c_pitch = p.c.row_stride, .adds = p.adds};
        place_b(&w, &p, &row);
        place_a(&w, p.a, &row);
        for (int64_t i = 0; i < stack.count; i++) {
            w.tile->multiply(&row);
            row.a += stack.a_stride, row.b += stack.b_stride, row.c += stack.c_stride;
        }
        return ok;
    }
    for (int64_t i = 0; i < stack.count; i++) {
        ok &= multiply_in_place(&w, &p);
        p.a.start = (float *)p.a.start + stack.a_stride, p.c.start = (float *)p.c.start + stack.c_stride;
        if (p.packed.start)
            p.packed.start += stack.b_stride;
        else
            p.b.start = (float *)p.b.start + stack.b_stride;
    }
    return ok;
}
