#include "train/plan.h"

#include "graph/shard_flow.h"

#include <inttypes.h>

typedef struct {
    sw_arena *arena;
    sw_arena *scratch; // for graphs
    const sw_task *task;
    sw_plan *plan;
    sw_ints trained;
    sw_stages *holders, *readers;
    int brisk; // of the trained weights
} planner;

int64_t sw_samples_of(const sw_plan *plan, int rank) {
    const sw_step *step = &plan->deals.items[0].steps[rank];
    int64_t samples = 0;
    for (int i = 0; i < step->pieces.count; i++)
        samples += step->pieces.items[i].share.count;
    return samples;
}

bool sw_runs_any_of(const sw_plan *plan, int rank, sw_stages parts) {
    int stage = plan->placement.ranks[rank].stage;
    return stage != SW_IDLE && parts & (SW_STAGE(sw_part_of_stage(plan, stage)) | (stage == 0));
}

int sw_first_rank_of(const sw_plan *plan, sw_stages parts) {
    int rank = 0;
    while (!sw_runs_any_of(plan, rank, parts))
        rank++;
    return rank;
}

int sw_find_deal(const sw_plan *plan, const sw_batch *batch) {
    for (int i = 0; i < plan->deals.count; i++)
        if (plan->deals.items[i].training != batch->for_eval && plan->deals.items[i].samples == batch->size)
            return i;
    return -1;
}

sw_status sw_deal_context(const sw_task *task, const sw_deal *deal, sw_status status) {
    if (!deal->training)
        return sw_context(status, "in an evaluation batch of %" PRId64, deal->samples);
    if (deal->samples == task->batch)
        return status;
    return sw_context(status, "in an epoch's last batch of %" PRId64 " (data.drop_last=true leaves it out)",
                      deal->samples);
}

sw_status sw_find_obstacles(const sw_graph *graph, int64_t samples, sw_obstacles *found) {
    *found = (sw_obstacles){0};
    for (int id = graph->nodes.count - 1; id >= 0; id--)
        if (sw_is_statistic(graph->nodes.items[id]) && !graph->nodes.items[id]->attrs->mode)
            found->statistic = graph->nodes.items[id];
    return sw_find_sample_mixer(graph, samples, &found->mixer);
}

static void note_readers(const planner *p, const sw_cut *cut) {
    for (int id = 0; id < cut->graph->nodes.count; id++) {
        const sw_node *node = cut->graph->nodes.items[id];
        int64_t space = node->attrs->space;
        if (!sw_is(node, SW_OP_INPUT) || (space != SW_SPACE_WEIGHT && space != SW_SPACE_DATA))
            continue;
        for (int part = 0; part < cut->stage_count; part++)
            (space == SW_SPACE_DATA ? p->readers : p->holders)[node->attrs->index] |=
                sw_stage_holds(cut, part, node) ? SW_STAGE(part) : 0;
    }
}

static const bool *find_gradients(const planner *p, const sw_cut *cut) {
    sw_node **weights = sw_weight_nodes(cut->graph, p->task->model);
    sw_nodes parameters = {0};
    for (int i = 0; i < p->trained.count; i++)
        if (weights[p->trained.items[i]])
            SW_PUSH(p->scratch, &parameters, weights[p->trained.items[i]]);
    return sw_find_cut_gradients(cut, parameters.items, parameters.count);
}

static sw_status refuse_host_cut(const planner *p, const char *what) {
    return sw_error(
        SW_INVALID,
        "%s: the nodes before source %d cannot run on the host, since %s; set parallel.host_tables=false",
        p->task->model->name, p->plan->placement.host_cut, what);
}

// What the host's part hands over stays within each rank, so it is no crossing.
static sw_status list_handovers(const planner *p, const sw_cut *cut, sw_deal *deal,
                                sw_step_request *request) {
    const sw_plan *plan = p->plan;
    const bool *has_gradient = find_gradients(p, cut);
    sw_crossing *crossings = SW_NEW(p->scratch, sw_crossing, cut->values.count);
    int *handover_of = SW_NEW(p->arena, int, cut->values.count);
    for (int v = 0; v < cut->values.count; v++) {
        const sw_cut_value *value = &cut->values.items[v];
        sw_handover handover = {value->from, value->to, sw_type_bytes(&value->type),
                                deal->training && has_gradient[v], sw_first_cut_value(cut, v)};
        SW_PUSH(p->arena, &deal->handovers, handover);
        if (plan->placement.host_cut && value->from == 0 && value->to > 1)
            return refuse_host_cut(p, "a later stage reads their values");
        if (plan->placement.host_cut && value->from == 0)
            continue;
        handover_of[request->crossing_count] = v;
        crossings[request->crossing_count++] =
            (sw_crossing){sw_stage_of_part(plan, value->from), sw_stage_of_part(plan, value->to),
                          handover.bytes, handover.has_gradient};
    }
    deal->handover_of = handover_of;
    request->crossings = crossings;
    return SW_OK;
}

static bool is_taken_whole(const sw_plan *plan) {
    return plan->workers == 1 && plan->part_count == 1 &&
           plan->placement.ranks[sw_first_rank_of(plan, 1)].micro_batches == 1;
}

// Each size is judged by its own graph, since an extent that equals the batch's proves nothing about another.
static sw_status cut_batch(const planner *p, sw_deal *deal, sw_step_request *request) {
    sw_forward forward;
    sw_obstacles found;
    sw_cut cut;
    SW_TRY(sw_task_graph(p->scratch, p->task, deal->samples, deal->training, &forward));
    SW_TRY(sw_find_obstacles(forward.graph, deal->samples, &found));
    request->mixes = found.mixer;
    request->statistics = found.statistic;
    if (p->plan->part_count == 1)
        return SW_OK;
    SW_TRY(sw_cut_graph(forward.graph, deal->samples, p->plan->cuts, p->plan->part_count, &cut));
    note_readers(p, &cut);
    return list_handovers(p, &cut, deal, request);
}

static sw_status add_deal(const planner *p, const sw_batch *batch) {
    sw_plan *plan = p->plan;
    if (sw_find_deal(plan, batch) >= 0)
        return SW_OK;
    for (int input = 0; plan->part_count == 1 && input <= p->task->model->inputs.count; input++)
        p->readers[input] = SW_STAGE(0);
    sw_deal deal = {!batch->for_eval, .samples = batch->size};
    sw_step_request request = {&plan->placement, batch->size, .training = deal.training};
    if (!is_taken_whole(plan))
        SW_TRY(sw_deal_context(p->task, &deal, cut_batch(p, &deal, &request)));
    deal.steps = sw_plan_steps(p->arena, &request);
    SW_PUSH(p->arena, &plan->deals, deal);
    return SW_OK;
}

// Only an epoch's last batch, for training or for evaluation, differs in size from its first.
static sw_status add_deals(const planner *p) {
    const sw_data *data = p->task->data;
    int64_t last_step = sw_min(sw_data_steps_per_epoch(data), sw_data_total_steps(data)) - 1;
    sw_batch batches[4] = {sw_data_train_batch(data, 0), sw_data_train_batch(data, last_step)};
    int count = 2;
    if (sw_data_eval_samples(data)) {
        batches[count++] = sw_data_eval_batch(data, 0);
        batches[count++] = sw_data_eval_batch(data, sw_data_eval_batches(data) - 1);
    }
    for (int i = 0; i < count; i++)
        SW_TRY(add_deal(p, &batches[i]));
    return SW_OK;
}

// Every stage moves all the running statistics, which are small. The last keeps what nobody reads, for
// saving.
static sw_status settle_holders(const planner *p) {
    const sw_plan *plan = p->plan;
    const sw_model *model = p->task->model;
    sw_stages last = SW_STAGE(plan->part_count - 1),
              stages = (last | (last - 1)) & ~(sw_stages)(plan->placement.host_cut ? 1 : 0);
    for (int weight = 0; weight < model->weights.count; weight++) {
        sw_stages *holders = &p->holders[weight];
        *holders |= model->weights.items[weight].is_statistic ? stages : *holders ? 0 : last;
        if (*holders & ~stages && *holders & stages &&
            (model->weights.items[weight].trains || model->weights.items[weight].is_statistic))
            return refuse_host_cut(p, sw_arena_format(p->scratch, "a later node reads '%s' too",
                                                      model->weights.items[weight].name));
    }
    return SW_OK;
}

static void add_circle(const planner *p, sw_segment segment) {
    __typeof__(p->plan->circles) *circles = &p->plan->circles;
    for (int i = 0; i < circles->count; i++)
        if (circles->items[i].parts == segment.parts)
            return;
    SW_PUSH(p->arena, circles, segment);
    int place = circles->count - 1;
    for (; place > 0 && sw_segment_precedes(segment.parts, circles->items[place - 1].parts); place--)
        circles->items[place] = circles->items[place - 1];
    circles->items[place] = segment;
}

static void lay_out_parts(const planner *p, const sw_forward *forward) {
    sw_plan *plan = p->plan;
    int ranks[SW_MAX_STAGES + 1] = {0};
    for (int part = 0; part < plan->part_count; part++)
        for (int rank = 0; rank < plan->ranks; rank++)
            ranks[part] += sw_runs_any_of(plan, rank, SW_STAGE(part));
    sw_holdings holdings = {p->task->model, forward, p->trained, p->holders, ranks};
    sw_layout *layouts = SW_NEW(p->arena, sw_layout, plan->part_count);
    for (int part = 0; part < plan->part_count; part++) {
        layouts[part] = sw_lay_out_part(p->arena, &holdings, part);
        for (int i = 0; i < layouts[part].segments.count; i++)
            add_circle(p, layouts[part].segments.items[i]);
    }
    layouts[0].brisk = p->brisk;
    plan->layouts = layouts;
    for (int i = 0; i < p->trained.count; i++)
        plan->parameters += sw_shape_size(&p->task->model->weights.items[p->trained.items[i]].shape);
}

static sw_status make_plan(planner *p) {
    const sw_task *task = p->task;
    bool is_alone = p->plan->workers == 1 && p->plan->part_count == 1;
    sw_forward forward;
    SW_TRY(sw_task_graph(p->scratch, task, task->batch, true, &forward));
    SW_TRY(sw_find_trained(p->scratch, task->model, forward.graph, &p->trained, is_alone ? &p->brisk : NULL));
    SW_TRY(add_deals(p));
    SW_TRY(settle_holders(p));
    lay_out_parts(p, &forward);
    return SW_OK;
}

static planner begin_planning(sw_arena *arena, const sw_task *task, sw_plan *plan) {
    return (planner){arena,
                     sw_arena_create(),
                     task,
                     plan,
                     .holders = SW_NEW(arena, sw_stages, task->model->weights.count),
                     .readers = SW_NEW(arena, sw_stages, task->model->inputs.count + 1)};
}

sw_status sw_plan_job(sw_arena *arena, const sw_task *task, const sw_placement *placement, sw_plan *plan) {
    planner p = begin_planning(arena, task, plan);
    *plan = (sw_plan){*placement, placement->rank_count, .holders = p.holders, .readers = p.readers};
    for (int rank = 0; rank < plan->ranks; rank++)
        plan->workers += !sw_is_idle(plan, rank);
    plan->part_count = sw_part_of_stage(plan, placement->stage_count);
    for (int stage = 0; stage < placement->stage_count; stage++)
        plan->cuts[sw_part_of_stage(plan, stage)] = stage ? placement->cuts[stage] : placement->host_cut;
    sw_status status = make_plan(&p);
    sw_arena_destroy(p.scratch);
    return status;
}

static sw_status deal_again(planner *p, const sw_batch *batch) {
    const sw_plan *plan = p->plan;
    const sw_model *model = p->task->model;
    for (const sw_layout *layout = plan->layouts; layout < plan->layouts + plan->part_count; layout++)
        for (int i = 0; i < layout->trained.count; i++)
            SW_PUSH(p->scratch, &p->trained, layout->trained.items[i]);
    SW_TRY(add_deal(p, batch));
    for (int weight = 0; weight < model->weights.count; weight++)
        if (p->holders[weight] & ~plan->holders[weight])
            return sw_error(SW_INVALID,
                            "%s: for this batch another stage reads '%s' than for the one that was planned; "
                            "set parallel.strategy=data",
                            model->name, model->weights.items[weight].name);
    return sw_check_steps(&plan->placement, plan->deals.items[0].steps);
}

sw_status sw_plan_batch(sw_arena *arena, const sw_task *task, const sw_plan *first, const sw_batch *batch,
                        sw_plan *plan) {
    planner p = begin_planning(arena, task, plan);
    *plan = *first;
    plan->deals = (__typeof__(plan->deals)){0};
    plan->readers = p.readers;
    sw_status status = deal_again(&p, batch);
    sw_arena_destroy(p.scratch);
    return status;
}
