// One compiled forward pass of an ONNX model, from a safetensors file to another.
#pragma once

#include "train/survey.h"

typedef struct {
    const char *model, *inputs, *outputs;
} sw_infer_files;

// Tensors go by the model's names, and outputs have its declared types. Dropout is off, batch norm uses its
// running statistics, and an input that decides a shape counts as a constant. Of `settings` it reads
// devices.* and fusion.*. *notice is NULL, or a text for the user that lives in `arena`. Not collective.
SW_NODISCARD sw_status sw_infer(sw_arena *arena, const sw_infer_files *files, const sw_job *settings,
                                const sw_survey *survey, const char **notice);

// Fails if outputs cannot be written to `path`, or would replace one of the `kept` files, which may be NULL.
SW_NODISCARD sw_status sw_check_destination(sw_arena *arena, const char *path, const char *const *kept,
                                            int count);
