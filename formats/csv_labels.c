// The distinct texts of a column.
#include "base/map.h"
#include "formats/csv_body.h"
#include "formats/derived.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// One note or missing value among numbers must not turn all of them into labels.
static sw_status take_label(const sw_csv_body *body, const char *first, int64_t first_line, size_t count,
                            FILE *out) {
    sw_csv_name label;
    if (sw_csv_is_number(sw_csv_value(body, 0)))
        return sw_csv_bad_value(body, 0,
                                "line %" PRId64
                                " has the text '%.60s'; mend that, or if both are labels, list "
                                "all of them in the source's labels",
                                first_line, first);
    if (!sw_csv_normalize(sw_csv_value(body, 0), SW_COMPOSED, &label))
        return sw_csv_bad_value(
            body, 0, "expected a label of at most %d bytes of UTF-8; save the file as CSV in UTF-8",
            SW_CSV_MAX_NAME_BYTES);
    if (count == SW_CSV_MAX_LABELS)
        return sw_csv_bad_value(body, 0, "that passes the limit of %d labels; is it the right column?",
                                SW_CSV_MAX_LABELS);
    (void)fwrite(label.chars, 1, strlen(label.chars) + 1, out);
    return SW_OK;
}

// Each label with its NUL.
static sw_status write_labels(sw_arena *scratch, const sw_data_file *file, const void *csv, FILE *out) {
    (void)file;
    sw_csv_body body = sw_csv_start_body(scratch, csv);
    sw_map seen = {0};
    SW_TRY(sw_csv_advance(&body));
    if (!body.row.count || sw_csv_is_number(sw_csv_value(&body, 0)))
        return SW_OK;
    const char *first = sw_arena_string(scratch, sw_csv_value(&body, 0));
    for (int64_t first_line = body.row.line; body.row.count;) {
        if (!sw_map_get_name(&seen, sw_csv_value(&body, 0))) {
            SW_TRY(take_label(&body, first, first_line, seen.count, out));
            sw_map_put_name(scratch, &seen, sw_csv_value(&body, 0), &seen);
        }
        SW_TRY(sw_csv_advance(&body));
    }
    return SW_OK;
}

// "Cat" beside "cat" is more often a slip than a class of its own.
static sw_status add_labels(sw_arena *arena, sw_bytes found, sw_map *by_folded, sw_texts *labels) {
    for (const char *label = (const char *)found.data; label < (const char *)found.data + found.size;
         label += strlen(label) + 1) {
        sw_csv_name folded;
        const char *key = sw_csv_normalize(label, SW_FOLDED, &folded) ? folded.chars : label;
        const char *known = sw_map_get_name(by_folded, key);
        if (known && strcmp(known, label) != 0)
            return sw_error(
                SW_INVALID,
                "the labels '%s' and '%s' differ only in letter case or form; write them alike, or "
                "if they are two classes, list all labels in the source's labels",
                known, label);
        if (known)
            continue;
        char *kept = sw_arena_string(arena, label);
        sw_map_put_name(arena, by_folded, key, kept);
        SW_PUSH(arena, labels, kept);
    }
    return SW_OK;
}

static int in_byte_order(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

sw_status sw_csv_find_labels(sw_arena *arena, const sw_csv *files, int count, sw_texts *labels) {
    sw_map by_folded = {0};
    *labels = (sw_texts){0};
    for (const sw_csv *csv = files; csv < files + count; csv++) {
        sw_arena *scratch = sw_arena_create();
        sw_data_file found = {0};
        sw_status status = sw_derive(scratch, &csv->file, sw_csv_recipe(scratch, "labels", csv).chars,
                                     write_labels, csv, &found);
        status = status ? status : add_labels(arena, found.bytes, &by_folded, labels);
        sw_arena_destroy(scratch);
        SW_TRY(sw_context(status, "%s", csv->file.path));
    }
    if (labels->count)
        qsort(labels->items, (size_t)labels->count, sizeof *labels->items, in_byte_order);
    return SW_OK;
}
