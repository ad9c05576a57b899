// Resizing, an axis at a time. Each element of the result is a weighted sum of a few neighbours, whose
// places and weights are worked out here, as tables.
#include "base/numbers.h"
#include "formats/onnx/layers.h"

#include <math.h>

typedef enum { NEAREST, LINEAR, CUBIC } kernel;
typedef enum { HALF_DOWN, HALF_UP, DOWN, UP } rounding;
typedef enum { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, CROP, TF_NEAREST } transform;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

typedef struct {
    int kernel, rounding, transform;
    bool antialiases, excludes_outside;
    bool aligns_fractional_end; // align_corners spans the scaled length before that is rounded down
    double cubic_a, outside_value;
} method;

// One axis.
typedef struct {
    int64_t from, to;
    double scale;
    double start, end; // of the region that CROP takes, from 0 to 1
} stretch;

static double source_of(const method *m, const stretch *s, int64_t index) {
    double x = (double)index, last = (double)(s->from - 1), width = s->scale * (double)s->from;
    double centred = (x + 0.5) / s->scale - 0.5;
    switch (m->transform) {
    case SYMMETRIC:
        return centred + (double)s->from / 2 * (1 - (double)s->to / width);
    case PYTORCH:
        return s->to > 1 ? centred : 0;
    case CORNERS:
        return s->to > 1 ? x * last / ((m->aligns_fractional_end ? width : (double)s->to) - 1) : 0;
    case ASYMMETRIC:
        return x / s->scale;
    case CROP:
        return s->start * last + (s->end - s->start) * last * (s->to > 1 ? x / (double)(s->to - 1) : 0.5);
    case TF_NEAREST:
        return (x + 0.5) / s->scale;
    default:
        return centred;
    }
}

static int64_t clamp_index(double index, const stretch *s) {
    return (int64_t)fmin(fmax(index, 0), (double)(s->from - 1));
}

// In single precision, as the scale is, so that 17 / 1.7 is 10.
static int64_t nearest_to(const method *m, const stretch *s, int64_t index) {
    double x = (float)source_of(m, s, index);
    double rounded[] = {
        [HALF_DOWN] = ceil(x - 0.5), [HALF_UP] = floor(x + 0.5), [DOWN] = floor(x), [UP] = ceil(x)};
    return clamp_index(rounded[m->rounding], s);
}

// Whole factors give views, whose gradients need no scatter.
static sw_status pick_nearest(sw_graph *graph, const method *m, const stretch *s, int axis, sw_node **x) {
    sw_tensor picks;
    SW_TRY(sw_onnx_table(graph, (sw_type){SW_I32, SW_SHAPE(s->to)}, &picks));
    int64_t times = s->to / s->from, first = nearest_to(m, s, 0), step = nearest_to(m, s, 1) - first;
    bool repeats = times * s->from == s->to && (*x)->type.shape.rank<SW_MAX_RANK, strides = step> 0;
    for (int64_t i = 0; i < s->to; i++) {
        int64_t pick = nearest_to(m, s, i);
        sw_tensor_set_integer(&picks, i, pick);
        repeats = repeats && pick == i / times;
        strides = strides && pick == first + i * step;
    }
    *x = repeats   ? sw_onnx_repeat_each(graph, *x, axis, times)
         : strides ? sw_onnx_stride(graph, *x, axis, first, step, s->to)
                   : sw_take(graph, *x, sw_constant(graph, &picks), axis);
    return SW_OK;
}

static double weight_at(const method *m, double distance) {
    double d = fabs(distance), a = m->cubic_a;
    if (m->kernel == LINEAR)
        return fmax(1 - d, 0);
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// Antialiasing widens the kernel to cover all that is dropped.
static double sharpness(const method *m, const stretch *s) {
    return m->antialiases ? fmin(s->scale, 1) : 1;
}

// Fills in one column of the tables, which are [taps, s->to].
static void weigh_neighbours(const method *m, const stretch *s, int64_t index, const sw_tensor *picks,
                             const sw_tensor *weights) {
    int64_t taps = picks->type.shape.dims[0], before = taps / 2;
    double x = source_of(m, s, index), first = ceil(x) - (double)before, total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        double place = first + (double)tap;
        int64_t pick = clamp_index(place, s);
        double weight =
            m->excludes_outside && (double)pick != place ? 0 : weight_at(m, (place - x) * sharpness(m, s));
        sw_tensor_set_integer(picks, tap * s->to + index, pick);
        sw_tensor_set_real(weights, tap * s->to + index, weight);
        total += weight;
    }
    for (int64_t at = index; total != 0 && at < taps * s->to; at += s->to)
        sw_tensor_set_real(weights, at, sw_tensor_real(weights, at) / total);
}

static sw_status interpolate(sw_graph *graph, const method *m, const stretch *s, int axis, sw_node **x) {
    int rank = (*x)->type.shape.rank;
    int64_t taps = 2 * (int64_t)ceil((m->kernel == LINEAR ? 1 : 2) / sharpness(m, s));
    sw_tensor picks, weights;
    SW_TRY(sw_onnx_check_rank(rank + 1));
    SW_TRY(sw_onnx_table(graph, (sw_type){SW_I32, SW_SHAPE(taps, s->to)}, &picks));
    SW_TRY(sw_onnx_table(graph, (sw_type){SW_F32, picks.type.shape}, &weights));
    for (int64_t i = 0; i < s->to; i++)
        weigh_neighbours(m, s, i, &picks, &weights);
    weights.type.shape = sw_onnx_filled(rank + 1 - axis, 1);
    weights.type.shape.dims[0] = taps;
    weights.type.shape.dims[1] = s->to;
    sw_node *terms =
        sw_mul(graph, sw_take(graph, *x, sw_constant(graph, &picks), axis), sw_constant(graph, &weights));
    *x = sw_onnx_squeeze(graph, sw_sum(graph, terms, SW_AXIS(axis)), SW_AXIS(axis));
    return SW_OK;
}

static sw_status extrapolate(sw_graph *graph, const method *m, const stretch *s, int axis, sw_node **x) {
    sw_tensor inside;
    SW_TRY(sw_onnx_table(graph, (sw_type){SW_BOOL, SW_SHAPE(s->to)}, &inside));
    for (int64_t i = 0; i < s->to; i++)
        sw_tensor_set_integer(&inside, i,
                              source_of(m, s, i) >= 0 && source_of(m, s, i) <= (double)(s->from - 1));
    *x = sw_select(graph, sw_onnx_along(graph, sw_literal(graph, &inside), axis, (*x)->type.shape.rank), *x,
                   sw_onnx_scalar(graph, *x, m->outside_value));
    return SW_OK;
}

static sw_status resize_axis(sw_graph *graph, const method *m, const stretch *s, int axis, sw_node **x) {
    if (s->to == s->from && s->scale == 1 && s->start == 0 && s->end == 1)
        return SW_OK;
    if (s->to == 0) {
        *x = sw_slice_axis(graph, *x, axis, 0, 0);
        return SW_OK;
    }
    SW_TRY(m->kernel == NEAREST ? pick_nearest(graph, m, s, axis, x) : interpolate(graph, m, s, axis, x));
    return *x && m->transform == CROP ? extrapolate(graph, m, s, axis, x) : SW_OK;
}

// `stretches` has an entry for each axis in `list`.
static sw_status resize(sw_onnx_call *call, const method *m, const sw_shape *list, const stretch *stretches) {
    sw_graph *graph = call->graph;
    sw_dtype dtype = call->in[0]->type.dtype;
    bool rounds = m->kernel != NEAREST && !sw_dtype_is_float(dtype);
    sw_node *x = rounds ? sw_cast(graph, call->in[0], SW_F32) : call->in[0];
    for (int i = 0; i < list->rank && x; i++)
        SW_TRY(resize_axis(graph, m, &stretches[i], (int)list->dims[i], &x));
    return sw_onnx_yield(call, rounds ? sw_cast(graph, sw_unary(graph, SW_OP_ROUND, x), dtype) : x);
}

// Exporters write an empty tensor for an input that they leave out.
static const sw_tensor *given(const sw_onnx_call *call, int input) {
    return call->in[input] && sw_shape_size(&call->in[input]->type.shape) ? &call->settings[input] : NULL;
}

static sw_status set_length(stretch *s, double length) {
    if (!(length >= 0 && length <= INT32_MAX && (s->from || length < 1)))
        return sw_error(SW_INVALID, "cannot resize %g elements to %g", (double)s->from, length);
    s->to = (int64_t)length;
    return SW_OK;
}

static sw_status read_scales(const sw_tensor *scales, int count, stretch *stretches) {
    SW_TRY(sw_onnx_check_length("scales", sw_shape_size(&scales->type.shape), count));
    for (int i = 0; i < count; i++) {
        stretches[i].scale = sw_tensor_real(scales, i);
        SW_TRY(set_length(&stretches[i], (float)(stretches[i].scale * (double)stretches[i].from)));
    }
    return SW_OK;
}

static sw_status read_sizes(const sw_onnx_call *call, const sw_tensor *sizes, int count, stretch *stretches) {
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    int policy;
    SW_TRY(sw_onnx_choice(call, "keep_aspect_ratio_policy", policies, &policy));
    SW_TRY(sw_onnx_check_length("sizes", sw_shape_size(&sizes->type.shape), count));
    double common = NAN;
    for (stretch *s = stretches; s < stretches + count; s++) {
        SW_TRY(set_length(s, sw_tensor_real(sizes, s - stretches)));
        s->scale = s->from ? (double)s->to / (double)s->from : 1;
        common = policy == NOT_LARGER ? fmin(common, s->scale) : fmax(common, s->scale);
    }
    for (stretch *s = stretches; policy != STRETCH && s < stretches + count; s++) {
        s->scale = common;
        SW_TRY(set_length(s, common * (double)s->from + 0.5));
    }
    return SW_OK;
}

static sw_status read_region(const sw_tensor *region, int count, stretch *stretches) {
    SW_TRY(sw_onnx_check_length("roi", region ? sw_shape_size(&region->type.shape) : 0, 2 * count));
    for (int i = 0; region && i < count; i++) {
        stretches[i].start = sw_tensor_real(region, i);
        stretches[i].end = sw_tensor_real(region, count + i);
    }
    return SW_OK;
}

static sw_status read_method(const sw_onnx_call *call, method *m) {
    static const char *const kernels[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    static const char *const transforms[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",   "align_corners",
        "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn", NULL};
    *m = (method){
        .antialiases = sw_onnx_int(call, "antialias", 0),
        .excludes_outside = sw_onnx_int(call, "exclude_outside", 0),
        // So ONNX's tests had it for the older opsets. PyTorch never has.
        .aligns_fractional_end = call->opset < 19 && !call->is_from_pytorch,
        .cubic_a = sw_onnx_float(call, "cubic_coeff_a", -0.75),
        .outside_value = sw_onnx_float(call, "extrapolation_value", 0),
    };
    SW_TRY(sw_onnx_choice(call, "mode", kernels, &m->kernel));
    SW_TRY(sw_onnx_choice(call, "nearest_mode", roundings, &m->rounding));
    return sw_onnx_choice(call, "coordinate_transformation_mode", transforms, &m->transform);
}

static sw_status list_stretches(const sw_onnx_call *call, sw_shape *list, stretch *stretches) {
    const sw_shape *shape = &call->in[0]->type.shape;
    sw_axes axes;
    *list = sw_identity_order(shape->rank);
    SW_TRY(sw_onnx_short_list(call, SW_NO_INPUT, "axes", list));
    SW_TRY(sw_onnx_axes(list, shape->rank, &axes));
    for (int i = 0; i < list->rank; i++)
        stretches[i] = (stretch){.from = shape->dims[list->dims[i]], .end = 1};
    return SW_OK;
}

static sw_status lower_resize(sw_onnx_call *call) {
    const sw_tensor *scales = given(call, 2), *sizes = given(call, 3);
    method m;
    sw_shape list;
    stretch stretches[SW_MAX_RANK] = {0};
    SW_TRY(read_method(call, &m));
    SW_TRY(list_stretches(call, &list, stretches));
    if (!scales == !sizes)
        return sw_error(SW_INVALID, "has %s, expected one of them",
                        scales ? "scales and sizes" : "neither scales nor sizes");
    SW_TRY(scales ? read_scales(scales, list.rank, stretches)
                  : read_sizes(call, sizes, list.rank, stretches));
    if (m.transform == CROP)
        SW_TRY(read_region(given(call, 1), list.rank, stretches));
    return resize(call, &m, &list, stretches);
}

static sw_status lower_upsample(sw_onnx_call *call) {
    method m = {.rounding = DOWN, .transform = ASYMMETRIC};
    sw_shape list;
    stretch stretches[SW_MAX_RANK] = {0};
    SW_TRY(sw_onnx_choice(call, "mode", (const char *const[]){"nearest", "linear", NULL}, &m.kernel));
    SW_TRY(list_stretches(call, &list, stretches));
    SW_TRY(read_scales(&call->settings[1], list.rank, stretches));
    return resize(call, &m, &list, stretches);
}

const sw_onnx_op sw_onnx_resize_ops[] = {
    {"Resize", lower_resize, 1, 3,
     "antialias:int axes:ints coordinate_transformation_mode:string cubic_coeff_a:float exclude_outside:int "
     "extrapolation_value:float keep_aspect_ratio_policy:string mode:string nearest_mode:string",
     .settings = SW_LATER_INPUTS},
    {"Upsample", lower_upsample, 2, .attributes = "mode:string", .settings = SW_LATER_INPUTS, .since = 9,
     .until = 9},
    {0},
};
