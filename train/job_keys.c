// The keys that shape the plan and leave the answer alone, and the list of all sections.
#include "formats/file.h"
#include "graph/stage.h"
#include "train/job_rows.h"

static const sw_job_range level = {0, 3, "from 0 to 3"};
static const sw_job_range thread_count = {1, 4096, "from 1 to 4096"};
static const sw_job_range stage_count = {1, SW_MAX_STAGES, "from 1 to 63"};

static const char *default_level(sw_arena *arena, const sw_job *job) {
    return sw_arena_string(arena, job->fusion.enabled ? "2" : "0");
}

static const char *default_repository(sw_arena *arena, const sw_job *job) {
    (void)job;
    return sw_cache_folder(arena, "kernels");
}

#define FUSION(name, field, type, ...) FIELD("fusion." #name, fusion.options.field, type, __VA_ARGS__)

// clang-format off
static const sw_job_key plan_keys[] = {
    KEY(fusion.enabled, flag, "makes the default opt_level 2 rather than 0", .fallback = "true"),
    FUSION(opt_level, opt_level, integer, "0: a kernel an op; 1: basic; 2: all stable passes; 3: experimental too",
        .range = &level, .derive = default_level),
    FUSION(enable_pass, enable_pass, passes, "passes to run at any level, by id or name", .fallback = "[]"),
    FUSION(disable_pass, disable_pass, passes, "passes not to run", .fallback = "[]"),
    FUSION(enable_expand_ops, expand_ops.enable, expand_ops, "more ops for the expander to open", .fallback = "[]"),
    FUSION(disable_expand_ops, expand_ops.disable, expand_ops, "ops that it leaves closed", .fallback = "[]"),
    FUSION(enable_expand_ops_only, expand_ops.only, expand_ops, "the only ops that it opens", .fallback = "[]"),
    FUSION(enable_cluster_ops, cluster_ops.enable, cluster_ops, "more ops to cluster", .fallback = "[]"),
    FUSION(disable_cluster_ops, cluster_ops.disable, cluster_ops, "ops that run by themselves", .fallback = "[]"),
    FUSION(enable_cluster_ops_only, cluster_ops.only, cluster_ops, "the only ops to cluster", .fallback = "[]"),
    FUSION(enable_stitch_fusion, enable_stitch_fusion, switch, "join kernels across a reduction; auto: at level 3",
        .fallback = "auto"),
    FUSION(enable_parallel_fusion, enable_parallel_fusion, switch,
        "pack small independent kernels; auto: at level 3", .fallback = "auto"),
    FUSION(enable_recompute_fusion, enable_recompute_fusion, switch,
        "copy a cheap producer into its consumers; auto: from level 2", .fallback = "auto"),
    KEY(fusion.online_tuning, integer, "1 to 3 time ever more schedules for each kernel",
        .range = &level, .fallback = "0"),
    KEY(fusion.repository_path, path, "the folder of compiled kernels, by default in the user's cache",
        .derive = default_repository),
    KEY(fusion.dump_as_text, flag, "write the IR after each pass to graph_kernel/", .fallback = "false"),
    SPELLING("fusion.flags", "any of these as one string, such as \"--opt_level=3 --dump_as_text\""),
    SPELLING("fusion.recompute_increment_threshold", "the same as recompute.increment_threshold",
        .same_as = "recompute.increment_threshold"),
    SPELLING("fusion.recompute_peak_threshold", "the same as recompute.peak_threshold",
        .same_as = "recompute.peak_threshold"),

    KEY(recompute.enabled, flag, "false turns all recomputing off", .fallback = "true"),
    KEY(recompute.increment_threshold, bytes, "the saving above which a long-lived tensor is recomputed",
        .fallback = "0"),
    KEY(recompute.peak_threshold, bytes, "the saving above which any tensor is recomputed", .fallback = "0"),
    KEY(recompute.budget, memory_budget, "a device's activation memory, as a size or a share such as 50%",
        .fallback = "none"),

    KEY(devices.use, devices, "the kinds of device allowed", .words = WORDS("cpu", "cuda"), .fallback = "[cpu, cuda]"),
    KEY(devices.threads, integer, "each rank's threads",
        .range = &thread_count, .words = WORDS("auto"), .fallback = "auto"),
    KEY(devices.isa, choice, "the instruction set",
        .words = WORDS("native", "sse4", "avx2", "avx512"), .first = SW_JOB_NATIVE_ISA, .fallback = "native"),
    KEY(devices.direct_mpi, flag, "gives a CUDA-aware MPI the GPU's own memory", .fallback = "true"),
    KEY(devices.memory_limit, limit, "the most memory that a rank may take of its device", .fallback = "none"),

    KEY(parallel.strategy, choice, "how the ranks share the work",
        .words = WORDS("auto", "data", "pipeline"), .fallback = "auto"),
    KEY(parallel.stages, integer, "the number of pipeline stages",
        .range = &stage_count, .words = WORDS("auto"), .fallback = "auto"),
    KEY(parallel.ranks, rank_stages, "each rank's stage, or idle", .fallback = "auto"),
    KEY(parallel.cuts, stage_cuts, "the nodes at which the stages after the first start", .fallback = "auto"),
    KEY(parallel.shares, shares, "each rank's samples or weight in a batch", .range = &at_least_0, .fallback = "auto"),
    KEY(parallel.micro_batches, integer, "the pieces of a rank's batch whose gradients are accumulated",
        .range = &extent, .words = WORDS("auto"), .fallback = "auto"),
    KEY(parallel.budgets, rank_budgets, "each rank's activation memory, or none", .fallback = "auto"),
    KEY(parallel.shard_optimizer, switch, "each replica updates one slice of the weights", .fallback = "auto"),
    KEY(parallel.host_update, switch, "a GPU's host holds the optimizer's state and updates", .fallback = "auto"),
    KEY(parallel.host_tables, switch, "a GPU's host holds and looks up the first embeddings", .fallback = "auto"),
    KEY(parallel.rebalance, flag, "moves shares away from a rank that slows down", .fallback = "true"),
    KEY(parallel.plan, path, "a run's plan.json to replay, in place of the choices above"),
};
// clang-format on
static SECTION(plan, plan_keys);

const sw_job_key *sw_job_key_number(int number) {
    static const sw_job_section *const sections[] = {&sw_job_model_section,    &sw_job_data_section,
                                                     &sw_job_learning_section, &sw_job_train_section,
                                                     &sw_job_plan_section,     &sw_job_output_section};
    for (int i = 0; i < SW_COUNT(sections); number -= sections[i++]->count)
        if (number < sections[i]->count)
            return &sections[i]->rows[number];
    return NULL;
}

const char *const sw_job_rivals[][2] = {
    {"model.file", "model.builtin"},
    {"data.synthetic", "data.inputs"},
    {"data.synthetic", "data.target"},
    {"data.samples", "data.inputs"},
    {"data.tokens", "data.inputs"},
    {"data.tokens", "data.target"},
    {"data.tokens", "data.synthetic"},
    {"data.tokens", "data.samples"},
    {"data.length", "data.inputs"},
    {"data.length", "data.synthetic"},
    {"data.eval.tokens", "data.eval.fraction"},
    {"data.eval.tokens", "data.eval.inputs"},
    {"data.eval.fraction", "data.eval.inputs"},
    {"data.eval.fraction", "data.eval.target"},
    {"train.steps", "train.epochs"},
    {NULL, NULL},
};
