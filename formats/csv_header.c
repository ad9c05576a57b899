// Finding the header: of the first rows, under each delimiter, the one that has the wanted names.
#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "formats/csv_rows.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

static const char delimiters[] = {SW_CSV_NO_DELIMITER, ',', ';', '\t', '|', '\0'};

typedef struct wanted_name {
    const char *name, *pattern; // the second is NULL for a name with no `*`
    struct wanted_name *alike;  // the next that differs only in letter case
    // In the row at hand.
    int matches, field;
    bool is_exact;
} wanted_name;

typedef struct {
    sw_csv csv;
    int64_t line;
    int found, texts; // of the wanted names; and fields that are neither empty nor numbers
    bool is_named;    // it has a wanted name itself, and not only a match for a pattern
    const char *const *fields;
    const wanted_name *missing, *twice;
} candidate;

typedef struct {
    sw_arena *arena;
    wanted_name *wanted;
    int count;
    sw_map by_folded_name;
    bool are_all_numbers;
    candidate best;
} search;

// Brackets hold units in names, so only `*` is special.
static const char *pattern_of(sw_arena *arena, const char *name) {
    sw_text pattern = sw_text_in(arena);
    for (const char *c = name; *c; c++)
        sw_text_add(&pattern, "%s%c", strchr("?[\\", *c) ? "\\" : "", *c);
    return strchr(name, '*') ? pattern.chars : NULL;
}

static search start_search(sw_arena *arena, const sw_texts *columns) {
    search s = {arena, SW_NEW(arena, wanted_name, columns->count), columns->count, .are_all_numbers = true};
    for (int i = 0; i < s.count; i++) {
        sw_csv_name folded;
        const char *name = columns->items[i],
                   *key = sw_csv_normalize(name, SW_FOLDED, &folded) ? folded.chars : name;
        s.wanted[i] =
            (wanted_name){name, pattern_of(arena, key), .alike = sw_map_get_name(&s.by_folded_name, key)};
        sw_map_put_name(arena, &s.by_folded_name, key, &s.wanted[i]);
        s.are_all_numbers = s.are_all_numbers && sw_csv_is_number(name);
    }
    return s;
}

static void match_name(const search *s, const char *name, int field) {
    sw_csv_name folded;
    wanted_name *first =
        sw_csv_normalize(name, SW_FOLDED, &folded) ? sw_map_get_name(&s->by_folded_name, folded.chars) : NULL;
    for (wanted_name *w = first; w; w = w->alike) {
        bool is_exact = !strcmp(w->name, name);
        if (w->is_exact && !is_exact)
            continue;
        w->matches = is_exact == w->is_exact ? w->matches + 1 : 1;
        w->field = field;
        w->is_exact = is_exact;
    }
}

// numpy.savetxt puts "# " before a header.
static const char *without_comment_mark(const char *name) {
    return name[0] == '#' && name[1] == ' ' ? name + 2 : name;
}

static const char *name_at(const sw_csv_row *row, int field) {
    return field ? row->fields[field] : without_comment_mark(row->fields[0]);
}

static bool is_text(const char *field) {
    return *field && !sw_csv_is_number(field);
}

// A pattern matches no number, so a row of data is never taken for the header.
static bool matches_pattern(const char *pattern, const char *name) {
    sw_csv_name folded;
    return is_text(name) && sw_csv_normalize(name, SW_FOLDED, &folded) && !fnmatch(pattern, folded.chars, 0);
}

static void choose_fields(sw_arena *arena, const wanted_name *w, const sw_csv_row *row, sw_ints *fields) {
    if (w->matches)
        SW_PUSH(arena, fields, w->field);
    for (int i = 0; !w->matches && w->pattern && i < row->filled && fields->count < SW_CSV_MAX_FIELDS; i++)
        if (matches_pattern(w->pattern, name_at(row, i)))
            SW_PUSH(arena, fields, i);
}

static candidate examine(const search *s, const sw_csv_row *row, char delimiter) {
    candidate c = {{.delimiter = delimiter, row->end, row->count, row->filled}, .line = row->line};
    for (wanted_name *w = s->wanted; w < s->wanted + s->count; w++)
        w->matches = w->is_exact = false;
    for (int i = 0; i < row->filled; i++) {
        match_name(s, row->fields[i], i);
        if (name_at(row, i) != row->fields[i])
            match_name(s, name_at(row, i), i);
        c.texts += is_text(row->fields[i]);
    }
    for (const wanted_name *w = s->wanted; w < s->wanted + s->count; w++) {
        int before = c.csv.fields.count;
        choose_fields(s->arena, w, row, &c.csv.fields);
        c.found += c.csv.fields.count > before;
        c.missing = c.missing || c.csv.fields.count > before ? c.missing : w;
        c.twice = !c.twice && w->matches > 1 ? w : c.twice;
        c.is_named = c.is_named || w->matches;
    }
    return c;
}

// A title may hold a wanted name too, but it has fewer names than the header.
static bool is_better(const candidate *a, const candidate *b) {
    if (a->found != b->found)
        return a->found > b->found;
    return a->texts != b->texts ? a->texts > b->texts : a->line == b->line && a->csv.width > b->csv.width;
}

static void keep(search *s, candidate c, const sw_csv_row *row) {
    const char **fields = SW_NEW(s->arena, const char *, row->filled);
    for (int i = 0; i < row->filled; i++)
        fields[i] = sw_arena_string(s->arena, name_at(row, i));
    c.fields = fields;
    s->best = c;
}

// It stops at a row of data under a whole header. Names that are numbers would turn up in the data too, so
// they are looked for only at the top.
static sw_status search_rows(search *s, const sw_data_file *file, char delimiter) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    sw_csv_place start = {sw_starts_with(file->bytes, byte_order_mark) ? strlen(byte_order_mark) : 0, 0};
    sw_csv_reader *reader = sw_csv_reader_create(s->arena, file, delimiter, start);
    for (int rows = 0; rows <= SW_CSV_MAX_TITLE_ROWS; rows++) {
        sw_csv_row row;
        SW_TRY(sw_csv_next(reader, &row));
        if (!row.count)
            break;
        candidate c = examine(s, &row, delimiter);
        if (row.count == 1 && !c.is_named && strpbrk(row.fields[0], delimiters + 1))
            continue; // it has another delimiter
        bool is_data = c.texts < row.filled && !c.found;
        if (!s->best.line || is_better(&c, &s->best))
            keep(s, c, &row);
        else if (is_data && !s->best.missing && s->best.texts > 1 && s->best.csv.delimiter == delimiter)
            break;
        if (s->are_all_numbers && c.texts < row.filled)
            break;
    }
    return SW_OK;
}

static sw_status missing_column(const search *s) {
    enum { SHOWN = 12 };
    const candidate *c = &s->best;
    sw_text names = sw_text_in(s->arena);
    sw_csv_name folded;
    for (int i = 0; i < c->csv.named_width; i++) {
        if (*c->fields[i] && strlen(c->fields[i]) <= SW_CSV_MAX_NAME_BYTES &&
            !sw_csv_normalize(c->fields[i], SW_COMPOSED, &folded))
            return sw_error(SW_INVALID,
                            "line %" PRId64
                            ": found no column '%s', and the line is not UTF-8; save the file "
                            "as CSV in UTF-8",
                            c->line, c->missing->name);
        if (i < SHOWN)
            sw_text_add(&names, "%s'%.60s'", i ? ", " : "", c->fields[i]);
    }
    if (!c->texts)
        return sw_error(SW_INVALID,
                        "line %" PRId64 ": found numbers, expected a header with the column '%s'; add a row "
                        "of names above the data",
                        c->line, c->missing->name);
    return sw_error(SW_INVALID,
                    "line %" PRId64 ": found no column '%s' among %s%s; did you mean '%.60s'? The header is "
                    "looked for in the first %d rows, between commas, semicolons, tabs or bars",
                    c->line, c->missing->name, names.chars, c->csv.named_width > SHOWN ? " and more" : "",
                    sw_nearest(c->missing->name, c->fields, c->csv.named_width), SW_CSV_MAX_TITLE_ROWS);
}

// A row that cannot be read under one delimiter may well be under another.
static sw_status find_header(search *s, const sw_data_file *file) {
    SW_TRY(sw_refuse_wrappers(file->bytes));
    sw_status failure = SW_OK;
    for (int i = 0; delimiters[i]; i++)
        failure = sw_first_failure(failure, search_rows(s, file, delimiters[i]));
    if (failure && (!s->best.line || (s->best.missing && !s->best.found)))
        return failure;
    sw_status_free(failure);
    if (!s->best.line)
        return sw_error(SW_INVALID, "the file is empty, expected a header and rows");
    if (s->best.missing)
        return missing_column(s);
    if (s->best.twice)
        return sw_error(SW_INVALID, "line %" PRId64 ": several columns are named '%s'; rename all but one",
                        s->best.line, s->best.twice->name);
    return SW_OK;
}

sw_status sw_csv_open(sw_arena *arena, const sw_data_file *file, const sw_texts *columns, sw_csv *csv) {
    sw_arena *scratch = sw_arena_create();
    search s = start_search(scratch, columns);
    sw_status status = find_header(&s, file);
    const sw_csv *found = &s.best.csv;
    *csv = (sw_csv){*file, found->delimiter, found->body, found->width, .named_width = found->named_width};
    for (int i = 0; !status && i < found->fields.count; i++) {
        SW_PUSH(arena, &csv->fields, found->fields.items[i]);
        SW_PUSH(arena, &csv->names, sw_arena_string(arena, s.best.fields[found->fields.items[i]]));
    }
    sw_arena_destroy(scratch);
    return sw_context(status, "%s", file->path);
}
