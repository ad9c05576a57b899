// Checking, before the first step, that the model can take a column's values.
#include "base/numbers.h"
#include "train/data_column.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef struct {
    int64_t low, high; // both inside
} interval;

static interval values_allowed(const sw_column *column) {
    sw_dtype dtype = column->sample.dtype;
    int bits = dtype == SW_BOOL ? 1 : 8 * (int)sw_dtype_size(dtype) - sw_dtype_is_signed(dtype);
    int64_t high = bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    if (column->bound)
        return (interval){0, sw_min(high, column->bound - 1)};
    return (interval){sw_dtype_is_signed(dtype) ? -high - 1 : 0, high};
}

static sw_status bad_value(const sw_column *column, const char *place, double real) {
    interval allowed = values_allowed(column);
    char value[32];
    (void)snprintf(value, sizeof value, "%.*g", real == trunc(real) ? 20 : 8, real);
    if (column->is_probability)
        return sw_error(SW_INVALID,
                        "%s is %s, but binary cross-entropy takes targets from 0 to 1; mend them, or for a "
                        "mask of 0 and 255 give the source divide: 255",
                        place, value);
    if (real != trunc(real))
        return sw_error(SW_INVALID, "%s is %s, expected a whole number; %s", place, value,
                        column->is_label
                            ? "cross_entropy takes class numbers, so for other targets use loss: mse"
                            : "the model takes integers here, so check that it is the right file");
    if (column->is_label)
        return sw_error(SW_INVALID,
                        "%s has the label %s, expected one from 0 to %" PRId64 " for the model's %" PRId64
                        " classes, or loss.ignore_index (%" PRId64 "); mend the labels or the model's output",
                        place, value, allowed.high, column->bound, column->ignore_index);
    return sw_error(SW_INVALID, "%s is %s, expected a value from %" PRId64 " to %" PRId64 "; %s", place,
                    value, allowed.low, allowed.high,
                    column->bound ? "the model looks it up in a table, so mend the data or enlarge the table"
                                  : "the model's input type holds no other, so mend the data");
}

// The sample is counted within its own shard.
static sw_status bad_element(const sw_column *column, int64_t element, double real) {
    const sw_store_shard *shard = sw_store_find(&column->store, element);
    int64_t each = sw_shape_size(&column->sample.shape), index = element - shard->first;
    char place[64];
    (void)snprintf(place, sizeof place,
                   each > 1 ? "sample %" PRId64 ", element %" PRId64 "," : "sample %" PRId64, index / each,
                   index % each);
    return sw_context(bad_value(column, place, real), "%s: %s", column->source->where,
                      shard->array.file.path);
}

// Returns `count` if all are allowed.
static int64_t find_bad(const sw_column *column, const double *values, int64_t count) {
    interval allowed = values_allowed(column);
    bool are_whole = !sw_dtype_is_float(column->store.type.dtype);
    double low = (double)allowed.low, end = (double)allowed.high + 1,
           ignored = column->is_label ? (double)column->ignore_index : NAN;
    int64_t i = 0;
    if (column->is_probability)
        while (i < count && values[i] >= 0 && values[i] <= 1)
            i++;
    else
        while (i < count && ((values[i] >= low && values[i] < end) || values[i] == ignored) &&
               (are_whole || values[i] == trunc(values[i])))
            i++;
    return i;
}

sw_status sw_column_check(const sw_column *column, int64_t first, int64_t end) {
    enum { CHUNK = 8192 };
    bool takes_any = sw_dtype_is_float(column->sample.dtype) ||
                     (!column->bound && column->sample.dtype == column->store.type.dtype);
    if (!column->source || (takes_any && !column->is_probability))
        return SW_OK;
    sw_column wide = *column;
    wide.sample.dtype = SW_F64;
    int64_t each = sw_shape_size(&column->sample.shape);
    double values[CHUNK];
    for (int64_t start = first * each; start < end * each; start += CHUNK) {
        int64_t count = sw_min(CHUNK, end * each - start);
        sw_column_read(&wide, start, count, values);
        int64_t bad = find_bad(column, values, count);
        if (bad < count)
            return bad_element(column, start + bad, values[bad]);
    }
    return sw_store_failure(&column->store);
}
