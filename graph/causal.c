// The stages are graph/attention.c's. All that they pass to each other is as large as the scores.
#include "graph/causal.h"

#include "graph/nest.h"

static bool is_local(const sw_kernel *kernel, int buffer) {
    return kernel->buffers.items[buffer].local;
}

static int key_loop_of_product(const sw_kernel *kernel, const sw_stage *stage) {
    const sw_library_call *call = stage->call;
    int sum = call->result.type.shape.rank, rows = sum - 2, columns = sum - 1;
    if (is_local(kernel, call->result.buffer) || is_local(kernel, call->inputs[1].buffer))
        return columns;
    if (!is_local(kernel, call->inputs[0].buffer))
        return SW_NONE;
    return stage->tiling[sum].axis ? rows : sum;
}

static int key_loop_of_nest(const sw_kernel *kernel, const sw_nest *nest, int64_t keys) {
    for (int i = 0; i < nest->instrs.count; i++)
        if (sw_is_sink(&nest->instrs.items[i]) && !is_local(kernel, nest->instrs.items[i].buffer))
            return SW_NONE;
    int last = nest->loop_count - 1;
    return last == nest->parallel_count && nest->extents[last] == keys ? last : SW_NONE;
}

static int key_loop_of(const sw_kernel *kernel, const sw_stage *stage, int64_t keys) {
    return stage->call ? key_loop_of_product(kernel, stage) : key_loop_of_nest(kernel, stage->nest, keys);
}

void sw_mark_key_loops(sw_kernel *kernel) {
    const sw_library_call *scores = kernel->stages.count ? kernel->stages.items[0].call : NULL;
    if (!scores || scores->code != SW_OP_MATMUL || !(scores->attrs.index & SW_CAUSAL_ATTENTION))
        return;
    int64_t keys = scores->result.type.shape.dims[scores->result.type.shape.rank - 1];
    for (int i = 0; i < kernel->stages.count; i++)
        if (key_loop_of(kernel, &kernel->stages.items[i], keys) == SW_NONE)
            return;
    for (int i = 0; i < kernel->stages.count; i++)
        kernel->stages.items[i].key_loop = 1 + key_loop_of(kernel, &kernel->stages.items[i], keys);
}
