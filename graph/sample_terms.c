// A value that sums over the batch is *partial*: the new graph has its terms, as f32 with the samples along a
// further first axis. A linear op on partial values works on their terms. Any other op needs their totals.
#include "graph/sample_terms.h"

#include "graph/build.h"
#include "graph/shard_flow.h"

#include <string.h>

typedef struct {
    const sw_model *model;
    int64_t samples;
    sw_batch_flow flow;
    sw_rewrite rewrite;
    // By old id.
    sw_node **terms; // of a partial value, else NULL
    bool *is_known;  // before the step, and at little cost
    sw_nodes totals; // their terms
} spreader;

static sw_shape with_samples(const spreader *s, sw_shape shape) {
    memmove(shape.dims + 1, shape.dims, (size_t)shape.rank++ * sizeof *shape.dims);
    shape.dims[0] = s->samples;
    return shape;
}

static bool is_known(const spreader *s, const sw_node *node) {
    if (sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_WEIGHT) {
        const sw_weight *weight = &s->model->weights.items[node->attrs->index];
        return !weight->trains && !weight->is_statistic;
    }
    if (sw_is(node, SW_OP_INPUT))
        return node->attrs->space == SW_SPACE_DATA;
    for (int i = 0; i < node->input_count; i++)
        if (!s->is_known[node->inputs[i]->id])
            return false;
    return sw_op_is_fusible(node->op) || node->op->op_class == SW_CLASS_VIEW ||
           node->op->op_class == SW_CLASS_LEAF;
}

static sw_node *terms_of_sum(const spreader *s, const sw_node *sum) {
    sw_graph *to = s->rewrite.to;
    const sw_node *operand = sum->inputs[0];
    sw_split split = s->flow.splits[operand->id];
    sw_node *x = sw_sum(to, sw_cast(to, s->rewrite.image[operand->id], SW_F32),
                        (sw_axes)sum->attrs->axes & ~SW_AXIS(split.axis));
    int64_t after = sw_row_major_strides(&sum->type.shape).dims[split.axis],
            before = sw_shape_size(&sum->type.shape) / after,
            outer = operand->type.shape.dims[split.axis] / (s->samples * split.inner);
    x = sw_reshape(to, x, SW_SHAPE(before, outer, s->samples, split.inner, after));
    x = sw_sum(to, x, (outer > 1 ? SW_AXIS(1) : 0) | (split.inner > 1 ? SW_AXIS(3) : 0));
    x = sw_transpose(to, sw_reshape(to, x, SW_SHAPE(before, s->samples, after)), SW_SHAPE(1, 0, 2));
    return sw_reshape(to, x, with_samples(s, sum->type.shape));
}

// Each sample takes an equal part of a value that is not partial.
static sw_node *terms_of(const spreader *s, const sw_node *node) {
    sw_graph *to = s->rewrite.to;
    if (s->terms[node->id])
        return s->terms[node->id];
    sw_node *part = sw_scale(to, sw_cast(to, s->rewrite.image[node->id], SW_F32), 1 / (double)s->samples);
    return sw_broadcast(to, part, with_samples(s, node->type.shape));
}

static bool has_whole_value(const spreader *s, const sw_node *node) {
    return !s->terms[node->id] || s->rewrite.image[node->id] ||
           (s->is_known[node->id] && sw_shape_size(&node->type.shape) == 1 &&
            s->totals.count < SW_MAX_TOTALS);
}

// For a node that has one. A partial one becomes a total, and no total may depend on another.
static sw_node *whole_value(spreader *s, const sw_node *node, const sw_node *reader) {
    sw_graph *to = s->rewrite.to;
    sw_node **image = &s->rewrite.image[node->id];
    s->is_known[reader->id] &= !s->terms[node->id];
    if (s->terms[node->id] && !*image) {
        sw_node *total = sw_input(to, SW_SPACE_STATE, s->totals.count, (sw_type){.dtype = SW_F32}, "total");
        SW_PUSH(to->arena, &s->totals, s->terms[node->id]);
        *image = sw_cast(to, sw_reshape(to, total, node->type.shape), node->type.dtype);
    }
    return *image;
}

// x times or over the whole value of the other operand.
static sw_node *scaled_terms(spreader *s, const sw_node *node, int x) {
    if (!s->terms[node->inputs[x]->id] || !has_whole_value(s, node->inputs[!x]))
        return NULL;
    return sw_binary(s->rewrite.to, node->op->code, s->terms[node->inputs[x]->id],
                     whole_value(s, node->inputs[!x], node));
}

static sw_node *joined_terms(const spreader *s, const sw_node *node) {
    sw_node **parts = SW_NEW(s->rewrite.to->arena, sw_node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        parts[i] = terms_of(s, node->inputs[i]);
    return sw_concat(s->rewrite.to, parts, node->input_count, (int)node->attrs->axis + 1);
}

// For a node with a partial operand. NULL unless it is linear in those.
static sw_node *linear_terms(spreader *s, const sw_node *node) {
    sw_graph *to = s->rewrite.to;
    sw_node *const *in = node->inputs;
    sw_node *first = s->terms[in[0]->id], *product = NULL;
    bool is_float = sw_dtype_is_float(node->type.dtype);
    if (sw_is_split(s->flow.splits[node->id]) || node->type.shape.rank == SW_MAX_RANK)
        return NULL;
    switch (node->op->code) {
    case SW_OP_RESHAPE:
        return sw_reshape(to, first, with_samples(s, node->type.shape));
    case SW_OP_BROADCAST:
        return sw_shape_equal(&node->type.shape, &in[0]->type.shape) ? first : NULL;
    case SW_OP_REDUCE_SUM:
        return sw_sum(to, first, (sw_axes)node->attrs->axes << 1);
    case SW_OP_CONCAT:
        return joined_terms(s, node);
    case SW_OP_CAST:
        return is_float ? first : NULL;
    case SW_OP_COPY:
    case SW_OP_DETACH:
    case SW_OP_NEG:
        return sw_unary(to, node->op->code, first);
    case SW_OP_ADD:
    case SW_OP_SUB:
        product = terms_of(s, in[0]);
        return sw_binary(to, node->op->code, product, terms_of(s, in[1]));
    case SW_OP_SELECT:
        product = terms_of(s, in[1]);
        return sw_select(to, s->rewrite.image[in[0]->id], product, terms_of(s, in[2]));
    case SW_OP_MUL:
        product = is_float ? scaled_terms(s, node, 0) : NULL;
        return product || !is_float ? product : scaled_terms(s, node, 1);
    case SW_OP_DIV:
        return is_float ? scaled_terms(s, node, 0) : NULL;
    default:
        return NULL;
    }
}

// False if the node needs a sum that is not known before the step.
static bool spread_node(spreader *s, const sw_node *node) {
    s->rewrite.to->origin = node->origin;
    s->is_known[node->id] = is_known(s, node);
    if (s->flow.sums_batch[node->id]) {
        s->terms[node->id] = node->type.shape.rank < SW_MAX_RANK ? terms_of_sum(s, node) : NULL;
        return s->terms[node->id];
    }
    bool reads_partial = false;
    for (int i = 0; i < node->input_count; i++)
        reads_partial |= s->terms[node->inputs[i]->id] != NULL;
    s->terms[node->id] = reads_partial ? linear_terms(s, node) : NULL;
    if (s->terms[node->id])
        return true;
    for (int i = 0; i < node->input_count; i++)
        if (!has_whole_value(s, node->inputs[i]) || !whole_value(s, node->inputs[i], node))
            return false;
    return sw_rewrite_copy(&s->rewrite, node);
}

sw_status sw_spread_over_samples(sw_graph *graph, const sw_model *model, int64_t samples, sw_graph **result) {
    *result = graph;
    if (samples == 1)
        return SW_OK;
    sw_graph_prune(graph);
    spreader s = {model, samples, .rewrite = sw_rewrite_begin(graph),
                  .terms = SW_NEW(graph->arena, sw_node *, graph->nodes.count),
                  .is_known = SW_NEW(graph->arena, bool, graph->nodes.count)};
    SW_TRY(sw_follow_batch_through_sums(graph->arena, graph, samples, &s.flow));
    bool spreads = !s.flow.mixer;
    for (int id = 0; spreads && id < graph->nodes.count; id++)
        spreads = spread_node(&s, graph->nodes.items[id]);
    if (!spreads)
        return sw_graph_take_error(s.rewrite.to);
    const sw_output *loss = &graph->outputs.items[0];
    if (s.terms[loss->node->id])
        s.rewrite.image[loss->node->id] = s.terms[loss->node->id];
    else if (!sw_is_split(s.flow.splits[loss->node->id]))
        return sw_error(SW_INVALID,
                        "output '%s' is no sum or mean over the samples, so it cannot be the loss",
                        loss->name);
    for (int i = 0; i < graph->outputs.count; i++)
        sw_graph_add_output_like(s.rewrite.to, &graph->outputs.items[i],
                                 s.rewrite.image[graph->outputs.items[i].node->id]);
    for (int i = 0; i < s.totals.count; i++)
        sw_graph_add_output(s.rewrite.to, "total", s.totals.items[i]);
    *result = s.rewrite.to;
    return sw_graph_take_error(s.rewrite.to);
}
