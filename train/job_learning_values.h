// The kinds of value that only the keys under `model`, `loss` and `optimizer` have.
#pragma once

#include "train/job_keys.h"

extern const sw_job_kind sw_job_globs, sw_job_loss_name, sw_job_output_name, sw_job_class_weights,
    sw_job_parameter_groups;

// The sw_loss_kind that a value of that key stands for, or -1.
int sw_loss_named(const sw_job_key *key, const sw_tree *name);
