// The keys under `data`.
#include "base/map.h"
#include "train/job_rows.h"

static const sw_job_range proper_share = {DBL_MIN, 1 - DBL_EPSILON / 2, "above 0 and below 1"};

// clang-format off
CONDITION(synthetic, job->data.synthetic, "with data.synthetic");
CONDITION(corpus, job->data.tokens.file, "with data.tokens");
CONDITION(own_files, !job->data.synthetic && !corpus.holds(job), "without data.synthetic and data.tokens");
CONDITION(eval_files, job->data.eval.inputs.count > 0, "with data.eval.inputs");
CONDITION(targets, own_files.holds(job) && sw_job_has_target(job),
          "without data.synthetic, data.tokens and loss: model, whose labels are among the inputs");
CONDITION(eval_targets, eval_files.holds(job) && sw_job_has_target(job), "with data.eval.inputs, and without loss: model");
CONDITION(evaluating, eval_files.holds(job) || job->data.eval.tokens.file || job->data.eval.fraction > 0,
          "with data.eval.inputs, data.eval.tokens or data.eval.fraction");
// clang-format on

static const char *default_samples(sw_arena *arena, const sw_job *job) {
    return sw_arena_format(arena, "%" PRId64, 16 * job->train.batch);
}

// clang-format off
static const sw_job_key data_keys[] = {
    KEY(data.synthetic, flag, "random samples, in place of data.inputs and data.target", .fallback = "false"),
    KEY(data.samples, integer, "the number of synthetic samples, by default 16 batches' worth",
        .range = &long_count, .derive = default_samples, .when = &synthetic),
    KEY(data.tokens, target, "a corpus of tokens or text, in place of data.inputs and data.target"),
    KEY(data.length, integer, "the tokens in a sample, if the model takes any number",
        .range = &extent, .when = &corpus),
    KEY(data.inputs, inputs, "a file for each of the model's inputs, such as {x: x.npy}",
        .when = &own_files, .required = true),
    KEY(data.target, target, "the file of labels or targets", .when = &targets, .required = true),
    KEY(data.shuffle, flag, "a new order each epoch", .fallback = "true"),
    KEY(data.drop_last, flag, "skip an epoch's short last batch", .fallback = "false"),
    KEY(data.eval.inputs, inputs, "the files to evaluate on"),
    KEY(data.eval.target, target, "the file of the evaluation's labels or targets",
        .when = &eval_targets, .required = true),
    KEY(data.eval.tokens, target, "the corpus to evaluate on", .when = &corpus),
    KEY(data.eval.fraction, real, "the share of the data held out to evaluate on", .range = &proper_share),
    KEY(data.eval.every, integer, "the steps between evaluations; 0 evaluates only at the end",
        .range = &at_least_0, .fallback = "0", .when = &evaluating),
};
// clang-format on
SECTION(data, data_keys);

static void add_files(sw_arena *arena, const sw_job_source *sources, int count, sw_map *seen,
                      sw_texts *files) {
    for (int i = 0; i < count; i++)
        for (int shard = 0; shard < sources[i].files.count; shard++) {
            const char *path = sources[i].files.items[shard];
            if (!sw_map_get_name(seen, path))
                SW_PUSH(arena, files, path);
            sw_map_put_name(arena, seen, path, seen);
        }
}

sw_texts sw_job_data_files(sw_arena *arena, const sw_job_data *data) {
    const sw_job_source others[] = {data->target, data->tokens, data->eval.target, data->eval.tokens};
    sw_texts files = {0};
    sw_map seen = {0};
    add_files(arena, data->inputs.items, data->inputs.count, &seen, &files);
    add_files(arena, data->eval.inputs.items, data->eval.inputs.count, &seen, &files);
    add_files(arena, others, SW_COUNT(others), &seen, &files);
    return files;
}
