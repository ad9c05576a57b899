// Opening a source's files as one column.
#include "formats/gzip.h"
#include "train/data_column.h"

static sw_status add_array(sw_arena *arena, const char *path, sw_column *column) {
    sw_data_file file;
    sw_array array;
    SW_TRY(sw_open_inflated(arena, path, &file));
    SW_TRY(sw_array_open(arena, &file, column->source->tensor, &array));
    if (!array.type.shape.rank)
        return sw_error(SW_INVALID, "%s: found a scalar, expected at least one sample along a first axis",
                        path);
    return sw_context(sw_store_add(arena, &column->store, &array), "%s", path);
}

sw_status sw_column_open(sw_arena *arena, const sw_job_source *source, sw_column *column) {
    *column = (sw_column){.source = source};
    if (source->memory)
        column->store = sw_store_in_memory(arena, source->file, source->memory);
    for (int i = 0; i < source->files.count; i++)
        SW_TRY(sw_context(add_array(arena, source->files.items[i], column), "%s", source->where));
    if (!column->store.bytes)
        return sw_column_error(column, "found shape %s, expected at least one sample along the first axis",
                               sw_shape_text(&column->store.type.shape).chars);
    return SW_OK;
}
