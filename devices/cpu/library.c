#include "devices/cpu/library.h"

#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/onednn.h"
#include "devices/device.h"

#include <omp.h>

void sw_library_limit_isa(sw_isa isa) {
    if (isa != SW_ISA_AVX512)
        (void)dnnl_set_max_cpu_isa(isa == SW_ISA_AVX2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41);
}

size_t sw_claim_scratch(size_t *scratch_bytes, size_t piece_bytes) {
    size_t offset = *scratch_bytes;
    *scratch_bytes += (size_t)sw_round_up((int64_t)piece_bytes, SW_BUFFER_ALIGNMENT);
    return offset;
}

void sw_add_terms(float *sums, const float *first, int64_t stride, int64_t terms, int64_t count) {
    for (int64_t term = 0; term < terms; term++) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            sums[i] += first[term * stride + i];
    }
}

static void destroy_op(sw_cpu_routine *routine) {
    sw_arena_destroy(((sw_library_op *)routine)->arena);
}

static sw_status plan(const sw_library_op *base, sw_library_op **op) {
    const sw_library_call *call = &base->call;
    SW_TRY(sw_check_library_types(call));
    if (call->code == SW_OP_MATMUL)
        return sw_plan_matmul(base, op);
    if (call->code == SW_OP_POOL || call->code == SW_OP_POOL_GRAD)
        return sw_plan_pooling(base, op);
    return sw_plan_winograd(base, op) || sw_plan_unfolded(base, op) || sw_plan_depthwise(base, op)
               ? SW_OK
               : sw_plan_convolution(base, op);
}

sw_status sw_library_routine(const sw_target *target, const sw_library_call *call, sw_cpu_routine **routine) {
    sw_library_op base = {{.destroy = destroy_op}, sw_arena_create(), *call, *target}, *op = NULL;
    // A primitive is cut for the threads that OpenMP offers when it is made.
    int threads = omp_get_max_threads();
    omp_set_num_threads(1);
    sw_status status = plan(&base, &op);
    omp_set_num_threads(threads);
    if (status) {
        sw_arena_destroy(base.arena);
        return sw_context(status, "%s to %s", sw_op_of(call->code)->name,
                          sw_type_text(&call->result.type).chars);
    }
    *routine = &op->routine;
    return SW_OK;
}
