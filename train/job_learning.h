// The `model`, `loss` and `optimizer` sections of train/job.h.
#pragma once

#include "graph/custom.h"
#include "graph/model.h"
#include "models/builtin.h"

typedef enum {
    SW_LOSS_CROSS_ENTROPY,
    SW_LOSS_MSE,
    SW_LOSS_L1,
    SW_LOSS_HUBER,
    SW_LOSS_BCE, // binary cross-entropy, on probabilities
    SW_LOSS_BCE_WITH_LOGITS,
    SW_LOSS_MODEL, // the model computes it
} sw_loss_kind;
typedef enum { SW_OPTIMIZER_SGD, SW_OPTIMIZER_ADAM, SW_OPTIMIZER_ADAMW } sw_optimizer_kind;
typedef enum { SW_SCHEDULE_CONSTANT, SW_SCHEDULE_COSINE } sw_schedule_kind;

typedef SW_VEC(const char *) sw_globs;
typedef SW_VEC(double) sw_job_numbers;

typedef struct {
    const char *file; // NULL for a built-in model
    sw_builtin_spec builtin;
    sw_norm_mode batch_norm;
    bool check_export;
    const char *weights; // NULL for none
    sw_globs frozen;
    sw_model *opened;         // NULL, or the model that a session has made of all this
    sw_custom_ops custom_ops; // with no function loaded
} sw_job_model;

typedef struct {
    sw_loss_kind name;
    int64_t class_axis; // of the model's output; a negative one counts from the end
    int64_t ignore_index;
    const char *output; // of the model; NULL for the default
    double label_smoothing, delta;
    sw_job_numbers weight, pos_weight; // by class; empty for none
} sw_job_loss;

static inline bool sw_is_binary_loss(sw_loss_kind name) {
    return name == SW_LOSS_BCE || name == SW_LOSS_BCE_WITH_LOGITS;
}

static inline bool sw_is_regression_loss(sw_loss_kind name) {
    return name == SW_LOSS_MSE || name == SW_LOSS_L1 || name == SW_LOSS_HUBER;
}

enum { SW_MAX_GROUPS = 127 };

typedef struct {
    sw_globs params;
    double lr, weight_decay; // negative for the optimizer's
    const char *where;       // in the job, for messages
} sw_job_group;
typedef SW_VEC(sw_job_group) sw_job_groups;

typedef struct {
    sw_optimizer_kind name;
    double lr, weight_decay;
    double momentum, dampening; // of SGD
    bool nesterov;
    double betas[2], eps; // of Adam and AdamW
    double clip_norm;     // 0 for no clipping
    sw_schedule_kind schedule;
    int64_t warmup_steps;
    double min_lr; // where the cosine ends
    sw_job_groups groups;
} sw_job_optimizer;

// With the rate and the decay of a group. They count from 1, and 0 is that of all other parameters.
sw_job_optimizer sw_optimizer_of_group(const sw_job_optimizer *optimizer, int group);
