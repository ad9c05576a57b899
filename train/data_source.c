// Opening a source's files as one column.
#include "formats/gzip.h"
#include "train/data_column.h"

#include <inttypes.h>
#include <string.h>

static bool has_pattern(const sw_texts *columns) {
    for (int i = 0; i < columns->count; i++)
        if (strchr(columns->items[i], '*'))
            return true;
    return false;
}

// A pattern could match other columns in another file, or the same in another order.
static sw_status inherit(const sw_preparation *like, sw_column *column) {
    const sw_job_source *source = column->source;
    sw_preparation *own = &column->prepared;
    *own = like ? *like : (sw_preparation){0};
    own->name = source->name;
    if (source->columns.count && (!own->columns.count || !has_pattern(&source->columns)))
        own->columns = source->columns;
    if (like && source->standardize && !like->features)
        return sw_column_error(column, "the training data was not standardized; remove standardize, or train "
                                       "with it");
    if (own->features && (source->scale != 1 || source->divide != 1))
        return sw_column_error(column,
                               "it is standardized as the training data was; remove scale and divide");
    if (own->labels.count && source->labels.count && !sw_same_texts(&own->labels, &source->labels))
        return sw_column_error(column, "its labels differ from the training data's; remove them");
    if (source->labels.count)
        own->labels = source->labels;
    return SW_OK;
}

static sw_status add_array(sw_arena *arena, const sw_data_file *file, sw_column *column) {
    sw_array array;
    if (column->source->columns.count || column->source->decimal)
        return sw_error(SW_INVALID, "%s: found an array, but columns and decimal are for CSV; remove them",
                        file->path);
    SW_TRY(sw_array_open(arena, file, column->source->tensor, &array));
    if (!array.type.shape.rank)
        return sw_error(SW_INVALID, "%s: found a scalar, expected at least one sample along a first axis",
                        file->path);
    return sw_context(sw_store_add(arena, &column->store, &array), "%s", file->path);
}

static sw_status add_tables(sw_arena *arena, const sw_data_file *files, int count, bool learns,
                            sw_column *column) {
    sw_preparation *prepared = &column->prepared;
    sw_csv *tables = SW_NEW(arena, sw_csv, count);
    if (column->source->tensor)
        return sw_error(SW_INVALID, "%s: a CSV file has no tensor '%s'; remove the name", files->path,
                        column->source->tensor);
    for (int i = 0; i < count; i++) {
        SW_TRY(sw_csv_open(arena, &files[i], &prepared->columns, &tables[i]));
        prepared->columns = tables[0].names;
    }
    if (learns && prepared->columns.count == 1 && !prepared->labels.count)
        SW_TRY(sw_csv_find_labels(arena, tables, count, &prepared->labels));
    for (int i = 0; i < count; i++) {
        sw_array array;
        SW_TRY(sw_csv_array(arena, &tables[i], column->source->decimal, &prepared->labels, &array));
        SW_TRY(sw_context(sw_store_add(arena, &column->store, &array), "%s", files[i].path));
    }
    return SW_OK;
}

static sw_status add_files(sw_arena *arena, bool learns, sw_column *column) {
    const sw_texts *paths = &column->source->files;
    sw_data_file *files = SW_NEW(arena, sw_data_file, paths->count);
    for (int i = 0; i < paths->count; i++)
        SW_TRY(sw_open_inflated(arena, paths->items[i], &files[i]));
    if (column->prepared.columns.count && !sw_is_array(files[0].bytes))
        return add_tables(arena, files, paths->count, learns, column);
    for (int i = 0; i < paths->count; i++)
        SW_TRY(add_array(arena, &files[i], column));
    return SW_OK;
}

sw_status sw_column_open(sw_arena *arena, const sw_job_source *source, const sw_preparation *like,
                         sw_column *column) {
    *column = (sw_column){.source = source};
    SW_TRY(inherit(like, column));
    if (source->memory)
        column->store = sw_store_in_memory(arena, source->file, source->memory);
    else
        SW_TRY(sw_context(add_files(arena, !like, column), "%s", source->where));
    if (!column->store.bytes && column->prepared.columns.count)
        return sw_column_error(column, "found no rows under the header, expected at least one sample");
    if (!column->store.bytes)
        return sw_column_error(column, "found shape %s, expected at least one sample along the first axis",
                               sw_shape_text(&column->store.type.shape).chars);
    sw_shape sample = sw_sample_type(column->store.type).shape;
    if (column->prepared.features && column->prepared.features != sw_shape_size(&sample))
        return sw_column_error(
            column, "found samples of %s, expected %" PRId64 " values each, as the training data has",
            sw_shape_text(&sample).chars, column->prepared.features);
    return SW_OK;
}
