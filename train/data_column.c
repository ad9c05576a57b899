// Fitting a column's shape to the model's.
#include "train/data_column.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

sw_status sw_column_error(const sw_column *column, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    const sw_job_source *source = column->source;
    return sw_context(status, "%s: %s%s", source->where, source->file, sw_other_shards(source));
}

const char *sw_other_shards(const sw_job_source *source) {
    return source->files.count > 1 ? " with its other shards" : "";
}

sw_type sw_sample_type(sw_type type) {
    if (type.shape.rank > 0) {
        type.shape.rank--;
        memmove(type.shape.dims, type.shape.dims + 1, (size_t)type.shape.rank * sizeof *type.shape.dims);
    }
    return type;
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

static sw_status check_labels(const sw_column *column) {
    enum { SHOWN = 12 };
    const sw_texts *labels = &column->prepared.labels;
    bool takes_floats = sw_dtype_is_float(column->sample.dtype);
    if (column->is_probability &&
        (column->prepared.features || (labels->count && sw_column_is_scaled(column))))
        return sw_column_error(column, "targets from 0 to 1 cannot be standardized, nor labels scaled");
    if (!labels->count ||
        (column->is_probability ? labels->count == 2
                                : !takes_floats && (!column->bound || labels->count <= column->bound)))
        return SW_OK;
    sw_arena *arena = sw_arena_create();
    sw_text found = sw_text_in(arena);
    for (int i = 0; i < labels->count && i <= SHOWN; i++)
        sw_text_add(&found, i == SHOWN ? " and more" : i ? ", '%.40s'" : "'%.40s'", labels->items[i]);
    const char *expected = column->is_probability ? "two, for binary cross-entropy"
                           : takes_floats
                               ? "numbers; only a classifier's target and an input of integers take text"
                               : sw_arena_format(arena,
                                                 "at most the model's %" PRId64
                                                 " classes; mend a misspelt one, or widen the model's output",
                                                 column->bound);
    sw_status status = sw_column_error(column, "found %d text labels (%s), expected %s", labels->count,
                                       found.chars, expected);
    sw_arena_destroy(arena);
    return status;
}

sw_status sw_column_fit(sw_column *column, sw_type wanted) {
    const sw_shape *whole = &column->store.type.shape;
    sw_shape found = sw_sample_type(column->store.type).shape;
    column->sample = wanted;
    SW_TRY(check_labels(column));
    if (!fit_shape(&found, &column->sample.shape))
        return sw_column_error(column, "found shape %s, so samples of %s, expected samples of %s; %s",
                               sw_shape_text(whole).chars, sw_shape_text(&found).chars,
                               pattern_text(&wanted.shape).chars,
                               shape_remedy(column, &found, &wanted.shape));
    if (!sw_dtype_is_float(wanted.dtype) && sw_column_is_scaled(column))
        return sw_column_error(column,
                               "the values are read as %s, which cannot be scaled; remove scale, divide and "
                               "standardize",
                               sw_dtype_name(wanted.dtype));
    return SW_OK;
}
