// One pass over the rows under a header, for the formats/csv*.c files alone.
#pragma once

#include "base/text.h"
#include "formats/csv_rows.h"

typedef struct {
    const sw_csv *csv;
    sw_csv_reader *reader;
    sw_csv_row row;
    int totals;         // rows so far that are headed as a spreadsheet's totals are
    int64_t total_line; // of the latest row, if it is one of them
} sw_csv_body;

sw_csv_body sw_csv_start_body(sw_arena *arena, const sw_csv *csv);

// As sw_csv_next, for a row that fits the header.
SW_NODISCARD sw_status sw_csv_advance(sw_csv_body *body);

// The row's field in one of the chosen columns.
const char *sw_csv_value(const sw_csv_body *body, int column);

// SW_INVALID, with the line, the column and the value before the message. An empty value has its own.
SW_NODISCARD sw_status sw_csv_bad_value(const sw_csv_body *body, int column, const char *format, ...)
    SW_PRINTF(3, 4);

// The start of a recipe for sw_derive.
sw_text sw_csv_recipe(sw_arena *arena, const char *kind, const sw_csv *csv);
