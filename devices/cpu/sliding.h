// The geometry of a window that slides over three spatial axes. Those that the tensors lack have extents
// of 1.
#pragma once

#include "graph/graph.h"

enum { SW_SLIDING_AXES = 3 };

typedef struct {
    int64_t x, y, taps; // extents
    int64_t stride, dilation, before;
} sw_sliding_axis;

// `window` has an entry for each spatial axis of x and y.
static inline sw_sliding_axis sw_sliding_axis_of(const sw_shape *x, const sw_shape *y, const int64_t *window,
                                                 const sw_attrs *attrs, int axis) {
    int spatial = axis - SW_SLIDING_AXES + x->rank - 2;
    if (spatial < 0)
        return (sw_sliding_axis){1, 1, 1, 1, 1, 0};
    return (sw_sliding_axis){
        x->dims[2 + spatial],         y->dims[2 + spatial],           window[spatial],
        attrs->strides.dims[spatial], attrs->dilations.dims[spatial], attrs->before.dims[spatial]};
}
