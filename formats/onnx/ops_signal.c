// Fourier transforms, as matrix products, and the windows and filters that go with them. A signal's last
// axis holds its real part, or its real and imaginary parts.
#include "base/numbers.h"
#include "formats/onnx/window.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_DIRECT = 128, LARGEST_PRIME = 4096 };

typedef struct {
    int64_t length;      // of a period; the signal may be shorter, as if it ended in zeros
    int64_t bins, parts; // how many of each the result has
    int sign;            // of the exponent
} transform;

// Exact at quarter turns, so that a real signal's real bins have no imaginary part.
static double cosine_of_turns(int64_t numerator, int64_t denominator) {
    int64_t rest = (numerator % denominator + denominator) % denominator;
    rest = sw_min(rest, denominator - rest);
    return sin(M_PI_2 * (double)(denominator - 4 * rest) / (double)denominator);
}

// What part `from` of a number adds to part `to` when it is turned by `steps` of a period.
static double turned(const transform *t, int64_t steps, int64_t from, int64_t to) {
    return cosine_of_turns(4 * steps * t->sign + (from - to) * t->length, 4 * t->length);
}

// x is [rows, samples, parts], here and below.
static sw_node *transform_directly(sw_graph *graph, sw_node *x, const transform *t) {
    const int64_t *dims = x->type.shape.dims;
    int64_t inputs = dims[1] * dims[2], outputs = t->bins * t->parts;
    sw_tensor basis;
    sw_status status = sw_onnx_table(graph, (sw_type){SW_F32, SW_SHAPE(inputs, outputs)}, &basis);
    if (status)
        return sw_graph_fail(graph, status);
    for (int64_t i = 0; i < inputs; i++)
        for (int64_t j = 0; j < outputs; j++)
            sw_tensor_set_real(&basis, i * outputs + j,
                               turned(t, i / dims[2] * (j / t->parts), i % dims[2], j % t->parts));
    sw_node *flat = sw_reshape(graph, x, SW_SHAPE(dims[0], inputs));
    return sw_reshape(graph, sw_matmul(graph, flat, sw_constant(graph, &basis)),
                      SW_SHAPE(dims[0], t->bins, t->parts));
}

// Turns element [i, j] of each of x's [rows, across, down, 2] by i * j steps.
static sw_node *twiddle(sw_graph *graph, sw_node *x, int64_t across, int64_t down, const transform *t) {
    sw_node *sum = NULL;
    for (int from = 0; from < 2; from++) {
        sw_tensor factors;
        sw_status status = sw_onnx_table(graph, (sw_type){SW_F32, SW_SHAPE(across, down, 2)}, &factors);
        if (status)
            return sw_graph_fail(graph, status);
        for (int64_t i = 0; i < 2 * t->length; i++)
            sw_tensor_set_real(&factors, i, turned(t, i / 2 / down * (i / 2 % down), from, i % 2));
        sw_node *part = sw_slice_axis(graph, x, 3, from, 1),
                *term = sw_mul(graph, part, sw_constant(graph, &factors));
        sum = from ? sw_add(graph, sum, term) : term;
    }
    return sum;
}

// The largest that is at most the root.
static int64_t even_factor(int64_t n) {
    int64_t factor = (int64_t)sqrt((double)n);
    while (n % factor)
        factor--;
    return factor;
}

// A long signal is folded into a matrix, whose columns and then rows are transformed, as Cooley and Tukey do.
static sw_node *transform_rows(sw_graph *graph, sw_node *x, const transform *t) {
    int64_t down = even_factor(t->length), across = t->length / down;
    if (x && down == 1 && across > LARGEST_PRIME)
        return sw_graph_fail(graph, sw_error(SW_INVALID,
                                             "its length has the prime factor %" PRId64
                                             ", expected none above %d; pad the signal",
                                             across, LARGEST_PRIME));
    if (!x || down == 1 || t->length <= LONGEST_DIRECT)
        return x ? transform_directly(graph, x, t) : NULL;
    int64_t rows = x->type.shape.dims[0], parts = x->type.shape.dims[2];
    const sw_shape swapped = SW_SHAPE(0, 2, 1, 3);
    x = sw_onnx_pad_axis(graph, x, 1, 0, t->length - x->type.shape.dims[1]);
    x = sw_transpose(graph, sw_reshape(graph, x, SW_SHAPE(rows, down, across, parts)), swapped);
    if (!x)
        return NULL;
    x = transform_rows(graph, sw_reshape(graph, x, SW_SHAPE(rows * across, down, parts)),
                       &(transform){down, down, 2, t->sign});
    x = twiddle(graph, sw_reshape(graph, x, SW_SHAPE(rows, across, down, 2)), across, down, t);
    transform second = {across, sw_ceil_div(t->bins, down), t->parts, t->sign};
    x = transform_rows(
        graph, sw_reshape(graph, sw_transpose(graph, x, swapped), SW_SHAPE(rows * down, across, 2)), &second);
    x = sw_transpose(graph, sw_reshape(graph, x, SW_SHAPE(rows, down, second.bins, t->parts)), swapped);
    return sw_slice_axis(graph, sw_reshape(graph, x, SW_SHAPE(rows, second.bins * down, t->parts)), 1, 0,
                         t->bins);
}

// Along the last axis but one.
static sw_node *transform_signals(sw_graph *graph, sw_node *x, const transform *t) {
    if (!x)
        return NULL;
    sw_shape shape = x->type.shape;
    int64_t *last = &shape.dims[shape.rank - 2];
    x = sw_reshape(graph, x, SW_SHAPE(sw_onnx_extent(&shape, 0, shape.rank - 2), last[0], last[1]));
    last[0] = t->bins;
    last[1] = t->parts;
    return sw_reshape(graph, transform_rows(graph, x, t), shape);
}

static sw_status check_signal(const sw_node *x) {
    const sw_shape *shape = &x->type.shape;
    if (shape->rank >= 2 && shape->dims[shape->rank - 1] >= 1 && shape->dims[shape->rank - 1] <= 2)
        return sw_onnx_check_float(x);
    return sw_error(
        SW_INVALID,
        "its operand is %s, expected signals with a last axis of 1 for real ones or 2 for complex ones",
        sw_type_text(&x->type).chars);
}

// Each bin of half a spectrum stands for its mirror image too, but for those that are their own.
static sw_node *count_mirror_images(sw_graph *graph, sw_node *x, int64_t bins, int64_t length) {
    sw_node *twice = sw_scale(graph, sw_iota(graph, (sw_type){SW_I64, SW_SHAPE(bins, 1)}), 2);
    sw_node *rest = sw_binary(graph, SW_OP_REM, twice, sw_fill_like(graph, twice, (double)length));
    return sw_mul(graph, x, sw_shift(graph, sw_cast(graph, sw_cast(graph, rest, SW_BOOL), SW_F32), 1));
}

static sw_status lower_dft(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0];
    int rank = x->type.shape.rank, axis;
    int64_t given = sw_onnx_int(call, "axis", call->opset < 20 ? 1 : -2);
    SW_TRY(check_signal(x));
    SW_TRY(sw_onnx_count(call, 2, "axis", -SW_MAX_RANK, &given));
    SW_TRY(sw_onnx_axis(given, rank, &axis));
    if (axis == rank - 1)
        return sw_error(SW_INVALID, "axis %d holds the complex numbers' parts, expected an earlier one",
                        axis);
    bool is_inverse = sw_onnx_int(call, "inverse", 0), is_half = sw_onnx_int(call, "onesided", 0);
    bool gives_reals = is_inverse && is_half;
    int64_t samples = x->type.shape.dims[axis], length = gives_reals ? 2 * (samples - 1) : samples;
    SW_TRY(sw_onnx_count(call, 1, "dft_length", 1, &length));
    samples = sw_min(samples, gives_reals ? length / 2 + 1 : length);
    transform t = {length, is_half && !is_inverse ? length / 2 + 1 : length, gives_reals ? 1 : 2,
                   is_inverse ? 1 : -1};
    sw_shape order = sw_identity_order(rank);
    for (int i = axis; i < rank - 1; i++)
        order.dims[i] = i < rank - 2 ? i + 1 : axis;
    x = sw_transpose(graph, sw_slice_axis(graph, x, axis, 0, samples), order);
    x = transform_signals(graph, gives_reals ? count_mirror_images(graph, x, samples, length) : x, &t);
    x = sw_scale(graph, x, is_inverse ? 1 / (double)length : 1);
    return sw_onnx_yield(call, sw_transpose(graph, x, sw_inverse_order(&order)));
}

static sw_status lower_stft(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[0], *window = call->in[2];
    // PyTorch's exporters leave a real signal's last axis out.
    x = x->type.shape.rank == 2 ? sw_onnx_unsqueeze(graph, x, 2) : x;
    SW_TRY(sw_onnx_check_axes(call, 0, 2, 3, "[batch, length, parts]"));
    SW_TRY(check_signal(x));
    sw_shape samples = SW_SHAPE(x->type.shape.dims[1]), frames;
    int64_t hop = 1, length = window ? sw_shape_size(&window->type.shape) : samples.dims[0];
    SW_TRY(sw_onnx_count(call, 1, "frame_step", 1, &hop));
    SW_TRY(sw_onnx_count(call, 3, "frame_length", 1, &length));
    SW_TRY(sw_onnx_check_shape(call, 2, SW_SHAPE(length)));
    sw_attrs attrs = {.window = SW_SHAPE(length), .strides = SW_SHAPE(hop), .dilations = SW_SHAPE(1)};
    SW_TRY(sw_onnx_count_windows(&attrs, &samples, &frames));
    x = sw_take(graph, x, sw_onnx_taps(graph, &attrs, 0, frames.dims[0]), 1);
    x = window ? sw_mul(graph, x, sw_onnx_along(graph, window, 0, 2)) : x;
    transform t = {length, sw_onnx_int(call, "onesided", 1) ? length / 2 + 1 : length, 2, -1};
    return sw_onnx_yield(call, transform_signals(graph, x, &t));
}

static sw_status output_table(const sw_onnx_call *call, sw_shape shape, sw_tensor *table) {
    sw_dtype dtype;
    SW_TRY(sw_onnx_dtype(sw_onnx_int(call, "output_datatype", 1), &dtype));
    return sw_onnx_table(call->graph, (sw_type){dtype, shape}, table);
}

// level - first * cos(angle) + second * cos(2 * angle)
static sw_status cosine_window(sw_onnx_call *call, double level, double first, double second) {
    int64_t size = 0;
    sw_tensor window;
    SW_TRY(sw_onnx_count(call, 0, "size", 0, &size));
    SW_TRY(output_table(call, SW_SHAPE(size), &window));
    int64_t period = sw_max(sw_onnx_int(call, "periodic", 1) ? size : size - 1, 1);
    for (int64_t i = 0; i < size; i++)
        sw_tensor_set_real(
            &window, i, level - first * cosine_of_turns(i, period) + second * cosine_of_turns(2 * i, period));
    return sw_onnx_yield(call, sw_literal(call->graph, &window));
}

static sw_status lower_hann_window(sw_onnx_call *call) {
    return cosine_window(call, 0.5, 0.5, 0);
}

static sw_status lower_hamming_window(sw_onnx_call *call) {
    double level = call->opset < 29 ? 25.0 / 46 : 0.54;
    return cosine_window(call, sw_onnx_float(call, "alpha", level), sw_onnx_float(call, "beta", 1 - level),
                         0);
}

static sw_status lower_blackman_window(sw_onnx_call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

// Rises from bin edges[0] to edges[1], and falls to edges[2].
static double triangle(const double *edges, double bin) {
    if (bin == edges[1])
        return 1;
    double foot = bin < edges[1] ? edges[0] : edges[2];
    return bin > edges[0] && bin < edges[2] ? (bin - foot) / (edges[1] - foot) : 0;
}

// The filters' edges lie evenly on the mel scale, which is the logarithm of 1 + hertz / 700.
static sw_status lower_mel_weight_matrix(sw_onnx_call *call) {
    int64_t filters = 0, length = 0, rate = 0;
    sw_tensor weights;
    SW_TRY(sw_onnx_count(call, 0, "num_mel_bins", 1, &filters));
    SW_TRY(sw_onnx_count(call, 1, "dft_length", 1, &length));
    SW_TRY(sw_onnx_count(call, 2, "sample_rate", 1, &rate));
    SW_TRY(sw_onnx_check_scalar(call, 3));
    SW_TRY(sw_onnx_check_scalar(call, 4));
    SW_TRY(output_table(call, SW_SHAPE(length / 2 + 1, filters), &weights));
    double low = log1p(sw_tensor_real(&call->settings[3], 0) / 700);
    double step = (log1p(sw_tensor_real(&call->settings[4], 0) / 700) - low) / (double)(filters + 2);
    for (int64_t filter = 0; filter < filters; filter++) {
        double edges[3];
        for (int i = 0; i < SW_COUNT(edges); i++)
            edges[i] =
                floor((double)(length + 1) * 700 * expm1(low + step * (double)(filter + i)) / (double)rate);
        for (int64_t bin = 0; bin <= length / 2; bin++)
            sw_tensor_set_real(&weights, bin * filters + filter, triangle(edges, (double)bin));
    }
    return sw_onnx_yield(call, sw_literal(call->graph, &weights));
}

#define COSINE_WINDOW "output_datatype:int periodic:int"
#define LIMITS                                                                                               \
    "The length has no prime factor above 4,096. It is made of matrix products, which follow "               \
    "`train.precision`."

const sw_onnx_op sw_onnx_signal_ops[] = {
    {"BlackmanWindow", lower_blackman_window, 1, .attributes = COSINE_WINDOW, .settings = SW_INPUT(0)},
    {"DFT", lower_dft, 1, 2, "axis:int inverse:int onesided:int", .settings = SW_LATER_INPUTS,
     .limits = LIMITS},
    {"HammingWindow", lower_hamming_window, 1, .attributes = COSINE_WINDOW " alpha:float beta:float",
     .settings = SW_INPUT(0)},
    {"HannWindow", lower_hann_window, 1, .attributes = COSINE_WINDOW, .settings = SW_INPUT(0)},
    {"MelWeightMatrix", lower_mel_weight_matrix, 5, .attributes = "output_datatype:int",
     .settings = SW_INPUT(0) | SW_LATER_INPUTS},
    {"STFT", lower_stft, 2, 2, "onesided:int", .settings = SW_INPUT(1) | SW_INPUT(3), .limits = LIMITS},
    {0},
};
