// A CSV file's rows and numbers, for the formats/csv*.c files alone.
#pragma once

#include "formats/csv.h"

// Stands for the delimiter of a file that has one column, in which a comma is part of a value.
enum { SW_CSV_NO_DELIMITER = 0x1F };

typedef struct {
    int64_t line;              // where it starts, from 1
    int count;                 // 0 past the last row
    int filled;                // fields up to the last that is not empty
    const char *const *fields; // without the spaces around them
    sw_csv_place end;
} sw_csv_row;

typedef struct sw_csv_reader sw_csv_reader;

// It lasts as long as the arena, and its memory does not grow with the file.
sw_csv_reader *sw_csv_reader_create(sw_arena *arena, const sw_data_file *file, char delimiter,
                                    sw_csv_place start);

// Skips rows in which every field is empty. The row lasts until the next. A message starts with "line N".
SW_NODISCARD sw_status sw_csv_next(sw_csv_reader *reader, sw_csv_row *row);

// Whether the text is a finite number with that decimal mark. Its thousands may be set apart by the other
// mark, a space or an apostrophe. True and false are 1 and 0.
bool sw_csv_number(const char *text, sw_decimal_mark mark, double *value);

// With either mark.
bool sw_csv_is_number(const char *text);

// Makes this thread read text as UTF-8, until the arena ends.
void sw_csv_use_utf8(sw_arena *arena);

// After that, a text as wide characters in lower case. Returns their count, or -1 if it is not UTF-8 or is
// too long for a name.
int sw_csv_fold(const char *text, wchar_t folded[SW_CSV_MAX_NAME_BYTES + 1]);
