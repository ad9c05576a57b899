#include "train/tryout.h"

#include "train/cluster.h"
#include "train/rehearsal.h"

#include <malloc.h>
#include <math.h>

// A rehearsal takes at least five steps, so a slow job goes without.
static const double longest_rehearsed_step = 5;

static void drop_attempt(sw_tryout *s) {
    sw_arena_destroy(s->attempt);
    s->attempt = NULL;
    s->setup->own = (sw_rank_plan){0};
    s->setup->replica = (sw_replica){0};
    s->setup->timed = false;
}

static void release(void *resource) {
    sw_tryout *s = resource;
    drop_attempt(s);
    sw_arena_destroy(s->hardware);
}

static bool is_ahead_of_time(const sw_tryout *s) {
    return s->purpose == SW_AHEAD_OF_TIME || (s->purpose == SW_TO_PREDICT && !s->measures);
}

static sw_status open_devices(sw_tryout *s, bool idle, const char **warning) {
    sw_job job = *s->setup->task.job;
    const int *recorded = s->setup->assignment.threads;
    job.devices.threads = job.devices.threads || !recorded ? job.devices.threads : recorded[s->rank];
    if (s->worker) {
        s->setup->compiled_earlier += s->worker->device->compiled_kernels;
        s->setup->tuned_earlier += s->worker->device->tuned_kernels;
    }
    sw_arena_destroy(s->hardware);
    s->hardware = sw_arena_create();
    s->worker = s->host = NULL;
    SW_TRY(sw_survey_node(s->arena, s->world, &job, idle, &s->survey, warning));
    return sw_agree(s->world, idle ? SW_OK
                                   : (is_ahead_of_time(s) ? sw_worker_create_ahead : sw_worker_create)(
                                         s->hardware, s->setup->task.job, &s->survey, &s->worker));
}

sw_status sw_begin_tryout(sw_arena *arena, const sw_group *world, sw_purpose purpose, sw_setup *setup,
                          sw_tryout **state) {
    sw_tryout *s = *state = SW_NEW(arena, sw_tryout, 1);
    *s = (sw_tryout){.arena = arena,
                     .world = world,
                     .rank = sw_group_rank(world),
                     .ranks = sw_group_size(world),
                     .purpose = purpose,
                     .setup = setup};
    sw_arena_defer(arena, release, s);
    int64_t unable = purpose == SW_AHEAD_OF_TIME || !sw_can_time_kernels(setup->task.job);
    SW_TRY(sw_all_max_i64(world, &unable, 1));
    s->measures = !unable;
    const char *warning = NULL;
    sw_status status = open_devices(s, false, &warning);
    sw_add_notice(arena, setup, warning);
    SW_TRY(status);
    // With GPUs, idle ranks keep what they have, lest a GPU change hands under the plan.
    int64_t sums[] = {s->survey.usable.count || setup->task.job->capability,
                      !setup->task.job->devices.threads};
    SW_TRY(sw_all_sum_i64(world, sums, SW_COUNT(sums)));
    s->cores_can_move = !sums[0] && sums[1];
    return sw_gather_cluster(arena, world, setup->task.job, &s->survey, &setup->cluster);
}

sw_status sw_measure_once(sw_tryout *s) {
    sw_cluster *cluster = &s->setup->cluster;
    if (!s->measures || cluster->measured)
        return SW_OK;
    return sw_measure_cluster(s->world, s->setup->task.job, &s->survey, s->worker, cluster);
}

// Not collective.
static sw_status plan_own_rank(sw_tryout *s, const sw_placement *placement) {
    sw_setup *setup = s->setup;
    const sw_rank_choice *choice = &placement->ranks[s->rank];
    SW_TRY(sw_plan_job(s->attempt, &setup->task, placement, &setup->plan));
    setup->worker = setup->host = choice->stage == SW_IDLE ? NULL : s->worker;
    if (!setup->worker)
        return SW_OK;
    if (s->worker->options.target.kind == SW_TARGET_GPU) {
        if (!s->host && sw_needs_host(placement, s->rank))
            SW_TRY(sw_worker_create_host(s->hardware, setup->task.job, &s->survey, is_ahead_of_time(s),
                                         &s->host));
        setup->host = s->host;
    }
    sw_compile_options device = s->worker->options, host = (setup->host ? setup->host : s->worker)->options;
    if (setup->task.job->fusion.dump_as_text && s->purpose == SW_TO_RUN && s->rank == 0) {
        setup->dump = sw_ir_dump_create(s->attempt);
        device.fusion.dump = host.fusion.dump = sw_ir_dump_sink(setup->dump);
    }
    return sw_plan_rank(s->attempt, &setup->task, &setup->plan, s->rank, &device, &host, &setup->own);
}

static sw_status share_cores(sw_tryout *s, const sw_placement *placement, bool hands_over) {
    bool moves = false;
    for (int rank = 0; hands_over && s->cores_can_move && rank < s->ranks; rank++)
        moves |= placement->ranks[rank].stage == SW_IDLE;
    if (!moves && !s->cores_have_moved)
        return SW_OK;
    sw_processor *own = &s->setup->cluster.ranks[s->rank].device;
    s->processor = s->cores_have_moved ? s->processor : *own;
    s->cores_have_moved = moves;
    const char *warning = NULL;
    SW_TRY(open_devices(s, moves && placement->ranks[s->rank].stage == SW_IDLE, &warning));
    *own = s->processor;
    if (s->worker && s->worker->options.target.threads != own->target.threads)
        *own = (sw_processor){s->worker->options.target, sw_typical_rates(&s->worker->options.target),
                              own->memory_bytes};
    return SW_OK;
}

sw_status sw_try_placement(sw_tryout *s, const sw_placement *placement, bool hands_over,
                           const sw_demand **demands) {
    drop_attempt(s);
    s->attempt = sw_arena_create();
    s->setup->dump = NULL;
    SW_TRY(share_cores(s, placement, hands_over));
    SW_TRY(sw_agree(s->world, plan_own_rank(s, placement)));
    malloc_trim(0); // the graphs are freed, but their pages would stay resident beside the activations
    sw_demand own = sw_demand_of(&s->setup->own), *all = SW_NEW(s->attempt, sw_demand, s->ranks);
    *demands = all;
    return sw_all_gather(s->world, &own, sizeof own, all);
}

sw_status sw_make_replica(const sw_tryout *s) {
    sw_setup *setup = s->setup;
    bool needed = setup->worker && !setup->replica.task;
    return sw_agree(s->world, needed ? sw_replica_create(s->attempt, &setup->task, &setup->own, setup->worker,
                                                         setup->host, &setup->replica)
                                     : SW_OK);
}

static sw_status gather_times(sw_tryout *s, const sw_prices *prices) {
    const sw_setup *setup = s->setup;
    size_t count = sw_count_times(&setup->plan);
    const double *own = setup->worker
                            ? sw_list_times(s->attempt, &setup->own, &setup->cluster.ranks[s->rank], prices)
                            : SW_NEW(s->attempt, double, count);
    s->times = SW_NEW(s->attempt, double, (size_t)s->ranks *count);
    SW_TRY(sw_all_gather(s->world, own, count * sizeof(double), s->times));
    const double **by_rank = SW_NEW(s->attempt, const double *, s->ranks);
    for (int rank = 0; rank < s->ranks; rank++)
        by_rank[rank] = s->times + count * (size_t)rank;
    return sw_agree(
        s->world, sw_forecast_step(s->attempt, &setup->plan, &setup->cluster, by_rank, &s->setup->forecast));
}

sw_status sw_forecast_tryout(sw_tryout *s, double seconds) {
    sw_setup *setup = s->setup;
    sw_prices prices = sw_price_actions(s->attempt, &setup->own, &setup->cluster.ranks[s->rank]);
    SW_TRY(gather_times(s, &prices));
    if (!s->measures || seconds == 0 || setup->forecast.seconds > longest_rehearsed_step)
        return SW_OK;
    SW_TRY(sw_make_replica(s));
    SW_TRY(sw_agree(s->world, setup->worker ? sw_rehearse(&setup->replica, seconds, &prices) : SW_OK));
    setup->timed = true;
    return gather_times(s, &prices);
}

bool sw_holds_placement(const sw_tryout *s, const sw_placement *placement) {
    const sw_plan *plan = &s->setup->plan;
    return s->attempt && sw_same_placement(placement, &plan->placement) &&
           (plan->workers == s->ranks || !s->cores_can_move || s->cores_have_moved);
}

static bool all_fit(const sw_tryout *s, const sw_demand *demands) {
    for (int rank = 0; rank < s->ranks; rank++)
        if (!sw_demand_fits(demands[rank], &s->setup->cluster.ranks[rank]))
            return false;
    return true;
}

// Takes `cause`. A demand leaves out what the driver, the libraries and other processes take.
static void pass_over(sw_tryout *s, sw_status cause) {
    sw_add_notice(s->arena, s->setup,
                  sw_arena_format(s->arena, "one of the plans could not be rehearsed, and is passed over: %s",
                                  sw_status_message(cause)));
    sw_status_free(cause);
    if (s->worker)
        s->worker->device->ran_out = false;
    drop_attempt(s);
}

sw_status sw_time_placement(sw_tryout *s, const sw_placement *placement, double seconds,
                            double *step_seconds) {
    const sw_demand *demands = NULL;
    *step_seconds = INFINITY;
    if (!sw_holds_placement(s, placement))
        SW_TRY(sw_try_placement(s, placement, true, &demands));
    if (demands && !all_fit(s, demands)) {
        drop_attempt(s);
        return SW_OK;
    }
    sw_status failure = s->setup->timed ? SW_OK : sw_forecast_tryout(s, seconds);
    if (failure) {
        pass_over(s, failure);
        return SW_OK;
    }
    *step_seconds = s->setup->forecast.seconds;
    return sw_all_max_f64(s->world, step_seconds, 1);
}
