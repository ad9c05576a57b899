#include "graph/work.h"

#include "graph/custom.h"
#include "graph/nest.h"

#include <math.h>

typedef struct {
    const sw_target *target;
    double *touched; // by buffer: bytes
    sw_work work;
} tally;

static void note_parallelism(tally *t, double pieces) {
    t->work.parallelism = fmax(t->work.parallelism, pieces);
}

static double points_along(const sw_nest *nest, sw_loops loops) {
    double points = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        points *= loops & SW_LOOP(loop) ? (double)nest->extents[loop] : 1;
    return points;
}

static void add_nest(tally *t, const sw_nest *nest) {
    for (int i = 0; i < nest->instrs.count; i++) {
        const sw_instr *instr = &nest->instrs.items[i];
        double points = points_along(nest, instr->loops);
        if (instr->kind == SW_INSTR_LOAD || sw_is_sink(instr))
            t->touched[instr->buffer] += points * (double)sw_dtype_size(instr->dtype);
        if (instr->kind == SW_INSTR_REDUCE)
            t->work.element_ops += points_along(nest, instr->loops | sw_row_loops(nest));
        else
            t->work.element_ops += points * (instr->kind == SW_INSTR_APPLY ? sw_op_cost(instr->op) : 1);
    }
    bool shares_rows = t->target->kind == SW_TARGET_GPU;
    note_parallelism(t,
                     points_along(nest, SW_LOOP(shares_rows ? nest->loop_count : nest->parallel_count) - 1));
}

static double elements_of(const sw_strided *tensor) {
    return (double)sw_shape_size(&tensor->type.shape);
}

static void touch(tally *t, const sw_strided *tensor) {
    double bytes = (double)sw_dtype_size(tensor->type.dtype);
    for (int axis = 0; axis < tensor->type.shape.rank; axis++)
        bytes *= tensor->strides.dims[axis] ? (double)tensor->type.shape.dims[axis] : 1;
    t->touched[tensor->buffer] += bytes;
}

// Of `products` dot products, each of `depth` terms, that form matrices of `rows` by `columns`.
static void add_product(tally *t, const sw_library_call *call, double products, int64_t rows, int64_t columns,
                        int64_t depth) {
    int multiple = t->target->matrix_multiple;
    t->work.product_flops += 2 * products * (double)depth;
    t->work.product_dtype = call->inputs[0].type.dtype;
    t->work.ragged |= multiple && (rows % multiple || columns % multiple || depth % multiple);
}

static void add_matmul(tally *t, const sw_library_call *call) {
    const sw_shape *left = &call->inputs[0].type.shape, *result = &call->result.type.shape;
    int last = result->rank - 1;
    add_product(t, call, elements_of(&call->result), result->dims[last - 1], result->dims[last],
                left->dims[last]);
}

// Both gradients multiply as often as the convolution itself. Only the channels can be ragged.
static void add_convolution(tally *t, const sw_library_call *call) {
    const sw_strided *weight = call->code == SW_OP_CONV_WEIGHT_GRAD ? &call->result : &call->inputs[1];
    const sw_strided *y = call->code == SW_OP_CONV              ? &call->result
                          : call->code == SW_OP_CONV_INPUT_GRAD ? &call->inputs[0]
                                                                : &call->inputs[1];
    int64_t outputs = weight->type.shape.dims[0], inputs = weight->type.shape.dims[1];
    double taps = elements_of(weight) / (double)(outputs * inputs);
    add_product(t, call, elements_of(y) * taps, 0, outputs, inputs);
}

// Only a rehearsal can tell what it computes, so it counts as one pass over its operands.
static void add_custom(tally *t, const sw_library_call *call) {
    for (int i = 0; i < call->custom->parameters.count; i++)
        if (call->custom->parameters.items[i].operand >= 0)
            touch(t, &call->custom_inputs[call->custom->parameters.items[i].operand]);
}

static void add_call(tally *t, const sw_library_call *call) {
    for (int i = 0; i < call->input_count; i++)
        touch(t, &call->inputs[i]);
    touch(t, &call->result);
    note_parallelism(t, elements_of(&call->result));
    if (call->custom)
        add_custom(t, call);
    else if (call->code == SW_OP_MATMUL)
        add_matmul(t, call);
    else if (call->code == SW_OP_POOL || call->code == SW_OP_POOL_GRAD)
        t->work.element_ops += 2 * (double)sw_shape_size(&call->attrs.window) *
                               elements_of(call->code == SW_OP_POOL ? &call->result : &call->inputs[1]);
    else
        add_convolution(t, call);
}

// The share of a causal attention's scores that are not masked.
static double share_of_scores(const sw_library_call *scores) {
    const int64_t *last = &scores->result.type.shape.dims[scores->result.type.shape.rank - 1];
    double queries = (double)last[-1], keys = (double)last[0], side = fmin(queries, keys);
    return (side * (side + 1) / 2 + (queries - side) * keys) / (queries * keys);
}

sw_work sw_kernel_work(const sw_kernel *kernel, const sw_target *target) {
    sw_arena *scratch = sw_arena_create();
    tally t = {.target = target, .touched = SW_NEW(scratch, double, kernel->buffers.count)};
    for (int i = 0; i < kernel->stages.count; i++) {
        const sw_stage *stage = &kernel->stages.items[i];
        if (stage->call)
            add_call(&t, stage->call);
        else
            add_nest(&t, stage->nest);
    }
    const sw_stage *first = kernel->stages.items;
    if (kernel->stages.count && first->call && first->key_loop) {
        t.work.product_flops *= share_of_scores(first->call);
        t.work.element_ops *= share_of_scores(first->call);
    }
    for (int i = 0; i < kernel->buffers.count; i++) {
        const sw_kernel_buffer *buffer = &kernel->buffers.items[i];
        double bytes = (double)buffer->bytes;
        if (!buffer->local)
            t.work.bytes += fmin(t.touched[i], bytes) + (buffer->zeroed ? bytes : 0);
    }
    sw_arena_destroy(scratch);
    return t.work;
}

double sw_kernel_seconds(const sw_kernel *kernel, const sw_target *target, const sw_cost_model *cost) {
    sw_work work = sw_kernel_work(kernel, target);
    return cost->seconds(cost->context, &work);
}
