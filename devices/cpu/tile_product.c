#include "devices/cpu/tile_product.h"

#include "base/numbers.h"
#include "devices/cpu/panels.h"
#include "devices/cpu/tail_streams.h"

typedef struct {
    const void *source; // of the panels, or NULL
    _Alignas(64) float panels[];
} kept_operand;

static bool cuts(const sw_kernel *kernel, sw_tiling tiling, const sw_shape *tile) {
    return tiling.axis && tile->dims[tiling.axis - 1] < kernel->tile_domain.dims[tiling.axis - 1];
}

// One that outgrows the cache is read again for each tile. That beats packing it only for the short tiles
// of a kernel with many stages, or with streams.
size_t sw_kept_operand_bytes(const sw_kernel *kernel, const sw_stage *stage, const sw_target *target,
                             const sw_shape *tile) {
    bool has_short_tiles = kernel->stages.count > 2 || sw_find_tail_streams(kernel, target).count;
    size_t most_bytes = has_short_tiles ? 4 << 20 : (size_t)target->cache_bytes / 2;
    const sw_strided *b = &stage->call->inputs[1], *c = &stage->call->result;
    int sum = c->type.shape.rank, rows = sum - 2, columns = sum - 1;
    bool is_shared = cuts(kernel, stage->tiling[rows], tile) && !cuts(kernel, stage->tiling[columns], tile) &&
                     !stage->tiling[sum].axis && !kernel->buffers.items[b->buffer].written;
    bool is_ours = b->type.dtype == SW_F32 || !target->has_bf16;
    size_t bytes = sw_packed_bytes(target, b->type.shape.dims[rows], b->type.shape.dims[columns]);
    return is_shared && is_ours && c->strides.dims[columns] == 1 && bytes <= most_bytes
               ? sizeof(kept_operand) + bytes
               : 0;
}

void sw_forget_operand(void *kept) {
    ((kept_operand *)kept)->source = NULL;
}

static sw_block block_of(const sw_tile *t, const sw_strided *x, const sw_tile_span *leading, int64_t row,
                         int64_t column) {
    int last = x->type.shape.rank - 1;
    const int64_t *strides = x->strides.dims;
    int64_t element = row * strides[last - 1] + column * strides[last];
    for (int axis = 0; axis < last - 1; axis++)
        element += leading[axis].start * strides[axis];
    element = x->offset + (t->is_local[x->buffer] ? 0 : element);
    return (sw_block){t->buffers[x->buffer] + element * (int64_t)sw_dtype_size(x->type.dtype), x->type.dtype,
                      strides[last - 1], strides[last]};
}

static void use_kept_operand(const sw_target *target, kept_operand *kept, sw_product *p) {
    p->packed = sw_packed_in(kept->panels, target, p->k);
    if (kept->source != p->b.start)
        sw_pack_panels(p->packed, p->b, p->k, p->n);
    kept->source = p->b.start;
}

// Later tiles add to more of a sum than this one writes, so the first clears all of it.
static bool leave_out_later_keys(const sw_tile *t, const sw_stage *stage, sw_product *p) {
    sw_product empty = *p;
    bool clears = sw_is_carried(stage) && !p->adds;
    empty.k = 0;
    p->adds |= clears;
    int64_t *extents[] = {&p->m, &p->n, &p->k};
    *extents[stage->key_loop + 1 - stage->call->result.type.shape.rank] = t->keys;
    return !clears || sw_multiply(t->target, &empty, t->scratch + t->stage_start);
}

bool sw_multiply_tile(const sw_tile *t, const sw_stage *stage, void *kept, sw_streams *streams) {
    const sw_library_call *call = stage->call;
    const sw_shape *shape = &call->result.type.shape;
    sw_tile_span spans[SW_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        spans[axis] = sw_span_along(t, stage->tiling[axis], shape->dims[axis]);
    sw_tile_span m = spans[shape->rank - 2], n = spans[shape->rank - 1];
    sw_tile_span k =
        sw_span_along(t, stage->tiling[shape->rank], call->inputs[0].type.shape.dims[shape->rank - 1]);
    sw_product product = {.m = m.count,
                          .n = n.count,
                          .k = k.count,
                          .a = block_of(t, &call->inputs[0], spans, m.start, k.start),
                          .b = block_of(t, &call->inputs[1], spans, k.start, n.start),
                          .c = block_of(t, &call->result, spans, m.start, n.start),
                          .adds = sw_is_carried(stage) && !t->starts_sums,
                          .streams = streams};
    if (kept)
        use_kept_operand(t->target, kept, &product);
    bool ok = !stage->key_loop || leave_out_later_keys(t, stage, &product);
    return sw_multiply(t->target, &product, t->scratch + t->stage_start) && ok;
}
