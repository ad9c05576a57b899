// A session's life, and its steps.
#include "train/session/session.h"

#include "base/printable.h"
#include "train/digest.h"
#include "train/model_source.h"

#include <inttypes.h>
#include <string.h>

void sw_session_note(sw_session *session, const char *text) {
    sw_arena *scratch = sw_arena_create();
    const char *line = text ? sw_arena_format(scratch, "%s\n", sw_printable(scratch, text)) : "";
    if (!strstr(session->notes.chars, line))
        sw_text_add(&session->notes, "%s", line);
    sw_arena_destroy(scratch);
}

static sw_status check_overrides(const char *const *overrides, int count) {
    if (count < 0 || (count && !overrides))
        return sw_error(SW_INVALID, "found %d overrides%s, expected a count of 0 or more and that many texts",
                        count, overrides ? "" : " at NULL");
    for (int i = 0; i < count; i++)
        if (!overrides[i])
            return sw_error(SW_INVALID, "override %d is NULL, expected KEY=VALUE; count only the texts", i);
    return SW_OK;
}

static sw_status check_job(const sw_job *job) {
    if (job->fusion.dump_as_text)
        return sw_job_error(job, "fusion.dump_as_text",
                            "it writes into a run's folder, which only swingle train makes; remove it");
    if (job->parallel.rebalance && sw_job_gives(job, "parallel.rebalance"))
        return sw_job_error(job, "parallel.rebalance", "a session keeps the shares of its plan; remove it");
    if (job->optimizer.schedule != SW_SCHEDULE_CONSTANT && !job->train.steps)
        return sw_job_error(
            job, "optimizer.schedule",
            "a session has no epochs, so it needs train.steps to know where the schedule ends");
    return SW_OK;
}

// Not collective.
static sw_status read_job(sw_session *session, const char *job_file, const char *const *overrides,
                          int override_count) {
    SW_TRY(check_overrides(overrides, override_count));
    SW_TRY(sw_job_load_for_session(session->arena, job_file, overrides, override_count, &session->job));
    SW_TRY(check_job(&session->job));
    const char *notice = NULL;
    SW_TRY(sw_open_model(session->arena, &session->job, &session->model, &notice));
    session->replaced = SW_NEW(session->arena, uint64_t, session->model->weights.count);
    session->job.model.opened = session->model;
    sw_session_note(session, notice);
    return SW_OK;
}

sw_status sw_session_open(sw_session *session, const char *job_file, const char *const *overrides,
                          int override_count) {
    sw_arena *arena = session->arena;
    const sw_group *world = session->world;
    session->notes = sw_text_in(arena);
    SW_TRY(sw_agree(world, read_job(session, job_file, overrides, override_count)));
    SW_TRY(sw_check_same_job(arena, world, &session->job));
    SW_TRY(sw_check_same_inputs(arena, world, &(sw_task){.job = &session->job, .model = session->model}));
    const char *warning = NULL;
    SW_TRY(sw_survey_node(arena, world, &session->job, false, &session->survey, &warning));
    sw_session_note(session, warning);
    return SW_OK;
}

void sw_session_close(sw_session *session) {
    sw_group *world = session->world;
    sw_arena_destroy(session->predicting);
    sw_drop_plan(session);
    sw_arena_destroy(session->arena);
    sw_group_destroy(world);
}

// Plain data, which idle ranks get as bytes.
typedef struct {
    sw_step_outcome outcome;
    sw_evaluation evaluation;
} news;

// Collective over the workers. A failure is this rank's alone.
static sw_status run_batch(sw_session *session, const sw_gathered *g, news *result) {
    sw_replica *replica = &session->setup.replica;
    bool is_shelved = g->form != session->first;
    if (is_shelved)
        sw_replica_swap(replica, &g->form->shelved);
    sw_status status =
        g->batch.for_eval
            ? sw_replica_evaluate_on(replica, &g->batch, g->targets, &result->evaluation)
            : sw_replica_train_on(replica, session->steps + 1, &g->batch, NULL, g->targets, &result->outcome);
    if (is_shelved)
        sw_replica_swap(replica, &g->form->shelved);
    return status;
}

// Takes `status`. A lone worker can tell the idle ranks of a failure, but one of several cannot.
static sw_status tell_idle_ranks(const sw_session *session, sw_status status, news *result) {
    const sw_plan *plan = &session->setup.plan;
    if (plan->workers == plan->ranks || (status && plan->workers > 1))
        return status;
    SW_TRY(sw_agree(session->world, status));
    return sw_group_broadcast(session->world, sw_first_rank_of(plan, ~(sw_stages)0), result, sizeof *result);
}

static sw_status take_batch(sw_session *session, sw_offer offer, bool for_eval, news *result) {
    sw_gathered gathered;
    SW_TRY(sw_gather_batch(session, offer, for_eval, &gathered));
    sw_status status = tell_idle_ranks(
        session, session->setup.worker ? run_batch(session, &gathered, result) : SW_OK, result);
    session->special = status ? SW_ERROR_FATAL : SW_SUCCESS;
    return status;
}

sw_status sw_session_take_step(sw_session *session, sw_offer offer, double *loss) {
    news result = {0};
    SW_TRY(take_batch(session, offer, false, &result));
    if (result.outcome.not_finite) {
        session->special = SW_ERROR_NOT_FINITE;
        return sw_error(SW_FAILED,
                        "step %" PRId64
                        ": %s is not finite, so the step was not taken; look for NaN, infinite "
                        "or very large values in the samples, lower optimizer.lr, or set optimizer.clip_norm",
                        session->steps + 1, sw_not_finite_name(result.outcome.not_finite));
    }
    session->steps++;
    session->checkpoint[0] = '\0';
    if (session->copy == SW_COPY_IS_CURRENT)
        session->copy = SW_COPY_LACKS_STEPS;
    *loss = result.outcome.loss;
    return SW_OK;
}

sw_status sw_session_take_evaluation(sw_session *session, sw_offer offer, sw_evaluation *evaluation) {
    news result = {0};
    SW_TRY(take_batch(session, offer, true, &result));
    *evaluation = result.evaluation;
    return SW_OK;
}
