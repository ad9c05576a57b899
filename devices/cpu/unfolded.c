// Dense convolutions as products: each window of a block of spots is copied out as a row, taps first. It
// takes any number of channels at a product's speed, and shares out even one sample.
//   conv, conv_input_grad: pack the weights; multiply each block.
//   conv_weight_grad: sum the products of each run of blocks; add the runs' sums in order, taps last.
#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/onednn.h"
#include "devices/cpu/panels.h"
#include "devices/cpu/register_tile.h"
#include "devices/cpu/sliding.h"

#include <string.h>

enum { AXES = SW_SLIDING_AXES, ROW = AXES - 1 };
enum { BLOCK = 16 * SW_TILE_ROWS, LONGEST_WINDOW = 8192, PARTS_PER_THREAD = 4 };

// The input's gradient is a convolution of the result's, by the flipped windows. So here x is whichever
// tensor the windows slide over, and y has a spot for each window.
typedef struct {
    sw_library_op op;
    sw_strided x, y, weights;
    sw_sliding_axis axes[AXES];
    int64_t x_channels, y_channels, taps;
    int64_t window, pitch; // floats in a row, and from one to the next
    int64_t spots;
    bool is_pointwise; // x's spots are the rows
    size_t rows;       // in local scratch
} unfolded;

// The taps along the last axis. `line` is NULL outside x.
static void copy_line(const unfolded *u, float *to, const float *line, int64_t column) {
    const sw_sliding_axis *a = &u->axes[ROW];
    int64_t first = column * a->stride - a->before;
    size_t bytes = (size_t)u->x_channels * sizeof(float);
    if (line && a->dilation == 1 && first >= 0 && first + a->taps <= a->x) {
        memcpy(to, line + first * u->x_channels, (size_t)a->taps * bytes);
        return;
    }
    for (int64_t tap = 0; tap < a->taps; tap++, first += a->dilation, to += u->x_channels) {
        if (line && first >= 0 && first < a->x)
            memcpy(to, line + first * u->x_channels, bytes);
        else
            memset(to, 0, bytes);
    }
}

// Of spots that follow each other along y's last axis.
static void copy_windows(const unfolded *u, float *to, int64_t spot, int64_t count,
                         const sw_cpu_frame *frame) {
    const sw_sliding_axis *a = u->axes;
    int64_t column = spot % a[ROW].y, rest = spot / a[ROW].y, sample = rest / a[1].y / a[0].y;
    int64_t front = rest / a[1].y % a[0].y * a[0].stride - a[0].before,
            top = rest % a[1].y * a[1].stride - a[1].before;
    for (int64_t i = 0; i < a[0].taps; i++) {
        for (int64_t j = 0; j < a[1].taps; j++, to += a[ROW].taps * u->x_channels) {
            int64_t plane = front + i * a[0].dilation, row = top + j * a[1].dilation;
            int64_t start = ((sample * a[0].x + plane) * a[1].x + row) * a[ROW].x * u->x_channels;
            bool is_inside = plane >= 0 && plane < a[0].x && row >= 0 && row < a[1].x;
            for (int64_t k = 0; k < count; k++)
                copy_line(u, to + k * u->pitch, is_inside ? sw_address_in(frame, &u->x, start) : NULL,
                          column + k);
        }
    }
}

static sw_block unfold(const unfolded *u, int64_t first, int64_t count, const sw_cpu_frame *frame) {
    if (u->is_pointwise)
        return (sw_block){sw_address_in(frame, &u->x, first * u->window), SW_F32, u->window, 1};
    float *rows = (float *)((char *)frame->local + u->rows);
    for (int64_t done = 0, length = 0; done < count; done += length) {
        length = sw_min(count - done, u->axes[ROW].y - (first + done) % u->axes[ROW].y);
        copy_windows(u, rows + done * u->pitch, first + done, length, frame);
    }
    return (sw_block){rows, SW_F32, u->pitch, 1};
}

static sw_block spots_of_y(const unfolded *u, int64_t first, const sw_cpu_frame *frame) {
    return (sw_block){sw_address_in(frame, &u->y, first * u->y_channels), SW_F32, u->y_channels, 1};
}

static void pack_weights(const unfolded *u, sw_panels packed, int64_t panel, const sw_cpu_frame *frame) {
    bool backward = u->op.call.code == SW_OP_CONV_INPUT_GRAD;
    int64_t first = panel * packed.width;
    packed.start += panel * packed.stride;
    for (int64_t tap = 0; tap < u->taps; tap++, packed.start += u->x_channels * packed.width) {
        sw_block w = {sw_address_in(frame, &u->weights, backward ? u->taps - 1 - tap : tap), SW_F32,
                      u->taps * (backward ? u->y_channels : 1), u->taps * (backward ? 1 : u->x_channels)};
        sw_pack_panels(packed, sw_block_at(w, 0, first), u->x_channels,
                       sw_min(packed.width, u->y_channels - first));
    }
}

static bool run_with_weights(const sw_cpu_routine *routine, int phase, int64_t part,
                             const sw_cpu_frame *frame) {
    const unfolded *u = (const unfolded *)routine;
    sw_product product = {
        .n = u->y_channels, .k = u->window, .packed = sw_packed_in(frame->shared, &u->op.target, u->window)};
    if (phase == 0) {
        pack_weights(u, product.packed, part, frame);
        return true;
    }
    bool ok = true;
    int64_t end = sw_part_start(u->spots, routine->parts[1], part + 1);
    for (int64_t first = sw_part_start(u->spots, routine->parts[1], part); first < end; first += BLOCK) {
        product.m = sw_min(BLOCK, end - first);
        product.a = unfold(u, first, product.m, frame);
        product.c = spots_of_y(u, first, frame);
        ok &= sw_multiply(&u->op.target, &product, frame->local);
    }
    return ok;
}

// A run's sums are a row for each of y's channels. What lies past a window in a row is never used.
static float *sums_of(const unfolded *u, int64_t run, const sw_cpu_frame *frame) {
    return (float *)frame->shared + run * u->y_channels * u->pitch;
}

static bool sum_run(const unfolded *u, int64_t run, const sw_cpu_frame *frame) {
    int64_t runs = u->op.routine.parts[0], end = sw_part_start(u->spots, runs, run + 1);
    sw_product product = {.m = u->y_channels,
                          .n = u->is_pointwise
                                   ? u->window
                                   : sw_round_up(u->window, sw_register_tile_for(u->op.target.isa)->lanes),
                          .c = {sums_of(u, run, frame), SW_F32, u->pitch, 1}};
    bool ok = true;
    for (int64_t first = sw_part_start(u->spots, runs, run); first < end;
         first += BLOCK, product.adds = true) {
        product.k = sw_min(BLOCK, end - first);
        product.a = sw_block_transposed(spots_of_y(u, first, frame));
        product.b = unfold(u, first, product.k, frame);
        ok &= sw_multiply(&u->op.target, &product, frame->local);
    }
    return ok;
}

static bool run_weight_gradient(const sw_cpu_routine *routine, int phase, int64_t part,
                                const sw_cpu_frame *frame) {
    const unfolded *u = (const unfolded *)routine;
    if (phase == 0)
        return sum_run(u, part, frame);
    int64_t size = u->y_channels * u->pitch, end = sw_part_start(u->y_channels, routine->parts[1], part + 1);
    for (int64_t channel = sw_part_start(u->y_channels, routine->parts[1], part); channel < end; channel++) {
        float *sums = sums_of(u, 0, frame) + channel * u->pitch;
        sw_add_terms(sums, sums + size, size, routine->parts[0] - 1, u->window);
        sw_transpose_floats(sw_address_in(frame, &u->weights, channel * u->window), u->taps, sums, u->taps,
                            u->x_channels);
    }
    return true;
}

static void plan_phases(unfolded *u) {
    sw_cpu_routine *routine = &u->op.routine;
    const sw_target *target = &u->op.target;
    int64_t blocks = sw_ceil_div(u->spots, BLOCK);
    routine->phase_count = 2;
    sw_claim_scratch(&routine->local_bytes, sw_product_scratch_bytes(target));
    u->rows = sw_claim_scratch(&routine->local_bytes, (size_t)(BLOCK * u->pitch) * sizeof(float));
    if (u->op.call.code == SW_OP_CONV_WEIGHT_GRAD) {
        routine->run = run_weight_gradient;
        routine->parts[0] = sw_min(blocks, target->threads);
        routine->parts[1] = sw_min(u->y_channels, target->threads);
        routine->shared_bytes = (size_t)(routine->parts[0] * u->y_channels * u->pitch) * sizeof(float);
        return;
    }
    routine->run = run_with_weights;
    routine->parts[0] = sw_ceil_div(u->y_channels, sw_packed_in(NULL, target, u->window).width);
    routine->parts[1] =
        sw_min(u->spots, target->threads * sw_max(1, sw_min(PARTS_PER_THREAD, blocks / target->threads / 4)));
    routine->shared_bytes = sw_packed_bytes(target, u->window, u->y_channels);
}

// False for the gradient of an input that the windows stride over.
static bool measure(unfolded *u, const sw_strided *tensors, bool backward) {
    const sw_shape *x = &tensors[SW_X].type.shape, *y = &tensors[SW_Y].type.shape;
    u->x = tensors[backward ? SW_Y : SW_X], u->y = tensors[backward ? SW_X : SW_Y],
    u->weights = tensors[SW_W];
    u->x_channels = u->x.type.shape.dims[1], u->y_channels = u->y.type.shape.dims[1];
    u->taps = 1, u->spots = x->dims[0], u->is_pointwise = true;
    for (int i = 0; i < AXES; i++) {
        sw_sliding_axis a = sw_sliding_axis_of(x, y, u->weights.type.shape.dims + 2, &u->op.call.attrs, i);
        if (backward && a.stride > 1)
            return false;
        u->axes[i] = backward ? (sw_sliding_axis){a.y, a.x,        a.taps,
                                                  1,   a.dilation, (a.taps - 1) * a.dilation - a.before}
                              : a;
        u->taps *= a.taps;
        u->spots *= u->axes[i].y;
        u->is_pointwise &= a.taps == 1 && a.stride == 1 && a.before == 0 && a.x == a.y;
    }
    u->window = u->taps * u->x_channels;
    u->pitch = (sw_ceil_div(u->window, SW_LINE_FLOATS) | 1) *
               SW_LINE_FLOATS; // keeps rows out of each other's cache sets
    return true;
}

// oneDNN runs a sample on one thread. It is also the slower with wide padding, and at weight gradients and
// strided windows once a window is long enough to repay its copy.
static bool beats_library(const unfolded *u) {
    enum { WIDEST_PADDING = 3, LONG_FOR_WEIGHTS = 100, LONG_FOR_STRIDES = 512 };
    const sw_sliding_axis *row = &u->axes[ROW];
    if (2 * u->x.type.shape.dims[0] <= u->op.target.threads && u->spots >= BLOCK)
        return true;
    if (u->is_pointwise || row->before > WIDEST_PADDING)
        return true;
    return u->op.call.code == SW_OP_CONV_WEIGHT_GRAD ? u->window >= LONG_FOR_WEIGHTS
                                                     : row->stride > 1 && u->window >= LONG_FOR_STRIDES;
}

bool sw_plan_unfolded(const sw_library_op *base, sw_library_op **op) {
    sw_strided tensors[SW_OPERAND_COUNT];
    bool backward = sw_name_convolution_tensors(&base->call, tensors) == SW_X;
    unfolded u = {.op = *base};
    if (base->call.attrs.groups != 1 || base->call.inputs[0].type.dtype != SW_F32 ||
        !measure(&u, tensors, backward) || u.window > LONGEST_WINDOW || !beats_library(&u))
        return false;
    plan_phases(&u);
    *op = sw_arena_copy(base->arena, &u, sizeof u);
    return true;
}
