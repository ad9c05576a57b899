// Opening a column, and checking its shape and values against the model.
#include "train/data_column.h"

#include "base/numbers.h"
#include "formats/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

SW_PRINTF(2, 3) static sw_status column_error(const sw_column *column, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    return sw_context(status, "%s: %s", column->source->where, column->source->file);
}

sw_status sw_column_open(sw_arena *arena, const sw_job_source *source, sw_column *column) {
    *column = (sw_column){.source = source};
    if (source->memory)
        column->array = *source->memory;
    else
        SW_TRY(sw_context(sw_array_read(arena, source->file, source->tensor, &column->array), "%s",
                          source->where));
    const sw_shape *shape = &column->array.type.shape;
    if (!shape->rank || !sw_shape_size(shape))
        return column_error(column, "found shape %s, expected at least one sample along the first axis",
                            sw_shape_text(shape).chars);
    return SW_OK;
}

static sw_shape without_ones(const sw_shape *shape) {
    sw_shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

// Whether `found` is `pattern` but for its free extents. If so, those of `wanted` take their sizes in order.
static bool match(const sw_shape *found, const sw_shape *pattern, sw_shape *wanted) {
    sw_shape filled = *wanted;
    if (found->rank != pattern->rank)
        return false;
    for (int axis = 0, next = 0; axis < found->rank; axis++) {
        if (pattern->dims[axis] == found->dims[axis])
            continue;
        if (pattern->dims[axis] != SW_FREE_EXTENT)
            return false;
        while (filled.dims[next] != SW_FREE_EXTENT)
            next++;
        filled.dims[next] = found->dims[axis];
    }
    *wanted = filled;
    return true;
}

// Flattening and extents of 1 leave no doubt about where each element goes. Any other reshaping does.
static bool fit_shape(const sw_shape *found, sw_shape *wanted) {
    if (wanted->rank < 0) {
        *wanted = *found;
        return true;
    }
    sw_shape core = without_ones(wanted), found_core = without_ones(found),
             flat = SW_SHAPE(sw_shape_size(found));
    return match(found, wanted, wanted) || match(found, &core, wanted) || match(&found_core, &core, wanted) ||
           sw_shape_equal(&flat, &core);
}

// As sw_shape_text, with "?" for a free extent.
static sw_short_text pattern_text(const sw_shape *shape) {
    sw_short_text text = sw_shape_text(shape);
    for (char *mark; (mark = strstr(text.chars, "-1"));) {
        memmove(mark, mark + 1, strlen(mark));
        *mark = '?';
    }
    return text;
}

static const char *shape_remedy(const sw_column *column, const sw_shape *found, const sw_shape *wanted) {
    bool is_fixed = true;
    for (int axis = 0; axis < wanted->rank; axis++)
        is_fixed = is_fixed && wanted->dims[axis] != SW_FREE_EXTENT;
    if (is_fixed && sw_shape_size(found) == sw_shape_size(wanted))
        return "the sizes agree but the layout is in doubt, so transpose or reshape the array and save it "
               "again";
    if (column->is_label && is_fixed && sw_shape_size(found) == sw_shape_size(wanted) * column->bound)
        return "cross_entropy takes class numbers, so save the argmax of one-hot labels, or use loss: mse";
    return "check that it is the right file for this model, with its samples along the first axis";
}

sw_status sw_column_fit(sw_column *column, sw_type wanted) {
    const sw_shape *whole = &column->array.type.shape;
    sw_shape found = {.rank = whole->rank - 1};
    memcpy(found.dims, whole->dims + 1, (size_t)found.rank * sizeof *found.dims);
    column->sample = wanted;
    if (!fit_shape(&found, &column->sample.shape))
        return column_error(column, "found shape %s, so samples of %s, expected samples of %s; %s",
                            sw_shape_text(whole).chars, sw_shape_text(&found).chars,
                            pattern_text(&wanted.shape).chars, shape_remedy(column, &found, &wanted.shape));
    if (!sw_dtype_is_float(wanted.dtype) && (column->source->scale != 1 || column->source->divide != 1))
        return column_error(column,
                            "the values are read as %s, which cannot be scaled; remove scale and divide",
                            sw_dtype_name(wanted.dtype));
    return SW_OK;
}

typedef struct {
    int64_t low, high; // both inside
} interval;

static interval values_of(sw_dtype dtype) {
    int bits = dtype == SW_BOOL ? 1 : 8 * (int)sw_dtype_size(dtype) - sw_dtype_is_signed(dtype);
    int64_t high = bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    return (interval){sw_dtype_is_signed(dtype) ? -high - 1 : 0, high};
}

static sw_status bad_value(const sw_column *column, int64_t index, interval allowed) {
    const sw_tensor *array = &column->array;
    int64_t each = sw_shape_size(&column->sample.shape);
    char place[64], value[32];
    (void)snprintf(place, sizeof place,
                   each > 1 ? "sample %" PRId64 ", element %" PRId64 "," : "sample %" PRId64, index / each,
                   index % each);
    double real = sw_tensor_real(array, index);
    (void)snprintf(value, sizeof value, "%.*g", real == trunc(real) ? 20 : 8, real);
    if (real != trunc(real))
        return column_error(column, "%s is %s, expected a whole number; %s", place, value,
                            column->is_label
                                ? "cross_entropy takes class numbers, so for other targets use loss: mse"
                                : "the model takes integers here, so check that it is the right file");
    if (column->is_label)
        return column_error(column,
                            "%s has the label %s, expected one from 0 to %" PRId64 " for the model's %" PRId64
                            " classes, or loss.ignore_index (%" PRId64
                            "); mend the labels or the model's output",
                            place, value, allowed.high, column->bound, column->ignore_index);
    return column_error(column, "%s is %s, expected a value from %" PRId64 " to %" PRId64 "; %s", place,
                        value, allowed.low, allowed.high,
                        column->bound
                            ? "the model looks it up in a table, so mend the data or enlarge the table"
                            : "the model's input type holds no other, so mend the data");
}

// Whether an element survives the conversion to `value`.
static bool is_exact(const sw_tensor *array, int64_t index, int64_t value) {
    if (!sw_dtype_is_float(array->type.dtype))
        return value >= 0 || array->type.dtype != SW_U64;
    return sw_tensor_real(array, index) == (double)value;
}

sw_status sw_column_check(const sw_column *column, int64_t first, int64_t end) {
    enum { CHUNK = 512 };
    bool is_free = !column->bound && column->sample.dtype == column->array.type.dtype;
    if (!column->source || sw_dtype_is_float(column->sample.dtype) || is_free)
        return SW_OK;
    interval allowed = values_of(column->sample.dtype);
    if (column->bound)
        allowed = (interval){0, sw_min(allowed.high, column->bound - 1)};
    sw_column wide = *column;
    wide.sample.dtype = SW_I64;
    int64_t each = sw_shape_size(&column->sample.shape), values[CHUNK];
    for (int64_t start = first * each; start < end * each; start += CHUNK) {
        int64_t count = sw_min(CHUNK, end * each - start);
        sw_column_read(&wide, start, count, values);
        for (int64_t i = 0; i < count; i++) {
            bool is_ignored = column->is_label && values[i] == column->ignore_index;
            bool is_allowed = is_ignored || (values[i] >= allowed.low && values[i] <= allowed.high);
            if (!is_allowed || !is_exact(&column->array, start + i, values[i]))
                return bad_value(column, start + i, allowed);
        }
    }
    return SW_OK;
}
