// A job's samples, in the types that its model takes and in an order that only the seed and the epoch
// decide. Nothing here is collective: every rank opens the same files and reads its own part of a batch.
//
// Setting up takes three calls, since what the model expects of its targets follows from its inputs:
//
//     sw_data_open     the files; gives the inputs' types, from which the caller builds the model's graph
//     sw_data_expect   what that graph asks of the values
//     sw_data_check    that the files hold such values
#pragma once

#include "train/job.h"
#include "train/preparation.h"

typedef struct sw_data sw_data;

// The data lives in the arena, and borrows the job and the model.
SW_NODISCARD sw_status sw_data_open(sw_arena *arena, const sw_job *job, const sw_model *model,
                                    sw_data **data);

// The same for samples to predict from, which are read as an earlier run read its own. They have no target.
SW_NODISCARD sw_status sw_data_open_like(sw_arena *arena, const sw_job *job, const sw_model *model,
                                         const sw_preparations *learned, sw_data **data);

// Records the columns, labels and statistics of the training data, if it has any.
SW_NODISCARD sw_status sw_data_write_preparations(const sw_data *data, const char *path);

// The type of `samples` samples of one of the model's inputs. Axis 0 counts them.
sw_type sw_data_input_type(const sw_data *data, int input, int64_t samples);

typedef struct {
    // Of one sample, so without the batch axis: i64 labels for cross-entropy, the output's type for MSE.
    // One of no elements asks for no target, and then the job need not give one.
    sw_type target;
    // Labels lie in [0, classes) or are the job's ignore_index. 0 when the target holds no labels.
    int64_t classes;
    // NULL, or for each of the model's inputs the size of the smallest table that it indexes, else 0.
    // A synthetic integer input with no bound is all ones, which suits a mask.
    const int64_t *input_bounds;
    // NULL, or for each the value outside its bound that a loss within the model ignores, else 0.
    const int64_t *input_ignored;
    bool is_probability; // the target's floats lie in [0, 1]
} sw_data_needs;

// Fails when the targets have another shape. Call it once, before any function below.
SW_NODISCARD sw_status sw_data_expect(sw_data *data, const sw_data_needs *needs);

sw_type sw_data_target_type(const sw_data *data, int64_t samples);

// Scans one of `parts` slices of the labels and integer inputs, those for evaluation too, for a value that
// the model cannot take. Each rank scans one slice; train only when all have passed.
SW_NODISCARD sw_status sw_data_check(const sw_data *data, int part, int parts);

// The same for training samples [first, end), in the order of their source.
SW_NODISCARD sw_status sw_data_check_samples(const sw_data *data, int64_t first, int64_t end);

int64_t sw_data_train_samples(const sw_data *data);
int64_t sw_data_steps_per_epoch(const sw_data *data);
int64_t sw_data_total_steps(const sw_data *data);  // train.steps, or the steps of train.epochs
int64_t sw_data_eval_samples(const sw_data *data); // 0 when the job does not evaluate
int64_t sw_data_eval_batches(const sw_data *data);

// A global batch: a stretch of one epoch's order.
typedef struct {
    bool for_eval;
    int64_t epoch; // from 0
    int64_t start; // position in the epoch
    int64_t size;  // samples: train.batch, or fewer in an epoch's last batch
} sw_batch;

sw_batch sw_data_train_batch(const sw_data *data, int64_t step); // steps count from 0 here
sw_batch sw_data_eval_batch(const sw_data *data, int64_t index);

// Writes samples [first, first + count) of the batch to host buffers, row-major and aligned to their
// element type: one for each of the model's inputs, and the target's. A NULL buffer is skipped. It
// allocates nothing, and threads may call it at once.
void sw_data_fill(const sw_data *data, const sw_batch *batch, int64_t first, int64_t count,
                  void *const *inputs, void *target);

// A file that can no longer be read gives zeros. This tells of the first such failure so far.
SW_NODISCARD sw_status sw_data_failure(const sw_data *data);

// The loss's denominator: the whole batch's labels that are not ignore_index, or all its target elements.
int64_t sw_data_valid_targets(const sw_data *data, const sw_batch *batch);
