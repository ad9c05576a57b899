// A model's forward pass on one device, over weights that can be replaced. Dropout is off, and batch norm
// uses its running statistics. Nothing here is collective.
#pragma once

#include "train/worker.h"

typedef struct sw_predictor sw_predictor;

// The weights are the model's starting values, for which only built-in models use the seed. The predictor
// lasts as long as the arena, and the model and the worker outlive that.
SW_NODISCARD sw_status sw_predictor_create(sw_arena *arena, const sw_model *model, uint64_t seed,
                                           sw_worker *worker, sw_predictor **predictor);

// `values` are as many as model->weights.items[weight] has.
SW_NODISCARD sw_status sw_predictor_set_weight(sw_predictor *predictor, int weight, const float *values);

// In the predictor's own memory, or a copy in the arena.
SW_NODISCARD sw_status sw_predictor_get_weight(sw_arena *arena, sw_predictor *predictor, int weight,
                                               const float **values);

// Takes a tensor for each of the model's inputs, of any number of samples, and gives one for each of its
// outputs, in the declared type. Those last until the next run. The first run with inputs of some types
// compiles a pass for them, and the latest few passes are kept. A pass that outgrows a GPU is SW_INVALID.
SW_NODISCARD sw_status sw_predictor_run(sw_predictor *predictor, const sw_tensor *inputs,
                                        const sw_tensor **outputs);

// The same, where an input that decides a shape counts as a constant. So it compiles each time.
SW_NODISCARD sw_status sw_predictor_run_once(sw_predictor *predictor, const sw_tensor *inputs,
                                             const sw_tensor **outputs);
