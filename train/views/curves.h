// metrics.jsonl read back, in memory that does not grow with the run.
#pragma once

#include "formats/chart.h"

enum { SW_CURVE_BINS = 400 };

// The values of some consecutive steps.
typedef struct {
    int64_t count;
    sw_point sum, least, most; // x is the step
} sw_bin;

typedef struct {
    int64_t count;
    double last;
    sw_bin bins[SW_CURVE_BINS];
} sw_curve;

typedef struct {
    int64_t steps;
    sw_curve loss, step_ms, eval_loss, eval_metric;
    const char *metric; // "accuracy"; NULL if there is none
    double median_ms;   // of the latest steps after `resumed`; NaN if there are none
} sw_curves;

// Of a run that has come to `steps`. What is no line of metrics is skipped.
SW_NODISCARD sw_status sw_read_curves(sw_arena *arena, const char *path, int64_t steps, int64_t resumed,
                                      sw_curves **curves);

// Lines, with only their points set: through each bin's mean, and through its least and its greatest value,
// which hides no spike. The second is empty if it would be the same.
sw_series sw_curve_means(sw_arena *arena, const sw_curve *curve);
sw_series sw_curve_extremes(sw_arena *arena, const sw_curve *curve);
