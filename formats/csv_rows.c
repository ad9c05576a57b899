// libcsv is fed a line at a time, so that each row knows its line.
#include "formats/csv_rows.h"

#include "base/numbers.h"
#include "base/text.h"

#include <csv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { CHUNK_BYTES = 64 << 10 };

struct sw_csv_reader {
    sw_arena *arena;
    const sw_data_file *file;
    struct csv_parser parser;
    sw_csv_place place; // of the next byte to feed
    bool is_within_line, follows_return;
    char chunk[CHUNK_BYTES + 1]; // ends in a NUL
    const char *next, *chunk_end;
    // The row so far.
    sw_csv_place start;
    sw_text text; // its fields, each with a NUL
    sw_ints offsets;
    sw_texts fields;
    int filled;
    bool has_ended;
};

// The length of the plain or no-break space that starts at `at`, or with a direction of -1 ends there.
static size_t space_at(const char *at, size_t room, int direction) {
    const char *first = direction < 0 ? at - 1 : at;
    if (room && (*first == ' ' || *first == '\t'))
        return 1;
    return room > 1 && !memcmp(direction < 0 ? at - 2 : at, "\xC2\xA0", 2) ? 2 : 0;
}

static void take_field(void *data, size_t length, void *context) {
    sw_csv_reader *r = context;
    const char *text = data;
    for (size_t space; (space = space_at(text, length, 1)); length -= space)
        text += space;
    for (size_t space; length && (space = space_at(text + length, length, -1));)
        length -= space;
    SW_PUSH(r->arena, &r->offsets, (int)r->text.length);
    sw_text_add_bytes(&r->text, text, length);
    sw_text_add_bytes(&r->text, "", 1);
    r->filled = length ? r->offsets.count : r->filled;
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    ((sw_csv_reader *)context)->has_ended = true;
}

// libcsv's own also takes a tab, even where that is the delimiter.
static int is_space(unsigned char c) {
    return c == ' ';
}

static void free_parser(void *parser) {
    csv_free(parser);
}

sw_csv_reader *sw_csv_reader_create(sw_arena *arena, const sw_data_file *file, char delimiter,
                                    sw_csv_place start) {
    sw_csv_reader *r = SW_NEW(arena, sw_csv_reader, 1);
    r->arena = arena;
    r->file = file;
    r->place = start;
    r->text = sw_text_in(arena);
    r->follows_return = start.offset && file->bytes.data[start.offset - 1] == '\r';
    (void)csv_init(&r->parser, 0); // it fails only for NULL
    csv_set_delim(&r->parser, (unsigned char)delimiter);
    csv_set_space_func(&r->parser, is_space);
    csv_set_blk_size(&r->parser, CHUNK_BYTES);
    sw_arena_defer(arena, free_parser, &r->parser);
    return r;
}

static sw_status row_error(const sw_csv_reader *r, const char *problem) {
    return sw_error(SW_INVALID, "line %" PRId64 ": %s", r->start.lines + 1, problem);
}

static sw_status parser_error(sw_csv_reader *r) {
    return row_error(r, csv_error(&r->parser) == CSV_EPARSE
                            ? "a quote opens a field and is not closed; close it, and write a quote within a "
                              "quoted field as two"
                            : csv_strerror(csv_error(&r->parser)));
}

static sw_status refill(sw_csv_reader *r) {
    size_t size = (size_t)sw_min((int64_t)(r->file->bytes.size - r->place.offset), CHUNK_BYTES);
    r->next = r->chunk;
    r->chunk_end = r->chunk + size;
    r->chunk[size] = '\0';
    return sw_data_file_read(r->file, r->place.offset, size, r->chunk);
}

static sw_status check_limits(const sw_csv_reader *r) {
    if (r->offsets.count > SW_CSV_MAX_FIELDS)
        return row_error(r, sw_arena_format(r->arena, "the row passes the limit of %d fields; save it as npy",
                                            SW_CSV_MAX_FIELDS));
    if (r->place.offset - r->start.offset > SW_CSV_MAX_ROW_BYTES)
        return row_error(r, sw_arena_format(r->arena,
                                            "the row passes the limit of %d MiB; look for a quote that is "
                                            "never closed",
                                            SW_CSV_MAX_ROW_BYTES >> 20));
    return SW_OK;
}

// Feeds the chunk up to the line's end. A stray quote, as in 5" disk, is text; but in a field of several
// lines it shows that the opening quote was the stray one, and has swallowed rows.
static sw_status feed_line(sw_csv_reader *r) {
    if (!r->is_within_line)
        (void)csv_set_opts(&r->parser, r->parser.quoted ? CSV_STRICT : 0);
    if (!r->is_within_line && !r->parser.quoted)
        r->start = r->place;
    size_t length = strcspn(r->next, "\r\n");
    char end = r->next[length];
    if (!end && r->next + length < r->chunk_end)
        return row_error(r, "found a NUL byte, expected text; save the file as CSV in UTF-8");
    r->place.lines += end == '\r' || (end == '\n' && (length || !r->follows_return));
    r->follows_return = end == '\r';
    r->is_within_line = !end;
    length += end != '\0';
    if (csv_parse(&r->parser, r->next, length, take_field, end_row, r) != length)
        return parser_error(r);
    r->next += length;
    r->place.offset += length;
    return check_limits(r);
}

static sw_status read_row(sw_csv_reader *r) {
    r->text.length = 0;
    r->offsets.count = r->filled = 0;
    for (r->has_ended = false; !r->has_ended && r->place.offset < r->file->bytes.size;) {
        if (r->next == r->chunk_end)
            SW_TRY(refill(r));
        SW_TRY(feed_line(r));
    }
    if (r->has_ended)
        return SW_OK;
    (void)csv_set_opts(&r->parser, CSV_STRICT | CSV_STRICT_FINI);
    return csv_fini(&r->parser, take_field, end_row, r) ? parser_error(r) : SW_OK;
}

sw_status sw_csv_next(sw_csv_reader *r, sw_csv_row *row) {
    *row = (sw_csv_row){0};
    do
        SW_TRY(read_row(r));
    while (r->has_ended && !r->filled);
    r->fields.count = 0;
    for (int i = 0; i < r->offsets.count; i++)
        SW_PUSH(r->arena, &r->fields, r->text.chars + r->offsets.items[i]);
    *row = (sw_csv_row){r->start.lines + 1, r->fields.count, r->filled, r->fields.items, r->place};
    return SW_OK;
}

bool sw_csv_normalize(const char *text, sw_csv_form form, sw_csv_name *name) {
    if (strlen(text) > SW_CSV_MAX_NAME_BYTES)
        return false;
    char *normal = (char *)(form == SW_FOLDED ? utf8proc_NFKC_Casefold : utf8proc_NFC)((const uint8_t *)text);
    bool ok = normal && *normal && strlen(normal) < sizeof name->chars;
    if (ok)
        memcpy(name->chars, normal, strlen(normal) + 1);
    free(normal);
    return ok;
}
