// The keys under `train` and `output`.
#include "train/job_rows.h"

// clang-format off
CONDITION(no_epochs, !job->train.epochs, "without train.epochs");
// clang-format on

// clang-format off
static const sw_job_key train_keys[] = {
    KEY(train.epochs, integer, "the number of passes over the data", .range = &long_count),
    KEY(train.steps, integer, "the number of updates", .range = &long_count, .when = &no_epochs, .required = true),
    KEY(train.batch, integer, "the samples in a step, over all ranks", .range = &extent, .required = true),
    KEY(train.seed, integer, "the seed of the order, dropout and built-in weights",
        .range = &at_least_0, .fallback = "0"),
    KEY(train.precision, choice, "the arithmetic",
        .words = WORDS("fp32", "bf16"), .fallback = "fp32"),
    KEY(train.tf32, flag, "lets a GPU round the operands of fp32 products to 10 bits", .fallback = "false"),
    KEY(train.max_minutes, real, "the wall time after which the command stops, with a checkpoint", .range = &above_0),
    KEY(train.hang_minutes, real, "the time after which a rank that hangs ends the job; 0 for never",
        .range = &at_least_0, .fallback = "10"),
};
// clang-format on
SECTION(train, train_keys);

static sw_status read_resume(const sw_job_slot *slot, const sw_tree *node) {
    bool resumes = true;
    if (!sw_job_is_word(node, "auto") && !sw_tree_as_bool(node, &resumes))
        return sw_job_unexpected(slot, node, "auto or false");
    *(bool *)slot->field = resumes;
    return SW_OK;
}

static sw_tree *write_resume(const sw_job_slot *slot) {
    return sw_tree_plain(slot->arena, *(bool *)slot->field ? "auto" : "false");
}

static const sw_job_kind sw_job_resume = {read_resume, write_resume};

// clang-format off
static const sw_job_key output_keys[] = {
    KEY(output.dir, path, "the run's folder", .fallback = "runs/job"),
    KEY(output.onnx, flag, "write the trained model to trained.onnx", .fallback = "true"),
    KEY(output.profile, flag, "write each launch's time to profile.txt", .fallback = "false"),
    KEY(output.checkpoint_every, integer, "the steps between checkpoints; 0 for no such rule",
        .range = &at_least_0, .fallback = "0"),
    KEY(output.checkpoint_minutes, real, "the time between checkpoints; 0 for no such rule",
        .range = &at_least_0, .fallback = "10"),
    KEY(output.final_checkpoint, flag, "a checkpoint after the last step, so that the run can be extended",
        .fallback = "true"),
    KEY(output.keep_checkpoints, integer, "how many of the latest checkpoints stay",
        .range = &extent, .fallback = "2"),
    KEY(output.resume, resume, "auto goes on from the folder's checkpoint; false starts afresh",
        .fallback = "auto"),
    KEY(output.trace, flag, "write some steps' kernels, messages and waits to trace.json", .fallback = "false"),
    KEY(output.trace_from, integer, "the first step in the trace", .range = &long_count),
    KEY(output.trace_steps, integer, "how many steps the trace holds", .range = &long_count, .fallback = "50"),
};
// clang-format on
SECTION(output, output_keys);
