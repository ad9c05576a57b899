// Ops that write updates into a copy of their data.
#include "formats/onnx/math.h"
#include "formats/onnx/tuples.h"

#include <string.h>

// The indices broadcast to the updates' shape, which is the data's but along the axis.
typedef struct {
    sw_graph *graph;
    sw_node *data, *indices, *updates;
    int axis;
} scatter;

// For each element of the data, the sum or the largest of 0 and its terms.
static sw_node *collect(const scatter *s, sw_node *terms, int64_t mode) {
    if (!terms)
        return NULL;
    sw_attrs attrs = {.axis = s->axis, .count = s->data->type.shape.dims[s->axis], .mode = mode};
    return sw_apply(s->graph, SW_OP_SCATTER_ADD, terms, sw_broadcast(s->graph, s->indices, terms->type.shape),
                    &attrs);
}

// For each update, the value at its place.
static sw_node *at_places(const scatter *s, sw_node *values) {
    return sw_gather(s->graph, values, sw_broadcast(s->graph, s->indices, s->updates->type.shape), s->axis);
}

// The last update of a place stays, as in PyTorch.
static sw_node *replace(const scatter *s) {
    sw_graph *graph = s->graph;
    sw_node *numbers = sw_coordinate(graph, (sw_type){SW_I64, s->indices->type.shape}, s->axis);
    sw_node *last = collect(s, sw_shift(graph, numbers, 1), SW_LARGEST_TERM); // from 1
    sw_node *picks = sw_broadcast(graph, sw_shift(graph, last, -1), s->data->type.shape);
    sw_node *picked = sw_gather(graph, s->updates, picks, s->axis);
    return sw_select(graph, sw_onnx_exceeds(graph, last, 0), picked, s->data);
}

static sw_node *add(const scatter *s) {
    return sw_add(s->graph, s->data, collect(s, s->updates, 0));
}

static sw_node *average(const scatter *s) {
    sw_graph *graph = s->graph;
    sw_node *sum = add(s), *ones = sw_fill(graph, (sw_type){s->data->type.dtype, s->indices->type.shape}, 1);
    sw_node *count = sw_shift(graph, collect(s, ones, 0), 1), *quotient = sw_div(graph, sum, count);
    if (sw_dtype_is_float(s->data->type.dtype))
        return quotient;
    sw_node *was_rounded_up = sw_onnx_is_negative(graph, sw_binary(graph, SW_OP_REM, sum, count));
    return sw_sub(graph, quotient, sw_cast(graph, was_rounded_up, s->data->type.dtype));
}

// Compares each place with each index.
static sw_node *multiply(const scatter *s) {
    sw_graph *graph = s->graph;
    const sw_shape *shape = &s->data->type.shape;
    sw_node *places =
        sw_onnx_unsqueeze(graph, sw_coordinate(graph, (sw_type){SW_I64, *shape}, s->axis), s->axis);
    sw_node *indices = sw_onnx_from_start(graph, s->indices, shape->dims[s->axis]);
    sw_node *meets = sw_binary(graph, SW_OP_EQUAL, places, sw_onnx_unsqueeze(graph, indices, s->axis + 1));
    sw_node *factors = sw_onnx_or_else(graph, meets, sw_onnx_unsqueeze(graph, s->updates, s->axis + 1), 1);
    return sw_mul(graph, s->data, sw_reshape(graph, sw_onnx_multiply_along(graph, factors, s->axis), *shape));
}

// Values of at least 0 in the floats' order. No two f32 have the same.
static sw_node *rising_keys(sw_graph *graph, sw_node *x) {
    x = sw_cast(graph, sw_unary(graph, SW_OP_DETACH, x), SW_F64);
    sw_node *below = sw_div(graph, sw_fill_like(graph, x, -0x1p-400), x);
    return sw_select(graph, sw_onnx_is_negative(graph, x), below, sw_shift(graph, x, 0x1p-200));
}

// The mean of the equal extremes, so that they share the gradient, as in PyTorch.
static sw_node *float_extreme(const scatter *s, double sign) {
    sw_graph *graph = s->graph;
    sw_node *own = rising_keys(graph, sw_scale(graph, s->data, sign));
    sw_node *keys = rising_keys(graph, sw_scale(graph, s->updates, sign));
    sw_node *best = sw_binary(graph, SW_OP_MAX, own, collect(s, keys, SW_LARGEST_TERM));
    sw_node *stays = sw_binary(graph, SW_OP_EQUAL, own, best);
    sw_node *wins = sw_binary(graph, SW_OP_EQUAL, keys, at_places(s, best));
    sw_node *count = collect(s, sw_cast(graph, wins, SW_F64), 0);
    count = sw_add(graph, count, sw_cast(graph, stays, SW_F64));
    sw_node *sum = collect(s, sw_onnx_or_else(graph, wins, sw_cast(graph, s->updates, SW_F64), 0), 0);
    sum = sw_add(graph, sum, sw_onnx_or_else(graph, stays, sw_cast(graph, s->data, SW_F64), 0));
    return sw_cast(graph, sw_div(graph, sum, count), SW_F32);
}

// Flipping a sign bit makes the integers' order that of u64, and flipping all bits reverses it.
static sw_node *integer_extreme(const scatter *s, bool is_max) {
    sw_graph *graph = s->graph;
    sw_dtype dtype = s->data->type.dtype;
    int64_t bits = (sw_dtype_is_signed(dtype) ? INT64_MIN : 0) ^ (is_max ? 0 : -1);
    sw_node *flips = sw_fill_integer(graph, (sw_type){.dtype = SW_U64}, bits);
    sw_node *keys = sw_binary(graph, SW_OP_XOR, sw_cast(graph, s->updates, SW_U64), flips);
    sw_node *own = sw_binary(graph, SW_OP_XOR, sw_cast(graph, s->data, SW_U64), flips);
    sw_node *best = sw_binary(graph, SW_OP_MAX, own, collect(s, keys, SW_LARGEST_TERM));
    return sw_cast(graph, sw_binary(graph, SW_OP_XOR, best, flips), dtype);
}

static sw_node *maximum(const scatter *s) {
    return sw_dtype_is_float(s->data->type.dtype) ? float_extreme(s, 1) : integer_extreme(s, true);
}

static sw_node *minimum(const scatter *s) {
    return sw_dtype_is_float(s->data->type.dtype) ? float_extreme(s, -1) : integer_extreme(s, false);
}

static sw_status apply(sw_onnx_call *call, scatter s, sw_node **result) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean", NULL};
    static sw_node *(*const reductions[])(const scatter *) = {replace, add,     multiply,
                                                              maximum, minimum, average};
    int choice;
    SW_TRY(sw_onnx_choice(call, "reduction", names, &choice));
    SW_TRY(sw_graph_take_error(s.graph));
    *result = sw_shape_size(&s.updates->type.shape) ? reductions[choice](&s) : s.data;
    return SW_OK;
}

static sw_status check_updates(const sw_onnx_call *call, sw_shape expected) {
    sw_type type = {call->in[0]->type.dtype, expected};
    if (sw_type_equal(&call->in[2]->type, &type))
        return SW_OK;
    return sw_error(SW_INVALID, "its updates are %s, expected %s", sw_type_text(&call->in[2]->type).chars,
                    sw_type_text(&type).chars);
}

// `whole`, with `corner` in place of its first elements.
static sw_node *with_corner(sw_graph *graph, sw_node *whole, sw_node *corner) {
    if (!corner || sw_shape_equal(&corner->type.shape, &whole->type.shape))
        return corner;
    sw_shape after = whole->type.shape, before = sw_onnx_filled(after.rank, 0);
    for (int i = 0; i < after.rank; i++)
        after.dims[i] -= corner->type.shape.dims[i];
    sw_node *inside =
        sw_pad(graph, sw_fill_integer(graph, (sw_type){SW_BOOL, corner->type.shape}, true), before, after);
    return sw_select(graph, inside, sw_pad(graph, corner, before, after), whole);
}

static sw_status lower_scatter_elements(sw_onnx_call *call) {
    scatter s = {call->graph, .indices = call->in[1]};
    sw_node *corner = NULL;
    SW_TRY(sw_onnx_read_elements(call, &s.axis, &s.data));
    // PyTorch's exporters pass on updates that are larger than the indices, of which scatter reads a corner.
    for (int i = 0; i < s.indices->type.shape.rank; i++)
        call->in[2] = sw_slice_axis(s.graph, call->in[2], i, 0, s.indices->type.shape.dims[i]);
    SW_TRY(sw_graph_take_error(s.graph));
    SW_TRY(check_updates(call, s.indices->type.shape));
    s.updates = call->in[2];
    SW_TRY(apply(call, s, &corner));
    return sw_onnx_yield(call, with_corner(call->graph, call->in[0], corner));
}

static sw_status lower_scatter_nd(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    sw_onnx_tuples tuples;
    SW_TRY(sw_onnx_read_tuples(call, &tuples));
    SW_TRY(check_updates(call, tuples.picked.whole));
    scatter s = {graph, sw_onnx_group(graph, call->in[0], &tuples.data), tuples.positions, .axis = 1};
    s.updates = sw_onnx_group(graph, call->in[2], &tuples.picked);
    sw_node *result = NULL;
    SW_TRY(apply(call, s, &result));
    return sw_onnx_yield(call, sw_onnx_ungroup(graph, result, &tuples.data));
}

// Whether only axes before `end` have an extent other than 1.
static bool varies_only_before(const sw_node *x, int end) {
    const sw_shape *shape = &(sw_is(x, SW_OP_BROADCAST) ? x->inputs[0] : x)->type.shape;
    return sw_onnx_extent(shape, end, shape->rank) == 1;
}

// PyTorch exports x[mask] = row as a scatter of as many copies of the row as the mask picks, which only the
// data decides. It is a choice between x and the row.
static sw_node *lower_masked_assignment(sw_onnx_call *call) {
    const sw_onnx_value *mask = sw_onnx_made_by(sw_onnx_made_by(&call->values[1], "Transpose"), "NonZero");
    const sw_onnx_value *copied = sw_onnx_made_by(sw_onnx_made_by(&call->values[2], "Reshape"), "Expand");
    const sw_onnx_attribute *reduction = sw_onnx_find(call, "reduction");
    bool adds = reduction && strcmp(reduction->text, "add") == 0;
    if (!call->is_from_pytorch || !call->in[0] || !mask || !mask->node || !copied || !copied[0].node ||
        !copied[1].node || (reduction && !adds && strcmp(reduction->text, "none") != 0))
        return NULL;
    sw_node *x = call->in[0], *row = copied[0].node;
    int64_t row_rank = sw_shape_size(&copied[1].node->type.shape) - 1;
    const sw_shape *shape = &row->type.shape;
    if (!sw_shape_equal(&mask->node->type.shape, &x->type.shape) || row_rank < 0 ||
        row_rank >= x->type.shape.rank ||
        !varies_only_before(mask->node, x->type.shape.rank - (int)row_rank) ||
        sw_onnx_extent(shape, 0, shape->rank - (int)row_rank) != 1)
        return NULL;
    row = sw_broadcast(call->graph, row, x->type.shape);
    return sw_select(call->graph, sw_cast(call->graph, mask->node, SW_BOOL),
                     adds ? sw_add(call->graph, x, row) : row, x);
}

static sw_status check_cache(const sw_onnx_call *call, int axis) {
    const sw_shape *cache = &call->in[0]->type.shape, *update = &call->in[1]->type.shape;
    sw_shape rest = sw_shape_reduced(cache, SW_AXIS(axis)), other = sw_shape_reduced(update, SW_AXIS(axis));
    if (axis > 0 && sw_shape_equal(&rest, &other) && update->dims[axis] <= cache->dims[axis])
        return SW_OK;
    return sw_error(SW_INVALID,
                    "cannot write %s into %s along axis %d; expected a shorter run along an axis "
                    "other than the batch",
                    sw_shape_text(update).chars, sw_shape_text(cache).chars, axis);
}

// Each sample's update goes into its cache from a position of its own.
static sw_status lower_tensor_scatter(sw_onnx_call *call) {
    sw_graph *graph = call->graph;
    scatter s = {graph, call->in[0], .updates = call->in[1]};
    int is_circular;
    SW_TRY(sw_onnx_choice(call, "mode", (const char *const[]){"linear", "circular", NULL}, &is_circular));
    SW_TRY(sw_onnx_axis(sw_onnx_int(call, "axis", -2), s.data->type.shape.rank, &s.axis));
    SW_TRY(check_cache(call, s.axis));
    const sw_shape *shape = &s.updates->type.shape;
    s.indices = sw_iota(graph, (sw_type){SW_I64, sw_shape_reduced(shape, ~SW_AXIS(s.axis))});
    if (call->in[2])
        s.indices =
            sw_add(graph, s.indices, sw_reshape(graph, call->in[2], sw_shape_reduced(shape, ~SW_AXIS(0))));
    if (is_circular)
        s.indices = sw_onnx_with(graph, SW_OP_REM, s.indices, (double)s.data->type.shape.dims[s.axis]);
    return apply(call, s, &call->out[0]);
}

#define SCATTER_LIMITS                                                                                       \
    "Of several updates to one place, the last stays. `mul` compares each index with each place."

const sw_onnx_op sw_onnx_scatter_ops[] = {
    {"Scatter", lower_scatter_elements, 3, .attributes = "axis:int", .since = 9},
    {"ScatterElements", lower_scatter_elements, 3, .attributes = "axis:int reduction:string",
     .limits = SCATTER_LIMITS},
    {"ScatterND", lower_scatter_nd, 3, .lower_unknown = lower_masked_assignment,
     .attributes = "reduction:string", .limits = SCATTER_LIMITS},
    {"TensorScatter", lower_tensor_scatter, 2, 1, .attributes = "axis:int mode:string"},
    {0},
};
