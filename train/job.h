// A job file and its overrides, checked and resolved into a plain struct. docs/job.md describes each key.
#pragma once

#include "formats/tree.h"
#include "fusion/options.h"
#include "graph/target.h"
#include "train/job_data.h"
#include "train/job_learning.h"
#include "train/job_run.h"

typedef enum { SW_STRATEGY_AUTO, SW_STRATEGY_DATA, SW_STRATEGY_PIPELINE } sw_strategy;
enum { SW_JOB_NATIVE_ISA = -1 };
enum { SW_USE_CPU = 1, SW_USE_CUDA = 2 };

// At most one is not 0.
typedef struct {
    int64_t bytes;
    double percent; // of the activation bytes with no budget; at most 100
} sw_job_budget;

// Without `enabled`, the rest is 0.
typedef struct {
    bool enabled;
    int64_t increment_threshold, peak_threshold; // bytes; 0 for off
    sw_job_budget budget;
} sw_job_recompute;

// The node at which a stage starts.
typedef struct {
    const char *name; // of its origin; NULL if the job gives the number
    int source;
} sw_job_cut;
typedef SW_VEC(sw_job_cut) sw_job_cuts;

// Zeros for auto.
typedef struct {
    bool none;            // no rank gets one
    SW_VEC(size_t) bytes; // by rank; 0 for none
} sw_job_budgets;

// Paths are absolute. A key that does not apply to the job leaves its field 0.
typedef struct {
    const char *file; // as the user named it
    sw_job_model model;
    sw_job_data data;
    sw_job_loss loss;
    sw_job_optimizer optimizer;
    sw_job_train train;
    struct {
        bool enabled;
        sw_fusion_options options;   // read them through sw_job_fusion_options
        int online_tuning;           // 0 to 3
        const char *repository_path; // NULL for a user with no home, who gave none
        bool dump_as_text;
    } fusion;
    sw_job_recompute recompute;
    struct {
        int use;     // SW_USE_ flags, at least one
        int threads; // of each rank; 0 for auto
        int isa;     // an sw_isa, or SW_JOB_NATIVE_ISA
        bool direct_mpi;
        size_t memory_limit; // of each rank, in bytes; 0 for none
    } devices;
    struct {
        sw_strategy strategy;
        int stages;            // 0 for auto
        sw_ints ranks;         // empty for auto, else each rank's stage, or SW_IDLE
        sw_job_cuts cuts;      // empty for auto, else for the stages from 1
        sw_job_numbers shares; // empty for auto, else each rank's weight: none negative, not all 0
        int64_t micro_batches; // 0 for auto
        sw_job_budgets budgets;
        sw_switch shard_optimizer, host_update, host_tables; // 0 for auto
        bool rebalance;
        const char *plan; // NULL for none; with one, all the choices above are auto
    } parallel;
    sw_job_output output;
    const sw_tree *given;     // the file with the overrides applied
    int capability;           // of --target: every rank plans for such a GPU, present or not; otherwise 0
    const char *compile_line; // for messages: the command that compiles its kernels, if the caller knows it
    bool in_session;          // of include/swingle.h: the samples and the threads are a caller's
} sw_job;

// Each override is KEY=VALUE. Opens no file but the job's own. Not collective.
SW_NODISCARD sw_status sw_job_load(sw_arena *arena, const char *path, const char *const *overrides,
                                   int override_count, sw_job *job);

// The same for a session, where `path` may be NULL. The sections data and output are left out, train.batch
// may be 0, and train.steps too unless the schedule needs it.
SW_NODISCARD sw_status sw_job_load_for_session(sw_arena *arena, const char *path,
                                               const char *const *overrides, int override_count, sw_job *job);

// A job with no file, for a command that reads only some sections, such as {"devices", NULL}. An override
// outside them is an error, and the other sections stay 0.
SW_NODISCARD sw_status sw_job_settings(sw_arena *arena, const char *const *sections,
                                       const char *const *overrides, int override_count, sw_job *job);

// With no cost model, dump or report.
sw_fusion_options sw_job_fusion_options(const sw_job *job);

// A sentence for each setting under `fusion` that is valid, but cannot act on this target or beside another.
typedef SW_VEC(const char *) sw_job_notices;
sw_job_notices sw_job_fusion_notices(sw_arena *arena, const sw_job *job, const sw_target *target);

// Whether the file or an override sets a key or a section, such as "train.batch" or "data.eval".
bool sw_job_gives(const sw_job *job, const char *key);

// False when the model computes its own loss. It reads no field, so any row's condition may ask.
bool sw_job_has_target(const sw_job *job);

// Puts where a key was set, and the key, before a failure's message: "job.yaml:12: train.batch: ...", or
// "override train.batch=7: train.batch: ...". Passes SW_OK through.
SW_NODISCARD sw_status sw_job_context(const sw_job *job, const char *key, sw_status status);
// A new SW_INVALID failure with that context.
SW_NODISCARD sw_status sw_job_error(const sw_job *job, const char *key, const char *format, ...)
    SW_PRINTF(3, 4);

// The job with every default and absolute paths, as YAML that loads back to an equal job.
SW_NODISCARD sw_status sw_job_format(sw_arena *arena, const sw_job *job, const char **yaml);

// A hash of all but devices.*, which alone may differ between ranks.
SW_NODISCARD sw_status sw_job_digest(const sw_job *job, uint64_t *digest);

// Every key with its one line of help, for --help.
const char *sw_job_help(sw_arena *arena);
