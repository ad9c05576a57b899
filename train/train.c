// A run goes in stages. Ranks agree on each stage's outcome, so all go on or all return.
#include "train/train.h"

#include "base/clock.h"
#include "base/median.h"
#include "base/printable.h"
#include "comm/messages.h"
#include "formats/file.h"
#include "train/balance.h"
#include "train/profile.h"
#include "train/weights_file.h"

#include <inttypes.h>
#include <string.h>

enum { TIMED_STEPS = 1 << 16 }; // the median is of this many latest steps, so memory does not grow

typedef struct {
    sw_arena *arena;
    const sw_group *world;
    const sw_job *job;
    bool leads;           // rank 0 writes the folder, even if it is idle
    int reporter;         // the lowest rank that works, which tells rank 0 of each step
    sw_observer observer; // empty on the other ranks
    sw_setup setup;
    sw_groups groups;
    sw_balancer balancer; // with no setup if shares stay
    sw_rank_report *reports;
    sw_folder folder;
    double started;
    sw_run_times times;
    double *step_seconds; // a ring
    bool met_empty_batch;
} training_run;

// Plain data, which the reporter may send as bytes.
typedef struct {
    sw_step_outcome outcome; // with `not_finite` set the run has stopped, and nothing else holds
    double seconds;
    bool evaluated, rebalanced;
    sw_evaluation evaluation;
} step_news;

static void notify(const training_run *run, const char *text) {
    if (text && run->observer.notice)
        run->observer.notice(run->observer.context, text);
}

// Collective.
static sw_status set_up(training_run *run) {
    sw_status status = sw_set_up(run->arena, run->world, run->job, SW_TO_RUN, &run->setup);
    for (int i = 0; i < run->setup.notices.count; i++)
        notify(run, run->setup.notices.items[i]);
    return status;
}

// Collective.
static sw_status start_replicas(training_run *run) {
    sw_setup *setup = &run->setup;
    bool idle = !setup->worker, rebalances = sw_may_rebalance(setup);
    run->reporter = sw_first_rank_of(&setup->plan, ~(sw_stages)0);
    run->balancer = (sw_balancer){rebalances ? setup : NULL, .began = sw_now()};
    notify(run, sw_first_warning(run->arena, run->world, idle ? NULL : setup->worker->device->unsaved));
    SW_TRY(sw_agree(run->world, idle ? SW_OK : sw_replica_start(&setup->replica)));
    SW_TRY(sw_agree(run->world, sw_groups_create(run->arena, run->world, &setup->plan, &run->groups)));
    return sw_agree(run->world,
                    idle ? SW_OK : sw_replica_connect(run->arena, &setup->replica, &run->groups, rebalances));
}

static sw_status begin_results(training_run *run) {
    sw_status opened = sw_folder_open(run->arena, run->job, &run->folder);
    for (int i = 0; i < run->folder.notices.count; i++)
        notify(run, run->folder.notices.items[i]);
    SW_TRY(opened);
    if (run->setup.dump)
        SW_TRY(sw_ir_dump_open(run->setup.dump, run->folder.paths[SW_FILE_DUMPS]));
    SW_TRY(sw_write_plan(run->arena, run->folder.paths[SW_FILE_PLAN], &run->setup, run->reports));
    run->step_seconds = SW_NEW(run->arena, double, sw_min(run->times.steps, TIMED_STEPS));
    if (run->observer.begin)
        run->observer.begin(run->observer.context,
                            &(sw_run_outline){&run->setup.task, &run->setup.plan, run->reports});
    return SW_OK;
}

static bool evaluates_after(const training_run *run, int64_t step) {
    int64_t every = run->job->data.eval.every;
    return sw_data_eval_samples(run->setup.task.data) &&
           (step == run->times.steps || (every && step % every == 0));
}

static sw_status record_step(training_run *run, int64_t step, const step_news *news) {
    sw_step_record record = {step,
                             news->outcome.samples,
                             news->outcome.loss,
                             news->seconds,
                             news->evaluated ? &news->evaluation : NULL,
                             sw_metric_name(run->job)};
    run->step_seconds[(step - 1) % TIMED_STEPS] = news->seconds;
    if (!news->outcome.targets && !run->met_empty_batch) {
        run->met_empty_batch = true;
        notify(run, sw_arena_format(run->arena,
                                    "every label of step %" PRId64 " is loss.ignore_index; such a batch has "
                                    "a loss and a gradient of 0",
                                    step));
    }
    run->times.rebalances += news->rebalanced;
    if (news->rebalanced && run->times.rebalances == 1)
        notify(run, sw_arena_format(run->arena,
                                    "the ranks' speeds have changed, so their shares move after step %" PRId64
                                    "; parallel.rebalance=false keeps them",
                                    step));
    SW_TRY(sw_folder_log(&run->folder, &record));
    if (run->observer.step)
        run->observer.step(run->observer.context, &record);
    return SW_OK;
}

// Collective over the workers. A failure is this rank's alone.
static sw_status take_step(training_run *run, int64_t step, step_news *news) {
    sw_replica *replica = &run->setup.replica;
    // The first step touches fresh memory, so it counts only in a run that has no other.
    if (sw_group_rank(run->world) == run->reporter && run->job->output.profile && step <= 2)
        SW_TRY(sw_start_profile(replica));
    double start = sw_now();
    SW_TRY(sw_replica_step(replica, step, &news->outcome));
    if (news->outcome.not_finite)
        return SW_OK;
    news->seconds = sw_now() - start;
    if (step == 1)
        run->times.first_step_seconds = start + news->seconds - run->started;
    if (run->balancer.setup && news->outcome.samples == run->setup.task.batch && step < run->times.steps)
        SW_TRY(sw_rebalance(&run->balancer, &news->rebalanced));
    news->evaluated = evaluates_after(run, step);
    return news->evaluated ? sw_replica_evaluate(replica, &news->evaluation) : SW_OK;
}

static sw_status hear_of_step(training_run *run, int64_t step, step_news *news) {
    SW_TRY(sw_receive(run->groups.everyone, run->reporter, news, sizeof *news));
    if (step == 1)
        run->times.first_step_seconds = sw_now() - run->started;
    return SW_OK;
}

static sw_status follow_step(training_run *run, int64_t step, step_news *news) {
    SW_TRY(run->setup.worker ? take_step(run, step, news) : hear_of_step(run, step, news));
    if (run->leads)
        return news->outcome.not_finite ? SW_OK : record_step(run, step, news);
    return sw_group_rank(run->world) == run->reporter ? sw_send(run->groups.everyone, 0, news, sizeof *news)
                                                      : SW_OK;
}

// Other ranks may be waiting for a message from this one, so it can return only if there are none.
static sw_status fail_alone(const training_run *run, sw_status failure) {
    if (run->setup.plan.workers > 1 || run->reporter != 0)
        sw_comm_abort(run->world, sw_error(sw_status_code(failure), "%s",
                                           sw_printable(run->arena, sw_status_message(failure))));
    return failure;
}

static sw_status not_finite_error(int64_t step, const char *what) {
    const char *remedy = step == 1
                             ? "look for NaN, infinite or very large values in the data and the weights"
                             : "lower optimizer.lr, set optimizer.clip_norm or optimizer.warmup_steps, or "
                               "look for NaN or infinite values in the data";
    return sw_error(SW_FAILED, "step %" PRId64 ": %s is not finite, so the run stopped before the update; %s",
                    step, what, remedy);
}

// Collective over the workers and rank 0.
static sw_status take_steps(training_run *run) {
    for (int64_t step = 1; step <= run->times.steps; step++) {
        step_news news = {0};
        sw_status status = follow_step(run, step, &news);
        if (status)
            return fail_alone(run, sw_context(status, "step %" PRId64, step));
        if (news.outcome.not_finite)
            return not_finite_error(step, sw_not_finite_name(news.outcome.not_finite));
    }
    return SW_OK;
}

// Collective.
static sw_status write_profile(training_run *run) {
    bool reports = sw_group_rank(run->world) == run->reporter;
    const char *text = reports ? sw_profile_text(run->arena, &run->setup.replica) : "";
    void *copy = NULL;
    SW_TRY(sw_group_copy_from(run->arena, run->world, run->reporter, text, strlen(text) + 1, &copy));
    return sw_agree(run->world, run->leads ? sw_write_text(run->folder.paths[SW_FILE_PROFILE], copy) : SW_OK);
}

static sw_status write_summary(training_run *run) {
    run->times.step_seconds = sw_median(run->step_seconds, sw_min(run->times.steps, TIMED_STEPS));
    SW_TRY(sw_write_summary(run->arena, run->folder.paths[SW_FILE_SUMMARY], &run->setup, run->reports,
                            &run->times));
    if (run->observer.end)
        run->observer.end(run->observer.context, &run->times);
    return SW_OK;
}

// Collective. The summary comes last: a folder that has one holds a finished run.
static sw_status end_results(training_run *run) {
    const sw_setup *setup = &run->setup;
    SW_TRY(sw_gather_reports(run->arena, run->world, setup, &run->reports));
    SW_TRY(sw_agree(run->world, sw_save_weights(run->groups.everyone, &setup->task, &setup->plan,
                                                setup->worker ? &setup->replica : NULL,
                                                run->folder.paths[SW_FILE_WEIGHTS])));
    if (run->job->output.profile)
        SW_TRY(write_profile(run));
    return sw_agree(run->world, run->leads ? write_summary(run) : SW_OK);
}

// Collective.
static sw_status run_stages(training_run *run) {
    SW_TRY(set_up(run));
    run->times.steps = sw_data_total_steps(run->setup.task.data);
    SW_TRY(start_replicas(run));
    SW_TRY(sw_gather_reports(run->arena, run->world, &run->setup, &run->reports));
    SW_TRY(sw_agree(run->world, run->leads ? begin_results(run) : SW_OK));
    SW_TRY(sw_agree(run->world, run->setup.worker || run->leads ? take_steps(run) : SW_OK));
    return end_results(run);
}

sw_status sw_train(const sw_group *world, const sw_job *job, double started, const sw_observer *observer) {
    training_run run = {sw_arena_create(), world, job, sw_group_rank(world) == 0, .started = started};
    if (run.leads)
        run.observer = *observer;
    sw_status status = run_stages(&run);
    sw_replica_disconnect(&run.setup.replica);
    sw_groups_destroy(&run.groups);
    sw_arena_destroy(run.arena);
    sw_balancer_end(&run.balancer);
    return status;
}
