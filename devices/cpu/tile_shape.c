#include "devices/cpu/tile_shape.h"

#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/tail_streams.h"
#include "devices/cpu/tile_product.h"

#include <math.h>
#include <stdlib.h>

enum {
    ROW_UNIT = 12,    // a multiple of the products' register tiles' heights
    COLUMN_UNIT = 64, // and widths
    FEWEST_ROWS = 48, // each tile packs its right operand again, and fewer rows would not repay that
    MOST_LOCAL_BYTES = 2 << 20,
    PRODUCT_SIDE = 512, // of a lone product's tile
};

static int rank_of(const sw_library_call *call) {
    return call->result.type.shape.rank;
}

bool sw_has_carried_loop(const sw_kernel *kernel) {
    for (int i = 0; i < kernel->stages.count; i++)
        if (sw_is_carried(&kernel->stages.items[i]))
            return true;
    return false;
}

// In elements, from the first that one tile reaches to just past the last.
static int64_t span_of(const int64_t *extents, const int64_t *strides, const sw_tiling *tiling, int count,
                       const sw_shape *tile) {
    int64_t span = 1;
    for (int i = 0; i < count; i++)
        span += ((tiling[i].axis ? sw_min(extents[i], tile->dims[tiling[i].axis - 1]) : extents[i]) - 1) *
                llabs(strides[i]);
    return span;
}

size_t sw_local_bytes(const sw_kernel *kernel, int buffer, const sw_shape *tile) {
    for (int s = 0; s < kernel->stages.count; s++) {
        const sw_stage *stage = &kernel->stages.items[s];
        const sw_strided *result = stage->call ? &stage->call->result : NULL;
        if (result && result->buffer == buffer)
            return sw_dtype_size(result->type.dtype) * (size_t)span_of(result->type.shape.dims,
                                                                       result->strides.dims, stage->tiling,
                                                                       result->type.shape.rank, tile);
        for (int i = 0; stage->nest && i < stage->nest->instrs.count; i++) {
            const sw_instr *store = &stage->nest->instrs.items[i];
            if (sw_is_sink(store) && store->buffer == buffer)
                return sw_dtype_size(store->dtype) * (size_t)span_of(stage->nest->extents, store->at.strides,
                                                                     stage->tiling, stage->nest->loop_count,
                                                                     tile);
        }
    }
    return 0;
}

// Whether no stage needs `old` once the writer of `fresh` has read it.
static bool dies_before(const sw_kernel *kernel, int old, int fresh) {
    for (int s = kernel->stages.count - 1; s >= 0; s--) {
        const sw_stage *stage = &kernel->stages.items[s];
        bool writes = sw_stage_writes(stage, fresh);
        if (sw_stage_reads(stage, old) || sw_stage_writes(stage, old))
            return writes && sw_stage_reads(stage, old) && sw_stage_may_overwrite(kernel, stage, fresh, old);
        if (writes)
            return true;
    }
    return false;
}

void sw_place_locals(const sw_kernel *kernel, const sw_shape *tile, size_t *scratch_bytes, size_t *starts) {
    sw_arena *arena = sw_arena_create();
    size_t *free_bytes = SW_NEW(arena, size_t, kernel->buffers.count); // by buffer: until another takes them
    for (int i = 0; i < kernel->buffers.count; i++) {
        if (!kernel->buffers.items[i].local)
            continue;
        size_t bytes = sw_local_bytes(kernel, i, tile);
        int old = i - 1;
        while (old >= 0 && (free_bytes[old] < bytes || !dies_before(kernel, old, i)))
            old--;
        starts[i] = old < 0 ? sw_claim_scratch(scratch_bytes, bytes) : starts[old];
        free_bytes[i] = old < 0 ? bytes : free_bytes[old];
        if (old >= 0)
            free_bytes[old] = 0;
    }
    sw_arena_destroy(arena);
}

// Axes along which a tile has one point: a product's leading axes, and those that a nest has in pieces.
static sw_axes single_axes(const sw_kernel *kernel) {
    sw_axes single = 0;
    for (int s = 0; s < kernel->stages.count; s++) {
        const sw_stage *stage = &kernel->stages.items[s];
        for (int i = 0; i < SW_MAX_LOOPS; i++) {
            const sw_tiling *tiling = &stage->tiling[i];
            if (tiling->axis && (stage->call ? i < rank_of(stage->call) - 2 : tiling->step > 1))
                single |= SW_AXIS(tiling->axis - 1);
        }
    }
    return single;
}

// The size that cuts `extent` into at least `pieces` nearly equal tiles.
static int64_t even_size(int64_t extent, int64_t pieces, int64_t unit) {
    int64_t size = sw_ceil_div(extent, pieces), rounded = sw_round_up(size, unit);
    return sw_min(extent, sw_ceil_div(extent, rounded) >= pieces && size >= 4 * unit ? rounded : size);
}

static int64_t count_tiles(const sw_shape *domain, const sw_shape *tile, int axes) {
    int64_t tiles = 1;
    for (int axis = 0; axis < axes; axis++)
        tiles *= sw_ceil_div(domain->dims[axis], tile->dims[axis]);
    return tiles;
}

// So that every thread gets as many tiles as the others.
static int64_t balanced(int64_t pieces, int64_t other_tiles, int threads) {
    if (pieces * other_tiles >= (int64_t)8 * threads)
        return pieces;
    while (pieces * other_tiles % threads)
        pieces++;
    return pieces;
}

// As many rows as keep all that the stages pass to each other in cache.
static int64_t rows_in_cache(const sw_kernel *kernel, const sw_shape *one_row, int64_t cache_bytes) {
    size_t row_bytes = 1;
    for (int i = 0; i < kernel->buffers.count; i++) {
        bool passed_on = false;
        for (int s = 0; s < kernel->stages.count; s++)
            passed_on |= kernel->buffers.items[i].written && sw_stage_reads(&kernel->stages.items[s], i);
        row_bytes += passed_on ? sw_local_bytes(kernel, i, one_row) : 0;
    }
    return cache_bytes / (int64_t)row_bytes;
}

static bool has_product(const sw_kernel *kernel) {
    for (int s = 0; s < kernel->stages.count; s++)
        if (kernel->stages.items[s].call)
            return true;
    return false;
}

static int64_t most_rows_of(const sw_kernel *kernel, const sw_shape *one_row, const sw_target *target) {
    enum { STREAMS_A_CACHE = 16 };
    int64_t cache_bytes = target->cache_bytes;
    sw_tail_streams tail = sw_find_tail_streams(kernel, target);
    if (tail.count)
        return sw_max(1, cache_bytes / STREAMS_A_CACHE / tail.row_bytes / ROW_UNIT) * ROW_UNIT;
    if (!has_product(kernel))
        return rows_in_cache(kernel, one_row, cache_bytes / 2);
    if (kernel->stages.count > 2) // attention, or with one axis a run of layers, whose weights need room too
        return sw_max(FEWEST_ROWS, rows_in_cache(kernel, one_row, cache_bytes / (one_row->rank > 1 ? 1 : 2)));
    const sw_library_call *first = kernel->stages.items[0].call;
    if (!kernel->buffers.items[first->result.buffer].local)
        return PRODUCT_SIDE;
    return sw_min(PRODUCT_SIDE, sw_max(FEWEST_ROWS, rows_in_cache(kernel, one_row, MOST_LOCAL_BYTES)));
}

// Half of the scores in a tile's last square are wasted.
static int64_t causal_rows(int64_t queries, int64_t most_rows, int scale) {
    enum { FEWEST_TILES = 10 };
    int64_t rows = sw_max(1, sw_min(most_rows, queries / FEWEST_TILES) / FEWEST_ROWS) * FEWEST_ROWS;
    return sw_min(queries, (int64_t)ldexp((double)rows, scale));
}

sw_shape sw_choose_tile(const sw_kernel *kernel, const sw_target *target, int scale) {
    const sw_shape *domain = &kernel->tile_domain;
    sw_shape tile = sw_shape_reduced(domain, SW_ALL_AXES(domain->rank));
    sw_axes free_axes = SW_ALL_AXES(domain->rank) & ~single_axes(kernel);
    if (!free_axes)
        return tile;
    int rows = __builtin_ctz(free_axes), columns = domain->rank - 1;
    if (columns > rows && free_axes & SW_AXIS(columns)) {
        int64_t pieces = sw_ceil_div(domain->dims[columns], PRODUCT_SIDE);
        if (domain->dims[rows] <= PRODUCT_SIDE)
            pieces = balanced(pieces, count_tiles(domain, &tile, rows), target->threads);
        tile.dims[columns] = sw_round_up(sw_ceil_div(domain->dims[columns], pieces), COLUMN_UNIT);
    }
    int64_t most_rows = most_rows_of(kernel, &tile, target);
    if (kernel->stages.items[0].key_loop) {
        tile.dims[rows] = causal_rows(domain->dims[rows], most_rows, scale);
        return tile;
    }
    int64_t pieces = sw_ceil_div(domain->dims[rows], sw_max(1, (int64_t)ldexp((double)most_rows, scale)));
    tile.dims[rows] = domain->dims[rows];
    if (!sw_has_carried_loop(kernel) || domain->rank == 1)
        pieces = balanced(pieces, count_tiles(domain, &tile, domain->rank), target->threads);
    tile.dims[rows] = even_size(domain->dims[rows], pieces, has_product(kernel) ? ROW_UNIT : 1);
    return tile;
}
