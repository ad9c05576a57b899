// A session's plan, and the forms of batch that it has met. All forms share the first one's placement and
// weights, and differ only in their deals and programs.
#include "train/prediction_fit.h"
#include "train/session/session.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

static size_t mapped_bytes(const sw_tensor *column) {
    return sw_type_bytes(&column->type) + 1;
}

static void unmap_column(void *resource) {
    const sw_tensor *column = resource;
    munmap(column->data, mapped_bytes(column));
}

// A large job's whole batch may exceed a node's memory, but a rank touches little of it.
static sw_status map_column(sw_arena *arena, sw_tensor *column) {
    SW_TRY(sw_shape_check(&column->type.shape));
    column->data = mmap(NULL, mapped_bytes(column), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (column->data == MAP_FAILED)
        return sw_error(SW_FAILED, "cannot map a batch of %s: %s; give fewer samples",
                        sw_type_text(&column->type).chars, strerror(errno));
    sw_arena_defer(arena, unmap_column, column);
    return SW_OK;
}

static sw_form *new_form(sw_use use) {
    sw_arena *arena = sw_arena_create();
    sw_form *form = SW_NEW(arena, sw_form, 1);
    form->arena = arena;
    form->use = use;
    return form;
}

static sw_status lay_out(const sw_session *session, const sw_tensor *columns, int64_t samples,
                         sw_form *form) {
    int count = session->model->inputs.count + 1;
    form->columns = SW_NEW(form->arena, sw_tensor, count);
    for (int i = 0; i < count && columns[i].type.shape.rank; i++) {
        form->columns[i].type = columns[i].type;
        form->columns[i].type.shape.dims[0] = samples;
        SW_TRY(map_column(form->arena, &form->columns[i]));
    }
    form->job = sw_job_of_columns(form->arena, session, form->columns, form->use == SW_FOR_EVALUATING);
    return SW_OK;
}

static void forget(sw_form *form) {
    if (!form)
        return;
    sw_arena_destroy(form->shelved.loaded);
    sw_arena_destroy(form->arena);
}

// Returns whether there were any.
static bool forget_kept_forms(sw_session *session) {
    bool any = false;
    for (int use = 0; use < SW_USE_COUNT; use++)
        for (sw_form **kept = session->forms[use]; kept < session->forms[use] + SW_KEPT_FORMS; kept++) {
            any |= *kept != NULL;
            forget(*kept);
            *kept = NULL;
        }
    return any;
}

void sw_drop_plan(sw_session *session) {
    forget_kept_forms(session);
    sw_replica_disconnect(&session->setup.replica);
    sw_groups_destroy(&session->groups);
    forget(session->first);
    session->first = NULL;
    session->setup = (sw_setup){0};
    session->groups = (sw_groups){0};
}

static sw_status plan_first(sw_session *session, const sw_tensor *columns, sw_form *form) {
    sw_setup *setup = &session->setup;
    int64_t samples = session->job.train.batch ? session->job.train.batch : columns[0].type.shape.dims[0];
    SW_TRY(sw_agree(session->world, lay_out(session, columns, samples, form)));
    SW_TRY(sw_set_up(form->arena, session->world, &form->job, SW_TO_RUN, setup));
    form->data = setup->task.data;
    form->task = &setup->task;
    form->plan = &setup->plan;
    for (int i = 0; i < setup->notices.count; i++)
        sw_session_note(session, setup->notices.items[i]);
    sw_session_note(session, sw_first_warning(form->arena, session->world,
                                              setup->worker ? setup->worker->device->unsaved : NULL));
    SW_TRY(sw_start_replicas(form->arena, session->world, setup, false, &session->groups));
    return sw_hand_weights_to_replicas(session);
}

sw_status sw_plan_session(sw_session *session, const sw_tensor *columns) {
    session->first = new_form(SW_FOR_TRAINING);
    sw_status status = plan_first(session, columns, session->first);
    if (status)
        sw_drop_plan(session);
    return status;
}

static sw_status load_programs(sw_session *session, sw_form *form) {
    sw_setup *setup = &session->setup;
    int rank = sw_group_rank(session->world);
    sw_rank_plan *own = SW_NEW(form->arena, sw_rank_plan, 1);
    SW_TRY(sw_plan_rank(form->arena, form->task, form->plan, rank, &setup->worker->options,
                        &(setup->host ? setup->host : setup->worker)->options, own));
    if (own->budget.missed || !sw_demand_fits(sw_demand_of(own), &setup->cluster.ranks[rank]))
        return sw_error(SW_INVALID,
                        "a batch of %" PRId64 " outgrows the %s of the plan, which is for %" PRId64
                        " samples; give fewer, or set train.batch to the largest batch",
                        form->task->batch, own->budget.missed ? "recompute.budget" : "memory",
                        setup->task.batch);
    form->shelved.task = form->task;
    sw_replica_swap(&setup->replica, &form->shelved);
    sw_status status = sw_replica_adopt(&setup->replica, own);
    sw_replica_swap(&setup->replica, &form->shelved);
    return status;
}

static sw_status plan_another(sw_session *session, sw_form *form) {
    sw_task *task = SW_NEW(form->arena, sw_task, 1);
    sw_plan *plan = SW_NEW(form->arena, sw_plan, 1);
    SW_TRY(sw_task_open(form->arena, &form->job, task));
    form->data = task->data;
    form->task = task;
    form->plan = plan;
    SW_TRY(sw_plan_batch(form->arena, task, &session->setup.plan,
                         &(sw_batch){.for_eval = form->use == SW_FOR_EVALUATING, .size = task->batch}, plan));
    return session->setup.worker ? load_programs(session, form) : SW_OK;
}

static sw_status make_form(sw_session *session, const sw_tensor *columns, sw_form *form) {
    int64_t samples = columns[0].type.shape.dims[0];
    SW_TRY(lay_out(session, columns, samples, form));
    if (form->use != SW_FOR_PREDICTING)
        return plan_another(session, form);
    SW_TRY(sw_data_open(form->arena, &form->job, session->model, &form->data));
    return sw_fit_for_prediction(form->arena, session->model, form->data, samples, &(sw_pass_sizes){0});
}

// In place of the form that was used longest ago. A GPU that runs out gets one more try, with the others
// gone.
static sw_status add_form(sw_session *session, const sw_tensor *columns, sw_use use) {
    sw_form **last = &session->forms[use][SW_KEPT_FORMS - 1];
    forget(*last);
    *last = new_form(use);
    sw_status status = make_form(session, columns, *last);
    if (!status)
        return SW_OK;
    forget(*last);
    *last = NULL;
    sw_device *device = session->setup.worker ? session->setup.worker->device : NULL;
    if (!device || !device->ran_out)
        return status;
    device->ran_out = false;
    if (!forget_kept_forms(session))
        return status;
    sw_status_free(status);
    return add_form(session, columns, use);
}

static bool takes(const sw_session *session, const sw_form *form, const sw_tensor *columns) {
    for (int i = 0; form && i <= session->model->inputs.count; i++)
        if (!sw_type_equal(&form->columns[i].type, &columns[i].type))
            return false;
    return form;
}

sw_status sw_find_form(sw_session *session, const sw_tensor *columns, sw_use use, sw_form **form) {
    *form = session->first;
    if (use == SW_FOR_TRAINING && takes(session, *form, columns))
        return SW_OK;
    sw_form **kept = session->forms[use];
    int position = 0;
    while (position < SW_KEPT_FORMS - 1 && !takes(session, kept[position], columns))
        position++;
    if (!takes(session, kept[position], columns))
        SW_TRY(add_form(session, columns, use));
    *form = kept[position];
    memmove(kept + 1, kept, (size_t)position * sizeof(sw_form *));
    kept[0] = *form;
    return SW_OK;
}

sw_status sw_fill_form(const sw_session *session, const sw_form *form, const sw_tensor *own, int64_t first) {
    int64_t samples = own[0].type.shape.dims[0];
    for (int i = 0; i <= session->model->inputs.count && own[i].type.shape.rank; i++) {
        size_t bytes = sw_type_bytes(&own[i].type);
        memcpy((char *)form->columns[i].data + bytes / (size_t)samples * (size_t)first, own[i].data, bytes);
    }
    return sw_data_check_samples(form->data, first, first + samples);
}
