// A model cut down to one of its outputs, so that predicting needs no labels and computes no loss.
#pragma once

#include "graph/model.h"

// Its one output is `output`, in f32. `lacks` has an entry for each input of `whole`: NULL for one that
// stays, or else the message with which building fails if the output needs it. At least one stays. It lives
// in the arena, and borrows `whole` and `lacks`.
const sw_model *sw_narrow_model(sw_arena *arena, const sw_model *whole, int output, const char *const *lacks);

// By input, whether the output is known not to read it. Nothing is known of a model that leaves the shape of
// a sample to the data.
const bool *sw_find_unread_inputs(sw_arena *arena, const sw_model *model, int output, int64_t samples);
