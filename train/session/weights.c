// A session's weights on their ways between files, the predictor and the replicas.
#include "formats/onnx/write.h"
#include "formats/saved_weights.h"
#include "train/checkpoint/manifest.h"
#include "train/digest.h"
#include "train/session/session.h"
#include "train/weights_file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

static const sw_weight *weight_of(const sw_session *session, int weight) {
    return &session->model->weights.items[weight];
}

static size_t bytes_of(const sw_session *session, int weight) {
    return (size_t)sw_shape_size(&weight_of(session, weight)->shape) * sizeof(float);
}

// Not collective. `scratch` lasts for one weight.
typedef sw_status weight_action(sw_arena *scratch, sw_session *session, int weight, const void *context);

// Goes on after a failure, since the action may send messages.
static sw_status for_each_weight(sw_session *session, weight_action *act, const void *context) {
    sw_status status = SW_OK;
    for (int weight = 0; weight < session->model->weights.count; weight++) {
        sw_arena *scratch = sw_arena_create();
        if (bytes_of(session, weight))
            status = sw_first_failure(status, act(scratch, session, weight, context));
        sw_arena_destroy(scratch);
    }
    return sw_agree(session->world, status);
}

// Not collective.
static sw_status make_predictor(sw_session *session) {
    sw_worker *worker = NULL;
    session->predicting = sw_arena_create();
    session->copy = session->first ? SW_COPY_LACKS_ALL : SW_COPY_IS_CURRENT;
    SW_TRY(sw_worker_create(session->predicting, &session->job, &session->survey, &worker));
    return sw_predictor_create(session->predicting, session->model, (uint64_t)session->job.train.seed, worker,
                               &session->predictor);
}

static sw_status ensure_predictor(sw_session *session) {
    if (session->predictor)
        return SW_OK;
    sw_status status = sw_agree(session->world, make_predictor(session));
    if (status) {
        sw_arena_destroy(session->predicting);
        session->predicting = NULL;
        session->predictor = NULL;
    }
    return status;
}

static bool is_held_by_all(const sw_plan *plan, int weight) {
    for (int rank = 0; rank < plan->ranks; rank++)
        if (!sw_runs_any_of(plan, rank, plan->holders[weight]))
            return false;
    return true;
}

static sw_status copy_to_predictor(sw_arena *scratch, sw_session *session, int weight, const void *context) {
    (void)context;
    if (session->copy == SW_COPY_LACKS_STEPS && !sw_is_state(weight_of(session, weight)))
        return SW_OK;
    const sw_plan *plan = &session->setup.plan;
    const float *values = NULL;
    if (is_held_by_all(plan, weight)) {
        SW_TRY(sw_read_own_weight(scratch, &session->setup.replica, weight, &values));
        return sw_predictor_set_weight(session->predictor, weight, values);
    }
    int owner = sw_first_rank_of(plan, plan->holders[weight]);
    SW_TRY(sw_agree(session->world,
                    owner == sw_group_rank(session->world)
                        ? sw_read_own_weight(scratch, &session->setup.replica, weight, &values)
                        : sw_arena_reserve(scratch, bytes_of(session, weight), (void **)&values)));
    SW_TRY(sw_group_broadcast(session->world, owner, (void *)values, bytes_of(session, weight)));
    return sw_predictor_set_weight(session->predictor, weight, values);
}

sw_status sw_update_predictor(sw_session *session) {
    SW_TRY(ensure_predictor(session));
    if (session->copy != SW_COPY_IS_CURRENT)
        SW_TRY(for_each_weight(session, copy_to_predictor, NULL));
    session->copy = SW_COPY_IS_CURRENT;
    return SW_OK;
}

static sw_status copy_to_replica(sw_arena *scratch, sw_session *session, int weight, const void *context) {
    (void)context;
    const float *values = NULL;
    if (!session->setup.worker)
        return SW_OK;
    SW_TRY(sw_predictor_get_weight(scratch, session->predictor, weight, &values));
    return sw_write_own_weight(&session->setup.replica, weight, values);
}

sw_status sw_hand_weights_to_replicas(sw_session *session) {
    return session->predictor ? for_each_weight(session, copy_to_replica, NULL) : SW_OK;
}

// The model's weights as a file has them. Loading one that the file lacks writes nothing, and says so.
typedef struct {
    sw_model model;
    bool *was_lacking;
} file_view;

static sw_status note_lack(const sw_model *model, int weight, uint64_t seed,
                           float *values) { // NOLINT(readability-non-const-parameter)
    (void)weight, (void)seed, (void)values;
    *((const file_view *)model)->was_lacking = true;
    return SW_OK;
}

static sw_status note_replacement(sw_arena *scratch, sw_session *session, int weight, const void *values) {
    if (sw_is_state(weight_of(session, weight)))
        return SW_OK;
    size_t bytes = bytes_of(session, weight);
    void *original = NULL;
    SW_TRY(sw_arena_reserve(scratch, bytes, &original));
    SW_TRY(session->model->load_weight(session->model, weight, (uint64_t)session->job.train.seed, original));
    session->replaced[weight] = memcmp(values, original, bytes) != 0 ? XXH3_64bits(values, bytes) | 1 : 0;
    return SW_OK;
}

static sw_status copy_from_file(sw_arena *scratch, sw_session *session, int weight, const void *context) {
    const file_view *file = context;
    void *values = NULL;
    SW_TRY(sw_arena_reserve(scratch, bytes_of(session, weight), &values));
    *file->was_lacking = false;
    SW_TRY(file->model.load_weight(&file->model, weight, 0, values));
    if (*file->was_lacking)
        return SW_OK;
    SW_TRY(note_replacement(scratch, session, weight, values));
    if (session->predictor)
        SW_TRY(sw_predictor_set_weight(session->predictor, weight, values));
    return session->setup.worker ? sw_write_own_weight(&session->setup.replica, weight, values) : SW_OK;
}

static sw_status read_weights(sw_arena *scratch, sw_session *session, const char *path) {
    file_view file = {
        {.name = session->model->name, .weights = session->model->weights, .load_weight = note_lack},
        SW_NEW(scratch, bool, 1)};
    const char *notice = NULL;
    SW_TRY(sw_agree(session->world, sw_use_saved_weights(scratch, &file.model, path, &notice)));
    SW_TRY(sw_check_same_inputs(scratch, session->world,
                                &(sw_task){.job = &(sw_job){.in_session = true}, .model = &file.model}));
    sw_session_note(session, notice);
    session->checkpoint[0] = '\0';
    if (!session->first)
        SW_TRY(ensure_predictor(session));
    return for_each_weight(session, copy_from_file, &file);
}

sw_status sw_session_read_weights(sw_session *session, const char *path) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = read_weights(scratch, session, path);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_session_write_weights(sw_session *session, const char *path) {
    const sw_setup *setup = &session->setup;
    if (session->first)
        return sw_agree(session->world, sw_save_weights(session->groups.everyone, &setup->task, &setup->plan,
                                                        setup->worker ? &setup->replica : NULL, path));
    SW_TRY(ensure_predictor(session));
    return sw_agree(session->world,
                    sw_save_predictor_weights(session->world, session->model, session->predictor, path));
}

// By way of a file of weights beside it, so that rank 0 holds no more of a large model than for that.
sw_status sw_session_write_onnx(sw_session *session, const char *path) {
    sw_arena *scratch = sw_arena_create();
    const char *weights = sw_arena_format(scratch, "%s.%d.safetensors", path, (int)getpid());
    sw_status status = sw_session_write_weights(session, weights);
    if (!status && sw_group_rank(session->world) == 0) {
        status = sw_onnx_write(session->model, weights, path, SW_ONNX_MOST_BYTES);
        (void)remove(weights);
    }
    sw_arena_destroy(scratch);
    return sw_agree(session->world, status);
}
