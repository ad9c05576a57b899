// Attention and rotary embeddings. Attention is written in the pattern that fusion/attention.c turns into one
// tiled kernel: a product, a scale, a bias, one mask, a softmax and a product.
#include "base/numbers.h"
#include "formats/onnx/layers.h"

#include <inttypes.h>
#include <math.h>

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
enum { BATCH, HEADS, LENGTH, WIDTH };
enum { SCALED, CAPPED, MASKED, WEIGHTS, SCORE_STAGES }; // as qk_matmul_output_mode counts them

// An input as [batch, heads, length, width]. One with three axes has its heads side by side in the last.
static sw_status split_heads(const sw_onnx_call *call, int input, const char *attribute, sw_node **x) {
    *x = call->in[input];
    SW_TRY(sw_onnx_check_axes(call, input, 3, 4,
                              "[batch, heads, length, width] or [batch, length, all widths]"));
    SW_TRY(sw_onnx_check_float(*x));
    const int64_t *dims = (*x)->type.shape.dims;
    if ((*x)->type.shape.rank == 4)
        return SW_OK;
    int64_t heads = sw_onnx_int(call, attribute, 0);
    if (heads < 1 || dims[2] % heads)
        return sw_error(SW_INVALID,
                        "%s is %" PRId64 ", expected a divisor of the %" PRId64 " features of '%s'",
                        attribute, heads, dims[2], call->node->inputs[input]);
    sw_node *apart = sw_reshape(call->graph, *x, SW_SHAPE(dims[0], dims[1], heads, dims[2] / heads));
    *x = sw_transpose(call->graph, apart, SW_SHAPE(0, 2, 1, 3));
    return sw_graph_take_error(call->graph);
}

// In the form of the first input.
static sw_status yield_heads(sw_onnx_call *call, sw_node *y) {
    if (!y || call->in[0]->type.shape.rank == 4)
        return sw_onnx_yield(call, y);
    const int64_t *dims = y->type.shape.dims;
    sw_shape joined = SW_SHAPE(dims[BATCH], dims[LENGTH], dims[HEADS] * dims[WIDTH]);
    return sw_onnx_yield(call,
                         sw_reshape(call->graph, sw_transpose(call->graph, y, SW_SHAPE(0, 2, 1, 3)), joined));
}

// The keys or the values after their past, which is also an output, with a head for each of the queries'.
static sw_status read_memory(sw_onnx_call *call, int input, int64_t heads, sw_node **x) {
    sw_node *past = call->in[PAST_KEYS + input - KEYS];
    SW_TRY(split_heads(call, input, "kv_num_heads", x));
    int64_t own = (*x)->type.shape.dims[HEADS];
    if (own < 1 || heads % own)
        return sw_error(SW_INVALID, "'%s' has %" PRId64 " heads, expected a divisor of the queries' %" PRId64,
                        call->node->inputs[input], own, heads);
    *x = past ? sw_concat(call->graph, (sw_node *[]){past, *x}, 2, LENGTH) : *x;
    if (call->node->output_count > input)
        call->out[input] = *x;
    *x = sw_onnx_repeat_each(call->graph, *x, HEADS, heads / own);
    return sw_graph_take_error(call->graph);
}

// Each part is NULL or broadcasts to the scores.
typedef struct {
    sw_node *keep, *bias;
    bool may_hide_all; // from some query
} mask;

static void require(sw_graph *graph, mask *m, sw_node *condition) {
    m->keep = m->keep ? sw_binary(graph, SW_OP_AND, m->keep, condition) : condition;
}

// A bias of minus infinity counts as a mask too, so that a query with no key passes no NaN back.
static void read_given_mask(const sw_onnx_call *call, int64_t keys, mask *m) {
    sw_graph *graph = call->graph;
    sw_node *given = call->in[MASK];
    int last = given->type.shape.rank - 1;
    int64_t missing = keys - given->type.shape.dims[last];
    m->keep = given;
    if (given->type.dtype != SW_BOOL) {
        sw_node *bias = sw_cast(graph, given, SW_F32);
        m->keep = sw_unary(graph, SW_OP_NOT,
                           sw_binary(graph, SW_OP_EQUAL, bias, sw_fill_like(graph, bias, -INFINITY)));
        m->bias = bias;
    }
    // Since opset 24 a short mask hides the keys past its end. Before, one of length 1 broadcasts.
    if (missing > 0 && call->opset >= 24) {
        m->keep = sw_onnx_pad_axis(graph, m->keep, last, 0, missing);
        m->bias = sw_onnx_pad_axis(graph, m->bias, last, 0, missing);
    }
    m->may_hide_all = true;
}

// Causality, the sliding window and each sample's count of keys.
static void mask_by_position(const sw_onnx_call *call, int64_t queries, int64_t keys, mask *m) {
    sw_graph *graph = call->graph;
    sw_node *query = sw_iota(graph, (sw_type){SW_I32, SW_SHAPE(queries, 1)});
    sw_node *key = sw_iota(graph, (sw_type){SW_I32, SW_SHAPE(1, keys)});
    sw_node *counts = sw_onnx_along(graph, sw_cast(graph, call->in[KEY_COUNTS], SW_I32), BATCH, 4);
    if (call->in[PAST_KEYS])
        query = sw_shift(graph, query, (double)call->in[PAST_KEYS]->type.shape.dims[LENGTH]);
    if (counts) {
        query = sw_add(graph, query, sw_shift(graph, counts, (double)-queries));
        require(graph, m, sw_binary(graph, SW_OP_LESS, key, counts));
    }
    int64_t left = sw_min(sw_onnx_int(call, "left_window_size", -1), keys + queries);
    int64_t right = sw_onnx_int(call, "is_causal", 0)
                        ? 0
                        : sw_min(sw_onnx_int(call, "right_window_size", -1), keys + queries);
    if (right >= 0)
        require(graph, m, sw_binary(graph, SW_OP_LESS_EQUAL, key, sw_shift(graph, query, (double)right)));
    if (left >= 0)
        require(graph, m, sw_binary(graph, SW_OP_LESS_EQUAL, query, sw_shift(graph, key, (double)left)));
    m->may_hide_all |= counts || left >= 0;
}

static void weigh(const sw_onnx_call *call, sw_node *q, sw_node *k, sw_node **stages) {
    sw_graph *graph = call->graph;
    int64_t keys = k->type.shape.dims[LENGTH];
    double scale = sw_onnx_float(call, "scale", 1 / sqrt((double)q->type.shape.dims[WIDTH]));
    double cap = sw_onnx_float(call, "softcap", 0);
    mask m = {0};
    if (call->in[MASK])
        read_given_mask(call, keys, &m);
    mask_by_position(call, q->type.shape.dims[LENGTH], keys, &m);
    sw_node *x = stages[SCALED] = sw_scale(graph, sw_matmul(graph, q, sw_swap_last_axes(graph, k)), scale);
    if (!x)
        return;
    sw_shape shape = x->type.shape;
    x = stages[CAPPED] =
        cap > 0 ? sw_scale(graph, sw_unary(graph, SW_OP_TANH, sw_scale(graph, x, 1 / cap)), cap) : x;
    if (m.bias)
        x = sw_add(graph, x, sw_broadcast(graph, m.bias, shape));
    if (m.keep)
        x = sw_select(graph, sw_broadcast(graph, m.keep, shape), x, sw_fill_like(graph, x, -INFINITY));
    stages[MASKED] = x;
    x = sw_softmax(graph, x, SW_AXIS(3));
    if (m.may_hide_all) {
        sw_node *is_nan = sw_unary(graph, SW_OP_NOT, sw_binary(graph, SW_OP_EQUAL, x, x));
        x = sw_select(graph, is_nan, sw_fill_like(graph, x, 0), x);
    }
    stages[WEIGHTS] = x;
}

static sw_status check_attention(const sw_onnx_call *call) {
    int64_t stage = sw_onnx_int(call, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= SCORE_STAGES)
        return sw_error(SW_INVALID, "qk_matmul_output_mode is %" PRId64 ", expected 0 to 3", stage);
    if (!call->in[PAST_KEYS] != !call->in[PAST_VALUES] || (call->in[PAST_KEYS] && call->in[KEY_COUNTS]))
        return sw_error(SW_INVALID,
                        "expected past_key and past_value together, and nonpad_kv_seqlen only without them");
    return sw_onnx_check_axes(call, MASK, 1, 4, "a mask that broadcasts to [batch, heads, queries, keys]");
}

// Every softmax is computed in f32, whatever softmax_precision asks for.
static sw_status lower_attention(sw_onnx_call *call) {
    sw_node *q, *k, *v, *stages[SCORE_STAGES] = {0};
    SW_TRY(check_attention(call));
    SW_TRY(split_heads(call, QUERIES, "q_num_heads", &q));
    SW_TRY(read_memory(call, KEYS, q->type.shape.dims[HEADS], &k));
    SW_TRY(read_memory(call, VALUES, q->type.shape.dims[HEADS], &v));
    weigh(call, q, k, stages);
    if (call->node->output_count > 3)
        call->out[3] = stages[sw_onnx_int(call, "qk_matmul_output_mode", 0)];
    return yield_heads(call, sw_matmul(call->graph, stages[WEIGHTS], v));
}

enum { COSINES = 1, SINES, POSITIONS };

// As [batch, 1, length, pairs].
static sw_status read_angles(const sw_onnx_call *call, int input, int64_t pairs, sw_node **table) {
    sw_node *positions = call->in[POSITIONS];
    int rank = positions ? 2 : 3;
    const char *expected = positions ? "[positions, pairs]" : "[batch, length, pairs]";
    *table = call->in[input];
    SW_TRY(sw_onnx_check_axes(call, input, rank, rank, expected));
    sw_shape shape = (*table)->type.shape;
    shape.dims[rank - 1] = pairs;
    SW_TRY(sw_onnx_check_shape(call, input, shape));
    *table = sw_onnx_unsqueeze(call->graph, positions ? sw_take(call->graph, *table, positions, 0) : *table,
                               HEADS);
    return SW_OK;
}

// Turns pairs of features, which are neighbours or else lie half of the turned width apart.
static sw_node *rotate(sw_graph *graph, sw_node *x, sw_node *cosines, sw_node *sines, int64_t pairs,
                       bool are_neighbours) {
    const int64_t *dims = x->type.shape.dims;
    sw_shape turned = SW_SHAPE(dims[BATCH], dims[HEADS], dims[LENGTH], 2 * pairs);
    int axis = are_neighbours ? WIDTH + 1 : WIDTH;
    x = sw_slice_axis(graph, x, WIDTH, 0, 2 * pairs);
    if (are_neighbours) {
        x = sw_reshape(graph, x, SW_SHAPE(dims[BATCH], dims[HEADS], dims[LENGTH], pairs, 2));
        cosines = sw_onnx_unsqueeze(graph, cosines, axis);
        sines = sw_onnx_unsqueeze(graph, sines, axis);
    }
    int64_t half = are_neighbours ? 1 : pairs;
    sw_node *real = sw_slice_axis(graph, x, axis, 0, half),
            *imaginary = sw_slice_axis(graph, x, axis, half, half);
    sw_node *parts[2];
    parts[0] = sw_mul(graph, real, cosines);
    parts[0] = sw_sub(graph, parts[0], sw_mul(graph, imaginary, sines));
    parts[1] = sw_mul(graph, real, sines);
    parts[1] = sw_add(graph, parts[1], sw_mul(graph, imaginary, cosines));
    return sw_reshape(graph, sw_concat(graph, parts, 2, axis), turned);
}

static sw_status lower_rotary_embedding(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_node *x, *cosines, *sines;
    SW_TRY(split_heads(call, 0, "num_heads", &x));
    int64_t width = x->type.shape.dims[WIDTH], turned = sw_onnx_int(call, "rotary_embedding_dim", 0);
    turned = turned ? turned : width;
    if (turned < 0 || turned > width || turned % 2)
        return sw_error(SW_INVALID, "turns %" PRId64 " features, expected an even number up to %" PRId64,
                        turned, width);
    SW_TRY(sw_onnx_check_axes(call, POSITIONS, 2, 2, "[batch, length]"));
    SW_TRY(read_angles(call, COSINES, turned / 2, &cosines));
    SW_TRY(read_angles(call, SINES, turned / 2, &sines));
    sw_node *parts[] = {rotate(graph, x, cosines, sines, turned / 2, sw_onnx_int(call, "interleaved", 0)),
                        NULL};
    parts[1] = sw_slice_axis(graph, x, WIDTH, turned, width - turned);
    return yield_heads(call, sw_concat(graph, parts, turned < width ? 2 : 1, WIDTH));
}

const sw_onnx_op sw_onnx_attention_ops[] = {
    {"Attention", lower_attention, 3, 4,
     .attributes =
         "is_causal:int kv_num_heads:int left_window_size:int q_num_heads:int qk_matmul_output_mode:int "
         "right_window_size:int scale:float softcap:float softmax_precision:int",
     .limits = "Stores the scores, in place of one tiled kernel, with `softcap` or when its fourth output is "
               "read."},
    {"RotaryEmbedding", lower_rotary_embedding, 3, 1,
     .attributes = "interleaved:int num_heads:int rotary_embedding_dim:int"},
    {0},
};
