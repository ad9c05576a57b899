#include "formats/csv_body.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <strings.h>

enum { READING = 1 }; // raise it when a file would be read otherwise than before

sw_csv_body sw_csv_start_body(sw_arena *arena, const sw_csv *csv) {
    return (sw_csv_body){csv, .reader = sw_csv_reader_create(arena, &csv->file, csv->delimiter, csv->body)};
}

static bool is_headed_as_total(const sw_csv_body *body) {
    static const char *const words[] = {"total", "total:", "totals", "grand total", "sum", "average", "mean"};
    int first = 0;
    while (!*body->row.fields[first])
        first++;
    const sw_ints *chosen = &body->csv->fields;
    if (body->row.fields[first][0] < 'A' || (chosen->count == 1 && chosen->items[0] == first))
        return false;
    for (int i = 0; i < SW_COUNT(words); i++)
        if (!strcasecmp(body->row.fields[first], words[i]))
            return true;
    return false;
}

// A row with a field too few or too many may have every value in the wrong column.
sw_status sw_csv_advance(sw_csv_body *body) {
    const sw_csv_row *row = &body->row;
    int width = body->csv->width;
    SW_TRY(sw_csv_next(body->reader, &body->row));
    if (!row->count && body->total_line && body->totals == 1)
        return sw_error(SW_INVALID,
                        "line %" PRId64 ": the last row is headed as a total, not as a sample; remove it",
                        body->total_line);
    if (!row->count)
        return SW_OK;
    body->total_line = is_headed_as_total(body) ? row->line : 0;
    body->totals += body->total_line && body->totals < 2;
    if (row->count >= body->csv->named_width && row->filled <= width)
        return SW_OK;
    return sw_error(SW_INVALID, "line %" PRId64 ": found %d field%s, expected %d as in the header; %s",
                    row->line, row->count, row->count == 1 ? "" : "s", width,
                    row->count > width ? "put quotes around a value that holds the delimiter"
                                       : "complete the row, or remove it if it is a note");
}

const char *sw_csv_value(const sw_csv_body *body, int column) {
    return body->row.fields[body->csv->fields.items[column]];
}

sw_status sw_csv_bad_value(const sw_csv_body *body, int column, const char *format, ...) {
    const char *text = sw_csv_value(body, column), *name = body->csv->names.items[column];
    if (!*text)
        return sw_error(SW_INVALID,
                        "line %" PRId64 ": column '%s' is empty; fill in the value, or remove the row",
                        body->row.line, name);
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    return sw_context(status, "line %" PRId64 ": column '%s' has '%.60s'", body->row.line, name, text);
}

sw_text sw_csv_recipe(sw_arena *arena, const char *kind, const sw_csv *csv) {
    sw_text recipe = sw_text_in(arena);
    sw_text_add(&recipe, "csv %d %s %d %zu", READING, kind, csv->delimiter, csv->body.offset);
    for (int i = 0; i < csv->fields.count; i++)
        sw_text_add(&recipe, " %d", csv->fields.items[i]);
    return recipe;
}
