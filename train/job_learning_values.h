// The kinds of value that only the keys under `model`, `loss` and `optimizer` have.
#pragma once

#include "train/job_keys.h"

extern const sw_job_kind sw_job_globs;
