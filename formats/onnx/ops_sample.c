// Sampling an image at computed places. Those run from -1 to 1, and list the image's last axis first.
#include "base/numbers.h"
#include "formats/onnx/window.h"

typedef enum { NEAREST, LINEAR, CUBIC } kernel;
typedef enum { ZEROS, BORDER, REFLECTION } padding;

typedef struct {
    sw_graph *graph;
    int kernel, padding;
    bool aligns_corners;
} sampler;

// The elements that make up each sample, as [N, samples, taps].
typedef struct {
    sw_node *indices, *weights;
} taps;

// A tap's weight is a polynomial in the distance past the nearest element before: a row for each power, the
// highest first. The cubic one is Keys's, with a = -0.75.
static const float linear_terms[] = {-1, 1, 1, 0};
static const float cubic_terms[] = {-0.75F, 1.25F, -1.25F, 0.75F, 1.5F, -2.25F, 1.5F, -0.75F,
                                    -0.75F, 0,     0.75F,  0,     0,    1,      0,    0};

static sw_node *weigh_taps(sw_graph *graph, sw_node *fraction, const float *terms, int64_t count) {
    sw_node *weights = NULL;
    for (int64_t row = 0; row < count; row++) {
        sw_node *term =
            sw_constant(graph, &(sw_tensor){{SW_F32, SW_SHAPE(count)}, (void *)(terms + row * count)});
        weights = row ? sw_add(graph, sw_mul(graph, weights, fraction), term) : term;
    }
    return weights;
}

// Brings a place into the image as the padding says. Zeros leave it where it is.
static sw_node *fold_in(const sampler *s, sw_node *place, int64_t extent) {
    sw_graph *graph = s->graph;
    double edge = s->aligns_corners ? 0 : -0.5, span = (double)(extent - 1) - 2 * edge;
    if (s->padding == REFLECTION && span > 0) {
        sw_node *beyond = sw_shift(graph, place, -edge), *period = sw_fill_like(graph, place, 2 * span);
        sw_node *whole = sw_mul(graph, sw_unary(graph, SW_OP_ROUND, sw_div(graph, beyond, period)), period);
        place = sw_shift(graph, sw_unary(graph, SW_OP_ABS, sw_sub(graph, beyond, whole)), edge);
    }
    return s->padding == ZEROS ? place : sw_onnx_clamp(graph, place, 0, (double)(extent - 1));
}

// `place` is [N, samples, 1].
static taps taps_along(const sampler *s, sw_node *place, int64_t extent) {
    sw_graph *graph = s->graph;
    place = sw_scale(graph, sw_shift(graph, place, 1), (double)(extent - s->aligns_corners) / 2);
    place = sw_shift(graph, place, s->aligns_corners ? 0 : -0.5);
    sw_node *at, *weights;
    if (s->kernel == NEAREST) {
        at = sw_unary(graph, SW_OP_ROUND, fold_in(s, place, extent));
        weights = sw_fill_like(graph, at, 1);
    } else {
        int64_t count = s->kernel == LINEAR ? 2 : 4;
        sw_node *base = sw_unary(graph, SW_OP_FLOOR, place);
        weights = weigh_taps(graph, sw_sub(graph, place, base),
                             s->kernel == LINEAR ? linear_terms : cubic_terms, count);
        sw_node *offsets = sw_cast(graph, sw_iota(graph, (sw_type){SW_I32, SW_SHAPE(count)}), SW_F32);
        at = fold_in(s, sw_add(graph, base, sw_shift(graph, offsets, s->kernel == LINEAR ? 0 : -1)), extent);
    }
    sw_node *inside = sw_onnx_clamp(graph, at, 0, (double)(extent - 1));
    if (s->padding == ZEROS)
        weights = sw_select(graph, sw_binary(graph, SW_OP_EQUAL, at, inside), weights,
                            sw_fill_like(graph, weights, 0));
    return (taps){sw_cast(graph, inside, SW_I64), weights};
}

// Combines each of a's taps with each of b's.
static sw_node *pair_up(sw_graph *graph, sw_opcode code, sw_node *a, sw_node *b) {
    sw_node *outer = sw_onnx_unsqueeze(graph, a, 3);
    sw_node *pairs = sw_binary(graph, code, outer, sw_onnx_unsqueeze(graph, b, 2));
    if (!pairs)
        return NULL;
    const int64_t *dims = pairs->type.shape.dims;
    return sw_reshape(graph, pairs, SW_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

// `places` is [N, samples, spatial axes]. The indices count within a channel.
static taps find_taps(const sampler *s, sw_node *places, const sw_shape *extents) {
    sw_graph *graph = s->graph;
    taps all = taps_along(s, sw_slice_axis(graph, places, 2, extents->rank - 1, 1), extents->dims[0]);
    for (int i = 1; i < extents->rank; i++) {
        taps next =
            taps_along(s, sw_slice_axis(graph, places, 2, extents->rank - 1 - i, 1), extents->dims[i]);
        all.indices =
            pair_up(graph, SW_OP_ADD, sw_scale(graph, all.indices, (double)extents->dims[i]), next.indices);
        all.weights = pair_up(graph, SW_OP_MUL, all.weights, next.weights);
    }
    return all;
}

static sw_status read_sampler(const sw_onnx_call *call, sampler *s) {
    static const char *const names[] = {"linear", "bilinear", "nearest", "cubic", "bicubic", NULL};
    static const kernel kernels[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    int name;
    SW_TRY(sw_onnx_choice(call, "mode", names, &name));
    *s = (sampler){call->graph, kernels[name], .aligns_corners = sw_onnx_int(call, "align_corners", 0)};
    return sw_onnx_choice(call, "padding_mode", paddings, &s->padding);
}

static sw_status lower_grid_sample(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    const sw_shape *image = &call->in[0]->type.shape;
    sampler s = {0};
    SW_TRY(read_sampler(call, &s));
    SW_TRY(sw_onnx_check_image(call));
    SW_TRY(sw_onnx_check_float(call->in[0]));
    SW_TRY(sw_onnx_check_axes(call, 1, image->rank, image->rank, "as many axes as the image"));
    sw_shape extents = sw_onnx_spatial(image), grid = call->in[1]->type.shape, shape = *image;
    int64_t batch = grid.dims[0] = image->dims[0], channels = image->dims[1];
    grid.dims[grid.rank - 1] = extents.rank;
    SW_TRY(sw_onnx_check_shape(call, 1, grid));
    int64_t samples = sw_onnx_extent(&grid, 1, grid.rank - 1);
    taps all =
        find_taps(&s, sw_reshape(graph, call->in[1], SW_SHAPE(batch, samples, extents.rank)), &extents);
    if (!all.indices || !all.weights)
        return sw_graph_take_error(graph);
    // With the channels last, a tap reads neighbours in memory.
    int64_t count = all.indices->type.shape.dims[2];
    sw_node *x = sw_reshape(graph, call->in[0], SW_SHAPE(batch, channels, sw_shape_size(&extents)));
    sw_node *indices = sw_reshape(graph, all.indices, SW_SHAPE(batch, samples * count, 1));
    indices = sw_broadcast(graph, indices, SW_SHAPE(batch, samples * count, channels));
    x = sw_reshape(graph, sw_gather(graph, sw_swap_last_axes(graph, x), indices, 1),
                   SW_SHAPE(batch, samples, count, channels));
    x = sw_sum(graph, sw_mul(graph, x, sw_onnx_unsqueeze(graph, all.weights, 3)), SW_AXIS(2));
    for (int i = 0; i < extents.rank; i++)
        shape.dims[2 + i] = grid.dims[1 + i];
    return sw_onnx_yield(
        call, sw_reshape(graph, sw_swap_last_axes(graph, sw_onnx_squeeze(graph, x, SW_AXIS(2))), shape));
}

// The centres of an axis's elements. PyTorch puts a lone one at 0 either way.
static sw_node *centres(sw_graph *graph, int64_t extent, bool aligns_corners) {
    sw_node *index = sw_cast(graph, sw_iota(graph, (sw_type){SW_I32, SW_SHAPE(extent)}), SW_F32);
    sw_node *twice = sw_shift(graph, sw_scale(graph, index, 2), (double)(1 - extent));
    return sw_div(graph, twice, sw_fill_like(graph, twice, (double)sw_max(extent - aligns_corners, 1)));
}

// A sum of a few terms rather than a product, so that mixed precision leaves the places exact.
static sw_status lower_affine_grid(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_shape size = {0};
    SW_TRY(sw_onnx_check_float(call->in[0]));
    SW_TRY(sw_onnx_short_list(call, 1, "size", &size));
    if (size.rank != 4 && size.rank != 5)
        return sw_error(SW_INVALID, "size has %d entries, expected 4 or 5", size.rank);
    SW_TRY(sw_shape_check(&size));
    int spatial = size.rank - 2;
    SW_TRY(sw_onnx_check_shape(call, 0, SW_SHAPE(size.dims[0], spatial, spatial + 1)));
    sw_shape column = sw_onnx_filled(size.rank, 1);
    column.dims[0] = size.dims[0];
    column.dims[size.rank - 1] = spatial;
    sw_node *grid = sw_reshape(graph, sw_slice_axis(graph, call->in[0], 2, spatial, 1), column);
    for (int i = 0; i < spatial; i++) {
        sw_node *slope = sw_reshape(graph, sw_slice_axis(graph, call->in[0], 2, spatial - 1 - i, 1), column);
        sw_node *places = centres(graph, size.dims[2 + i], sw_onnx_int(call, "align_corners", 0));
        grid = sw_add(graph, grid, sw_mul(graph, slope, sw_onnx_along(graph, places, 1 + i, size.rank)));
    }
    return sw_onnx_yield(call, grid);
}

const sw_onnx_op sw_onnx_sample_ops[] = {
    {"AffineGrid", lower_affine_grid, 2, .attributes = "align_corners:int", .settings = SW_LATER_INPUTS},
    {"GridSample", lower_grid_sample, 2, .attributes = "align_corners:int mode:string padding_mode:string",
     .limits = "Floats with 1 to 3 spatial axes."},
    {0},
};
