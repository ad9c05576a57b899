// What the routines of devices/cpu/library.h have in common.
#pragma once

#include "devices/cpu/routine.h"

// Each op's own record starts with this one, and lives in the arena with all that it owns.
typedef struct {
    sw_cpu_routine routine;
    sw_arena *arena;
    sw_library_call call;
    sw_target target;
} sw_library_op;

// Each makes an op that starts with a copy of `base`.
SW_NODISCARD sw_status sw_plan_matmul(const sw_library_op *base, sw_library_op **op);
SW_NODISCARD sw_status sw_plan_convolution(const sw_library_op *base, sw_library_op **op);
SW_NODISCARD sw_status sw_plan_pooling(const sw_library_op *base, sw_library_op **op);
// False, and no op, for a convolution that is better left to sw_plan_convolution.
bool sw_plan_winograd(const sw_library_op *base, sw_library_op **op);
bool sw_plan_unfolded(const sw_library_op *base, sw_library_op **op);
bool sw_plan_depthwise(const sw_library_op *base, sw_library_op **op);

static inline void *sw_address_in(const sw_cpu_frame *frame, const sw_strided *tensor, int64_t element) {
    return (char *)frame->buffers[tensor->buffer] +
           (size_t)(tensor->offset + element) * sw_dtype_size(tensor->type.dtype);
}

// Adds a piece to scratch memory of that size, and returns the piece's offset.
size_t sw_claim_scratch(size_t *scratch_bytes, size_t piece_bytes);

// Adds to `sums`, in order, the `terms` arrays that start at `first` and lie `stride` elements apart.
void sw_add_terms(float *sums, const float *first, int64_t stride, int64_t terms, int64_t count);
