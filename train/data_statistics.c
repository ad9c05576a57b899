// The mean and the deviation of each element of a sample. Every rank goes through all training samples in the
// files' order, so each gets the same bits, however many there are.
#include "base/numbers.h"
#include "train/data_column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Welford's method on the distances from the first sample, which loses nothing to a large mean. The
// deviations are sums of squares as yet.
static void add_sample(const double *values, int64_t samples, double *first, sw_preparation *sums) {
    double share = 1 / (double)samples;
    if (samples == 1)
        memcpy(first, values, (size_t)sums->features * sizeof *first);
    for (int64_t i = 0; i < sums->features; i++) {
        double value = values[i] - first[i], offset = value - sums->mean[i];
        sums->mean[i] += offset * share;
        sums->deviation[i] += offset * (value - sums->mean[i]);
    }
}

// Returns the number of samples.
static int64_t add_samples(const sw_column *column, const sw_holdout *holdout, sw_preparation *sums) {
    enum { CHUNK = 1 << 15 };
    sw_column wide = *column;
    wide.sample.dtype = SW_F64;
    int64_t rows = column->store.type.shape.dims[0], group = sw_max(1, CHUNK / sums->features), held = 0;
    sw_arena *scratch = sw_arena_create();
    double *values = SW_NEW(scratch, double, group * sums->features);
    double *first = SW_NEW(scratch, double, sums->features);
    for (int64_t row = 0; row < rows; row++) {
        if (row % group == 0)
            sw_column_read(&wide, row * sums->features, sw_min(group, rows - row) * sums->features, values);
        if (held < holdout->held && row == sw_held_row(holdout, held))
            held++;
        else
            add_sample(values + row % group * sums->features, row + 1 - held, first, sums);
    }
    for (int64_t i = 0; i < sums->features; i++)
        sums->mean[i] += first[i];
    sw_arena_destroy(scratch);
    return rows - held;
}

sw_status sw_column_standardize(sw_arena *arena, sw_column *column, const sw_holdout *holdout) {
    sw_preparation found = column->prepared;
    sw_shape sample = sw_sample_type(column->store.type).shape;
    found.features = sw_shape_size(&sample);
    if (found.features > SW_MAX_STANDARDIZED_FEATURES)
        return sw_column_error(column,
                               "a sample has %" PRId64 " values, and the limit for standardize is %d; use "
                               "divide, or normalize in the model",
                               found.features, SW_MAX_STANDARDIZED_FEATURES);
    found.mean = SW_NEW(arena, double, found.features);
    found.deviation = SW_NEW(arena, double, found.features);
    int64_t samples = add_samples(column, holdout, &found);
    for (int64_t i = 0; i < found.features; i++) {
        if (!isfinite(found.deviation[i]))
            return sw_column_error(column,
                                   "element %" PRId64 " of some sample is NaN, infinite or too large to "
                                   "standardize; mend the data",
                                   i);
        double deviation = sqrt(found.deviation[i] / (double)samples);
        found.deviation[i] = deviation > 0 ? deviation : 1;
    }
    column->prepared = found;
    return sw_store_failure(&column->store);
}
