// A run goes in stages. Ranks agree on each stage's outcome, so all go on or all return.
#include "train/train.h"

#include "base/clock.h"
#include "base/median.h"
#include "base/printable.h"
#include "comm/messages.h"
#include "comm/watch.h"
#include "formats/file.h"
#include "formats/onnx/write.h"
#include "train/balance.h"
#include "train/profile.h"
#include "train/requests.h"
#include "train/resume.h"
#include "train/views/views.h"
#include "train/weights_file.h"

#include <inttypes.h>
#include <math.h>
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
    sw_views *views;
    sw_resumption resumption;
    sw_group *savers; // the workers and rank 0; NULL on the other ranks, as is the saver
    sw_saver *saver;
    sw_requests requests;
    sw_watch *watch;
    double longest_step; // seconds
    double started;
    sw_run_times times;
    double *step_seconds; // a ring
    bool met_empty_batch;
} training_run;

// Plain data, which the reporter may send as bytes.
typedef struct {
    sw_step_outcome outcome; // with `not_finite` set the run has stopped, and nothing else holds
    double seconds;
    unsigned requests; // see train/requests.h
    bool evaluated, rebalanced;
    sw_evaluation evaluation;
} step_news;

static void notify(const training_run *run, const char *text) {
    if (text && run->observer.notice)
        run->observer.notice(run->observer.context, text);
}

// Passes `status` through.
static sw_status give_notices(training_run *run, sw_status status) {
    for (int i = 0; i < run->setup.notices.count; i++)
        notify(run, run->setup.notices.items[i]);
    for (int i = 0; i < run->folder.notices.count; i++)
        notify(run, run->folder.notices.items[i]);
    run->setup.notices.count = run->folder.notices.count = 0;
    return status;
}

// Collective.
static sw_status begin_watch(training_run *run) {
    const char *obstacle = NULL;
    SW_TRY(sw_watch_begin(run->arena, run->world, 60 * run->job->train.hang_minutes,
                          "the same command resumes it; if nothing was wrong, raise train.hang_minutes",
                          &run->watch, &obstacle));
    notify(run, sw_first_warning(run->arena, run->world, obstacle));
    return SW_OK;
}

// Collective.
static sw_status start_replicas(training_run *run) {
    sw_setup *setup = &run->setup;
    const sw_checkpoint *checkpoint = &run->resumption.checkpoint;
    bool idle = !setup->worker, rebalances = sw_may_rebalance(setup);
    run->reporter = sw_first_rank_of(&setup->plan, ~(sw_stages)0);
    run->balancer = (sw_balancer){rebalances ? setup : NULL, .began = sw_now()};
    notify(run, sw_first_warning(run->arena, run->world, idle ? NULL : setup->worker->device->unsaved));
    SW_TRY(sw_start_replicas(run->arena, run->world, setup, rebalances, &run->groups));
    return checkpoint->path ? sw_restore_checkpoint(run->world, checkpoint, idle ? NULL : &setup->replica)
                            : SW_OK;
}

// Collective.
static sw_status prepare_saves(training_run *run, const atomic_bool *stop) {
    SW_TRY(sw_agree(run->world,
                    sw_group_split(run->world, run->setup.worker || run->leads ? 0 : -1, &run->savers)));
    if (run->savers)
        run->saver = sw_saver_create(run->arena, run->savers, &run->setup,
                                     sw_run_file_path(run->arena, run->job, SW_FILE_CHECKPOINTS),
                                     run->resumption.identity, run->job->output.keep_checkpoints);
    run->requests = (sw_requests){run->job,         stop,
                                  run->saver,       run->started,
                                  sw_now(),         run->groups.everyone,
                                  &run->setup.plan, .reporter = run->reporter};
    run->setup.replica.ask = sw_requests_of;
    run->setup.replica.asker = &run->requests;
    return SW_OK;
}

// Of the steps that this command takes, the latest.
static int64_t count_timed_steps(const training_run *run) {
    return sw_min(run->times.steps - run->times.resumed, TIMED_STEPS);
}

static sw_status begin_results(training_run *run) {
    SW_TRY(give_notices(run, sw_open_for_run(run->arena, run->job, &run->resumption, &run->folder)));
    if (run->setup.dump)
        SW_TRY(sw_ir_dump_open(run->setup.dump, run->folder.paths[SW_FILE_DUMPS]));
    SW_TRY(sw_data_write_preparations(run->setup.task.data, run->folder.paths[SW_FILE_PREPROCESSING]));
    SW_TRY(sw_write_plan(run->arena, run->folder.paths[SW_FILE_PLAN], &run->setup, run->reports));
    run->step_seconds = SW_NEW(run->arena, double, count_timed_steps(run));
    if (run->observer.begin)
        run->observer.begin(run->observer.context, &(sw_run_outline){&run->setup.task, &run->setup.plan,
                                                                     run->reports, run->times.resumed});
    return SW_OK;
}

// Collective.
static sw_status open_views(training_run *run) {
    sw_viewed_run viewed = {run->world,         &run->groups,         &run->setup,          &run->folder,
                            run->times.resumed, run->observer.notice, run->observer.context};
    return sw_agree(run->world, sw_views_open(run->arena, &viewed, run->reports, &run->views));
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
    run->step_seconds[(step - run->times.resumed - 1) % TIMED_STEPS] = news->seconds;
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
    sw_views_log(run->views, &record);
    if (run->observer.step)
        run->observer.step(run->observer.context, &record);
    return SW_OK;
}

static sw_status evaluate(training_run *run, sw_evaluation *evaluation) {
    double start = sw_now();
    SW_TRY(sw_replica_evaluate(&run->setup.replica, evaluation));
    sw_views_note(run->views, "evaluation", start);
    return SW_OK;
}

// Collective over the workers. A failure is this rank's alone.
static sw_status take_step(training_run *run, int64_t step, step_news *news) {
    sw_replica *replica = &run->setup.replica;
    // The first step touches fresh memory, so it counts only in a run that has no other.
    bool reports = sw_group_rank(run->world) == run->reporter;
    if (reports && run->job->output.profile && step <= run->times.resumed + 2)
        SW_TRY(sw_start_profile(replica));
    double start = sw_now();
    sw_watch_step(run->watch, run->longest_step, reports);
    SW_TRY(sw_replica_step(replica, step, &news->outcome));
    sw_watch_step(run->watch, 0, false);
    news->seconds = sw_now() - start;
    SW_TRY(sw_views_after_step(run->views));
    if (news->outcome.not_finite)
        return SW_OK;
    news->requests = replica->requests;
    run->longest_step = fmax(run->longest_step, news->seconds);
    if (step == run->times.resumed + 1)
        run->times.first_step_seconds = start + news->seconds - run->started;
    if (run->balancer.setup && news->outcome.samples == run->setup.task.batch && step < run->times.steps)
        SW_TRY(sw_rebalance(&run->balancer, &news->rebalanced));
    news->evaluated = evaluates_after(run, step);
    return news->evaluated ? evaluate(run, &news->evaluation) : SW_OK;
}

static sw_status hear_of_step(training_run *run, int64_t step, step_news *news) {
    SW_TRY(sw_receive(run->groups.everyone, run->reporter, news, sizeof *news));
    if (step == run->times.resumed + 1)
        run->times.first_step_seconds = sw_now() - run->started;
    return SW_OK;
}

static sw_status follow_step(training_run *run, int64_t step, step_news *news) {
    SW_TRY(sw_pass_on_requests(&run->requests));
    SW_TRY(sw_views_before_step(run->views, step));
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
    return sw_error(SW_FAILED,
                    "step %" PRId64 ": %s is not finite, so the run stopped and saved nothing of it; %s",
                    step, what, remedy);
}

// Collective over the savers.
static sw_status save(training_run *run, int64_t step, sw_status (*how)(sw_saver *saver, int64_t step)) {
    double start = sw_now();
    SW_TRY(sw_agree(run->savers, run->leads ? sw_folder_sync(&run->folder) : SW_OK));
    SW_TRY(how(run->saver, step));
    sw_views_note(run->views, "checkpoint", start);
    run->requests.saved_at = sw_now();
    return SW_OK;
}

// Collective over the savers.
static sw_status stop_after(training_run *run, int64_t step, unsigned requests) {
    SW_TRY(save(run, step, sw_save_now));
    return sw_error(SW_STOPPED,
                    "stopped %s after step %" PRId64 " of %" PRId64
                    ", with a checkpoint in %s; the same command "
                    "%sresumes",
                    requests & SW_ASKS_TO_STOP ? "by a signal" : "at train.max_minutes", step,
                    run->times.steps, sw_run_file_path(run->arena, run->job, SW_FILE_CHECKPOINTS),
                    run->job->output.resume ? "" : "with output.resume=auto ");
}

// Collective over the savers, after any step but the last.
static sw_status heed_requests(training_run *run, int64_t step, unsigned requests) {
    int64_t every = run->job->output.checkpoint_every;
    bool is_written = !(requests & SW_ASKS_TO_WAIT);
    if (requests & (SW_ASKS_TO_STOP | SW_ASKS_TO_TIME_OUT))
        return stop_after(run, step, requests);
    if ((every && step % every == 0) || (requests & SW_ASKS_TO_SAVE && is_written))
        return save(run, step, sw_begin_save);
    return is_written ? sw_finish_save(run->saver) : SW_OK;
}

// Collective over the savers.
static sw_status take_steps(training_run *run) {
    for (int64_t step = run->times.resumed + 1; step <= run->times.steps; step++) {
        step_news news = {0};
        sw_status status = follow_step(run, step, &news);
        if (status)
            return fail_alone(run, sw_context(status, "step %" PRId64, step));
        if (news.outcome.not_finite)
            return sw_first_failure(not_finite_error(step, sw_not_finite_name(news.outcome.not_finite)),
                                    sw_finish_save(run->saver));
        if (step < run->times.steps)
            SW_TRY(heed_requests(run, step, news.requests));
    }
    return sw_finish_save(run->saver);
}

// Collective. The savers end alike, so the message names no rank.
static sw_status take_all_steps(training_run *run) {
    sw_status status = run->savers ? take_steps(run) : SW_OK;
    return sw_share_verdict(run->world, sw_first_failure(status, sw_end_requests(&run->requests)));
}

// Collective.
static sw_status write_profile(training_run *run) {
    bool reports = sw_group_rank(run->world) == run->reporter;
    const char *text = reports ? sw_profile_text(run->arena, &run->setup.replica) : "";
    void *copy = NULL;
    SW_TRY(sw_group_copy_from(run->arena, run->world, run->reporter, text, strlen(text) + 1, &copy));
    return sw_agree(run->world, run->leads ? sw_write_text(run->folder.paths[SW_FILE_PROFILE], copy) : SW_OK);
}

static sw_status write_model(const training_run *run) {
    const char *const *paths = run->folder.paths;
    return sw_onnx_write(run->setup.task.model, paths[SW_FILE_WEIGHTS], paths[SW_FILE_MODEL],
                         SW_ONNX_MOST_BYTES);
}

static sw_status write_summary(training_run *run) {
    run->times.step_seconds = count_timed_steps(run) ? sw_median(run->step_seconds, count_timed_steps(run))
                                                     : run->folder.resumed_seconds;
    SW_TRY(sw_write_summary(run->arena, run->folder.paths[SW_FILE_SUMMARY], &run->setup, run->reports,
                            &run->times));
    if (run->observer.end)
        run->observer.end(run->observer.context, &run->times);
    return SW_OK;
}

// Collective. The weights come first, as they need the least room, and the summary last: a folder that has
// one holds a finished run.
static sw_status end_results(training_run *run) {
    const sw_setup *setup = &run->setup;
    SW_TRY(sw_gather_reports(run->arena, run->world, setup, &run->reports));
    SW_TRY(sw_agree(run->world, sw_save_weights(run->groups.everyone, &setup->task, &setup->plan,
                                                setup->worker ? &setup->replica : NULL,
                                                run->folder.paths[SW_FILE_WEIGHTS])));
    if (run->job->output.final_checkpoint && count_timed_steps(run))
        SW_TRY(sw_share_verdict(run->world, run->savers ? save(run, run->times.steps, sw_save_now) : SW_OK));
    if (run->job->output.onnx)
        SW_TRY(sw_agree(run->world, run->leads ? write_model(run) : SW_OK));
    if (run->job->output.profile && count_timed_steps(run))
        SW_TRY(write_profile(run));
    SW_TRY(sw_views_finish(run->views, run->reports, NULL));
    return sw_agree(run->world, run->leads ? write_summary(run) : SW_OK);
}

// Collective. A run that stops or diverges has no results, but it shows how far it came.
static sw_status end_early(training_run *run, sw_status cause) {
    sw_status status = sw_gather_reports(run->arena, run->world, &run->setup, &run->reports);
    return sw_first_failure(
        cause, status ? status : sw_views_finish(run->views, run->reports, sw_status_message(cause)));
}

// Collective.
static sw_status run_stages(training_run *run, const atomic_bool *stop) {
    sw_setup *setup = &run->setup;
    SW_TRY(begin_watch(run));
    SW_TRY(sw_read_job(run->arena, run->world, run->job, setup));
    SW_TRY(give_notices(
        run, sw_look_for_earlier_run(run->arena, run->world, &setup->task, &run->folder, &run->resumption)));
    if (run->resumption.is_finished)
        return SW_OK;
    SW_TRY(give_notices(run, sw_place_job(run->arena, run->world, SW_TO_RUN, setup)));
    run->times = (sw_run_times){sw_data_total_steps(setup->task.data), .resumed = run->resumption.step};
    SW_TRY(start_replicas(run));
    SW_TRY(sw_gather_reports(run->arena, run->world, setup, &run->reports));
    SW_TRY(sw_agree(run->world, run->leads ? begin_results(run) : SW_OK));
    SW_TRY(prepare_saves(run, stop));
    SW_TRY(open_views(run));
    sw_status cause = take_all_steps(run);
    return cause ? end_early(run, cause) : end_results(run);
}

sw_status sw_train(const sw_group *world, const sw_job *job, double started, const atomic_bool *stop,
                   const sw_observer *observer) {
    training_run run = {sw_arena_create(), world, job, sw_group_rank(world) == 0, .started = started};
    if (run.leads)
        run.observer = *observer;
    sw_status status = run_stages(&run, stop);
    sw_watch_end(run.watch);
    sw_replica_disconnect(&run.setup.replica);
    sw_group_destroy(run.savers);
    sw_groups_destroy(&run.groups);
    sw_arena_destroy(run.arena);
    sw_balancer_end(&run.balancer);
    return status;
}
