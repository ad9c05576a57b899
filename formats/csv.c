// The chosen columns as numbers.
#include "base/map.h"
#include "formats/csv_body.h"
#include "formats/derived.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const sw_csv *csv;
    sw_decimal_mark mark;
    const sw_texts *labels;
} request;

typedef struct {
    sw_arena *arena;
    sw_csv_body body;
    sw_decimal_mark mark;
    int64_t mark_line;     // of the value that showed the mark; 0 if the job gave it
    bool is_mark_presumed; // nothing shows it, so it holds only for values with no comma
    const sw_texts *labels;
    sw_map by_label; // to its place in `labels`
} pass;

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
    sw_csv_body ahead = sw_csv_start_body(p->arena, p->body.csv);
    int64_t lines[SW_DECIMAL_COMMA + 1] = {0}; // the first on which any column shows each mark
    do {
        SW_TRY(sw_csv_advance(&ahead));
        for (int i = 0; ahead.row.count && i < ahead.csv->fields.count && !p->mark; i++)
            p->mark = mark_shown_by(sw_csv_value(&ahead, i));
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
    char delimiter = p->body.csv->delimiter;
    bool is_plain = (delimiter == ',' || delimiter == SW_CSV_NO_DELIMITER) &&
                    !strchr(sw_csv_value(&p->body, column), ',');
    SW_TRY(look_for_mark(p, !is_plain));
    if (!p->mark && !is_plain)
        return sw_csv_bad_value(
            &p->body, column,
            "that may be a fraction or thousands, and the file does not show which; give the "
            "source decimal: point or decimal: comma");
    p->is_mark_presumed = !p->mark;
    p->mark = p->mark ? p->mark : SW_DECIMAL_POINT;
    return SW_OK;
}

static sw_status read_number(pass *p, int column, double *value) {
    const char *text = sw_csv_value(&p->body, column);
    p->mark = p->is_mark_presumed && strchr(text, ',') ? SW_DECIMAL_AUTO : p->mark;
    if (!p->mark && strpbrk(text, ".,") && sw_csv_is_number(text))
        SW_TRY(settle_mark(p, column));
    if (sw_csv_number(text, p->mark, value))
        return SW_OK;
    if (!sw_csv_is_number(text))
        return sw_csv_bad_value(&p->body, column,
                                "expected a finite number; mend the value, or remove the row");
    if (!p->mark_line)
        return sw_csv_bad_value(&p->body, column, "the source says decimal: %s; mend one or the other",
                                mark_name(p->mark));
    return sw_csv_bad_value(&p->body, column, "line %" PRId64 " has a decimal %s; write all numbers alike",
                            p->mark_line, mark_name(p->mark));
}

static sw_status read_label(const pass *p, int column, double *value) {
    const char *text = sw_csv_value(&p->body, column), **label = sw_map_get_name(&p->by_label, text);
    sw_csv_name composed;
    if (!label && sw_csv_normalize(text, SW_COMPOSED, &composed))
        label = sw_map_get_name(&p->by_label, composed.chars);
    if (!label)
        return sw_csv_bad_value(&p->body, column,
                                "that is none of the %d labels that the model learns, of which '%s' is the "
                                "nearest; mend it, or list all of them in the training source's labels",
                                p->labels->count, sw_nearest(text, p->labels->items, p->labels->count));
    *value = (double)(label - p->labels->items);
    return SW_OK;
}

static sw_status write_values(sw_arena *scratch, const sw_data_file *file, const void *context, FILE *out) {
    const request *r = context;
    (void)file;
    pass p = {scratch, sw_csv_start_body(scratch, r->csv), r->mark, .labels = r->labels};
    int columns = r->csv->fields.count;
    double *values = SW_NEW(scratch, double, columns);
    for (const char **label = r->labels->items; label && label < r->labels->items + r->labels->count;
         label++) {
        sw_csv_name composed;
        sw_map_put_name(scratch, &p.by_label,
                        sw_csv_normalize(*label, SW_COMPOSED, &composed) ? composed.chars : *label, label);
    }
    for (;;) {
        SW_TRY(sw_csv_advance(&p.body));
        if (!p.body.row.count || ferror(out))
            return SW_OK;
        for (int i = 0; i < columns; i++)
            SW_TRY(r->labels->count ? read_label(&p, i, &values[i]) : read_number(&p, i, &values[i]));
        (void)fwrite(values, sizeof *values, (size_t)columns, out);
    }
}

sw_status sw_csv_array(sw_arena *arena, const sw_csv *csv, sw_decimal_mark mark, const sw_texts *labels,
                       sw_array *array) {
    sw_arena *scratch = sw_arena_create();
    sw_text recipe = sw_csv_recipe(scratch, "values", csv);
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
