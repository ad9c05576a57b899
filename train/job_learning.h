// The `model`, `loss` and `optimizer` sections of train/job.h.
#pragma once

#include "graph/custom.h"
#include "graph/model.h"
#include "models/builtin.h"

typedef enum { SW_LOSS_CROSS_ENTROPY, SW_LOSS_MSE } sw_loss_kind;
typedef enum { SW_OPTIMIZER_SGD, SW_OPTIMIZER_ADAM, SW_OPTIMIZER_ADAMW } sw_optimizer_kind;
typedef enum { SW_SCHEDULE_CONSTANT, SW_SCHEDULE_COSINE } sw_schedule_kind;

typedef SW_VEC(const char *) sw_globs;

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
} sw_job_loss;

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
} sw_job_optimizer;
