#include "formats/csv.h"

#include "base/numbers.h"
#include "tests/fuzz/fuzz.h"

static sw_status read_columns(sw_arena *arena, const sw_data_file *file, const sw_texts *columns,
                              sw_decimal_mark mark) {
    sw_csv csv;
    sw_texts labels = {0};
    sw_array array;
    SW_TRY(sw_csv_open(arena, file, columns, &csv));
    if (csv.fields.count == 1)
        SW_TRY(sw_csv_find_labels(arena, &csv, 1, &labels));
    SW_TRY(sw_csv_array(arena, &csv, mark, &labels, &array));
    touch_array(&array);
    return SW_OK;
}

// The input's size chooses the columns and the decimal mark.
sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    const char *names[] = {"a", "b", "*", "0", "\u00C9*"};
    const sw_texts choices[] = {
        {names, 2, 2}, {names + 1, 1, 1}, {names + 2, 1, 1}, {names + 3, 1, 1}, {names + 4, 1, 1}};
    sw_data_file file;
    SW_TRY(sw_data_file_open(arena, path, &file));
    return read_columns(arena, &file, &choices[input.size % SW_COUNT(choices)],
                        (sw_decimal_mark)(input.size % 3));
}
