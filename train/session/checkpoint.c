// A session's whole state, as train/checkpoint/ keeps it. In place of a job's data, its checkpoints record
// the types of the batch that was planned, so that a session which has met no batch can plan and take the
// state.
#include "train/checkpoint/load.h"
#include "train/checkpoint/save.h"
#include "train/job_identity.h"
#include "train/session/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { KEPT_CHECKPOINTS = 2 };
static const char batch_key[] = "session_batch", replaced_key[] = "session_replaced";

// Not collective. The caller may change the batch's size at any step, so that is no part of it.
static sw_status identify(sw_arena *arena, const sw_session *session, sw_tree **identity) {
    SW_TRY(sw_job_identity(arena, &(sw_task){.job = &session->job, .model = session->model}, identity));
    sw_tree_remove(*identity, "data");
    sw_tree_remove(sw_tree_get(*identity, "train"), "batch");
    return SW_OK;
}

// A list for each column, such as [f32, 64, 17].
static sw_tree *describe_batch(sw_arena *arena, const sw_session *session) {
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i <= session->model->inputs.count && session->first->columns[i].type.shape.rank; i++) {
        const sw_type *type = &session->first->columns[i].type;
        sw_tree *column = sw_tree_list(arena);
        sw_tree_append(arena, column, sw_tree_string(arena, sw_dtype_name(type->dtype)));
        for (int axis = 0; axis < type->shape.rank; axis++)
            sw_tree_append(arena, column, sw_tree_integer(arena, type->shape.dims[axis]));
        sw_tree_append(arena, list, column);
    }
    return list;
}

static const char *replacement_text(sw_arena *arena, const sw_session *session, int weight) {
    return session->replaced[weight] ? sw_arena_format(arena, "%016" PRIx64, session->replaced[weight]) : "";
}

static sw_tree *describe_replacements(sw_arena *arena, const sw_session *session) {
    sw_tree *digests = sw_tree_map(arena);
    for (int i = 0; i < session->model->weights.count; i++)
        if (session->replaced[i])
            sw_tree_set(arena, digests, session->model->weights.items[i].name,
                        sw_tree_string(arena, replacement_text(arena, session, i)));
    return digests;
}

static sw_status check_replacements(sw_arena *arena, const sw_session *session, const sw_tree *digests,
                                    const char *checkpoint) {
    for (int i = 0; i < session->model->weights.count; i++) {
        const char *name = session->model->weights.items[i].name;
        const sw_tree *saved = sw_tree_get(digests, name);
        if (strcmp(saved && saved->kind == SW_TREE_STRING ? saved->text : "",
                   replacement_text(arena, session, i)) != 0)
            return sw_error(
                SW_INVALID,
                "%s was saved with other values of '%s', which does not train and so is not in it; first %s",
                checkpoint, name,
                saved ? "give sw_session_load_weights the file that the saving session loaded"
                      : "go back to the model's own values");
    }
    return SW_OK;
}

static bool parse_column(const sw_tree *column, sw_type *type) {
    sw_tree *const *items = column->children.items;
    int axes = column->children.count - 1;
    if (axes < 1 || axes > SW_MAX_RANK || items[0]->kind != SW_TREE_STRING)
        return false;
    type->shape.rank = axes;
    for (int axis = 0; axis < axes; axis++)
        type->shape.dims[axis] = items[1 + axis]->integer;
    for (type->dtype = 0; type->dtype < SW_DTYPE_COUNT; type->dtype++)
        if (!strcmp(items[0]->text, sw_dtype_name(type->dtype)))
            return true;
    return false;
}

static bool parse_batch(const sw_session *session, const sw_tree *list, sw_tensor *columns) {
    bool is_sound =
        list && list->children.count == session->model->inputs.count + sw_job_has_target(&session->job);
    for (int i = 0; is_sound && i < list->children.count; i++)
        is_sound = parse_column(list->children.items[i], &columns[i].type);
    return is_sound;
}

// Not collective. A later step's checkpoint would be loaded in place of this one.
static sw_status check_shelf(sw_arena *arena, const sw_session *session, const char *folder, bool *is_there) {
    sw_steps steps = {0};
    SW_TRY(sw_list_checkpoints(arena, folder, &steps));
    if (!steps.count || steps.items[0] < session->steps)
        return SW_OK;
    *is_there = !strcmp(session->checkpoint, sw_checkpoint_path(arena, folder, steps.items[0]));
    return *is_there ? SW_OK
                     : sw_error(SW_INVALID,
                                "%s already has another checkpoint, of step %" PRId64
                                ", and the session is at step %" PRId64 "; load that, or name another folder",
                                folder, steps.items[0], session->steps);
}

static void remember(sw_arena *arena, sw_session *session, const char *folder) {
    (void)snprintf(session->checkpoint, sizeof session->checkpoint, "%s",
                   sw_checkpoint_path(arena, folder, session->steps));
}

static sw_status write_checkpoint(sw_arena *arena, sw_session *session, const char *folder) {
    if (!session->steps)
        return sw_error(SW_INVALID,
                        "no step has been taken, so there is no state but the weights; save those");
    bool is_there = false, leads = sw_group_rank(session->world) == 0;
    SW_TRY(sw_agree(session->world, leads ? check_shelf(arena, session, folder, &is_there) : SW_OK));
    SW_TRY(sw_group_broadcast(session->world, 0, &is_there, sizeof is_there));
    if (is_there)
        return SW_OK;
    sw_tree *identity = NULL;
    SW_TRY(sw_agree(session->world, leads ? identify(arena, session, &identity) : SW_OK));
    if (leads) {
        sw_tree_set(arena, identity, batch_key, describe_batch(arena, session));
        sw_tree_set(arena, identity, replaced_key, describe_replacements(arena, session));
    }
    SW_TRY(sw_save_now(
        sw_saver_create(arena, session->groups.everyone, &session->setup, folder, identity, KEPT_CHECKPOINTS),
        session->steps));
    remember(arena, session, folder);
    return SW_OK;
}

// Not collective.
static sw_status check_origin(sw_arena *arena, const sw_session *session, const sw_checkpoint *found,
                              sw_tensor *columns) {
    sw_tree *identity = NULL, *saved = (sw_tree *)found->manifest.job;
    const sw_tree *batch = sw_tree_get(saved, batch_key), *replaced = sw_tree_get(saved, replaced_key);
    if (!batch)
        return sw_error(SW_INVALID, "%s is of swingle train, not of a session; load that run's weights",
                        found->path);
    sw_tree_remove(saved, batch_key);
    sw_tree_remove(saved, replaced_key);
    SW_TRY(identify(arena, session, &identity));
    SW_TRY(sw_check_identity(&session->job, identity, saved, found->path,
                             "to go on with another job, load weights instead"));
    SW_TRY(check_replacements(arena, session, replaced, found->path));
    return parse_batch(session, batch, columns)
               ? SW_OK
               : sw_error(SW_INVALID, "%s: its %s does not fit the model; use an unedited checkpoint",
                          found->path, batch_key);
}

static sw_status read_checkpoint(sw_arena *arena, sw_session *session, const char *folder) {
    sw_checkpoint found;
    sw_tensor *columns = SW_NEW(arena, sw_tensor, session->model->inputs.count + 1);
    sw_status unfound = sw_find_checkpoint(arena, session->world, folder, "load weights instead", &found);
    for (int i = 0; i < found.damage.count; i++)
        sw_session_note(session, found.damage.items[i]);
    SW_TRY(unfound);
    if (!found.path)
        return sw_error(SW_INVALID,
                        "%s has no checkpoint; name a folder that sw_session_save_checkpoint has filled",
                        folder);
    SW_TRY(sw_agree(session->world, check_origin(arena, session, &found, columns)));
    if (!session->first)
        SW_TRY(sw_plan_session(session, columns));
    sw_status status =
        sw_restore_checkpoint(session->world, &found, session->setup.worker ? &session->setup.replica : NULL);
    session->special = status ? SW_ERROR_FATAL : SW_SUCCESS; // it may hold half of either state
    SW_TRY(status);
    session->steps = found.manifest.step;
    session->copy = SW_COPY_LACKS_ALL;
    remember(arena, session, folder);
    // A damaged one would stand in the way of that step's next.
    for (int i = 0; sw_group_rank(session->world) == 0 && i < found.damaged.count; i++)
        sw_status_free(sw_set_checkpoint_aside(arena, folder, found.damaged.items[i]));
    return SW_OK;
}

static sw_status use_folder(sw_session *session, const char *folder,
                            sw_status (*use)(sw_arena *arena, sw_session *session, const char *folder)) {
    sw_arena *arena = sw_arena_create();
    sw_status status = use(arena, session, sw_path_resolve(arena, ".", folder));
    sw_arena_destroy(arena);
    return status;
}

sw_status sw_session_write_checkpoint(sw_session *session, const char *folder) {
    return use_folder(session, folder, write_checkpoint);
}

sw_status sw_session_read_checkpoint(sw_session *session, const char *folder) {
    return use_folder(session, folder, read_checkpoint);
}
