// A tiled kernel's stage that is a product. Private to tiled.c.
#pragma once

#include "devices/cpu/product.h"
#include "devices/cpu/routine.h"

typedef struct {
    int64_t start, count;
} sw_tile_span;

// The tile that a thread is at.
typedef struct {
    const sw_target *target;
    char *const *buffers;
    const bool *is_local; // by buffer
    char *scratch;        // the thread's
    size_t stage_start;   // in it, of what any stage may use
    sw_tile_span spans[SW_MAX_RANK];
    int64_t keys;     // that a causal attention's queries see
    bool starts_sums; // it is the first along the carried loop to add to these buffers
} sw_tile;

static inline sw_tile_span sw_span_along(const sw_tile *tile, sw_tiling tiling, int64_t extent) {
    if (!tiling.axis)
        return (sw_tile_span){0, extent};
    sw_tile_span along = tile->spans[tiling.axis - 1];
    return along.count > 1 ? along : (sw_tile_span){along.start / tiling.step % extent, 1};
}

static inline bool sw_is_carried(const sw_stage *stage) {
    return stage->call && stage->tiling[stage->call->result.type.shape.rank].axis;
}

// The scratch memory in which a thread keeps the right operand packed from one tile to the next. It is 0 if
// that would not pay.
size_t sw_kept_operand_bytes(const sw_kernel *kernel, const sw_stage *stage, const sw_target *target,
                             const sw_shape *tile);
// Before a thread's first tile, since another launch has used the memory.
void sw_forget_operand(void *kept);

// `kept` is NULL or that memory, and `streams` may be NULL. False on failure.
bool sw_multiply_tile(const sw_tile *tile, const sw_stage *stage, void *kept, sw_streams *streams);
