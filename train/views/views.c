#include "train/views/views.h"

#include "base/clock.h"
#include "comm/messages.h"
#include "formats/file.h"
#include "formats/tensorboard.h"
#include "train/schedule.h"
#include "train/views/page.h"
#include "train/views/tracing.h"

enum { MOST_SHOWN_RANKS = 24 };

struct sw_views {
    sw_arena *arena;
    sw_viewed_run run;
    int rank;
    sw_recorder *recorder; // NULL on an idle rank
    sw_event_file *events; // on rank 0, until it fails
    int64_t logged;        // there: the latest step
    sw_tracing tracing;
};

static void notify(const sw_views *views, const char *text) {
    if (text && views->run.notice)
        views->run.notice(views->run.context, text);
}

// Takes the status, and returns whether it was a failure.
static bool complain(const sw_views *views, sw_status status) {
    if (status)
        notify(views, sw_status_message(status));
    bool failed = status;
    sw_status_free(status);
    return failed;
}

sw_status sw_views_open(sw_arena *arena, const sw_viewed_run *run, const sw_rank_report *reports,
                        sw_views **result) {
    sw_views *views = *result = SW_NEW(arena, sw_views, 1);
    *views = (sw_views){arena, *run, sw_group_rank(run->world), .logged = run->resumed};
    notify(views, sw_tracing_begin(arena, run->setup, reports, run->resumed, &views->tracing));
    if (views->rank == 0 && complain(views, sw_event_file_open(arena, run->folder->paths[SW_FILE_EVENTS],
                                                               run->resumed, &views->events)))
        views->events = NULL;
    return run->setup->worker ? sw_recorder_create(arena, run->setup, &views->recorder) : SW_OK;
}

static sw_status end_trace(sw_views *views) {
    sw_status unwritten = SW_OK;
    SW_TRY(sw_tracing_end(&views->tracing, views->run.groups->everyone,
                          views->run.folder->paths[SW_FILE_TRACE], &unwritten));
    if (complain(views, unwritten))
        views->tracing.latest = 0;
    return SW_OK;
}

// The trace is written as soon as it is whole, since the run may go on for days.
sw_status sw_views_before_step(sw_views *views, int64_t step) {
    if (step == views->tracing.last + 1)
        SW_TRY(end_trace(views));
    sw_trace *trace = sw_tracing_step(&views->tracing, step);
    if (views->recorder)
        sw_recorder_begin(views->recorder, step, trace);
    return SW_OK;
}

sw_status sw_views_after_step(sw_views *views) {
    return sw_recorder_end(views->recorder);
}

void sw_views_note(sw_views *views, const char *name, double began) {
    if (!views->recorder || !views->tracing.own.spans.count)
        return;
    double offset = sw_recorder_clock_offset(views->recorder);
    sw_trace_add_aside(&views->tracing.own, views->tracing.latest, name,
                       (sw_interval){began + offset, sw_now() + offset});
}

void sw_views_log(sw_views *views, const sw_step_record *record) {
    const sw_task *task = &views->run.setup->task;
    char metric[32];
    (void)snprintf(metric, sizeof metric, "eval/%s", record->metric ? record->metric : "");
    sw_evaluation evaluation = record->evaluation ? *record->evaluation : (sw_evaluation){0};
    const sw_scalar scalars[] = {{"train/loss", record->loss},
                                 {"train/learning_rate", sw_learning_rate(&task->job->optimizer, record->step,
                                                                          sw_data_total_steps(task->data))},
                                 {"speed/step_ms", 1e3 * record->seconds},
                                 {"speed/samples_per_s", (double)record->samples / record->seconds},
                                 {"eval/loss", evaluation.loss},
                                 {metric, evaluation.value}};
    int count = SW_COUNT(scalars) - (!record->evaluation ? 2 : !record->metric ? 1 : 0);
    views->logged = record->step;
    if (views->events && complain(views, sw_event_file_add(views->events, record->step, scalars, count)))
        views->events = NULL;
}

// In a large job: each stage's first rank of each kind, the busiest rank, and others at even intervals.
static bool *choose_shown(sw_arena *arena, const sw_setup *setup, const sw_rank_report *reports) {
    const sw_plan *plan = &setup->plan;
    bool *shown = SW_NEW(arena, bool, plan->ranks);
    int busiest = 0, worker = 0;
    for (int rank = 0; rank < plan->ranks; rank++) {
        if (sw_is_idle(plan, rank))
            continue;
        shown[rank] = worker++ % sw_ceil_div(plan->workers, MOST_SHOWN_RANKS) == 0 ||
                      sw_stands_for_others(setup, reports, rank);
        busiest =
            reports[rank].measured.busy_seconds > reports[busiest].measured.busy_seconds ? rank : busiest;
    }
    shown[busiest] = !sw_is_idle(plan, busiest);
    return shown;
}

static sw_status share_measured_times(sw_arena *arena, const sw_views *views, const sw_rank_view *own,
                                      sw_rank_report *reports) {
    int ranks = views->run.setup->plan.ranks;
    sw_rank_forecast *measured = SW_NEW(arena, sw_rank_forecast, ranks);
    SW_TRY(sw_all_gather(views->run.world, &own->measured, sizeof *measured, measured));
    for (int rank = 0; rank < ranks; rank++)
        reports[rank].measured = measured[rank];
    return SW_OK;
}

// Collective. Rank 0's page gets the views of the ranks that it shows.
static sw_status gather_views(const sw_views *views, sw_rank_report *reports, sw_page *page) {
    const sw_group *everyone = views->run.groups->everyone;
    sw_rank_view *own = SW_NEW(page->arena, sw_rank_view, 1);
    SW_TRY(sw_agree(views->run.world,
                    views->recorder ? sw_recorder_sum_up(views->recorder, page->ending, own) : SW_OK));
    SW_TRY(share_measured_times(page->arena, views, own, reports));
    const bool *shown = choose_shown(page->arena, page->setup, reports);
    if (views->rank)
        return shown[views->rank] ? sw_send(everyone, 0, own, sizeof *own) : SW_OK;
    for (int rank = 0; rank < page->setup->plan.ranks; rank++) {
        if (!shown[rank])
            continue;
        sw_rank_view *view = rank ? SW_NEW(page->arena, sw_rank_view, 1) : own;
        SW_TRY(rank ? sw_receive(everyone, rank, view, sizeof *view) : SW_OK);
        if (view->typical.step)
            SW_PUSH(page->arena, &page->shown, (sw_shown_rank){rank, view});
    }
    return SW_OK;
}

static sw_status write_report(const sw_views *views, sw_page *page) {
    const char *const *paths = views->run.folder->paths;
    SW_TRY(sw_read_curves(page->arena, paths[SW_FILE_METRICS], views->logged, views->run.resumed,
                          &page->curves));
    return sw_write_text(paths[SW_FILE_REPORT], sw_page_text(page));
}

sw_status sw_views_finish(sw_views *views, sw_rank_report *reports, const char *ending) {
    SW_TRY(sw_agree(views->run.world, end_trace(views)));
    sw_page page = {sw_arena_create(),
                    views->run.setup,
                    reports,
                    ending,
                    views->run.resumed,
                    .first_traced = views->tracing.first,
                    .last_traced = views->tracing.latest};
    sw_status status = gather_views(views, reports, &page);
    if (!status && views->rank == 0)
        (void)complain(views, write_report(views, &page));
    sw_arena_destroy(page.arena);
    return sw_agree(views->run.world, status);
}
