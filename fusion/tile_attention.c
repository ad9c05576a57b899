// Opens each attention op into the stages of one tiled kernel, and the gradients of one attention into
// one more. A mask that would take more memory than q is not stored: the softmax stage computes it.
#include "base/map.h"
#include "base/numbers.h"
#include "fusion/kernel_rules.h"
#include "fusion/pass.h"
#include "graph/attention.h"
#include "graph/build.h"

#include <math.h>

enum { MOST_MASK_OPS = 48 };

typedef struct {
    sw_arena *arena;
    sw_graph *graph;
    size_t affordable; // bytes
    sw_nodes originals, copies;
    int ops;
} mask_copier;

static bool is_worth_copying(const mask_copier *c, const sw_node *node) {
    bool computes = sw_is_cheap(node) || sw_is(node, SW_OP_GATHER);
    return computes && !node->stage && c->ops < MOST_MASK_OPS &&
           (size_t)sw_shape_size(&node->type.shape) * sizeof(float) > c->affordable;
}

static sw_node *copy_mask(mask_copier *c, sw_node *node) {
    for (int i = 0; i < c->originals.count; i++)
        if (c->originals.items[i] == node)
            return c->copies.items[i];
    bool is_view = node->op->op_class == SW_CLASS_VIEW, changed = !is_view;
    if (!is_view && !is_worth_copying(c, node))
        return node;
    c->ops += !is_view;
    sw_node draft = *node;
    draft.origin.role = c->graph->origin.role;
    draft.inputs = SW_NEW(c->arena, sw_node *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        bool is_table = sw_is(node, SW_OP_GATHER) && i == 0;
        draft.inputs[i] = is_table ? node->inputs[i] : copy_mask(c, node->inputs[i]);
        changed |= draft.inputs[i] != node->inputs[i];
    }
    sw_node *copy = changed ? sw_graph_add_like(c->graph, &draft, draft.inputs) : node;
    SW_PUSH(c->arena, &c->originals, node);
    SW_PUSH(c->arena, &c->copies, copy);
    return copy;
}

// The scores are the kernel's first product.
static void note_facts(sw_graph *graph, int facts, double scale, int first) {
    while (!sw_is(graph->nodes.items[first], SW_OP_MATMUL))
        first++;
    sw_attrs *attrs = sw_arena_copy(graph->arena, graph->nodes.items[first]->attrs, sizeof *attrs);
    attrs->index = facts;
    attrs->real = scale;
    graph->nodes.items[first]->attrs = attrs;
}

// However the model made or stored it, a mask that is only causal takes one comparison.
static void replace_causal_mask(sw_graph *graph, sw_node **operands) {
    sw_type scores = operands[SW_ATTENTION_BIAS]->type, grid = {SW_I32, scores.shape};
    int keys = scores.shape.rank - 1;
    sw_node *later =
        sw_binary(graph, SW_OP_LESS, sw_coordinate(graph, grid, keys - 1), sw_coordinate(graph, grid, keys));
    operands[SW_ATTENTION_FALLBACK] = sw_fill(graph, scores, -INFINITY);
    operands[SW_ATTENTION_BIAS] =
        sw_select(graph, later, operands[SW_ATTENTION_FALLBACK], sw_fill(graph, scores, 0));
    operands[SW_ATTENTION_KEEP] = sw_fill_integer(graph, (sw_type){SW_BOOL, scores.shape}, 1);
}

static sw_node **build_kernel(const sw_pass_context *context, sw_graph *graph, sw_node draft, int kernel) {
    sw_arena *scratch = context->scratch;
    const sw_shape *q = &draft.inputs[SW_ATTENTION_Q]->type.shape;
    mask_copier copier = {scratch, graph, (size_t)sw_shape_size(q) * sizeof(float), {0}, {0}, 0};
    double scale = 0;
    int first_mask = graph->nodes.count, facts = sw_find_attention_facts(&draft, &scale);
    if (facts == (SW_CAUSAL_ATTENTION | SW_PLAIN_ATTENTION))
        replace_causal_mask(graph, draft.inputs);
    else
        for (int i = SW_ATTENTION_SCALE; i < SW_ATTENTION_DY; i++)
            draft.inputs[i] = copy_mask(&copier, draft.inputs[i]);
    sw_node **results = SW_NEW(scratch, sw_node *, SW_ATTENTION_RESULTS);
    sw_build_attention(graph, &draft, kernel, first_mask, results);
    if (!graph->error)
        note_facts(graph, facts, scale, first_mask);
    return results;
}

// The gradients that share a kernel differ only in their index.
typedef struct {
    const sw_node *operands[SW_ATTENTION_DY + 1];
    double share;
    int64_t count, mode;
} sibling_key;

static sibling_key key_of(const sw_node *node) {
    sibling_key key = {.share = node->attrs->real, .count = node->attrs->count, .mode = node->attrs->mode};
    for (int i = 0; i < node->input_count; i++)
        key.operands[i] = node->inputs[i];
    return key;
}

sw_status sw_pass_tile_attention(const sw_pass_context *context, sw_graph **graph) {
    const sw_nodes *nodes = &(*graph)->nodes;
    int kernels = 0, found = 0;
    for (int id = 0; id < nodes->count; id++) {
        kernels = (int)sw_max(kernels, nodes->items[id]->kernel);
        found += sw_is_attention(nodes->items[id]);
    }
    if (!found)
        return SW_OK;
    sw_rewrite rewrite = sw_rewrite_begin(*graph);
    sw_map built = {0};
    for (int id = 0; id < nodes->count && !rewrite.to->error; id++) {
        const sw_node *node = nodes->items[id];
        if (!sw_is_attention(node)) {
            sw_rewrite_copy(&rewrite, node);
            continue;
        }
        sibling_key key = key_of(node);
        sw_node **results = sw_map_get(&built, &key, sizeof key);
        if (!results) {
            results = build_kernel(context, rewrite.to, sw_rewrite_peek(&rewrite, node), ++kernels);
            sw_map_put(context->scratch, &built, &key, sizeof key, results);
        }
        rewrite.image[id] = results[sw_is(node, SW_OP_ATTENTION) ? 0 : node->attrs->index];
    }
    return sw_rewrite_end(&rewrite, graph);
}
