// Dense 3 by 3 convolutions and their gradients, with 16 multiplications in place of 36 for each tile of 2 by
// 2 results. A result still depends on its own window alone, and rounds about as a plain sum does. Larger
// tiles would save more, and round ten times worse.
//   conv, conv_input_grad: spread the weights into planes; for each block of tiles, spread the patches,
//       multiply plane by plane, and join the results.
//   conv_weight_grad: sum the products of each run of blocks; add the runs' sums in order and join them.
#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/onednn.h"
#include "devices/cpu/register_tile.h"
#include "devices/cpu/winograd_transforms.h"

#include <string.h>

enum {
    TAPS = 9,
    LINE = SW_LINE_FLOATS,
    FEWEST_TILES = 64, // to repay the weights' transform
    SHORT_BLOCK = 8 * SW_TILE_ROWS,
    LONG_BLOCK = 16 * SW_TILE_ROWS,
    SHORTEST_SIDE = 4,
    WIDEST_PANEL = 64,
    MOST_COLUMNS = 128, // of the weights' gradient in one part
    PARTS_PER_THREAD = 8,
};

// Activations, as a square patch of spots for each tile.
typedef struct {
    sw_strided tensor;
    int64_t channels, height, width;
    int64_t top, left; // the first patch starts that far outside
    int64_t plane_stride;
    size_t planes; // a block's, in local scratch
} image;

typedef struct {
    sw_library_op op;
    sw_transform *const *transforms;
    sw_strided weights;
    image patches, outputs;
    int64_t tile_rows, tile_columns, tiles, block; // the last counts tiles too
    int64_t runs, slices;                          // of the weights' gradient
    int64_t weight_plane_stride;
    size_t outside; // in local scratch: a spot of zeros, and then one that takes results past the edge
} winograd;

typedef struct {
    int64_t start, count;
} span;

static float *scratch_at(const sw_cpu_frame *frame, size_t offset) {
    return (float *)((char *)frame->local + offset);
}

static int64_t most_channels(const winograd *w) {
    return sw_max(w->patches.channels, w->outputs.channels);
}

// For a `side` that becomes a constant.
static inline __attribute__((always_inline)) void transform_patches(const winograd *w, sw_transform_kind kind,
                                                                    const image *x, int side, span tiles,
                                                                    span channels,
                                                                    const sw_cpu_frame *frame) {
    int64_t column = tiles.start % w->tile_columns, row = tiles.start / w->tile_columns % w->tile_rows;
    int64_t sample_size = x->height * x->width * x->channels;
    float *sample = sw_address_in(
        frame, &x->tensor, tiles.start / (w->tile_columns * w->tile_rows) * sample_size + channels.start);
    float *outside = scratch_at(frame, w->outside) + (kind == SW_JOIN_OUTPUTS ? most_channels(w) : 0);
    float *planes = scratch_at(frame, x->planes), *spots[SW_PLANES];
    for (int64_t tile = 0; tile < tiles.count; tile++, planes += channels.count) {
        int64_t top = 2 * row - x->top, left = 2 * column - x->left;
#pragma GCC unroll 4
        for (int i = 0; i < side; i++)
#pragma GCC unroll 4
            for (int j = 0; j < side; j++)
                spots[i * side + j] =
                    (uint64_t)(top + i) < (uint64_t)x->height && (uint64_t)(left + j) < (uint64_t)x->width
                        ? sample + ((top + i) * x->width + left + j) * x->channels
                        : outside;
        w->transforms[kind](spots, planes, x->plane_stride, channels.count);
        if (++column < w->tile_columns)
            continue;
        column = 0;
        if (++row == w->tile_rows)
            row = 0, sample += sample_size;
    }
}

static void spread_patches(const winograd *w, span tiles, const sw_cpu_frame *frame) {
    transform_patches(w, SW_SPREAD_PATCH, &w->patches, 4, tiles, (span){0, w->patches.channels}, frame);
}

static void transform_outputs(const winograd *w, sw_transform_kind kind, span tiles, span channels,
                              const sw_cpu_frame *frame) {
    transform_patches(w, kind, &w->outputs, 2, tiles, channels, frame);
}

// The window between a channel of the patches and one of the outputs.
static float *window_of(const winograd *w, int64_t from, int64_t to, const sw_cpu_frame *frame) {
    bool backward = w->op.call.code == SW_OP_CONV_INPUT_GRAD;
    return sw_address_in(frame, &w->weights,
                         TAPS *
                             (backward ? from * w->outputs.channels + to : to * w->patches.channels + from));
}

// The windows from one channel to several, as spots.
typedef struct {
    float values[TAPS][WIDEST_PANEL];
    float *spots[TAPS];
} windows;

static void open_windows(windows *x) {
    for (int tap = 0; tap < TAPS; tap++)
        x->spots[tap] = x->values[tap];
}

static sw_panels weight_plane(const winograd *w, int plane, const sw_cpu_frame *frame) {
    return sw_packed_in((float *)frame->shared + plane * w->weight_plane_stride, &w->op.target,
                        w->patches.channels);
}

// One panel's columns in every plane. A panel may be narrower than a transform, so they go through `planes`.
static void spread_weights(const winograd *w, int64_t panel, const sw_cpu_frame *frame) {
    sw_panels packed = weight_plane(w, 0, frame);
    int64_t first = panel * packed.width, count = sw_min(packed.width, w->outputs.channels - first);
    bool flips = w->op.call.code == SW_OP_CONV_INPUT_GRAD;
    float planes[SW_PLANES][WIDEST_PANEL];
    windows x = {0};
    open_windows(&x);
    for (int64_t from = 0; from < w->patches.channels; from++) {
        for (int64_t i = 0; i < count; i++) {
            const float *window = window_of(w, from, first + i, frame);
#pragma GCC unroll 9
            for (int tap = 0; tap < TAPS; tap++)
                x.values[tap][i] = window[flips ? TAPS - 1 - tap : tap];
        }
        float *row = packed.start + panel * packed.stride + from * packed.width;
        if (packed.width >= SW_FEWEST_TRANSFORMED) {
            w->transforms[SW_SPREAD_WINDOW](x.spots, row, w->weight_plane_stride, packed.width);
            continue;
        }
        w->transforms[SW_SPREAD_WINDOW](x.spots, planes[0], WIDEST_PANEL, SW_FEWEST_TRANSFORMED);
        for (int plane = 0; plane < SW_PLANES; plane++)
            memcpy(row + plane * w->weight_plane_stride, planes[plane], (size_t)packed.width * sizeof(float));
    }
}

static bool convolve_block(const winograd *w, span tiles, const sw_cpu_frame *frame) {
    int64_t from = w->patches.channels, to = w->outputs.channels;
    sw_product product = {.m = tiles.count,
                          .n = to,
                          .k = from,
                          .a = {scratch_at(frame, w->patches.planes), SW_F32, from, 1},
                          .c = {scratch_at(frame, w->outputs.planes), SW_F32, to, 1},
                          .packed = weight_plane(w, 0, frame)};
    sw_stack planes = {SW_PLANES, w->patches.plane_stride, w->weight_plane_stride, w->outputs.plane_stride};
    spread_patches(w, tiles, frame);
    bool ok = sw_multiply_stack(&w->op.target, product, planes, frame->local);
    transform_outputs(w, SW_JOIN_OUTPUTS, tiles, (span){0, to}, frame);
    return ok;
}

static span piece_of(int64_t total, int64_t pieces, int64_t piece) {
    int64_t start = sw_part_start(total, pieces, piece);
    return (span){start, sw_part_start(total, pieces, piece + 1) - start};
}

// The first of the even blocks that `tiles` has left.
static span next_block(const winograd *w, span *tiles) {
    int64_t even = sw_round_up(sw_ceil_div(tiles->count, sw_ceil_div(tiles->count, w->block)), SW_TILE_ROWS);
    span block = {tiles->start, sw_min(even, tiles->count)};
    *tiles = (span){tiles->start + block.count, tiles->count - block.count};
    return block;
}

static void clear_outside(const winograd *w, const sw_cpu_frame *frame) {
    memset(scratch_at(frame, w->outside), 0, (size_t)most_channels(w) * sizeof(float));
}

static bool run_with_weights(const sw_cpu_routine *routine, int phase, int64_t part,
                             const sw_cpu_frame *frame) {
    const winograd *w = (const winograd *)routine;
    if (phase == 0) {
        spread_weights(w, part, frame);
        return true;
    }
    bool ok = true;
    clear_outside(w, frame);
    for (span tiles = piece_of(w->tiles, routine->parts[1], part); tiles.count;)
        ok &= convolve_block(w, next_block(w, &tiles), frame);
    return ok;
}

// A run's sums are f32[SW_PLANES][the patches' channels][the outputs'].
static float *sums_of(const winograd *w, int64_t run, int plane, const sw_cpu_frame *frame) {
    return (float *)frame->shared + (run * SW_PLANES + plane) * w->weight_plane_stride;
}

static bool sum_run(const winograd *w, int64_t run, span columns, const sw_cpu_frame *frame) {
    sw_product product = {.m = w->patches.channels,
                          .n = columns.count,
                          .a = {scratch_at(frame, w->patches.planes), SW_F32, 1, w->patches.channels},
                          .b = {scratch_at(frame, w->outputs.planes), SW_F32, columns.count, 1},
                          .c = {sums_of(w, run, 0, frame) + columns.start, SW_F32, w->outputs.channels, 1}};
    sw_stack planes = {SW_PLANES, w->patches.plane_stride, w->outputs.plane_stride, w->weight_plane_stride};
    bool ok = true;
    clear_outside(w, frame);
    for (span tiles = piece_of(w->tiles, w->runs, run); tiles.count; product.adds = true) {
        span block = next_block(w, &tiles);
        spread_patches(w, block, frame);
        transform_outputs(w, SW_SPREAD_OUTPUTS, block, columns, frame);
        product.k = block.count;
        ok &= sw_multiply_stack(&w->op.target, product, planes, frame->local);
    }
    return ok;
}

// For one channel of the patches.
static void join_weights(const winograd *w, int64_t from, const sw_cpu_frame *frame) {
    int64_t channels = w->outputs.channels, start = from * channels;
    for (int plane = 0; plane < SW_PLANES; plane++)
        sw_add_terms(sums_of(w, 0, plane, frame) + start, sums_of(w, 1, plane, frame) + start,
                     SW_PLANES * w->weight_plane_stride, w->runs - 1, channels);
    windows x;
    open_windows(&x);
    for (int64_t pieces = sw_ceil_div(channels, WIDEST_PANEL), piece = 0; piece < pieces; piece++) {
        span to = piece_of(channels, pieces, piece);
        w->transforms[SW_JOIN_WINDOW](x.spots, sums_of(w, 0, 0, frame) + start + to.start,
                                      w->weight_plane_stride, to.count);
        for (int64_t i = 0; i < to.count; i++) {
            float *window = window_of(w, from, to.start + i, frame);
#pragma GCC unroll 9
            for (int tap = 0; tap < TAPS; tap++)
                window[tap] = x.values[tap][i];
        }
    }
}

static bool run_weight_gradient(const sw_cpu_routine *routine, int phase, int64_t part,
                                const sw_cpu_frame *frame) {
    const winograd *w = (const winograd *)routine;
    if (phase == 0) {
        span lines = piece_of(w->outputs.channels / LINE, w->slices, part % w->slices);
        int64_t end =
            part % w->slices + 1 < w->slices ? (lines.start + lines.count) * LINE : w->outputs.channels;
        return sum_run(w, part / w->slices, (span){lines.start * LINE, end - lines.start * LINE}, frame);
    }
    span channels = piece_of(w->patches.channels, routine->parts[1], part);
    for (int64_t i = 0; i < channels.count; i++)
        join_weights(w, channels.start + i, frame);
    return true;
}

// An odd number of lines keeps the planes out of each other's cache sets.
static int64_t plane_stride_for(int64_t floats) {
    return (sw_ceil_div(floats, LINE) | 1) * LINE;
}

// A block's planes stay in cache beside the weights'. Where those are too large for that, the block is long
// enough to repay reading them.
static int64_t block_length(const winograd *w, int64_t columns) {
    int64_t room = w->op.target.cache_bytes / (int64_t)sizeof(float) / SW_PLANES * 3 / 4;
    int64_t fitting = (room - w->patches.channels * columns) / (w->patches.channels + columns);
    return fitting < SW_TILE_ROWS || (fitting >= LONG_BLOCK && w->op.call.code == SW_OP_CONV_WEIGHT_GRAD)
               ? LONG_BLOCK
               : SHORT_BLOCK;
}

static void plan_blocks(winograd *w, int64_t columns) {
    size_t *used = &w->op.routine.local_bytes;
    w->block = block_length(w, columns);
    w->patches.plane_stride = plane_stride_for(w->block * w->patches.channels);
    w->outputs.plane_stride = plane_stride_for(w->block * columns);
    sw_claim_scratch(used, sw_product_scratch_bytes(&w->op.target));
    w->patches.planes = sw_claim_scratch(used, (size_t)w->patches.plane_stride * SW_PLANES * sizeof(float));
    w->outputs.planes = sw_claim_scratch(used, (size_t)w->outputs.plane_stride * SW_PLANES * sizeof(float));
    w->outside = sw_claim_scratch(used, (size_t)most_channels(w) * 2 * sizeof(float));
}

static void plan_with_weights(winograd *w) {
    sw_cpu_routine *routine = &w->op.routine;
    int64_t threads = w->op.target.threads, from = w->patches.channels, to = w->outputs.channels;
    plan_blocks(w, to);
    w->weight_plane_stride =
        plane_stride_for((int64_t)(sw_packed_bytes(&w->op.target, from, to) / sizeof(float)));
    routine->run = run_with_weights;
    routine->shared_bytes = (size_t)w->weight_plane_stride * SW_PLANES * sizeof(float);
    routine->parts[0] = sw_ceil_div(to, sw_packed_in(NULL, &w->op.target, from).width);
    routine->parts[1] =
        sw_min(w->tiles, threads * sw_max(1, sw_min(PARTS_PER_THREAD, w->tiles / w->block / threads / 2)));
}

// Runs need sums of their own, and slices repeat the patches' transform.
static void plan_weight_gradient(winograd *w) {
    sw_cpu_routine *routine = &w->op.routine;
    int64_t threads = w->op.target.threads, lines = w->outputs.channels / LINE;
    w->slices = sw_ceil_div(lines * LINE, MOST_COLUMNS);
    w->runs = sw_ceil_div(threads, w->slices);
    while (w->runs * w->slices % threads && w->runs * w->slices < 4 * threads)
        w->runs++;
    w->runs = sw_min(w->runs, sw_ceil_div(w->tiles, FEWEST_TILES));
    plan_blocks(w, sw_ceil_div(lines, w->slices) * LINE + w->outputs.channels % LINE);
    w->weight_plane_stride = plane_stride_for(w->patches.channels * w->outputs.channels);
    routine->run = run_weight_gradient;
    routine->shared_bytes = (size_t)(w->runs * w->weight_plane_stride) * SW_PLANES * sizeof(float);
    routine->parts[0] = w->runs * w->slices;
    routine->parts[1] = sw_min(threads, w->patches.channels);
}

static image image_of(const sw_strided *tensor) {
    const int64_t *dims = tensor->type.shape.dims;
    return (image){*tensor, dims[1], dims[2], dims[3], .top = 0};
}

static bool has_plain_windows(const sw_library_call *call, const sw_strided *tensors) {
    const sw_shape *w = &tensors[SW_W].type.shape;
    bool plain = w->rank == 4 && call->attrs.groups == 1 && call->inputs[0].type.dtype == SW_F32 &&
                 sw_min(w->dims[0], w->dims[1]) >= SW_FEWEST_TRANSFORMED;
    for (int axis = 0; plain && axis < 2; axis++)
        plain = w->dims[2 + axis] == 3 && call->attrs.strides.dims[axis] == 1 &&
                call->attrs.dilations.dims[axis] == 1 &&
                tensors[SW_Y].type.shape.dims[2 + axis] >= SHORTEST_SIDE;
    return plain;
}

bool sw_plan_winograd(const sw_library_op *base, sw_library_op **op) {
    sw_strided tensors[SW_OPERAND_COUNT];
    sw_operand result = sw_name_convolution_tensors(&base->call, tensors);
    if (!has_plain_windows(&base->call, tensors))
        return false;
    // The input's gradient is a convolution of the result's, by the flipped windows.
    bool backward = result == SW_X;
    const int64_t *before = base->call.attrs.before.dims;
    winograd w = {*base,
                  sw_transforms_for(base->target.isa),
                  tensors[SW_W],
                  image_of(&tensors[backward ? SW_Y : SW_X]),
                  image_of(&tensors[backward ? SW_X : SW_Y]),
                  .tiles = 0};
    w.patches.top = backward ? 2 - before[0] : before[0];
    w.patches.left = backward ? 2 - before[1] : before[1];
    w.tile_rows = sw_ceil_div(w.outputs.height, 2);
    w.tile_columns = sw_ceil_div(w.outputs.width, 2);
    w.tiles = tensors[SW_X].type.shape.dims[0] * w.tile_rows * w.tile_columns;
    if (w.tiles < FEWEST_TILES)
        return false;
    w.op.routine.phase_count = 2;
    (result == SW_W ? plan_weight_gradient : plan_with_weights)(&w);
    *op = sw_arena_copy(base->arena, &w, sizeof w);
    return true;
}
