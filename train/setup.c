// Setting up goes in stages. Ranks agree on each stage's outcome, so all go on or all return, and nearly
// every function here is collective. Rank 0 chooses, and all ranks compile and time its choice.
#include "train/setup.h"

#include "train/advice.h"
#include "train/digest.h"
#include "train/tryout.h"

#include <malloc.h>
#include <math.h>
#include <string.h>

static const double rehearsal_seconds = 0.2, prediction_seconds = 1;

sw_status sw_check_same_job(sw_arena *arena, const sw_group *world, const sw_job *job) {
    int ranks = sw_group_size(world);
    uint64_t digest = 0, *digests = SW_NEW(arena, uint64_t, ranks);
    SW_TRY(sw_agree(world, sw_job_digest(job, &digest)));
    SW_TRY(sw_all_gather(world, &digest, sizeof digest, digests));
    for (int rank = 1; rank < ranks; rank++)
        if (digests[rank] != digests[0])
            return sw_error(
                SW_INVALID,
                "rank %d has another job than rank 0, and only devices.* may differ between ranks; "
                "give every rank the same job file and overrides",
                rank);
    return SW_OK;
}

static sw_status read_job(sw_arena *arena, const sw_group *world, const sw_job *job, sw_setup *setup) {
    SW_TRY(sw_task_open(arena, job, &setup->task));
    SW_TRY(sw_read_assignment(arena, &setup->task, sw_group_size(world), &setup->assignment));
    return sw_data_check(setup->task.data, sw_group_rank(world), sw_group_size(world));
}

static sw_status share_choice(const sw_tryout *s, sw_placement *placement) {
    size_t bytes = (size_t)s->ranks * sizeof(sw_rank_choice);
    sw_rank_choice *ranks = SW_NEW(s->arena, sw_rank_choice, s->ranks);
    if (s->rank == 0) {
        *placement = s->setup->chooser.candidates.items[0].placement;
        memcpy(ranks, placement->ranks, bytes);
    }
    SW_TRY(sw_group_broadcast(s->world, 0, placement, sizeof *placement));
    placement->ranks = ranks;
    return sw_group_broadcast(s->world, 0, ranks, bytes);
}

// With local batch norm the pieces are a part of the answer, so nothing that varies may choose them.
static bool heeds_timings(const sw_tryout *s) {
    return s->setup->task.job->model.batch_norm != SW_NORM_LOCAL;
}

static sw_status search(sw_tryout *s, sw_placement *placement) {
    if (heeds_timings(s))
        SW_TRY(sw_measure_once(s));
    SW_TRY(sw_share_verdict(s->world, s->rank == 0 ? sw_choose_by_search(&s->setup->chooser) : SW_OK));
    return share_choice(s, placement);
}

// Starts from `placement`, and searches again for as long as the compiled programs outgrow the estimates.
static sw_status settle(sw_tryout *s, sw_placement *placement, bool *searched) {
    for (;;) {
        const sw_demand *demands = NULL;
        bool fits = false;
        SW_TRY(sw_try_placement(s, placement, false, &demands));
        SW_TRY(sw_share_verdict(s->world,
                                s->rank == 0 ? sw_check_fit(&s->setup->chooser, demands, &fits) : SW_OK));
        SW_TRY(sw_group_broadcast(s->world, 0, &fits, sizeof fits));
        if (fits)
            return SW_OK;
        *searched = true;
        SW_TRY(search(s, placement));
    }
}

// Rank 0's present choice against `best`. Of equals, the newer wins.
static sw_status challenge(sw_tryout *s, const sw_candidates *earlier, sw_placement *best,
                           double *best_seconds) {
    sw_placement rival;
    double seconds = *best_seconds;
    SW_TRY(share_choice(s, &rival));
    if (!sw_same_placement(&rival, best))
        SW_TRY(sw_time_placement(s, &rival, rehearsal_seconds, &seconds));
    if (s->rank == 0)
        sw_judge_challenge(&s->setup->chooser, earlier,
                           isfinite(seconds) ? seconds / *best_seconds : INFINITY);
    *best = isfinite(seconds) && seconds <= *best_seconds ? rival : *best;
    *best_seconds = fmin(seconds, *best_seconds);
    return SW_OK;
}

// A search that fails under the corrected rates leaves the choice as it was.
static void search_with_timings(const sw_tryout *s) {
    sw_setup *setup = s->setup;
    double *busy = SW_NEW(s->attempt, double, s->ranks);
    for (int rank = 0; rank < s->ranks; rank++)
        busy[rank] =
            sw_busy_seconds(&setup->plan, rank, s->times + sw_count_times(&setup->plan) * (size_t)rank);
    sw_correct_rates(&setup->chooser, busy);
    sw_status_free(sw_choose_by_search(&setup->chooser));
}

// The search knows each rank with its own cores, so one rank with all of a node's is tried afterwards.
static sw_status reconsider(sw_tryout *s, sw_placement *best) {
    sw_chooser *chooser = &s->setup->chooser;
    SW_TRY(sw_forecast_tryout(s, rehearsal_seconds));
    if (!s->setup->timed)
        return SW_OK;
    sw_candidates earlier = chooser->candidates;
    if (s->rank == 0)
        search_with_timings(s);
    double seconds = 0;
    SW_TRY(sw_time_placement(s, best, rehearsal_seconds, &seconds));
    SW_TRY(challenge(s, &earlier, best, &seconds));
    if (!s->cores_can_move || !sw_may_go_alone(chooser, best))
        return SW_OK;
    earlier = chooser->candidates;
    sw_propose_going_alone(chooser);
    return challenge(s, &earlier, best, &seconds);
}

static sw_status place(sw_tryout *s) {
    sw_setup *setup = s->setup;
    setup->chooser =
        (sw_chooser){.arena = s->arena, .assignment = &setup->assignment, .cluster = &setup->cluster};
    sw_placement placement;
    bool searched = !sw_choose_evident(&setup->chooser);
    SW_TRY(searched ? search(s, &placement) : share_choice(s, &placement));
    SW_TRY(settle(s, &placement, &searched));
    if (searched && heeds_timings(s))
        SW_TRY(reconsider(s, &placement));
    if (s->purpose == SW_TO_PREDICT && !s->cores_have_moved)
        SW_TRY(sw_measure_once(s));
    const sw_demand *demands = NULL;
    if (!sw_holds_placement(s, &placement))
        SW_TRY(sw_try_placement(s, &placement, true, &demands));
    if (s->purpose == SW_TO_PREDICT)
        return sw_forecast_tryout(s, prediction_seconds);
    return setup->timed ? SW_OK : sw_forecast_tryout(s, searched ? rehearsal_seconds : 0);
}

static sw_status check_budgets(const sw_tryout *s) {
    sw_budget_outcome *outcomes = SW_NEW(s->arena, sw_budget_outcome, s->ranks);
    SW_TRY(sw_all_gather(s->world, &s->setup->own.budget, sizeof *outcomes, outcomes));
    return sw_check_budgets(s->setup, outcomes);
}

sw_status sw_read_job(sw_arena *arena, const sw_group *world, const sw_job *job, sw_setup *setup) {
    *setup = (sw_setup){0};
    SW_TRY(sw_check_same_job(arena, world, job));
    SW_TRY(sw_agree(world, read_job(arena, world, job, setup)));
    return sw_check_same_inputs(arena, world, &setup->task);
}

sw_status sw_place_job(sw_arena *arena, const sw_group *world, sw_purpose purpose, sw_setup *setup) {
    sw_tryout *s = NULL;
    SW_TRY(sw_begin_tryout(arena, world, purpose, setup, &s));
    SW_TRY(place(s));
    sw_advise(arena, purpose, setup);
    SW_TRY(check_budgets(s));
    malloc_trim(0);
    return purpose == SW_TO_RUN ? sw_make_replica(s) : SW_OK;
}

sw_status sw_set_up(sw_arena *arena, const sw_group *world, const sw_job *job, sw_purpose purpose,
                    sw_setup *setup) {
    SW_TRY(sw_read_job(arena, world, job, setup));
    return sw_place_job(arena, world, purpose, setup);
}

sw_status sw_start_replicas(sw_arena *arena, const sw_group *world, sw_setup *setup, bool timed,
                            sw_groups *groups) {
    bool idle = !setup->worker;
    SW_TRY(sw_agree(world, idle ? SW_OK : sw_replica_start(&setup->replica)));
    SW_TRY(sw_agree(world, sw_groups_create(arena, world, &setup->plan, groups)));
    return sw_agree(world, idle ? SW_OK : sw_replica_connect(arena, &setup->replica, groups, timed));
}
