// Defines NAMED(transforms). Included once for each instruction set, with NAMED, FEATURES and LANES as
// register_tile_template.h takes them.
#include "devices/cpu/unrolled.h"
#include "devices/cpu/winograd_transforms.h"

#define vector NAMED(spot_vector)
#define along_one_axis NAMED(along_one_axis)
#define transform_lanes NAMED(transform_lanes)
#define transform NAMED(transform)

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

SPECIALISED void along_one_axis(sw_transform_kind kind, const vector *x, vector *y) {
    switch (kind) {
    case SW_SPREAD_PATCH:
        y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[1] - x[3];
        break;
    case SW_SPREAD_WINDOW:
        y[0] = x[0], y[1] = (x[0] + x[2] + x[1]) * 0.5F, y[2] = (x[0] + x[2] - x[1]) * 0.5F, y[3] = x[2];
        break;
    case SW_SPREAD_OUTPUTS:
        y[0] = x[0], y[1] = x[0] + x[1], y[2] = x[0] - x[1], y[3] = -x[1];
        break;
    case SW_JOIN_OUTPUTS:
        y[0] = x[1] + x[2] + x[0], y[1] = x[1] - x[2] - x[3];
        break;
    default:
        y[0] = (x[1] + x[2]) * 0.5F + x[0], y[1] = (x[1] - x[2]) * 0.5F, y[2] = (x[1] + x[2]) * 0.5F + x[3];
    }
}

SPECIALISED void transform_lanes(sw_transform_kind kind, int side, float *const *spots, float *planes,
                                 int64_t plane_stride, int64_t channel) {
    bool joins = kind >= SW_JOIN_OUTPUTS;
    int from = joins ? 4 : side, to = joins ? side : 4;
    vector x[4], y[4], half_done[4][4];
    UNROLLED_FOR (i, from) {
        UNROLLED_FOR (j, from)
            x[j] = *(vector *)((joins ? planes + (i * 4 + j) * plane_stride : spots[i * side + j]) + channel);
        along_one_axis(kind, x, half_done[i]);
    }
    UNROLLED_FOR (j, to) {
        UNROLLED_FOR (i, from)
            x[i] = half_done[i][j];
        along_one_axis(kind, x, y);
        UNROLLED_FOR (i, to)
            *(vector *)((joins ? spots[i * side + j] : planes + (i * 4 + j) * plane_stride) + channel) = y[i];
    }
}

// The last vector may overlap the one before.
SPECIALISED void transform(sw_transform_kind kind, int side, float *const *spots, float *planes,
                           int64_t plane_stride, int64_t channels) {
    for (int64_t next = 0; next < channels; next += LANES)
        transform_lanes(kind, side, spots, planes, plane_stride,
                        next + LANES <= channels ? next : channels - LANES);
}

#define INSTANCE(name, kind, side)                                                                           \
    static __attribute__((target(FEATURES))) void NAMED(name)(float *const *spots, float *planes,            \
                                                              int64_t plane_stride, int64_t channels) {      \
        transform(kind, side, spots, planes, plane_stride, channels);                                        \
    }
INSTANCE(spread_patch, SW_SPREAD_PATCH, 4)
INSTANCE(spread_window, SW_SPREAD_WINDOW, 3)
INSTANCE(spread_outputs, SW_SPREAD_OUTPUTS, 2)
INSTANCE(join_outputs, SW_JOIN_OUTPUTS, 2)
INSTANCE(join_window, SW_JOIN_WINDOW, 3)

static sw_transform *const NAMED(transforms)[SW_TRANSFORM_COUNT] = {NAMED(spread_patch), NAMED(spread_window),
                                                                    NAMED(spread_outputs),
                                                                    NAMED(join_outputs), NAMED(join_window)};

#undef INSTANCE
#undef vector
#undef along_one_axis
#undef transform_lanes
#undef transform
#undef NAMED
#undef FEATURES
#undef LANES
