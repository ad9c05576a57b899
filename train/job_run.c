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
};
// clang-format on
SECTION(train, train_keys);

// clang-format off
static const sw_job_key output_keys[] = {
    KEY(output.dir, path, "the run's folder", .fallback = "runs/job"),
    KEY(output.profile, flag, "write each launch's time to profile.txt", .fallback = "false"),

    UNSUPPORTED("output.checkpoint_every", "0"),
    UNSUPPORTED("output.checkpoint_minutes", "0"),
    UNSUPPORTED("output.resume", "auto", "false"),
    UNSUPPORTED("output.trace", "false"),
};
// clang-format on
SECTION(output, output_keys);
