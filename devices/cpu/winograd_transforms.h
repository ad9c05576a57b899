// The transforms of Winograd's F(2x2, 3x3), after Lavin and Gray. Each goes between a square of spots and 16
// planes, in which a convolution is an elementwise product. Vectors run along the channels.
#pragma once

#include "graph/target.h"

enum { SW_PLANES = 16, SW_FEWEST_TRANSFORMED = 16 };

typedef enum {
    SW_SPREAD_PATCH,   // 4 by 4 spots of the operand that the window slides over
    SW_SPREAD_WINDOW,  // 3 by 3 weights
    SW_SPREAD_OUTPUTS, // 2 by 2 spots of the result's gradient
    SW_JOIN_OUTPUTS,   // 2 by 2 spots of the result
    SW_JOIN_WINDOW,    // 3 by 3 of the weights' gradient
    SW_TRANSFORM_COUNT
} sw_transform_kind;

// `spots` is row-major. Each spot and each plane has `channels` floats, at least SW_FEWEST_TRANSFORMED.
typedef void sw_transform(float *const *spots, float *planes, int64_t plane_stride, int64_t channels);

// By sw_transform_kind.
sw_transform *const *sw_transforms_for(sw_isa isa);
