// The keys under `data`.
#include "train/job_rows.h"

static const sw_job_range proper_share = {DBL_MIN, 1 - DBL_EPSILON / 2, "above 0 and below 1"};

// clang-format off
CONDITION(synthetic, job->data.synthetic, "with data.synthetic");
CONDITION(not_synthetic, !job->data.synthetic, "without data.synthetic");
CONDITION(eval_files, job->data.eval.inputs.count > 0, "with data.eval.inputs");
CONDITION(evaluating, eval_files.holds(job) || job->data.eval.fraction > 0,
          "with data.eval.inputs or data.eval.fraction");
// clang-format on

static const char *default_samples(sw_arena *arena, const sw_job *job) {
    return sw_arena_format(arena, "%" PRId64, 16 * job->train.batch);
}

// clang-format off
static const sw_job_key data_keys[] = {
    KEY(data.synthetic, flag, "random samples, in place of data.inputs and data.target", .fallback = "false"),
    KEY(data.samples, integer, "the number of synthetic samples, by default 16 batches' worth",
        .range = &long_count, .derive = default_samples, .when = &synthetic),
    KEY(data.inputs, inputs, "a file for each of the model's inputs, such as {x: x.npy}",
        .when = &not_synthetic, .required = true),
    KEY(data.target, target, "the file of labels or targets", .when = &not_synthetic, .required = true),
    KEY(data.shuffle, flag, "a new order each epoch", .fallback = "true"),
    KEY(data.drop_last, flag, "skip an epoch's short last batch", .fallback = "false"),
    KEY(data.eval.inputs, inputs, "the files to evaluate on"),
    KEY(data.eval.target, target, "the file of the evaluation's labels or targets",
        .when = &eval_files, .required = true),
    KEY(data.eval.fraction, real, "the share of the data held out to evaluate on", .range = &proper_share),
    KEY(data.eval.every, integer, "the steps between evaluations; 0 evaluates only at the end",
        .range = &at_least_0, .fallback = "0", .when = &evaluating),

    UNSUPPORTED("data.tokens", NULL),
    UNSUPPORTED("data.length", NULL),
};
// clang-format on
SECTION(data, data_keys);
