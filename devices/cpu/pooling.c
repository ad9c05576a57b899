// Pooling and its gradient. A piece of the work is a run of channels of one sample, and vectors run along
// them. A NaN counts as the maximum of its window, so that a run that has diverged shows it.
#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/sliding.h"

#include <math.h>
#include <string.h>

enum { AXES = SW_SLIDING_AXES, RUN_LENGTH = 64, LEAST_PART_SIZE = 16 << 10, PARTS_PER_THREAD = 4 };

typedef struct {
    sw_library_op op;
    sw_sliding_axis axes[AXES];
    int64_t samples, channels, runs; // runs of channels in a sample
    int64_t x_spots, y_spots, taps;
} pooling;

// The taps of one window that fall inside x.
typedef struct {
    int64_t *offsets; // in elements, from the sample's start
    int64_t count;
    int64_t channels; // in the run
} window;

static bool is_inside(const sw_sliding_axis *a, int64_t spot, int64_t tap, int64_t *position) {
    *position = spot * a->stride - a->before + tap * a->dilation;
    return *position >= 0 && *position < a->x;
}

static void place_window(const pooling *p, const int64_t *spot, window *w) {
    const sw_sliding_axis *a = p->axes;
    int64_t plane, row, column;
    w->count = 0;
    for (int64_t i = 0; i < a[0].taps; i++)
        for (int64_t j = 0; j < a[1].taps; j++)
            if (is_inside(&a[0], spot[0], i, &plane) && is_inside(&a[1], spot[1], j, &row))
                for (int64_t k = 0; k < a[2].taps; k++)
                    if (is_inside(&a[2], spot[2], k, &column))
                        w->offsets[w->count++] = ((plane * a[1].x + row) * a[2].x + column) * p->channels;
}

static void advance(const pooling *p, int64_t *spot) {
    for (int i = AXES - 1; i >= 0 && ++spot[i] == p->axes[i].y; i--)
        spot[i] = 0;
}

// Finds each channel's first maximum or first NaN, and the tap that has it.
static void find_maxima(const window *w, const float *x, float *maxima, int32_t *taps) {
    int64_t channels = w->channels;
    for (int64_t c = 0; c < channels; c++)
        maxima[c] = -INFINITY;
    memset(taps, 0, RUN_LENGTH * sizeof *taps);
    for (int32_t tap = 0; tap < w->count; tap++) {
        const float *values = x + w->offsets[tap];
#pragma omp simd
        for (int64_t c = 0; c < channels; c++) {
            float value = values[c], best = maxima[c];
            int32_t best_tap = taps[c];
            bool wins = !(value <= best) & !isnan(best);
            maxima[c] = wins ? value : best;
            taps[c] = wins ? tap : best_tap;
        }
    }
}

static float divisor(const pooling *p, const window *w) {
    return (float)(p->op.call.attrs.mode == SW_POOL_MEAN ? w->count : p->taps);
}

static void add_share(float *to, const float *from, float share, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] += share * from[i];
}

static void pool(const pooling *p, const window *w, const float *x, float *y) {
    if (p->op.call.attrs.mode == SW_POOL_MAX) {
        int32_t taps[RUN_LENGTH];
        find_maxima(w, x, y, taps);
        return;
    }
    memset(y, 0, (size_t)w->channels * sizeof(float));
    for (int64_t tap = 0; tap < w->count; tap++)
        add_share(y, x + w->offsets[tap], 1 / divisor(p, w), w->channels);
}

static void hand_back(const pooling *p, const window *w, const float *x, const float *dy, float *dx) {
    if (p->op.call.attrs.mode != SW_POOL_MAX) {
        for (int64_t tap = 0; tap < w->count; tap++)
            add_share(dx + w->offsets[tap], dy, 1 / divisor(p, w), w->channels);
        return;
    }
    float maxima[RUN_LENGTH];
    int32_t taps[RUN_LENGTH];
    find_maxima(w, x, maxima, taps);
    for (int64_t c = 0; c < w->channels && w->count > 0; c++)
        dx[w->offsets[taps[c]] + c] += dy[c];
}

static void run_piece(const pooling *p, int64_t piece, const sw_cpu_frame *frame) {
    const sw_library_call *call = &p->op.call;
    bool gradient = call->code == SW_OP_POOL_GRAD;
    int64_t sample = piece / p->runs, channel = piece % p->runs * RUN_LENGTH, spot[AXES] = {0};
    int64_t x_start = sample * p->x_spots * p->channels + channel;
    int64_t y_start = sample * p->y_spots * p->channels + channel;
    const float *x = sw_address_in(frame, &call->inputs[0], x_start);
    float *y = sw_address_in(frame, gradient ? &call->inputs[1] : &call->result, y_start);
    float *dx = gradient ? sw_address_in(frame, &call->result, x_start) : NULL;
    window w = {.offsets = frame->local, .channels = sw_min(RUN_LENGTH, p->channels - channel)};
    for (int64_t i = 0; gradient && i < p->x_spots; i++)
        memset(dx + i * p->channels, 0, (size_t)w.channels * sizeof(float));
    for (int64_t i = 0; i < p->y_spots; i++, advance(p, spot)) {
        place_window(p, spot, &w);
        if (gradient)
            hand_back(p, &w, x, y + i * p->channels, dx);
        else
            pool(p, &w, x, y + i * p->channels);
    }
}

static bool run_part(const sw_cpu_routine *routine, int phase, int64_t part, const sw_cpu_frame *frame) {
    const pooling *p = (const pooling *)routine;
    int64_t pieces = p->samples * p->runs, end = sw_part_start(pieces, routine->parts[phase], part + 1);
    for (int64_t piece = sw_part_start(pieces, routine->parts[phase], part); piece < end; piece++)
        run_piece(p, piece, frame);
    return true;
}

sw_status sw_plan_pooling(const sw_library_op *base, sw_library_op **op) {
    const sw_library_call *call = &base->call;
    const sw_shape *x = &call->inputs[0].type.shape;
    const sw_shape *y = call->code == SW_OP_POOL ? &call->result.type.shape : &call->inputs[1].type.shape;
    pooling *p = SW_NEW(base->arena, pooling, 1);
    *p = (pooling){*base,
                   .samples = x->dims[0],
                   .channels = x->dims[1],
                   .runs = sw_ceil_div(x->dims[1], RUN_LENGTH),
                   .x_spots = 1,
                   .y_spots = 1,
                   .taps = 1};
    for (int i = 0; i < AXES; i++) {
        sw_sliding_axis a = p->axes[i] = sw_sliding_axis_of(x, y, call->attrs.window.dims, &call->attrs, i);
        p->x_spots *= a.x, p->y_spots *= a.y, p->taps *= a.taps;
    }
    sw_cpu_routine *routine = &p->op.routine;
    int64_t affordable = sw_min(p->samples * p->runs, sw_ceil_div(sw_shape_size(x), LEAST_PART_SIZE));
    routine->run = run_part;
    routine->phase_count = 1;
    routine->parts[0] = sw_min(affordable, PARTS_PER_THREAD * base->target.threads);
    routine->local_bytes = (size_t)sw_min(p->taps, p->x_spots) * sizeof(int64_t);
    *op = &p->op;
    return SW_OK;
}
