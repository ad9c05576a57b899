// Convolution and its gradients, on chunks of the batch.
//   conv, conv_input_grad: reorder the weights into the library's layout; convolve each chunk.
//   conv_weight_grad: sum each run of chunks; add the runs' sums in order; reorder them back.
// oneDNN writes f32, and reads f32 unless the processor has bf16 arithmetic. Other tensors go through copies.
#include "base/numbers.h"
#include "devices/cpu/onednn.h"
#include "devices/cpu/panels.h"

#include <string.h>

enum {
    CHUNK_SIZE = 96 << 10, // elements of x and y together, which stay in the second-level cache
    SUM_PART_SIZE = 8192,
    MANY_CHANNELS = 32,
};

// A batch dealt evenly into chunks. Their lengths differ by one at most, so there are two kinds, of which
// kind 0 is the shorter.
typedef struct {
    int64_t samples, count;
} chunking;

// The primitives for chunks of one length.
typedef struct {
    sw_primitive convolve;
    // For SW_X and SW_Y, between channels last and a copy in the primitive's layout. Unset if those are
    // equal.
    sw_primitive reorders[2];
    size_t copies[2]; // offsets in local scratch
} pass;

typedef struct {
    sw_library_op op;
    sw_strided tensors[SW_OPERAND_COUNT];
    sw_type types[SW_OPERAND_COUNT]; // as oneDNN sees them
    size_t wide[SW_OPERAND_COUNT];   // offsets of f32 copies: a chunk in local scratch, the weights in shared
    sw_operand result;
    chunking chunks;
    pass passes[2]; // by the chunk's kind
    sw_primitive reorder_weights;
    size_t weight_bytes;     // in the library's layout; shared scratch holds the weights, or each run's sum
    size_t term, scratchpad; // offsets in local scratch
} convolution;

static int kind_count(chunking chunks) {
    return chunks.samples % chunks.count ? 2 : 1;
}

static int64_t kind_length(chunking chunks, int kind) {
    return chunks.samples / chunks.count + kind;
}

static int64_t sample_size(const sw_strided *tensor) {
    return sw_shape_size(&tensor->type.shape) / tensor->type.shape.dims[0];
}

static bool run_primitive(const convolution *c, const sw_primitive *primitive, void *const *operands,
                          const sw_cpu_frame *frame) {
    char *scratch = primitive->scratch_bytes ? (char *)frame->local + c->scratchpad : NULL;
    return sw_primitive_run(primitive, frame->thread, operands, scratch);
}

static bool is_converted(const convolution *c, sw_operand operand) {
    return c->types[operand].dtype != c->tensors[operand].type.dtype;
}

// Returns where oneDNN is to read or write `count` elements of a tensor.
static void *open_operand(const convolution *c, sw_operand operand, void *start, int64_t count,
                          void *scratch) {
    if (!is_converted(c, operand))
        return start;
    float *copy = (float *)((char *)scratch + c->wide[operand]);
    if (operand != c->result)
        sw_widen(copy, start, SW_BF16, 1, count);
    return copy;
}

static void close_result(const convolution *c, void *start, int64_t count, const void *opened) {
    if (is_converted(c, c->result))
        sw_narrow(start, SW_BF16, 1, opened, count);
}

// `given` has the activations with channels last.
static bool convolve(const convolution *c, const pass *p, void *const *given, const sw_cpu_frame *frame) {
    void *operands[SW_OPERAND_COUNT] = {[SW_W] = given[SW_W]};
    bool ok = true;
    for (sw_operand i = SW_X; i <= SW_Y; i++) {
        operands[i] = p->reorders[i].state ? (char *)frame->local + p->copies[i] : given[i];
        if (p->reorders[i].state && i != c->result)
            ok &= run_primitive(c, &p->reorders[i], (void *[]){given[i], operands[i]}, frame);
    }
    ok &= run_primitive(c, &p->convolve, operands, frame);
    if (c->result != SW_W && p->reorders[c->result].state)
        ok &= run_primitive(c, &p->reorders[c->result], (void *[]){operands[c->result], given[c->result]},
                            frame);
    return ok;
}

static int64_t chunk_size(const convolution *c, sw_operand operand, int kind) {
    return kind_length(c->chunks, kind) * sample_size(&c->tensors[operand]);
}

static bool convolve_chunk(const convolution *c, int64_t chunk, void *weights, const sw_cpu_frame *frame) {
    int kind = chunk < c->chunks.samples % c->chunks.count;
    int64_t first = sw_part_start(c->chunks.samples, c->chunks.count, chunk);
    void *starts[2], *opened[SW_OPERAND_COUNT] = {[SW_W] = weights};
    for (sw_operand i = SW_X; i <= SW_Y; i++) {
        starts[i] = sw_address_in(frame, &c->tensors[i], first * sample_size(&c->tensors[i]));
        opened[i] = open_operand(c, i, starts[i], chunk_size(c, i, kind), frame->local);
    }
    bool ok = convolve(c, &c->passes[kind], opened, frame);
    if (c->result != SW_W)
        close_result(c, starts[c->result], chunk_size(c, c->result, kind), opened[c->result]);
    return ok;
}

// To the start of shared scratch, or from there if they are the result.
static bool move_weights(const convolution *c, const sw_cpu_frame *frame) {
    int64_t count = sw_shape_size(&c->types[SW_W].shape);
    void *start = sw_address_in(frame, &c->tensors[SW_W], 0);
    void *opened = open_operand(c, SW_W, start, count, frame->shared);
    if (c->result != SW_W)
        return run_primitive(c, &c->reorder_weights, (void *[]){opened, frame->shared}, frame);
    bool ok = run_primitive(c, &c->reorder_weights, (void *[]){frame->shared, opened}, frame);
    close_result(c, start, count, opened);
    return ok;
}

static bool run_with_weights(const sw_cpu_routine *routine, int phase, int64_t part,
                             const sw_cpu_frame *frame) {
    const convolution *c = (const convolution *)routine;
    return phase == 0 ? move_weights(c, frame) : convolve_chunk(c, part, frame->shared, frame);
}

static int64_t weight_size(const convolution *c) {
    return (int64_t)(c->weight_bytes / sizeof(float));
}

static bool sum_run(const convolution *c, int64_t run, const sw_cpu_frame *frame) {
    int64_t runs = c->op.routine.parts[0], first = sw_part_start(c->chunks.count, runs, run);
    float *sum = (float *)frame->shared + run * weight_size(c);
    bool ok = convolve_chunk(c, first, sum, frame);
    for (int64_t chunk = first + 1; chunk < sw_part_start(c->chunks.count, runs, run + 1); chunk++) {
        float *term = (float *)((char *)frame->local + c->term);
        ok &= convolve_chunk(c, chunk, term, frame);
        sw_add_terms(sum, term, 0, 1, weight_size(c));
    }
    return ok;
}

static bool run_weight_gradient(const sw_cpu_routine *routine, int phase, int64_t part,
                                const sw_cpu_frame *frame) {
    const convolution *c = (const convolution *)routine;
    if (phase == 0)
        return sum_run(c, part, frame);
    if (phase == 1) {
        int64_t size = weight_size(c), start = part * SUM_PART_SIZE;
        float *sums = (float *)frame->shared + start;
        sw_add_terms(sums, sums + size, size, routine->parts[0] - 1, sw_min(SUM_PART_SIZE, size - start));
        return true;
    }
    return move_weights(c, frame);
}

// oneDNN gives groups an axis of their own.
static sw_status weight_layout(const convolution *c, sw_layout_kind kind, sw_layout *layout) {
    sw_type type = c->types[SW_W];
    int64_t groups = c->op.call.attrs.groups, *dims = type.shape.dims;
    if (groups > 1) {
        memmove(dims + 1, dims, (size_t)type.shape.rank++ * sizeof *dims);
        dims[0] = groups;
        dims[1] /= groups;
    }
    return sw_layout_create(&c->op, &type, kind, layout);
}

// Reorders an operand on its way into the primitive, or the result on its way out.
static sw_status plan_reorder(const convolution *c, sw_operand operand, sw_layout given, sw_layout wanted,
                              sw_primitive *reorder) {
    return operand == c->result ? sw_reorder_primitive(&c->op, wanted, given, reorder)
                                : sw_reorder_primitive(&c->op, given, wanted, reorder);
}

// Below AVX-512, oneDNN's kernels prefer channels in blocks of 8. With many channels and a window of
// several taps, that gains 10 to 25% even after reordering each chunk; otherwise it loses as much or more.
static bool reordering_pays(const convolution *c) {
    const sw_shape *w = &c->tensors[SW_W].type.shape;
    bool avx512 = (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core;
    return !avx512 && sw_min(w->dims[0] / c->op.call.attrs.groups, w->dims[1]) >= MANY_CHANNELS &&
           sw_shape_size(w) > w->dims[0] * w->dims[1];
}

static sw_status plan_pass(convolution *c, int kind) {
    pass *p = &c->passes[kind];
    int64_t samples = kind_length(c->chunks, kind);
    sw_layout_kind activations = reordering_pays(c) ? SW_LIBRARY_CHOICE : SW_CHANNELS_LAST;
    sw_layout given[2], asked[SW_OPERAND_COUNT];
    for (sw_operand i = SW_X; i <= SW_Y; i++) {
        SW_TRY(sw_layout_of_samples(&c->op, c->types[i], samples, SW_CHANNELS_LAST, &given[i]));
        SW_TRY(sw_layout_of_samples(&c->op, c->types[i], samples, activations, &asked[i]));
    }
    // Both passes use one copy of the weights, so the first chooses its layout.
    if (kind == 0)
        SW_TRY(weight_layout(c, SW_LIBRARY_CHOICE, &asked[SW_W]));
    else
        asked[SW_W] = c->passes[0].convolve.layouts[SW_W];
    SW_TRY(sw_convolution_primitive(&c->op, asked, &p->convolve));
    for (sw_operand i = SW_X; i <= SW_Y; i++) {
        sw_layout wanted = p->convolve.layouts[i];
        if (dnnl_memory_desc_equal(given[i], wanted))
            continue;
        SW_TRY(plan_reorder(c, i, given[i], wanted, &p->reorders[i]));
        p->copies[i] = sw_claim_scratch(&c->op.routine.local_bytes, dnnl_memory_desc_get_size(wanted));
    }
    return SW_OK;
}

static sw_status plan_weights(convolution *c) {
    sw_layout given, wanted = c->passes[0].convolve.layouts[SW_W];
    sw_claim_scratch(&c->weight_bytes, dnnl_memory_desc_get_size(wanted));
    SW_TRY(weight_layout(c, SW_ROW_MAJOR, &given));
    return plan_reorder(c, SW_W, given, wanted, &c->reorder_weights);
}

static size_t scratchpad_bytes(const convolution *c) {
    int64_t bytes = (int64_t)c->reorder_weights.scratch_bytes;
    for (int kind = 0; kind < SW_COUNT(c->passes); kind++) {
        const pass *p = &c->passes[kind];
        bytes = sw_max(bytes, (int64_t)p->convolve.scratch_bytes);
        for (sw_operand i = SW_X; i <= SW_Y; i++)
            bytes = sw_max(bytes, (int64_t)p->reorders[i].scratch_bytes);
    }
    return (size_t)bytes;
}

static void plan_phases(convolution *c) {
    sw_cpu_routine *routine = &c->op.routine;
    c->scratchpad = sw_claim_scratch(&routine->local_bytes, scratchpad_bytes(c));
    if (c->result != SW_W) {
        routine->run = run_with_weights;
        routine->phase_count = 2;
        routine->parts[0] = 1;
        routine->parts[1] = c->chunks.count;
        routine->shared_bytes = c->weight_bytes;
        return;
    }
    int64_t runs = sw_min(c->chunks.count, c->op.target.threads);
    routine->run = run_weight_gradient;
    routine->phase_count = 3;
    routine->parts[0] = runs;
    routine->parts[1] = runs > 1 ? sw_ceil_div(weight_size(c), SUM_PART_SIZE) : 0;
    routine->parts[2] = 1;
    routine->shared_bytes = (size_t)runs * c->weight_bytes;
    if (c->chunks.count > runs)
        c->term = sw_claim_scratch(&routine->local_bytes, c->weight_bytes);
}

static void plan_conversions(convolution *c) {
    sw_cpu_routine *routine = &c->op.routine;
    for (sw_operand i = SW_X; i <= SW_Y; i++)
        if (is_converted(c, i)) {
            int64_t longest = chunk_size(c, i, kind_count(c->chunks) - 1);
            c->wide[i] = sw_claim_scratch(&routine->local_bytes, (size_t)longest * sizeof(float));
        }
    if (is_converted(c, SW_W))
        c->wide[SW_W] = sw_claim_scratch(&routine->shared_bytes, sw_type_bytes(&c->types[SW_W]));
}

sw_operand sw_name_convolution_tensors(const sw_library_call *call, sw_strided *tensors) {
    bool input_gradient = call->code == SW_OP_CONV_INPUT_GRAD;
    sw_operand result = call->code == SW_OP_CONV ? SW_Y : input_gradient ? SW_X : SW_W;
    tensors[result] = call->result;
    tensors[input_gradient ? SW_Y : SW_X] = call->inputs[0];
    tensors[result == SW_W ? SW_Y : SW_W] = call->inputs[1];
    return result;
}

static void name_tensors(convolution *c, sw_dtype arithmetic) {
    c->result = sw_name_convolution_tensors(&c->op.call, c->tensors);
    for (sw_operand i = SW_X; i < SW_OPERAND_COUNT; i++)
        c->types[i] = (sw_type){i == c->result ? SW_F32 : arithmetic, c->tensors[i].type.shape};
}

// Each chunk goes through all of the weights, so large weights call for long chunks. Their number is a
// multiple of the threads if the samples allow.
static chunking deal_samples(const convolution *c) {
    int64_t size = sw_max(CHUNK_SIZE, 2 * sw_shape_size(&c->tensors[SW_W].type.shape));
    int64_t length = size / (sample_size(&c->tensors[SW_X]) + sample_size(&c->tensors[SW_Y]));
    int64_t samples = c->tensors[SW_X].type.shape.dims[0], count = sw_ceil_div(samples, sw_max(1, length));
    return (chunking){samples, sw_min(samples, sw_round_up(count, c->op.target.threads))};
}

static sw_status plan(const sw_library_op *base, sw_dtype arithmetic, sw_library_op **op) {
    convolution *c = SW_NEW(base->arena, convolution, 1);
    c->op = *base;
    name_tensors(c, arithmetic);
    c->chunks = deal_samples(c);
    for (int kind = 0; kind < kind_count(c->chunks); kind++)
        SW_TRY(plan_pass(c, kind));
    SW_TRY(plan_weights(c));
    plan_phases(c);
    plan_conversions(c);
    *op = &c->op;
    return SW_OK;
}

sw_status sw_plan_convolution(const sw_library_op *base, sw_library_op **op) {
    if (base->target.has_bf16 && base->call.inputs[0].type.dtype == SW_BF16) {
        sw_status refusal = plan(base, SW_BF16, op);
        if (!refusal)
            return SW_OK;
        sw_status_free(refusal);
    }
    return plan(base, SW_F32, op);
}
