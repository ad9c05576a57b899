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

typedef struct {
    char chars[SW_CSV_MAX_NAME_BYTES + 1];
} sw_csv_name;

// Unicode's NFC, since systems differ in how they store an accent; or NFKC with letter case folded too.
typedef enum { SW_COMPOSED, SW_FOLDED } sw_csv_form;

// False for a text that is empty, too long for a name, or not UTF-8.
bool sw_csv_normalize(const char *text, sw_csv_form form, sw_csv_name *name);
