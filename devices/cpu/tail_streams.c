#include "devices/cpu/tail_streams.h"

#include "graph/nest.h"

enum { FEWEST_STREAMS = 3 };

// Every tile reads all of it again, so it must stay in the cache beside the streams.
static bool has_small_right_operand(const sw_library_call *call, const sw_target *target) {
    const sw_type *b = &call->inputs[1].type;
    return b->dtype == SW_F32 && b->shape.rank == 2 &&
           sw_packed_bytes(target, b->shape.dims[0], b->shape.dims[1]) <= (size_t)target->cache_bytes / 8 * 5;
}

static bool is_product_with_tail_by_rows(const sw_kernel *kernel) {
    const sw_stage *stages = kernel->stages.items;
    return kernel->tile_domain.rank == 1 && kernel->stages.count == 2 && stages[0].call && stages[1].nest &&
           stages[1].nest->loop_count == 2 && stages[1].tiling[0].axis && !stages[1].tiling[1].axis;
}

static bool loads_dense_matrix(const sw_kernel *kernel, const sw_instr *instr, int64_t columns) {
    return instr->kind == SW_INSTR_LOAD && instr->dtype == SW_F32 &&
           !kernel->buffers.items[instr->buffer].local && instr->at.strides[0] == columns &&
           instr->at.strides[1] == 1;
}

sw_tail_streams sw_find_tail_streams(const sw_kernel *kernel, const sw_target *target) {
    if (!is_product_with_tail_by_rows(kernel) ||
        !has_small_right_operand(kernel->stages.items[0].call, target))
        return (sw_tail_streams){0};
    const sw_nest *nest = kernel->stages.items[1].nest;
    sw_tail_streams tail = {.row_bytes = nest->extents[1] * (int64_t)sizeof(float)};
    for (int i = 0; i < nest->instrs.count && tail.count < SW_MOST_STREAMS; i++) {
        const sw_instr *instr = &nest->instrs.items[i];
        if (!loads_dense_matrix(kernel, instr, nest->extents[1]))
            continue;
        tail.buffers[tail.count] = instr->buffer;
        tail.offsets[tail.count++] = instr->at.offset * (int64_t)sizeof(float);
    }
    return tail.count >= FEWEST_STREAMS && tail.row_bytes ? tail : (sw_tail_streams){0};
}

sw_streams sw_streams_of_rows(const sw_tail_streams *tail, char *const *buffers, int64_t first,
                              int64_t rows) {
    sw_streams streams = {.count = tail->count, .left = tail->count, .bytes = rows * tail->row_bytes};
    for (int i = 0; i < tail->count; i++)
        streams.starts[i] = buffers[tail->buffers[i]] + tail->offsets[i] + first * tail->row_bytes;
    return streams;
}
