// The table of a job file's keys, for the train/job*.c files alone. A new key is one row of its section's
// file and a field of sw_job.
#pragma once

#include "train/job.h"

typedef struct sw_job_key sw_job_key;

// One key of one job.
typedef struct {
    sw_arena *arena;
    const sw_job *job;
    const sw_job_key *key;
    void *field; // in the job
} sw_job_slot;

// How one kind of value moves between a tree and its field.
typedef struct {
    sw_status (*read)(const sw_job_slot *slot, const sw_tree *node);
    sw_tree *(*write)(const sw_job_slot *slot); // NULL for a field that is not set
} sw_job_kind;

extern const sw_job_kind sw_job_flag, sw_job_integer, sw_job_real, sw_job_choice, sw_job_path, sw_job_widths,
    sw_job_betas, sw_job_shares, sw_job_devices, sw_job_inputs, sw_job_target;
extern const sw_job_kind sw_job_switch, sw_job_passes, sw_job_expand_ops, sw_job_cluster_ops, sw_job_bytes,
    sw_job_memory_budget;
extern const sw_job_kind sw_job_rank_stages, sw_job_stage_cuts, sw_job_rank_budgets, sw_job_limit;
extern const sw_job_kind sw_job_custom_ops;
// Another spelling of other keys, which sw_job_unify reads.
extern const sw_job_kind sw_job_spelling;

typedef struct {
    double low, high; // both inside
    const char *text; // "above 0"
} sw_job_range;

// It may read only the fields of earlier rows.
typedef struct {
    bool (*holds)(const sw_job *job);
    const char *text; // completes "applies only ..."
} sw_job_condition;

struct sw_job_key {
    const char *path; // "optimizer.lr"
    const sw_job_kind *kind;
    size_t offset, size; // of the field
    const char *help;
    const sw_job_range *range;
    // NULL-terminated. A choice's names, for the values from `first` up; an integer's word for 0.
    const char *const *words;
    int first;
    const char *fallback; // the default, in YAML
    // A default that other keys decide, as a plain scalar; these rows are read last. It may return NULL.
    const char *(*derive)(sw_arena *arena, const sw_job *job);
    const sw_job_condition *when; // NULL for always
    bool required;
    const char *same_as; // the key that this one is another name for
};

// In the order that they are read. NULL past the last.
const sw_job_key *sw_job_key_number(int number);

// "job.yaml:3: KEY: found ..., expected ..."
SW_NODISCARD sw_status sw_job_unexpected(const sw_job_slot *slot, const sw_tree *node, const char *expected);

bool sw_job_is_word(const sw_tree *node, const char *word);

// An absolute path, from the job's folder or, for an override, from the working directory.
SW_NODISCARD sw_status sw_job_parse_path(const sw_job_slot *slot, const sw_tree *node, const char **path);

// Bytes above 0.
bool sw_job_as_size(const sw_tree *node, int64_t *bytes);

// Pairs of keys that exclude each other, up to a pair of NULLs.
extern const char *const sw_job_rivals[][2];

// The tree that sw_job_format writes.
sw_tree *sw_job_resolve(sw_arena *arena, const sw_job *job);

// The node at a dotted path. NULL when it is absent or null.
sw_tree *sw_job_find(const sw_tree *root, const char *path);

void sw_job_set(sw_arena *arena, sw_tree *root, const char *path, sw_tree *value);

// NULL for a path that is no key's.
const sw_job_key *sw_job_key_at(const char *path);

// Applies the overrides to the file's tree in order, and spells out "loss: mse".
SW_NODISCARD sw_status sw_job_override(sw_arena *arena, sw_tree *root, const char *const *overrides,
                                       int count);

// Refuses unknown keys, and keys that exclude each other.
SW_NODISCARD sw_status sw_job_check_names(sw_arena *arena, const sw_tree *root);

// Gives each setting of fusion.flags, and of a key that is the same as another, to its own key.
SW_NODISCARD sw_status sw_job_unify(sw_arena *arena, sw_job *job, sw_tree *root);

// Refuses a pass that is both on and off.
SW_NODISCARD sw_status sw_job_check_fusion(sw_arena *arena, const sw_job *job);

// Refuses settings of the loss or the optimizer that contradict each other.
SW_NODISCARD sw_status sw_job_check_learning(const sw_job *job);

// Refuses a pin beside parallel.plan.
SW_NODISCARD sw_status sw_job_check_parallel(const sw_job *job);

// The entries of a source in its long form, up to a NULL.
extern const char *const sw_job_source_keys[];
