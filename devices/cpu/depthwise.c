// Convolution with one filter for each channel, and its gradients, where oneDNN would multiply a tiny matrix
// for each channel. A piece of the work is a stretch of one row, and vectors run along the channels.
//   conv, conv_input_grad: put the weights' channels last; compute each piece of the result.
//   conv_weight_grad: sum each part's pieces of y; add the parts' sums in order, channels first.
#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/onednn.h"
#include "devices/cpu/sliding.h"

#include <string.h>

enum { AXES = SW_SLIDING_AXES, ROW = AXES - 1 };
enum { PIECE_SIZE = 4096, LEAST_PIECE_LENGTH = 16, FEWEST_CHANNELS = 8, PARTS_PER_THREAD = 4 };

// Spots of a tensor, `step` elements apart. With a step of 0 they are all one.
typedef struct {
    float *start;
    int64_t step;
} spots;

typedef void multiply_add(spots sum, spots a, spots b, int64_t count, int64_t channels);

typedef struct {
    sw_library_op op;
    sw_strided tensors[SW_OPERAND_COUNT];
    sw_operand result;
    sw_sliding_axis axes[AXES];
    int64_t channels, taps;
    int64_t extents[AXES];        // of the tensor that the pieces cut: x if it is the result, and else y
    int64_t length, cuts, pieces; // spots in a piece, pieces in a row, and all of them
    multiply_add *multiply_add;
} depthwise;

static inline __attribute__((always_inline)) void add_products(spots sum, spots a, spots b, int64_t count,
                                                               int64_t channels) {
    for (int64_t i = 0; i < count; i++, sum.start += sum.step, a.start += a.step, b.start += b.step) {
#pragma omp simd
        for (int64_t c = 0; c < channels; c++)
            sum.start[c] += a.start[c] * b.start[c];
    }
}

static void add_products_sse(spots sum, spots a, spots b, int64_t count, int64_t channels) {
    add_products(sum, a, b, count, channels);
}

static __attribute__((target("avx2,fma"))) void add_products_avx2(spots sum, spots a, spots b, int64_t count,
                                                                  int64_t channels) {
    add_products(sum, a, b, count, channels);
}

typedef struct {
    int64_t sample;
    int64_t first[AXES], end[AXES];
} piece;

static piece piece_at(const depthwise *d, int64_t index) {
    piece p = {.first[ROW] = index % d->cuts * d->length};
    p.end[ROW] = sw_min(p.first[ROW] + d->length, d->extents[ROW]);
    index /= d->cuts;
    for (int i = ROW - 1; i >= 0; index /= d->extents[i--]) {
        p.first[i] = index % d->extents[i];
        p.end[i] = p.first[i] + 1;
    }
    p.sample = index;
    return p;
}

// The spots of x and y that a tap pairs, along the axes so far.
typedef struct {
    int64_t x, y, count; // where they start, in spots from the tensors' starts
} pairs;

// Goes on along one more axis. False if the tap pairs nothing there within the piece.
static bool narrow(const depthwise *d, const piece *p, int axis, int64_t tap, pairs outer, pairs *inner) {
    const sw_sliding_axis *a = &d->axes[axis];
    bool cuts_x = d->result == SW_X;
    int64_t shift = tap * a->dilation - a->before;
    int64_t first = sw_ceil_div(sw_max((cuts_x ? p->first[axis] : 0) - shift, 0), a->stride);
    int64_t end = sw_ceil_div(sw_max((cuts_x ? p->end[axis] : a->x) - shift, 0), a->stride);
    first = sw_max(first, cuts_x ? 0 : p->first[axis]);
    end = sw_min(end, cuts_x ? a->y : p->end[axis]);
    *inner = (pairs){outer.x * a->x + first * a->stride + shift, outer.y * a->y + first, end - first};
    return first < end;
}

// `weights` are the tap's, or their gradient. A piece's terms of that are summed apart, for accuracy.
static void apply_tap(const depthwise *d, pairs row, float *weights, const sw_cpu_frame *frame) {
    int64_t channels = d->channels;
    spots x = {sw_address_in(frame, &d->tensors[SW_X], row.x * channels), d->axes[ROW].stride * channels};
    spots y = {sw_address_in(frame, &d->tensors[SW_Y], row.y * channels), channels};
    if (d->result != SW_W) {
        d->multiply_add(d->result == SW_X ? x : y, d->result == SW_X ? y : x, (spots){weights, 0}, row.count,
                        channels);
        return;
    }
    memset(frame->local, 0, (size_t)channels * sizeof(float));
    d->multiply_add((spots){frame->local, 0}, x, y, row.count, channels);
    sw_add_terms(weights, frame->local, 0, 1, channels);
}

static void run_piece(const depthwise *d, const piece *p, float *weights, const sw_cpu_frame *frame) {
    const sw_sliding_axis *a = d->axes;
    if (d->result != SW_W) {
        int64_t row = (p->sample * d->extents[0] + p->first[0]) * d->extents[1] + p->first[1];
        memset(sw_address_in(frame, &d->tensors[d->result],
                             (row * d->extents[ROW] + p->first[ROW]) * d->channels),
               0, (size_t)((p->end[ROW] - p->first[ROW]) * d->channels) * sizeof(float));
    }
    pairs sample = {p->sample, p->sample, 1}, plane, line, row;
    for (int64_t i = 0; i < a[0].taps; i++)
        for (int64_t j = 0; j < a[1].taps; j++)
            if (narrow(d, p, 0, i, sample, &plane) && narrow(d, p, 1, j, plane, &line))
                for (int64_t k = 0; k < a[ROW].taps; k++)
                    if (narrow(d, p, ROW, k, line, &row))
                        apply_tap(d, row, weights + ((i * a[1].taps + j) * a[ROW].taps + k) * d->channels,
                                  frame);
}

static void run_pieces(const depthwise *d, int64_t part, int64_t parts, float *weights,
                       const sw_cpu_frame *frame) {
    for (int64_t i = sw_part_start(d->pieces, parts, part); i < sw_part_start(d->pieces, parts, part + 1);
         i++) {
        piece p = piece_at(d, i);
        run_piece(d, &p, weights, frame);
    }
}

static void transpose(float *to, const float *from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            to[j * rows + i] = from[i * columns + j];
}

static bool run_with_weights(const sw_cpu_routine *routine, int phase, int64_t part,
                             const sw_cpu_frame *frame) {
    const depthwise *d = (const depthwise *)routine;
    if (phase == 0)
        transpose(frame->shared, sw_address_in(frame, &d->tensors[SW_W], 0), d->channels, d->taps);
    else
        run_pieces(d, part, routine->parts[phase], frame->shared, frame);
    return true;
}

static bool run_weight_gradient(const sw_cpu_routine *routine, int phase, int64_t part,
                                const sw_cpu_frame *frame) {
    const depthwise *d = (const depthwise *)routine;
    int64_t size = d->taps * d->channels;
    float *sums = (float *)frame->shared + part * size;
    if (phase == 0) {
        memset(sums, 0, (size_t)size * sizeof(float));
        run_pieces(d, part, routine->parts[0], sums, frame);
    } else {
        sw_add_terms(sums, sums + size, size, routine->parts[0] - 1, size);
        transpose(sw_address_in(frame, &d->tensors[SW_W], 0), sums, d->taps, d->channels);
    }
    return true;
}

static void plan_phases(depthwise *d) {
    sw_cpu_routine *routine = &d->op.routine;
    bool sums = d->result == SW_W;
    int64_t parts = sw_min(d->pieces, PARTS_PER_THREAD * d->op.target.threads);
    routine->run = sums ? run_weight_gradient : run_with_weights;
    routine->phase_count = 2;
    routine->parts[0] = sums ? parts : 1;
    routine->parts[1] = sums ? 1 : parts;
    routine->shared_bytes = (size_t)(routine->parts[0] * d->taps * d->channels) * sizeof(float);
    routine->local_bytes = (size_t)d->channels * sizeof(float);
}

// oneDNN has kernels of its own for two axes without dilation, but for weight gradients only up to 3 by 3.
static bool library_is_faster(const depthwise *d) {
    const sw_sliding_axis *a = d->axes;
    return d->tensors[SW_X].type.shape.rank == 4 && a[1].dilation == 1 && a[ROW].dilation == 1 &&
           (d->result != SW_W || (a[1].taps <= 3 && a[ROW].taps <= 3));
}

bool sw_plan_depthwise(const sw_library_op *base, sw_library_op **op) {
    const sw_library_call *call = &base->call;
    depthwise d = {*base, .channels = call->attrs.groups, .taps = 1};
    d.result = sw_name_convolution_tensors(call, d.tensors);
    const sw_shape *x = &d.tensors[SW_X].type.shape, *y = &d.tensors[SW_Y].type.shape;
    for (int i = 0; i < AXES; i++) {
        d.axes[i] = sw_sliding_axis_of(x, y, d.tensors[SW_W].type.shape.dims + 2, &call->attrs, i);
        d.extents[i] = d.result == SW_X ? d.axes[i].x : d.axes[i].y;
        d.taps *= d.axes[i].taps;
    }
    if (x->dims[1] != d.channels || y->dims[1] != d.channels || d.channels < FEWEST_CHANNELS ||
        call->inputs[0].type.dtype != SW_F32 || library_is_faster(&d))
        return false;
    d.length = sw_max(PIECE_SIZE / d.channels, LEAST_PIECE_LENGTH);
    d.cuts = sw_ceil_div(d.extents[ROW], d.length);
    d.pieces = x->dims[0] * d.extents[0] * d.extents[1] * d.cuts;
    d.multiply_add = base->target.isa == SW_ISA_SSE4 ? add_products_sse : add_products_avx2;
    plan_phases(&d);
    *op = sw_arena_copy(base->arena, &d, sizeof d);
    return true;
}
