#include "train/layout.h"

#include "graph/autodiff.h"
#include "graph/ops.h"

enum {
    ALIGNMENT = SW_BUFFER_ALIGNMENT / sizeof(float),
    // Small enough that most of the sum overlaps the backward pass, and large enough to hide latency.
    BUCKET_FLOATS = (4 << 20) / sizeof(float),
    MOST_BUCKETS = 64, // or a large model on many ranks would have slices too small to repay a launch
};

static bool is_weight(const sw_node *node) {
    return sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_WEIGHT;
}

sw_node **sw_weight_nodes(const sw_graph *graph, const sw_model *model) {
    sw_node **nodes = SW_NEW(graph->arena, sw_node *, model->weights.count);
    for (int id = 0; id < graph->nodes.count; id++)
        if (is_weight(graph->nodes.items[id]))
            nodes[graph->nodes.items[id]->attrs->index] = graph->nodes.items[id];
    return nodes;
}

static sw_nodes parameters_by_first_use(const sw_graph *graph, const sw_model *model) {
    bool *seen = SW_NEW(graph->arena, bool, model->weights.count);
    sw_nodes parameters = {0};
    for (int id = 0; id < graph->nodes.count; id++) {
        const sw_node *user = graph->nodes.items[id];
        for (int i = 0; i < user->input_count; i++) {
            sw_node *node = user->inputs[i];
            if (!is_weight(node) || !model->weights.items[node->attrs->index].trains ||
                seen[node->attrs->index])
                continue;
            seen[node->attrs->index] = true;
            SW_PUSH(graph->arena, &parameters, node);
        }
    }
    return parameters;
}

// The update takes a launch for each stretch of one group, and a group often has every layer's bias and norm.
// Those are small, so they can wait together for the last bucket.
static int turn_of(const sw_weight *weight) {
    return weight->shape.rank <= 1 ? weight->group : 0;
}

static bool is_brisk(const sw_node *gradient) {
    enum { LEAST_SIZE = 64 << 10, LONGEST_SUM = 512 };
    const sw_node *product = sw_is(gradient, SW_OP_TRANSPOSE) ? gradient->inputs[0] : gradient;
    return sw_is(product, SW_OP_MATMUL) && product->type.shape.rank == 2 &&
           sw_shape_size(&product->type.shape) >= LEAST_SIZE &&
           product->inputs[0]->type.shape.dims[1] <= LONGEST_SUM;
}

sw_status sw_find_trained(sw_arena *arena, const sw_model *model, sw_graph *graph, sw_ints *trained,
                          int *brisk) {
    enum { BRISK_TURN = -1 };
    sw_nodes parameters = parameters_by_first_use(graph, model);
    sw_node **gradients = SW_NEW(graph->arena, sw_node *, parameters.count);
    SW_TRY(
        sw_differentiate(graph, graph->outputs.items[0].node, parameters.items, parameters.count, gradients));
    for (int turn = BRISK_TURN; turn <= SW_MAX_GROUPS; turn++) {
        for (int i = parameters.count - 1; i >= 0; i--) {
            int weight = (int)parameters.items[i]->attrs->index;
            if (gradients[i] &&
                turn ==
                    (brisk && is_brisk(gradients[i]) ? BRISK_TURN : turn_of(&model->weights.items[weight])))
                SW_PUSH(arena, trained, weight);
        }
        if (brisk && turn == BRISK_TURN)
            *brisk = trained->count;
    }
    if (trained->count)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "%s: the loss depends on no parameter, so there is nothing to train; export the model "
                    "with its weights as initializers and its raw predictions as the first output",
                    model->name);
}

// Takes room for a tensor from the end of an array.
static int64_t append(int64_t *end, const sw_shape *shape) {
    int64_t start = *end;
    *end += sw_round_up(sw_shape_size(shape), ALIGNMENT);
    return start;
}

// Equal slices let one compiled kernel update them all.
static void cut_buckets(sw_arena *arena, sw_layout *layout, int64_t start, sw_segment segment) {
    int64_t used = sw_max(layout->weight_count - start, 1);
    int64_t count = segment.ranks > 1 ? sw_min(sw_ceil_div(used, BUCKET_FLOATS), MOST_BUCKETS) : 1;
    int64_t size = sw_round_up(sw_ceil_div(used, count), (int64_t)ALIGNMENT * segment.ranks);
    segment.first_bucket = layout->buckets.count;
    segment.bucket_count = (int)count;
    SW_PUSH(arena, &layout->segments, segment);
    for (int64_t i = 0; i < count; i++)
        SW_PUSH(arena, &layout->buckets, (sw_span){start + i * size, size});
    layout->weight_count = layout->gradient_count = start + count * size;
}

static void add_segment(sw_arena *arena, const sw_holdings *h, sw_stages parts, sw_layout *layout) {
    int64_t start = layout->weight_count;
    for (int i = 0; i < h->trained.count; i++) {
        int weight = h->trained.items[i];
        if (h->holders[weight] != parts)
            continue;
        layout->starts[weight] = append(&layout->weight_count, &h->model->weights.items[weight].shape);
        SW_PUSH(arena, &layout->trained, weight);
    }
    sw_segment segment = {.parts = parts};
    for (; parts; parts &= parts - 1)
        segment.ranks += h->ranks[__builtin_ctzll(parts)];
    cut_buckets(arena, layout, start, segment);
}

// The first set of parts, of those with `part`, whose parameters are not yet placed. 0 if there is none.
static sw_stages next_segment(const sw_holdings *h, int part, const sw_layout *layout) {
    sw_stages next = 0;
    for (int i = 0; i < h->trained.count; i++) {
        sw_stages parts = h->holders[h->trained.items[i]];
        if (parts & SW_STAGE(part) && layout->starts[h->trained.items[i]] == SW_ABSENT &&
            (!next || sw_segment_precedes(parts, next)))
            next = parts;
    }
    return next;
}

static sw_layout empty_layout(sw_arena *arena, const sw_model *model) {
    sw_layout layout = {.starts = SW_NEW(arena, int64_t, model->weights.count)};
    for (int weight = 0; weight < model->weights.count; weight++)
        layout.starts[weight] = SW_ABSENT;
    return layout;
}

sw_layout sw_lay_out_weights(sw_arena *arena, const sw_model *model) {
    sw_layout layout = empty_layout(arena, model);
    for (int weight = 0; weight < model->weights.count; weight++)
        layout.starts[weight] = append(&layout.weight_count, &model->weights.items[weight].shape);
    return layout;
}

static void add_untrained(const sw_holdings *h, int part, bool statistics, sw_layout *layout) {
    for (int i = 0; i < h->model->weights.count; i++) {
        const sw_weight *weight = &h->model->weights.items[i];
        if (h->holders[i] & SW_STAGE(part) && layout->starts[i] == SW_ABSENT &&
            weight->is_statistic == statistics)
            layout->starts[i] = append(&layout->weight_count, &weight->shape);
    }
}

sw_layout sw_lay_out_part(sw_arena *arena, const sw_holdings *h, int part) {
    sw_layout layout = empty_layout(arena, h->model);
    for (sw_stages parts = next_segment(h, part, &layout); parts; parts = next_segment(h, part, &layout))
        add_segment(arena, h, parts, &layout);
    add_untrained(h, part, true, &layout);
    layout.moving_count = layout.weight_count;
    add_untrained(h, part, false, &layout);
    for (int i = 0; i < h->forward->updates.count; i++) {
        const sw_running_update *update = &h->forward->updates.items[i];
        int64_t start = append(&layout.statistic_count, &h->model->weights.items[update->weight].shape);
        SW_PUSH(arena, &layout.statistics, (sw_statistic){update->weight, update->momentum, start});
    }
    return layout;
}
