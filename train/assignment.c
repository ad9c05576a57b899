#include "train/assignment.h"

#include "train/batch_graph.h"
#include "train/pins.h"
#include "train/update.h"

static sw_status fuse_samples(const void *context, sw_arena *arena, const sw_target *target, int64_t samples,
                              const sw_graph **fused) {
    const sw_assignment *assignment = context;
    const sw_task *task = assignment->task;
    sw_compile_options options = sw_compile_options_for(task->job, target);
    sw_batch_request request = {&assignment->alone, .share = {.total = task->batch, .count = samples},
                                .slot.data = SW_NEW(arena, size_t, task->model->inputs.count + 1),
                                .layout = assignment->alone.layouts};
    sw_batch_graph graph;
    SW_TRY(sw_build_batch_graph(arena, task, &options, &request, &graph));
    return sw_fuse_bound(&graph.bound, &options, fused);
}

static const char *name_of(const sw_node *node) {
    return node->origin.name ? node->origin.name : "unnamed";
}

static int64_t pinned_micro_batches(const sw_assignment *assignment) {
    int64_t most = assignment->pins.micro_batches;
    for (int rank = 0; assignment->replay && rank < assignment->replay->rank_count; rank++)
        most = sw_max(most, assignment->replay->ranks[rank].micro_batches);
    return most;
}

static sw_status check_micro_batches(const sw_assignment *assignment, const sw_node *statistic) {
    const char *key = assignment->replay ? "parallel.plan" : "parallel.micro_batches";
    const sw_task *task = assignment->task;
    if (pinned_micro_batches(assignment) <= 1)
        return SW_OK;
    if (assignment->mixing)
        return sw_job_error(task->job, key, "%s; set parallel.micro_batches=1", assignment->mixing);
    if (statistic)
        return sw_job_error(task->job, key,
                            "batch norm '%s' of %s uses the whole batch's statistics, so micro-batches would "
                            "change the answer; set model.batch_norm=local for each micro-batch's own, "
                            "model.batch_norm=frozen for the running ones, or parallel.micro_batches=1",
                            name_of(statistic), task->model->name);
    return SW_OK;
}

// Shares that give one rank everything split nothing.
static sw_status check_splitting(const sw_assignment *assignment, int ranks) {
    const sw_pins *pins = &assignment->pins;
    int sharers = 0;
    for (int rank = 0; rank < ranks; rank++)
        sharers += !pins->shares || pins->shares[rank] > 0;
    if (!assignment->mixing || !pins->uses_every_rank || pins->most_stages != 1 || sharers == 1)
        return SW_OK;
    const char *pin = pins->shares ? "parallel.shares" : "parallel.strategy";
    return sw_job_error(assignment->task->job, pin, "%s; set %s=auto, or train on one rank",
                        assignment->mixing, pin);
}

static sw_status read_choices(sw_arena *arena, int ranks, sw_assignment *assignment) {
    const sw_job *job = assignment->task->job;
    if (!job->parallel.plan)
        return sw_read_pins(arena, job, assignment->workload.forward, ranks, &assignment->pins);
    sw_placement *replay = SW_NEW(arena, sw_placement, 1);
    assignment->replay = replay;
    return sw_read_placement(arena, job, assignment->workload.forward, ranks, replay, &assignment->threads);
}

sw_status sw_read_assignment(sw_arena *arena, const sw_task *task, int ranks, sw_assignment *assignment) {
    sw_forward forward;
    sw_obstacles found = {0};
    SW_TRY(sw_task_graph(arena, task, task->batch, true, &forward));
    SW_TRY(sw_find_obstacles(forward.graph, task->batch, &found));
    *assignment = (sw_assignment){task, .workload = {task->model, forward.graph, task->batch, found.mixer,
                                                     found.statistic, sw_count_moments(&task->job->optimizer),
                                                     fuse_samples, assignment}};
    if (found.mixer && sw_is(found.mixer, SW_OP_CUSTOM))
        assignment->mixing =
            sw_arena_format(arena,
                            "node '%s' of %s counts as mixing samples, since model.custom_ops.%s.batched "
                            "does not list each input that holds some",
                            name_of(found.mixer), task->model->name, found.mixer->attrs->custom->op->name);
    else if (found.mixer)
        assignment->mixing = sw_arena_format(
            arena, "node '%s' (%s) of %s mixes samples, so splitting the batch would change the answer",
            name_of(found.mixer), found.mixer->op->name, task->model->name);
    SW_TRY(read_choices(arena, ranks, assignment));
    SW_TRY(check_micro_batches(assignment, found.statistic));
    SW_TRY(check_splitting(assignment, ranks));
    sw_rank_choice *only = SW_NEW(arena, sw_rank_choice, 1);
    *only = (sw_rank_choice){.share = 1, .micro_batches = 1};
    return sw_plan_job(arena, task, &(sw_placement){1, only, .stage_count = 1}, &assignment->alone);
}
