#include "train/rank_plan.h"

#include "train/update.h"

#include <inttypes.h>

enum { NO_DEAL = -1 };

typedef struct {
    sw_arena *arena;
    const sw_task *task;
    sw_rank_plan *own;
    sw_compile_options device, host; // with no recompute: only training pieces keep anything for later
    sw_budget budget;
} planner;

// Evaluation adds up on the host, in double precision.
static bool accumulates(const sw_rank_plan *own, int deal, int piece) {
    return own->plan->deals.items[deal].training && piece > 0;
}

int sw_find_program(const sw_rank_plan *own, const sw_part_plan *part, int deal, int piece) {
    int64_t samples = sw_step_of(own, deal)->pieces.items[piece].share.count;
    for (int i = 0; i < part->programs.count; i++) {
        const sw_rank_program *program = &part->programs.items[i];
        if (program->deal == deal && program->samples == samples &&
            program->accumulates == accumulates(own, deal, piece))
            return i;
    }
    return -1;
}

// A rank with no samples follows one of its stage that has some: all of those send the same sums.
static sw_share piece_to_follow(const sw_rank_plan *own, int deal) {
    const sw_rank_choice *ranks = own->plan->placement.ranks;
    const sw_step *steps = own->plan->deals.items[deal].steps;
    int rank = 0;
    while (ranks[rank].stage != ranks[own->rank].stage || !steps[rank].pieces.items[0].share.count)
        rank++;
    return steps[rank].pieces.items[0].share;
}

static size_t take(size_t *used, size_t bytes) {
    size_t start = *used;
    *used += (size_t)sw_round_up((int64_t)bytes, SW_BUFFER_ALIGNMENT);
    return start;
}

static sw_slot_map map_slot(const planner *p, const sw_deal *deal, int64_t samples) {
    sw_rank_plan *own = p->own;
    sw_slot_map slot = {own->data_offsets, SW_NEW(p->arena, size_t, deal->handovers.count),
                        SW_NEW(p->arena, size_t, deal->handovers.count)};
    size_t used = own->data_bytes;
    for (int v = 0; v < deal->handovers.count; v++) {
        const sw_handover *handover = &deal->handovers.items[v];
        bool sends = sw_runs_any_of(own->plan, own->rank, SW_STAGE(handover->from));
        if (!sends && !sw_runs_any_of(own->plan, own->rank, SW_STAGE(handover->to)))
            continue;
        size_t bytes = sw_piece_bytes(deal, handover, samples);
        slot.values[v] = sends && handover->first != v ? slot.values[handover->first] : take(&used, bytes);
        slot.gradients[v] = take(&used, handover->has_gradient ? bytes : 0);
    }
    own->slot_bytes = (size_t)sw_max((int64_t)own->slot_bytes, (int64_t)used);
    return slot;
}

// A rank with no samples has no slot to speak of, but the program that it follows must be made with values
// that lie apart.
static sw_slot_map imaginary_slot(sw_arena *arena, int inputs, int handovers) {
    const size_t apart = (size_t)1 << 44;
    size_t *offsets = SW_NEW(arena, size_t, inputs + 2 * handovers);
    for (int i = 0; i < inputs + 2 * handovers; i++)
        offsets[i] = (size_t)i * apart;
    return (sw_slot_map){offsets, offsets + inputs, offsets + inputs + handovers};
}

// An internal output may lie elsewhere than it was bound.
static void follow_outputs(const sw_deal *deal, const sw_batch_graph *graph, sw_rank_program *program) {
    const sw_address *outputs = program->compiled.program->outputs;
    for (int v = 0; outputs && v < deal->handovers.count; v++) {
        if (graph->value_outputs[v] >= 0)
            program->slot.values[v] = outputs[graph->value_outputs[v]].offset;
        if (graph->gradient_outputs[v] >= 0)
            program->slot.gradients[v] = outputs[graph->gradient_outputs[v]].offset;
    }
}

static bool sums_gradients(const sw_part_plan *part) {
    for (int i = 0; i < part->layout->segments.count; i++)
        if (part->layout->segments.items[i].ranks > 1)
            return true;
    return part->host_update;
}

static const char *graph_name(const planner *p, const sw_part_plan *part, const sw_rank_program *program) {
    const sw_deal *deal = &p->own->plan->deals.items[program->deal];
    return sw_arena_format(p->arena, "%s%s_%" PRId64 "_of_%" PRId64 "%s",
                           part == &p->own->parts[SW_HOST_PART] ? "host_" : "",
                           deal->training ? "train" : "evaluate", program->samples, deal->samples,
                           program->accumulates ? "_accumulating" : "");
}

static sw_status compile_piece(planner *p, sw_arena *scratch, const sw_part_plan *part, int piece,
                               sw_rank_program *program) {
    const sw_rank_plan *own = p->own;
    const sw_deal *deal = &own->plan->deals.items[program->deal];
    const sw_step *step = sw_step_of(own, program->deal);
    sw_share share = program->samples ? step->pieces.items[piece].share : piece_to_follow(own, program->deal);
    sw_batch_request request = {
        own->plan,     program->deal, part->part, share, step->pieces.count > 1, sums_gradients(part),
        program->slot, part->layout};
    if (!program->samples)
        request.slot = imaginary_slot(scratch, p->task->model->inputs.count + 1, deal->handovers.count);
    sw_compile_options options = part->on_host ? p->host : p->device;
    options.fusion.dump.graph_name = graph_name(p, part, program);
    sw_batch_graph graph;
    SW_TRY(sw_build_batch_graph(scratch, p->task, &options, &request, &graph));
    if (program->accumulates)
        SW_TRY(sw_bind_accumulating(&graph.bound));
    graph.bound.idle = !program->samples;
    bool has_budget = deal->training && program->samples && part == &own->parts[SW_MAIN_PART];
    SW_TRY(has_budget ? sw_compile_within(p->arena, &graph.bound, &options, &p->budget, &program->compiled)
                      : sw_compile(p->arena, &graph.bound, &options, &program->compiled));
    if (program->samples)
        follow_outputs(deal, &graph, program);
    return SW_OK;
}

// The host's part shares the main part's map, and so reads its gradients where they lie.
static sw_status add_piece_program(planner *p, sw_part_plan *part, int deal, int piece) {
    const sw_rank_plan *own = p->own;
    const sw_part_plan *main_part = &own->parts[SW_MAIN_PART];
    const sw_deal *dealt = &own->plan->deals.items[deal];
    sw_rank_program program = {deal, sw_step_of(own, deal)->pieces.items[piece].share.count,
                               .accumulates = accumulates(own, deal, piece)};
    program.slot = part == main_part
                       ? map_slot(p, dealt, program.samples)
                       : main_part->programs.items[sw_find_program(own, main_part, deal, piece)].slot;
    sw_arena *scratch = sw_arena_create();
    sw_status status = compile_piece(p, scratch, part, piece, &program);
    sw_arena_destroy(scratch);
    if (status)
        return sw_deal_context(p->task, dealt, status);
    SW_PUSH(p->arena, &part->programs, program);
    part->stash_bytes =
        (size_t)sw_max((int64_t)part->stash_bytes, (int64_t)program.compiled.program->stash_bytes);
    return SW_OK;
}

static int largest_piece(const sw_step *step) {
    int largest = 0;
    for (int piece = 1; piece < step->pieces.count; piece++)
        largest =
            step->pieces.items[piece].share.count > step->pieces.items[largest].share.count ? piece : largest;
    return largest;
}

static int64_t most_samples(const sw_rank_plan *own, int deal) {
    const sw_step *step = sw_step_of(own, deal);
    return step->pieces.items[largest_piece(step)].share.count;
}

static sw_status add_piece_programs(planner *p, sw_part_plan *part, int deal) {
    const sw_step *step = sw_step_of(p->own, deal);
    for (int i = 0, largest = largest_piece(step); i < step->pieces.count; i++) {
        int piece = (largest + i) % step->pieces.count;
        if (sw_find_program(p->own, part, deal, piece) < 0)
            SW_TRY(add_piece_program(p, part, deal, piece));
    }
    for (int i = 0; deal == 0 && i < part->programs.count; i++)
        for (int piece = 0; piece < step->pieces.count; piece++)
            part->programs.items[i].runs += sw_find_program(p->own, part, deal, piece) == i;
    return SW_OK;
}

static sw_status add_closing_program(planner *p, sw_part_plan *part, const char *name, sw_bound_graph bound,
                                     int *position) {
    sw_rank_program program = {.deal = NO_DEAL, .runs = 1};
    sw_compile_options options = part->on_host || part->host_update ? p->host : p->device;
    options.fusion.dump.graph_name =
        part == &p->own->parts[SW_HOST_PART] ? sw_arena_format(p->arena, "host_%s", name) : name;
    SW_TRY(sw_compile(p->arena, &bound, &options, &program.compiled));
    *position = part->programs.count;
    SW_PUSH(p->arena, &part->programs, program);
    return SW_OK;
}

static sw_status add_closing_programs(planner *p, sw_arena *scratch, sw_part_plan *part) {
    const sw_job_optimizer *optimizer = &p->task->job->optimizer;
    const int *updated = p->own->plan->placement.shards_optimizer ? part->positions : NULL;
    part->moment_bytes = sw_moment_bytes(optimizer, part->layout, updated);
    SW_TRY(add_closing_program(p, part, "norm", sw_norm_graph(scratch, part->layout, part->positions),
                               &part->norm));
    return add_closing_program(p, part, "update",
                               sw_update_graph(scratch, optimizer, p->task->model, part->layout, updated),
                               &part->update);
}

// Nearly always a full batch. Rounding, or a graph that cannot be cut, may favour the short one.
static int deal_with_largest_piece(const sw_rank_plan *own) {
    int found = 0;
    for (int i = 1; i < own->plan->deals.count; i++)
        found =
            own->plan->deals.items[i].training && most_samples(own, i) > most_samples(own, found) ? i : found;
    return found;
}

// Each gradient must be whole and final when its product ends, and no weight may be read again to recompute.
static bool updates_early(const planner *p, const sw_layout *layout) {
    const sw_job *job = p->task->job;
    const sw_recompute_options *recompute = &p->budget.options;
    for (int deal = 0; deal < p->own->plan->deals.count; deal++)
        if (p->own->plan->deals.items[deal].training && sw_step_of(p->own, deal)->pieces.count > 1)
            return false;
    return layout->brisk && !p->own->has_gpu && job->optimizer.clip_norm == 0 && !job->in_session &&
           !p->budget.planned_bytes && !sw_has_budget(recompute) && !sw_has_threshold(recompute) &&
           sw_pass_verdict_of(SW_PASS_MATMUL_TAIL, &p->device.target, &p->device.fusion) == SW_PASS_RUNS;
}

static const sw_layout *with_early_updates(sw_arena *arena, const sw_layout *plain) {
    sw_layout *layout = sw_arena_copy(arena, plain, sizeof *plain);
    layout->early_count = plain->brisk < plain->trained.count
                              ? plain->starts[plain->trained.items[plain->brisk]]
                              : plain->gradient_count;
    return layout;
}

static sw_status plan_part(planner *p, sw_part_plan *part) {
    const sw_plan *plan = p->own->plan;
    part->layout = &plan->layouts[part->part];
    if (updates_early(p, part->layout))
        part->layout = with_early_updates(p->arena, part->layout);
    part->positions = SW_NEW(p->arena, int, part->layout->segments.count);
    for (int i = 0; i < part->layout->segments.count; i++)
        for (int rank = 0; rank < p->own->rank; rank++)
            part->positions[i] += sw_runs_any_of(plan, rank, part->layout->segments.items[i].parts);
    for (int i = 0, first = deal_with_largest_piece(p->own); i < plan->deals.count; i++)
        SW_TRY(add_piece_programs(p, part, (first + i) % plan->deals.count));
    sw_arena *scratch = sw_arena_create();
    sw_status status = add_closing_programs(p, scratch, part);
    sw_arena_destroy(scratch);
    return status;
}

// A slot has room for the data of any piece, of the inputs that the rank reads.
static void plan_slots(const planner *p) {
    sw_rank_plan *own = p->own;
    int inputs = p->task->model->inputs.count;
    int64_t samples = 0;
    for (int deal = 0; deal < own->plan->deals.count; deal++) {
        samples = sw_max(samples, most_samples(own, deal));
        own->slots = (int)sw_max(own->slots, sw_step_of(own, deal)->slots);
        own->stashes = (int)sw_max(
            own->stashes, own->plan->deals.items[deal].training ? sw_step_of(own, deal)->stashes : 1);
    }
    size_t *offsets = SW_NEW(p->arena, size_t, inputs + 1);
    for (int i = 0; i <= inputs; i++) {
        sw_type type = i < inputs ? sw_data_input_type(p->task->data, i, samples)
                                  : sw_data_target_type(p->task->data, samples);
        offsets[i] =
            take(&own->data_bytes,
                 sw_runs_any_of(own->plan, own->rank, own->plan->readers[i]) ? sw_type_bytes(&type) : 0);
    }
    own->data_offsets = offsets;
}

sw_status sw_plan_rank(sw_arena *arena, const sw_task *task, const sw_plan *plan, int rank,
                       const sw_compile_options *device, const sw_compile_options *host, sw_rank_plan *own) {
    const sw_rank_choice *choice = &plan->placement.ranks[rank];
    *own = (sw_rank_plan){plan, rank, device->target.kind == SW_TARGET_GPU,
                          .part_count = plan->placement.host_cut && choice->stage == 0 ? 2 : 1};
    own->parts[SW_MAIN_PART] = (sw_part_plan){sw_part_of_stage(plan, choice->stage),
                                              .host_update = own->has_gpu && choice->host_update};
    own->parts[SW_HOST_PART].on_host = own->has_gpu;
    planner p = {arena, task, own, *device, .host = *host};
    p.device.recompute = p.host.recompute = (sw_recompute_options){0};
    p.device.fusion.report = p.host.fusion.report = &own->fusion;
    plan_slots(&p);
    p.budget = (sw_budget){device->recompute, choice->budget_bytes, .stashes = own->stashes};
    for (int i = 0; i < own->part_count; i++)
        SW_TRY(plan_part(&p, &own->parts[i]));
    own->budget = p.budget.outcome;
    return SW_OK;
}

static void add_programs(const sw_part_plan *part, bool of_host, sw_memory_need *need, size_t *arena_bytes) {
    for (const sw_rank_program *planned = part->programs.items;
         planned < part->programs.items + part->programs.count; planned++) {
        if (sw_runs_on_host(part, (int)(planned - part->programs.items)) != of_host)
            continue;
        need->state_bytes += planned->compiled.program->constant_bytes;
        *arena_bytes = (size_t)sw_max((int64_t)*arena_bytes, (int64_t)planned->compiled.program->arena_bytes);
    }
}

static void add_regions(const sw_rank_plan *own, const sw_part_plan *part, bool of_host,
                        sw_memory_need *need) {
    const sw_layout *layout = part->layout;
    size_t always = sw_gradient_bytes(layout) + sizeof(sw_scalars) + sw_sums_bytes(layout);
    if (part->on_host == of_host) {
        need->state_bytes += always + (size_t)layout->weight_count * sizeof(float) +
                             (part->host_update ? 0 : part->moment_bytes);
        need->batch_bytes += (size_t)own->stashes * part->stash_bytes;
    } else if (part->host_update) {
        need->state_bytes += always + (size_t)layout->moving_count * sizeof(float) + part->moment_bytes;
    }
}

// A GPU's data also has an inbox: see train/feeder.h.
sw_memory_need sw_memory_need_of(const sw_rank_plan *own, bool of_host) {
    sw_memory_need need = {0};
    size_t arena_bytes = 0;
    for (int i = 0; i < own->part_count; i++) {
        add_programs(&own->parts[i], of_host, &need, &arena_bytes);
        add_regions(own, &own->parts[i], of_host, &need);
    }
    bool has_slots = own->part_count && (!of_host || (own->has_gpu && own->part_count > 1));
    need.batch_bytes += arena_bytes + (has_slots ? (size_t)own->slots * own->slot_bytes : 0);
    need.batch_bytes += own->has_gpu && !of_host ? own->data_bytes : 0;
    return need;
}
