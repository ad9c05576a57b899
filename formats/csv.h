// Columns of a CSV file, by name. docs/data.md lists the forms that are read, and the limits.
#pragma once

#include "formats/array.h"

enum {
    SW_CSV_MAX_ROW_BYTES = 4 << 20,
    SW_CSV_MAX_FIELDS = 1 << 16,
    SW_CSV_MAX_TITLE_ROWS = 100,
    SW_CSV_MAX_LABELS = 1 << 16,
    SW_CSV_MAX_NAME_BYTES = 1000, // of a column or a label
};

typedef enum { SW_DECIMAL_AUTO, SW_DECIMAL_POINT, SW_DECIMAL_COMMA } sw_decimal_mark;

// A place between two rows.
typedef struct {
    size_t offset;
    int64_t lines; // before it
} sw_csv_place;

// A file whose header is found.
typedef struct {
    sw_data_file file;
    char delimiter;
    sw_csv_place body;
    int width, named_width; // the header's fields, and those up to its last name
    sw_texts names;         // of the chosen columns, as the header has them
    sw_ints fields;         // their positions
} sw_csv;

// Each message below starts with the path, and then the line if it has one.

// Finds the delimiter and the row that has all the columns. Letter case counts only where two names differ in
// nothing else. A `*` in a name that the header lacks stands for any text.
SW_NODISCARD sw_status sw_csv_open(sw_arena *arena, const sw_data_file *file, const sw_texts *columns,
                                   sw_csv *csv);

// The distinct values of the files' one chosen column, sorted. There are none if it holds numbers.
SW_NODISCARD sw_status sw_csv_find_labels(sw_arena *arena, const sw_csv *files, int count, sw_texts *labels);

// The chosen columns as f64[rows, columns], through formats/derived.h. Where there are labels, each value is
// one of them, and becomes its position.
SW_NODISCARD sw_status sw_csv_array(sw_arena *arena, const sw_csv *csv, sw_decimal_mark mark,
                                    const sw_texts *labels, sw_array *array);
