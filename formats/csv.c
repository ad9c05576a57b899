// The rows under a header, as numbers or as labels.
#include "base/map.h"
#include "base/text.h"
#include "formats/csv_rows.h"
#include "formats/derived.h"

#include <inttypes.h>
#include <string.h>

// Part of each recipe. It changes when a file would be read otherwise than before.
#define READING "csv 1"

typedef struct {
    const sw_csv *csv;
    sw_decimal_mark mark;
    const sw_texts *labels;
} request;

// One pass over the rows.
typedef struct {
    sw_arena *arena;
    const sw_csv *csv;
    sw_csv_reader *reader;
    sw_csv_row row;
    sw_decimal_mark mark;
    int64_t mark_line;     // of the value that showed the mark; 0 if the job gave it
    bool is_mark_presumed; // nothing shows it, so it holds only for values with no comma
} pass;

static pass start_pass(sw_arena *arena, const sw_csv *csv, sw_decimal_mark mark) {
    return (pass){arena, csv, sw_csv_reader_create(arena, &csv->file, csv->delimiter, csv->body),
                  .mark = mark};
}

// A row with a field too few or too many may have every value in the wrong column.
static sw_status next_row(pass *p) {
    const sw_csv_row *row = &p->row;
    SW_TRY(sw_csv_next(p->reader, &p->row));
    if (!row->count || (row->count >= p->csv->named_width && row->filled <= p->csv->width))
        return SW_OK;
    return sw_error(SW_INVALID, "line %" PRId64 ": found %d field%s, expected %d as in the header; %s",
                    row->line, row->count, row->count == 1 ? "" : "s", p->csv->width,
                    row->count > p->csv->width ? "put quotes around a value that holds the delimiter"
                                               : "complete the row, or remove it if it is a note");
}

static const char *value_of(const pass *p, int column) {
    return p->row.fields[p->csv->fields.items[column]];
}

SW_PRINTF(3, 4) static sw_status bad_value(const pass *p, int column, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    const char *text = value_of(p, column), *name = p->csv->names.items[column];
    if (*text)
        return sw_context(status, "line %" PRId64 ": column '%s' has '%.60s'", p->row.line, name, text);
    sw_status_free(status);
    return sw_error(SW_INVALID,
                    "line %" PRId64 ": column '%s' is empty; fill in the value, or remove the row",
                    p->row.line, name);
}

static const char *mark_name(sw_decimal_mark mark) {
    return mark == SW_DECIMAL_COMMA ? "comma" : "point";
}

// The one mark with which the text is a number. 1.234 and 1,234 show none.
static sw_decimal_mark mark_shown_by(const char *text) {
    double value = 0;
    if (!strpbrk(text, ".,"))
        return SW_DECIMAL_AUTO;
    bool by_point = sw_csv_number(text, SW_DECIMAL_POINT, &value);
    if (by_point == sw_csv_number(text, SW_DECIMAL_COMMA, &value))
        return SW_DECIMAL_AUTO;
    return by_point ? SW_DECIMAL_POINT : SW_DECIMAL_COMMA;
}

// Takes the first value of a chosen column that shows the mark. Failing that, the other columns decide if
// they agree. They may hold dates or addresses, so only a decimal mark counts there, and not a separator.
static sw_status look_for_mark(pass *p, bool asks_other_columns) {
    pass ahead = start_pass(p->arena, p->csv, SW_DECIMAL_AUTO);
    int64_t lines[SW_DECIMAL_COMMA + 1] = {0};
    do {
        SW_TRY(next_row(&ahead));
        for (int i = 0; ahead.row.count && i < p->csv->fields.count && !p->mark; i++)
            p->mark = mark_shown_by(value_of(&ahead, i));
        for (int i = 0; asks_other_columns && i < ahead.row.filled; i++) {
            sw_decimal_mark shown = mark_shown_by(ahead.row.fields[i]);
            if (!lines[shown] && strchr(ahead.row.fields[i], shown == SW_DECIMAL_COMMA ? ',' : '.'))
                lines[shown] = ahead.row.line;
        }
    } while (ahead.row.count && !p->mark);
    p->mark_line = ahead.row.line;
    if (!p->mark && !lines[SW_DECIMAL_POINT] != !lines[SW_DECIMAL_COMMA]) {
        p->mark = lines[SW_DECIMAL_POINT] ? SW_DECIMAL_POINT : SW_DECIMAL_COMMA;
        p->mark_line = lines[p->mark];
    }
    return SW_OK;
}

// For the first value that has a point or a comma. Those who write decimal commas part fields otherwise, so
// between commas 1.234 is a fraction unless the file shows that it is not.
static sw_status settle_mark(pass *p, int column) {
    char delimiter = p->csv->delimiter;
    bool is_plain =
        (delimiter == ',' || delimiter == SW_CSV_NO_DELIMITER) && !strchr(value_of(p, column), ',');
    SW_TRY(look_for_mark(p, !is_plain));
    if (!p->mark && !is_plain)
        return bad_value(p, column,
                         "that may be a fraction or thousands, and the file does not show which; give the "
                         "source decimal: point or decimal: comma");
    p->is_mark_presumed = !p->mark;
    p->mark = p->mark ? p->mark : SW_DECIMAL_POINT;
    return SW_OK;
}

static sw_status read_number(pass *p, int column, double *value) {
    const char *text = value_of(p, column);
    p->mark = p->is_mark_presumed && strchr(text, ',') ? SW_DECIMAL_AUTO : p->mark;
    if (!p->mark && strpbrk(text, ".,") && sw_csv_is_number(text))
        SW_TRY(settle_mark(p, column));
    if (sw_csv_number(text, p->mark, value))
        return SW_OK;
    if (!sw_csv_is_number(text))
        return bad_value(p, column, "expected a finite number; mend the value, or remove the row");
    if (!p->mark_line)
        return bad_value(p, column, "the source says decimal: %s; mend one or the other", mark_name(p->mark));
    return bad_value(p, column, "line %" PRId64 " has a decimal %s; write all numbers alike", p->mark_line,
                     mark_name(p->mark));
}

static sw_status read_label(const pass *p, int column, const sw_texts *labels, const sw_map *known,
                            double *value) {
    const char **label = sw_map_get_name(known, value_of(p, column));
    if (!label)
        return bad_value(
            p, column,
            "that is none of the %d labels that the model learns, of which '%s' is the nearest; mend "
            "it, or list all of them in the training source's labels",
            labels->count, sw_nearest(value_of(p, column), labels->items, labels->count));
    *value = (double)(label - labels->items);
    return SW_OK;
}

static sw_status write_values(sw_arena *scratch, const sw_data_file *file, const void *context, FILE *out) {
    const request *r = context;
    (void)file;
    pass p = start_pass(scratch, r->csv, r->mark);
    int columns = r->csv->fields.count;
    double *values = SW_NEW(scratch, double, columns);
    sw_map known = {0};
    for (int i = 0; i < r->labels->count; i++)
        sw_map_put_name(scratch, &known, r->labels->items[i], &r->labels->items[i]);
    for (;;) {
        SW_TRY(next_row(&p));
        if (!p.row.count || ferror(out))
            return SW_OK;
        for (int i = 0; i < columns; i++)
            SW_TRY(known.count ? read_label(&p, i, r->labels, &known, &values[i])
                               : read_number(&p, i, &values[i]));
        (void)fwrite(values, sizeof *values, (size_t)columns, out);
    }
}

static sw_text start_recipe(sw_arena *arena, const char *kind, const sw_csv *csv) {
    sw_text recipe = sw_text_in(arena);
    sw_text_add(&recipe, READING " %s %d %zu", kind, csv->delimiter, csv->body.offset);
    for (int i = 0; i < csv->fields.count; i++)
        sw_text_add(&recipe, " %d", csv->fields.items[i]);
    return recipe;
}

sw_status sw_csv_array(sw_arena *arena, const sw_csv *csv, sw_decimal_mark mark, const sw_texts *labels,
                       sw_array *array) {
    sw_arena *scratch = sw_arena_create();
    sw_text recipe = start_recipe(scratch, "values", csv);
    sw_text_add(&recipe, "; %d", mark);
    for (int i = 0; i < labels->count; i++)
        sw_text_add(&recipe, " %zu:%s", strlen(labels->items[i]), labels->items[i]);
    *array = (sw_array){0};
    sw_status status =
        sw_derive(arena, &csv->file, recipe.chars, write_values, &(request){csv, mark, labels}, &array->file);
    sw_arena_destroy(scratch);
    int64_t rows = (int64_t)(array->file.bytes.size / sizeof(double)) / csv->fields.count;
    array->type = (sw_type){SW_F64, SW_SHAPE(rows, csv->fields.count)};
    return sw_context(status, "%s", csv->file.path);
}

// One note or missing value among numbers must not turn all of them into labels.
static sw_status check_new_label(const pass *p, const char *first, int64_t first_line, size_t count) {
    wchar_t folded[SW_CSV_MAX_NAME_BYTES + 1];
    const char *label = value_of(p, 0);
    if (sw_csv_is_number(label))
        return bad_value(p, 0,
                         "line %" PRId64 " has the text '%.60s'; mend that, or if both are labels, list all "
                         "of them in the source's labels",
                         first_line, first);
    if (sw_csv_fold(label, folded) <= 0)
        return bad_value(p, 0, "expected a label of at most %d bytes of UTF-8; save the file as CSV in UTF-8",
                         SW_CSV_MAX_NAME_BYTES);
    if (count == SW_CSV_MAX_LABELS)
        return bad_value(p, 0, "that passes the limit of %d labels; is it the right column?",
                         SW_CSV_MAX_LABELS);
    return SW_OK;
}

// Each label with its NUL.
static sw_status write_labels(sw_arena *scratch, const sw_data_file *file, const void *csv, FILE *out) {
    (void)file;
    sw_csv_use_utf8(scratch);
    pass p = start_pass(scratch, csv, SW_DECIMAL_AUTO);
    sw_map seen = {0};
    SW_TRY(next_row(&p));
    if (!p.row.count || sw_csv_is_number(value_of(&p, 0)))
        return SW_OK;
    const char *first = sw_arena_string(scratch, value_of(&p, 0));
    for (int64_t first_line = p.row.line; p.row.count;) {
        const char *label = value_of(&p, 0);
        if (!sw_map_get_name(&seen, label)) {
            SW_TRY(check_new_label(&p, first, first_line, seen.count));
            sw_map_put_name(scratch, &seen, label, &seen);
            (void)fwrite(label, 1, strlen(label) + 1, out);
        }
        SW_TRY(next_row(&p));
    }
    return SW_OK;
}

sw_status sw_csv_find_labels(sw_arena *arena, const sw_csv *csv, sw_texts *labels) {
    sw_arena *scratch = sw_arena_create();
    sw_data_file found = {0};
    sw_status status =
        sw_derive(scratch, &csv->file, start_recipe(scratch, "labels", csv).chars, write_labels, csv, &found);
    for (size_t at = 0; !status && at < found.bytes.size; at += strlen(labels->items[labels->count - 1]) + 1)
        SW_PUSH(arena, labels, sw_arena_string(arena, (const char *)found.bytes.data + at));
    sw_arena_destroy(scratch);
    return sw_context(status, "%s", csv->file.path);
}
