#include "train/batch_graph.h"

#include "graph/autodiff.h"
#include "graph/build.h"
#include "graph/precision.h"
#include "train/update.h"

// Weighted by the share, the shares' terms add up to the batch's statistic, or to the mean of local ones.
static sw_status bind_statistic(sw_bound_graph *bound, const sw_statistic *statistic, const sw_output *output,
                                sw_share share) {
    sw_node *node = output->node;
    double weight = (double)share.count / (double)share.total;
    if (sw_is(node, SW_OP_BATCH_VARIANCE)) {
        int64_t count = node->attrs->count;
        if (count < 2)
            return sw_error(SW_INVALID,
                            "batch norm '%s' sees 1 value a channel, and a variance needs 2 or more; "
                            "use a larger batch or fewer micro-batches, or set model.batch_norm=frozen",
                            node->origin.name ? node->origin.name : output->name);
        weight *= (double)count / (double)(count - 1);
    }
    bound->graph->origin = node->origin;
    sw_bind_output(bound, output->name, sw_statistic_address(statistic),
                   sw_scale(bound->graph, node, weight));
    return SW_OK;
}

// Among the data inputs, the values that come follow the target, and the gradients that come follow those.
typedef struct {
    const sw_task *task;
    const sw_batch_request *request;
    const sw_deal *deal;
    sw_batch_graph *result;
    sw_forward forward;
    const sw_output **outputs; // by the whole graph's: this part's, or NULL
    sw_node **sent;            // by handover
    int first_value, first_gradient;
    int whole_outputs;
} builder;

static sw_address in_slot(size_t offset) {
    return (sw_address){SW_REGION_SLOT, offset};
}

static const sw_address *list_data(sw_arena *arena, const builder *b) {
    const sw_slot_map *slot = &b->request->slot;
    sw_address *data = SW_NEW(arena, sw_address, b->first_gradient + b->deal->handovers.count);
    for (int i = 0; i < b->first_value; i++)
        data[i] = in_slot(slot->data[i]);
    for (int v = 0; v < b->deal->handovers.count; v++) {
        data[b->first_value + v] = in_slot(slot->values[v]);
        data[b->first_gradient + v] = in_slot(slot->gradients[v]);
    }
    return data;
}

// Takes the graph's outputs: those of the whole graph that are `held`, and then the values that it sends.
static void begin_binding(builder *b, sw_graph *graph, const bool *held) {
    const sw_plan *plan = b->request->plan;
    sw_bound_graph *bound = &b->result->bound;
    int count = b->whole_outputs, part = b->request->part;
    const sw_output *output = sw_bind_begin(bound, graph, b->request->layout);
    bound->data = list_data(graph->arena, b);
    for (size_t total = 0; total < SW_MAX_TOTALS; total++)
        SW_PUSH(graph->arena, &bound->state,
                (sw_address){SW_REGION_SCALARS, offsetof(sw_scalars, totals) + total * sizeof(float)});
    b->outputs = SW_NEW(graph->arena, const sw_output *, count);
    for (int i = 0; i < count; i++)
        b->outputs[i] = held[i] ? output++ : NULL;
    for (int v = 0; v < b->deal->handovers.count; v++) {
        const sw_handover *handover = &b->deal->handovers.items[v];
        b->result->value_outputs[v] = b->result->gradient_outputs[v] = -1;
        if (handover->from != part)
            continue;
        b->sent[v] = handover->first == v ? output++->node : b->sent[handover->first];
        b->result->value_outputs[v] =
            handover->first == v ? graph->outputs.count : b->result->value_outputs[handover->first];
        // The first stage's programs are made before the host's, and expect its values in their own places.
        if (handover->first == v)
            sw_bind_handover(bound, in_slot(b->request->slot.values[v]), b->sent[v],
                             part > 0 || !plan->placement.host_cut, b->deal->training);
    }
}

static sw_node *find_data(const sw_graph *graph, int index) {
    for (int id = 0; id < graph->nodes.count; id++) {
        sw_node *node = graph->nodes.items[id];
        if (sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_DATA && node->attrs->index == index)
            return node;
    }
    return NULL;
}

typedef SW_VEC(sw_seed) seeds;

static seeds list_seeds(const builder *b, sw_node *loss) {
    sw_graph *graph = b->result->bound.graph;
    seeds list = {0};
    if (loss)
        SW_PUSH(graph->arena, &list, (sw_seed){loss, NULL});
    for (int v = 0; v < b->deal->handovers.count; v++) {
        sw_node *value = b->sent[v];
        if (!value || !b->deal->handovers.items[v].has_gradient)
            continue;
        graph->origin = (sw_origin){value->origin.source, value->origin.name, SW_INPUT_GRADIENT};
        SW_PUSH(graph->arena, &list,
                (sw_seed){value, sw_input(graph, SW_SPACE_DATA, b->first_gradient + v, value->type,
                                          value->origin.name)});
    }
    return list;
}

// The part's parameters, and then the values that came and want their gradients.
static sw_nodes list_sources(const builder *b) {
    const sw_bound_graph *bound = &b->result->bound;
    sw_graph *graph = bound->graph;
    sw_node **weights = sw_weight_nodes(graph, b->task->model);
    sw_nodes sources = {0};
    for (int i = 0; i < bound->layout->trained.count; i++) {
        int index = bound->layout->trained.items[i];
        const sw_weight *weight = &b->task->model->weights.items[index];
        SW_PUSH(graph->arena, &sources,
                weights[index] ? weights[index]
                               : sw_input(graph, SW_SPACE_WEIGHT, index, (sw_type){SW_F32, weight->shape},
                                          weight->name));
    }
    for (int v = 0; v < b->deal->handovers.count; v++)
        if (b->deal->handovers.items[v].to == b->request->part && b->deal->handovers.items[v].has_gradient)
            SW_PUSH(graph->arena, &sources, find_data(graph, b->first_value + v));
    return sources;
}

// At some batch sizes a trained parameter may not reach the loss. Its gradient is then zero.
static sw_status bind_gradients(const builder *b, sw_node *loss) {
    sw_bound_graph *bound = &b->result->bound;
    sw_graph *graph = bound->graph;
    const sw_ints *trained = &bound->layout->trained;
    sw_nodes sources = list_sources(b);
    seeds list = list_seeds(b, loss);
    sw_node **gradients = SW_NEW(graph->arena, sw_node *, sources.count);
    SW_TRY(sw_differentiate_from(graph, list.items, list.count, sources.items, sources.count, gradients));
    for (int i = 0; i < sources.count; i++)
        gradients[i] = gradients[i] ? gradients[i] : sw_fill_like(graph, sources.items[i], 0);
    int early = bound->layout->early_count ? bound->layout->brisk : 0;
    for (int i = early; i < trained->count; i++)
        sw_bind_output(bound, b->task->model->weights.items[trained->items[i]].name,
                       sw_gradient_address(bound->layout, bound->layout->starts[trained->items[i]]),
                       gradients[i]);
    if (early)
        sw_bind_early_updates(bound, &b->task->job->optimizer, b->task->model, sources.items, gradients);
    gradients += trained->count;
    for (int v = 0; v < b->deal->handovers.count; v++) {
        if (b->deal->handovers.items[v].to != b->request->part || !b->deal->handovers.items[v].has_gradient)
            continue;
        b->result->gradient_outputs[v] = graph->outputs.count;
        sw_bind_handover(bound, in_slot(b->request->slot.gradients[v]), *gradients++, true, false);
    }
    return SW_OK;
}

static sw_status bind_training(const builder *b) {
    sw_bound_graph *bound = &b->result->bound;
    sw_graph *graph = bound->graph;
    sw_node *loss = b->outputs[0] ? sw_sum_all(graph, b->outputs[0]->node) : NULL;
    if (b->outputs[0]) {
        loss = sw_mul(graph, loss, SW_BIND_SCALAR(bound, loss_scale));
        SW_BIND_SUM(bound, loss, loss);
    }
    for (int i = 0; i < b->forward.updates.count; i++) {
        const sw_output *statistic = b->outputs[b->forward.updates.items[i].output];
        if (statistic)
            SW_TRY(bind_statistic(bound, &bound->layout->statistics.items[i], statistic, b->request->share));
    }
    bound->reduces = b->request->reduces;
    return bind_gradients(b, loss);
}

static void bind_evaluation(const builder *b) {
    sw_bound_graph *bound = &b->result->bound;
    if (b->outputs[0])
        SW_BIND_SUM(bound, loss, sw_sum_all(bound->graph, b->outputs[0]->node));
    if (b->whole_outputs > 1 && b->outputs[1])
        SW_BIND_SUM(bound, scores, sw_sum_all(bound->graph, b->outputs[1]->node));
}

// Sets `held`, by output of the whole graph.
static sw_status cut_out_part(const builder *b, bool *held, sw_graph **graph) {
    const sw_plan *plan = b->request->plan;
    const sw_graph *whole = *graph = b->forward.graph;
    for (int i = 0; i < whole->outputs.count; i++)
        held[i] = true;
    if (plan->part_count == 1)
        return SW_OK;
    sw_cut cut;
    SW_TRY(sw_cut_graph(whole, b->deal->samples, plan->cuts, plan->part_count, &cut));
    for (int i = 0; i < whole->outputs.count; i++)
        held[i] = cut.stage_of[whole->outputs.items[i].node->id] == b->request->part;
    return sw_stage_graph(&cut, b->request->part, b->first_value, graph);
}

sw_status sw_build_batch_graph(sw_arena *arena, const sw_task *task, const sw_compile_options *options,
                               const sw_batch_request *request, sw_batch_graph *result) {
    const sw_deal *deal = &request->plan->deals.items[request->deal];
    int handovers = deal->handovers.count, first_value = task->model->inputs.count + 1;
    *result = (sw_batch_graph){.value_outputs = SW_NEW(arena, int, handovers),
                               .gradient_outputs = SW_NEW(arena, int, handovers)};
    builder b = {task,
                 request,
                 deal,
                 result,
                 .sent = SW_NEW(arena, sw_node *, handovers),
                 first_value,
                 first_value + handovers,
                 0};
    SW_TRY(sw_task_graph(arena, task, deal->samples, deal->training, &b.forward));
    bool *held = SW_NEW(arena, bool, b.forward.graph->outputs.count);
    b.whole_outputs = b.forward.graph->outputs.count;
    sw_graph *graph = NULL;
    SW_TRY(cut_out_part(&b, held, &graph));
    if (request->share.count < deal->samples)
        SW_TRY((request->anywhere ? sw_shard_anywhere : sw_shard)(graph, request->share, &graph));
    SW_TRY(sw_compile_begin(options, &graph));
    begin_binding(&b, graph, held);
    graph->origin = (sw_origin){.name = "loss"};
    if (deal->training)
        SW_TRY(bind_training(&b));
    else
        bind_evaluation(&b);
    SW_TRY(sw_graph_take_error(graph));
    sw_graph_prune(graph);
    if (task->job->train.precision == SW_PRECISION_BF16)
        return sw_narrow_products(graph, SW_BF16, &result->bound.graph);
    return SW_OK;
}
