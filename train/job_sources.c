// The sources of data in a job file: how they are read, and written back.
#include "base/map.h"
#include "base/text.h"
#include "train/job_rows.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const sw_job_source *sw_job_find_source(const sw_job_sources *sources, const char *name) {
    for (int i = 0; i < sources->count; i++)
        if (!strcmp(sources->items[i].name, name))
            return &sources->items[i];
    return NULL;
}

static int in_natural_order(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

// Only the `written` end of the path is a pattern: the job's own folder may have such characters too.
static const char *as_pattern(sw_arena *arena, const char *path, const char *written) {
    size_t literal = strlen(path);
    for (size_t rest = strlen(written); literal && rest && path[literal - 1] == written[rest - 1]; rest--)
        literal--;
    sw_text pattern = sw_text_in(arena);
    for (size_t i = 0; path[i]; i++)
        sw_text_add(&pattern, "%s%c", i < literal && strchr("*?[\\", path[i]) ? "\\" : "", path[i]);
    return pattern.chars;
}

// A pattern that matches nothing stays as it is, for whoever opens it to complain of.
void sw_job_add_files(sw_arena *arena, const char *path, const char *written, sw_job_source *source) {
    glob_t found = {0};
    if (!strpbrk(written, "*?[") || !access(path, F_OK) ||
        glob(as_pattern(arena, path, written), GLOB_NOSORT, NULL, &found))
        SW_PUSH(arena, &source->files, path);
    else
        qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, in_natural_order);
    for (size_t i = 0; i < found.gl_pathc; i++)
        SW_PUSH(arena, &source->files, sw_arena_string(arena, found.gl_pathv[i]));
    globfree(&found);
    source->file = source->files.items[0];
}

static sw_status read_files(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_source *source = slot->field;
    bool is_list = node->kind == SW_TREE_LIST && node->children.count;
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        const sw_tree *item = is_list ? node->children.items[i] : node;
        const char *path = NULL;
        SW_TRY(sw_job_parse_path(slot, item, &path));
        sw_job_add_files(slot->arena, path, item->text, source);
        if (source->files.count > SW_MAX_SHARDS)
            return sw_tree_error(node, "%s: found more than the limit of %d files; join them into fewer",
                                 slot->key->path, SW_MAX_SHARDS);
    }
    return SW_OK;
}

static sw_tree *write_files(const sw_job_slot *slot) {
    const sw_job_source *source = slot->field;
    return source->files.count > 1 ? sw_tree_strings(slot->arena, source->files.items, source->files.count)
                                   : sw_tree_string(slot->arena, source->file);
}

static sw_status read_name(const sw_job_slot *slot, const sw_tree *node) {
    *(const char **)slot->field = node->text;
    return sw_tree_is_scalar(node) ? SW_OK : sw_job_unexpected(slot, node, "a tensor's name");
}

static sw_tree *write_name(const sw_job_slot *slot) {
    return sw_tree_string(slot->arena, *(const char **)slot->field);
}

// One name needs no list around it.
static sw_status read_names(const sw_job_slot *slot, const sw_tree *node) {
    bool is_list = node->kind == SW_TREE_LIST && node->children.count;
    sw_map seen = {0};
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        const sw_tree *item = is_list ? node->children.items[i] : node;
        if (!sw_tree_is_scalar(item) || !item->text[0] || strlen(item->text) > SW_CSV_MAX_NAME_BYTES)
            return sw_job_unexpected(slot, item,
                                     "a list of names, such as [a, 'b [mm]'], of up to 1000 bytes each");
        if (sw_map_get_name(&seen, item->text))
            return sw_tree_error(item, "%s: '%s' is listed twice; keep one", slot->key->path, item->text);
        sw_map_put_name(slot->arena, &seen, item->text, &seen);
        SW_PUSH(slot->arena, (sw_texts *)slot->field, item->text);
    }
    return SW_OK;
}

static sw_tree *write_names(const sw_job_slot *slot) {
    const sw_texts *names = slot->field;
    return sw_tree_strings(slot->arena, names->items, names->count);
}

static sw_status read_factor(const sw_job_slot *slot, const sw_tree *node) {
    double *factor = slot->field;
    if (sw_tree_as_real(node, factor) && fabs(*factor) >= 1e-30 && fabs(*factor) <= 1e30)
        return SW_OK;
    return sw_job_unexpected(slot, node,
                             "a number of a size from 1e-30 to 1e30; for pixels, write divide: 255");
}

static sw_tree *write_factor(const sw_job_slot *slot) {
    return sw_tree_real(slot->arena, *(double *)slot->field);
}

static const sw_job_kind files = {read_files, write_files}, name = {read_name, write_name},
                         names = {read_names, write_names}, factor = {read_factor, write_factor};

typedef enum { OF_SAMPLES = 1, OF_TOKENS = 2 } source_use;

#define ENTRY(field, type, uses, ...)                                                                        \
    {                                                                                                        \
        {.path = #field,                                                                                     \
         .kind = &(type),                                                                                    \
         .offset = offsetof(sw_job_source, field),                                                           \
         .size = sizeof(__typeof__(blank.field)),                                                            \
         __VA_ARGS__},                                                                                       \
            uses                                                                                             \
    }

static const sw_job_source blank = {.scale = 1, .divide = 1};

// Of a source's long form. The field of `file` is the whole source.
static const struct {
    sw_job_key key;
    source_use uses;
} entries[] = {
    {{.path = "file", .kind = &files, .size = sizeof blank}, OF_SAMPLES | OF_TOKENS},
    ENTRY(tensor, name, OF_SAMPLES | OF_TOKENS),
    ENTRY(scale, factor, OF_SAMPLES),
    ENTRY(divide, factor, OF_SAMPLES),
    ENTRY(standardize, sw_job_flag, OF_SAMPLES),
    ENTRY(columns, names, OF_SAMPLES),
    ENTRY(labels, names, OF_SAMPLES),
    ENTRY(decimal, sw_job_choice, OF_SAMPLES, .words = WORDS("auto", "point", "comma")),
    ENTRY(type, sw_job_choice, OF_TOKENS, .words = WORDS("auto", "bytes", "uint16", "uint32")),
};

const char *const sw_job_source_keys[] = {"file",    "tensor", "scale",   "divide", "standardize",
                                          "columns", "labels", "decimal", "type",   NULL};
_Static_assert(SW_COUNT(sw_job_source_keys) == SW_COUNT(entries) + 1, "a name for each entry, in order");

static sw_status read_entry(const sw_job_slot *outer, const sw_tree *node) {
    const char *path = outer->key->path;
    source_use use =
        strcmp(strrchr(path, '.'), ".tokens") != 0 || strstr(path, ".inputs.") ? OF_SAMPLES : OF_TOKENS;
    for (int i = 0; i < SW_COUNT(entries); i++) {
        sw_job_key key = entries[i].key;
        if (strcmp(node->key, key.path) != 0)
            continue;
        key.path = sw_arena_format(outer->arena, "%s.%s", path, key.path);
        if (node->kind == SW_TREE_NULL)
            return SW_OK;
        if (!(entries[i].uses & use))
            return sw_tree_error(node, "%s %s to a corpus of tokens; remove it", key.path,
                                 use == OF_TOKENS ? "does not apply" : "applies only");
        return key.kind->read(
            &(sw_job_slot){outer->arena, outer->job, &key, (char *)outer->field + key.offset}, node);
    }
    return sw_tree_error(node, "unknown key '%s.%s'; did you mean '%s.%s'?", path, node->key, path,
                         sw_nearest(node->key, sw_job_source_keys, SW_COUNT(entries)));
}

static sw_status read_source(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_source *source = slot->field;
    const char *path = slot->key->path;
    *source = blank;
    source->where = sw_arena_format(slot->arena, "%s: %s", sw_tree_where(slot->arena, node), path);
    if (node->kind != SW_TREE_MAP)
        return read_files(slot, node);
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(read_entry(slot, node->children.items[i]));
    if (!source->file)
        return sw_tree_error(node, "%s.file is missing; write a path, or a map such as {file: x.npy}", path);
    if (source->scale != 1 && source->divide != 1)
        return sw_tree_error(node, "%s has both scale and divide; keep one", path);
    if (source->standardize && (source->scale != 1 || source->divide != 1))
        return sw_tree_error(node, "%s has both standardize and a factor, which it would undo; keep one",
                             path);
    return SW_OK;
}

static sw_tree *source_tree(const sw_job_slot *slot, sw_job_source *source) {
    sw_tree *map = sw_tree_map(slot->arena);
    for (int i = 0; i < SW_COUNT(entries); i++) {
        const sw_job_key *key = &entries[i].key;
        char *field = (char *)source + key->offset;
        if (memcmp(field, (const char *)&blank + key->offset, key->size) != 0)
            sw_tree_set(slot->arena, map, key->path,
                        key->kind->write(&(sw_job_slot){slot->arena, slot->job, key, field}));
    }
    return map->children.count > 1 ? map : map->children.items[0];
}

static sw_tree *write_source(const sw_job_slot *slot) {
    sw_job_source *source = slot->field;
    return source->file ? source_tree(slot, source) : NULL;
}

const sw_job_kind sw_job_target = {read_source, write_source};

static sw_status read_inputs(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_sources *sources = slot->field;
    for (int i = 0; node->kind == SW_TREE_MAP && i < node->children.count; i++) {
        const sw_tree *entry = node->children.items[i];
        sw_job_source source;
        sw_job_key key = {.path = sw_arena_format(slot->arena, "%s.%s", slot->key->path, entry->key)};
        if (entry->kind == SW_TREE_NULL)
            continue;
        SW_TRY(read_source(&(sw_job_slot){slot->arena, slot->job, &key, &source}, entry));
        source.name = entry->key;
        SW_PUSH(slot->arena, sources, source);
    }
    if (sources->count)
        return SW_OK;
    return sw_tree_error(
        node, "%s: found %s, expected a file under each of the model's input names, such as {x: x.npy}",
        slot->key->path, node->kind == SW_TREE_MAP ? "no file" : sw_tree_describe(slot->arena, node));
}

static sw_tree *write_inputs(const sw_job_slot *slot) {
    const sw_job_sources *sources = slot->field;
    sw_tree *map = sw_tree_map(slot->arena);
    for (int i = 0; i < sources->count; i++)
        sw_tree_set(slot->arena, map, sources->items[i].name, source_tree(slot, &sources->items[i]));
    return sources->count ? map : NULL;
}

const sw_job_kind sw_job_inputs = {read_inputs, write_inputs};
