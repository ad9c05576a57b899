// What stands behind include/swingle.h, for this folder alone. Unless it says otherwise, every
// function here is collective, and fails on all ranks or on none.
//
// The first batch makes the plan. Until then the weights are the model's, or the predictor's if there is one.
// From then on they are the replicas', and the predictor has a copy.
#pragma once

#include "base/text.h"
#include "include/swingle.h"
#include "train/predictor.h"
#include "train/setup.h"
#include "train/step.h"

#include <limits.h>

typedef enum { SW_FOR_TRAINING, SW_FOR_EVALUATING, SW_FOR_PREDICTING, SW_USE_COUNT } sw_use;

// A kind of batch, with the memory in which it is put together and the programs that take it. A batch for
// predicting is one rank's, and has no plan: its programs are the predictor's.
typedef struct {
    sw_arena *arena; // holds all of it
    sw_use use;
    // The model's inputs and then the target, for the whole batch. Only the samples that this rank brings or
    // runs take up memory.
    sw_tensor *columns;
    sw_job job; // with those as its data
    sw_data *data;
    const sw_task *task;
    const sw_plan *plan;
    sw_shelved_plan shelved; // empty on an idle rank, and for the first form, which the replica holds
} sw_form;

enum { SW_KEPT_FORMS = 8 };

typedef enum { SW_COPY_IS_CURRENT, SW_COPY_LACKS_STEPS, SW_COPY_LACKS_ALL } sw_copy_state;

struct sw_session {
    sw_arena *arena;
    sw_group *world;
    sw_job job;
    sw_model *model;
    sw_survey survey; // with no rank idle
    sw_text notes;
    int64_t steps, batches;
    sw_result special; // of the latest failure: a result that sw_code has no word for, or SW_SUCCESS
    void *gpu_context;
    char checkpoint[PATH_MAX]; // that has the present state, if any has
    // By weight: the digest of the values that a file has put in place of the model's, where a checkpoint
    // would not hold them. Otherwise 0.
    uint64_t *replaced;

    sw_form *first; // NULL until the plan is made
    sw_setup setup;
    sw_groups groups;
    sw_form *forms[SW_USE_COUNT][SW_KEPT_FORMS]; // the latest used first

    sw_arena *predicting;    // holds the predictor and its device
    sw_predictor *predictor; // NULL until it is needed
    sw_copy_state copy;
};

// This rank's part of a call's batch.
typedef struct {
    const sw_samples *inputs;
    int input_count;
    const sw_samples *target;
} sw_offer;

// session.c

// Takes a zeroed session with its arena and its world.
SW_NODISCARD sw_status sw_session_open(sw_session *session, const char *job_file,
                                       const char *const *overrides, int override_count);
// Accepts a half-made session.
void sw_session_close(sw_session *session);

SW_NODISCARD sw_status sw_session_take_step(sw_session *session, sw_offer offer, double *loss);
SW_NODISCARD sw_status sw_session_take_evaluation(sw_session *session, sw_offer offer,
                                                  sw_evaluation *evaluation);

// Not collective. Accepts NULL, and keeps no note twice.
void sw_session_note(sw_session *session, const char *text);

// arrays.c, where nothing is collective

// Tensors that borrow the offer's memory, for the model's inputs and then the target. One that is not given
// has no axes.
SW_NODISCARD sw_status sw_read_offer(sw_arena *arena, const sw_model *model, sw_offer offer,
                                     sw_tensor **columns, int64_t *samples);

// By array: the model's output that it is for.
SW_NODISCARD sw_status sw_match_predictions(sw_arena *arena, const sw_model *model,
                                            const sw_predictions *arrays, int count, const int **outputs);
SW_NODISCARD sw_status sw_write_prediction(const sw_port *port, const sw_tensor *output,
                                           const sw_predictions *array);

// "input 'x'" or "the target".
const char *sw_column_label(sw_arena *arena, const sw_model *model, int column);

// The session's job, with the columns as its one batch.
sw_job sw_job_of_columns(sw_arena *arena, const sw_session *session, const sw_tensor *columns, bool for_eval);

// forms.c

// Makes the plan, for batches like this one. Only the columns' types count.
SW_NODISCARD sw_status sw_plan_session(sw_session *session, const sw_tensor *columns);
// Not collective, and neither are its failures. The form lasts until the next is asked for.
SW_NODISCARD sw_status sw_find_form(sw_session *session, const sw_tensor *columns, sw_use use,
                                    sw_form **form);
// Not collective. Copies a rank's columns into the form from sample `first` on, and checks their values.
SW_NODISCARD sw_status sw_fill_form(const sw_session *session, const sw_form *form, const sw_tensor *own,
                                    int64_t first);
// With every form.
void sw_drop_plan(sw_session *session);

// batch.c

typedef struct {
    sw_form *form;
    sw_batch batch;
    int64_t targets; // the loss's denominator
} sw_gathered;

// Checks the ranks' samples, and brings each to the ranks that run it.
SW_NODISCARD sw_status sw_gather_batch(sw_session *session, sw_offer offer, bool for_eval,
                                       sw_gathered *result);

// weights.c

// Gives replicas that have just started the weights that were loaded before.
SW_NODISCARD sw_status sw_hand_weights_to_replicas(sw_session *session);
SW_NODISCARD sw_status sw_update_predictor(sw_session *session);
SW_NODISCARD sw_status sw_session_read_weights(sw_session *session, const char *path);
SW_NODISCARD sw_status sw_session_write_weights(sw_session *session, const char *path);
SW_NODISCARD sw_status sw_session_write_onnx(sw_session *session, const char *path);

// predict.c

SW_NODISCARD sw_status sw_session_run(sw_session *session, sw_offer offer, const sw_predictions *outputs,
                                      int output_count);

// checkpoint.c

SW_NODISCARD sw_status sw_session_write_checkpoint(sw_session *session, const char *folder);
SW_NODISCARD sw_status sw_session_read_checkpoint(sw_session *session, const char *folder);
