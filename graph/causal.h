// What a causal attention's kernel may leave out.
#pragma once

#include "graph/kernel.h"

// Sets each stage's `key_loop`, if the kernel is such an attention's and no stage stores a value for each
// score.
void sw_mark_key_loops(sw_kernel *kernel);
