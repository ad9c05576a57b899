// The keys under `model`.
#include "train/job_learning_values.h"
#include "train/job_rows.h"

// clang-format off
CONDITION(builtin, sw_job_gives(job, "model.builtin"), "to a built-in model");
CONDITION(not_builtin, !builtin.holds(job), "without model.builtin");
CONDITION(mlp, builtin.holds(job) && job->model.builtin.kind == SW_BUILTIN_MLP, "to the built-in mlp");
CONDITION(transformer, builtin.holds(job) && !mlp.holds(job), "to the built-in gpt and llama");
// clang-format on

static const char *default_hidden(sw_arena *arena, const sw_job *job) {
    const sw_builtin_spec *spec = &job->model.builtin;
    return spec->kind == SW_BUILTIN_GPT ? sw_arena_format(arena, "%" PRId64, 4 * spec->width) : NULL;
}

// clang-format off
static const sw_job_key model_keys[] = {
    KEY(model.file, path, "the ONNX model", .when = &not_builtin, .required = true),
    FIELD("model.builtin.name", model.builtin.kind, choice, "a built-in model, in place of model.file",
        .words = WORDS("mlp", "gpt", "llama"), .when = &builtin, .required = true),
    KEY(model.builtin.widths, widths, "the sizes of the input, each hidden layer and the output",
        .range = &extent, .when = &mlp, .required = true),
    KEY(model.builtin.activation, choice, "the function between layers",
        .words = WORDS("relu", "gelu", "tanh"), .fallback = "relu", .when = &mlp),
    KEY(model.builtin.vocab, integer, "the number of distinct tokens",
        .range = &extent, .when = &transformer, .required = true),
    KEY(model.builtin.length, integer, "the tokens in a sample",
        .range = &extent, .when = &transformer, .required = true),
    KEY(model.builtin.width, integer, "the size of a token's embedding",
        .range = &extent, .when = &transformer, .required = true),
    KEY(model.builtin.heads, integer, "the number of attention heads",
        .range = &extent, .when = &transformer, .required = true),
    KEY(model.builtin.hidden, integer, "the feed-forward layer's size, for gpt 4 * width by default",
        .range = &long_count, .derive = default_hidden, .when = &transformer, .required = true),
    KEY(model.builtin.depth, integer, "the number of blocks",
        .range = &extent, .when = &transformer, .required = true),
    KEY(model.builtin.dropout, real, "the share of activations dropped in training",
        .range = &below_1, .fallback = "0", .when = &builtin),
    KEY(model.batch_norm, choice, "whose statistics batch norm uses, by default as exported",
        .words = WORDS("train", "local", "frozen"), .first = SW_NORM_TRAIN),
    KEY(model.check_export, flag, "refuse a file that PyTorch exported for inference",
        .fallback = "true", .when = &not_builtin),
    KEY(model.weights, path, "a safetensors file whose values replace the model's, by name"),
    KEY(model.frozen, globs, "globs of the parameters that do not train"),
    KEY(model.custom_ops, custom_ops, "a library and a function for each op of your own", .when = &not_builtin),
};
// clang-format on
SECTION(model, model_keys);
