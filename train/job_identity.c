#include "train/job_identity.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/data_file.h"
#include "train/job_keys.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_NAMED = 4 };

static const char *const sections[] = {"model", "data", "loss", "optimizer", "train"};
// Keys within those that may change. Of data.eval, the samples that it takes from training matter.
static const char *const free_keys[] = {
    "model.check_export", "data.eval.inputs", "data.eval.target", "data.eval.tokens",  "data.eval.every",
    "train.steps",        "train.epochs",     "train.tf32",       "train.max_minutes", "train.hang_minutes"};

static bool is_free(const char *path) {
    for (int i = 0; i < SW_COUNT(free_keys); i++)
        if (!strcmp(path, free_keys[i]))
            return true;
    return false;
}

static bool is_file(const sw_tree *node) {
    struct stat about;
    return node->kind == SW_TREE_STRING && node->text[0] == '/' && !stat(node->text, &about) &&
           S_ISREG(about.st_mode);
}

static sw_status replace_path(sw_arena *arena, sw_arena *scratch, sw_tree *node) {
    sw_data_file file;
    uint64_t digest = 0;
    SW_TRY(sw_data_file_open(scratch, node->text, &file));
    SW_TRY(sw_context(sw_data_file_hash(&file, &digest), "%s", node->text));
    node->text =
        sw_arena_format(arena, "a file of %zu bytes with digest %016" PRIx64, file.bytes.size, digest);
    return SW_OK;
}

// A resolved job's paths are absolute.
static sw_status replace_paths(sw_arena *arena, sw_tree *node) {
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(replace_paths(arena, node->children.items[i]));
    if (!is_file(node))
        return SW_OK;
    sw_arena *scratch = sw_arena_create();
    sw_status status = replace_path(arena, scratch, node);
    sw_arena_destroy(scratch);
    return status;
}

static void drop_free_keys(sw_arena *arena, sw_tree *root) {
    for (int i = 0; i < SW_COUNT(free_keys); i++) {
        const char *dot = strrchr(free_keys[i], '.');
        sw_tree *section =
            sw_job_find(root, sw_arena_format(arena, "%.*s", (int)(dot - free_keys[i]), free_keys[i]));
        if (section)
            sw_tree_remove(section, dot + 1);
    }
}

sw_status sw_job_identity(sw_arena *arena, const sw_task *task, sw_tree **identity) {
    sw_tree *resolved = sw_job_resolve(arena, task->job), *root = *identity = sw_tree_map(arena);
    for (int i = 0; i < SW_COUNT(sections); i++) {
        sw_tree *section = sw_tree_get(resolved, sections[i]);
        sw_tree_set(arena, root, sections[i], section ? section : sw_tree_map(arena));
    }
    drop_free_keys(arena, root);
    sw_tree *external = sw_tree_list(arena);
    for (int i = 0; i < task->model->data_files.count; i++)
        sw_tree_append(arena, external,
                       sw_tree_string(arena, sw_path_resolve(arena, ".", task->model->data_files.items[i])));
    if (external->children.count)
        sw_job_set(arena, root, "model.external_data", external);
    return replace_paths(arena, root);
}

typedef struct {
    sw_arena *arena;
    sw_text named;
    int count;
} differences;

static bool is_number(const sw_tree *node) {
    return node->kind == SW_TREE_INTEGER || node->kind == SW_TREE_REAL;
}

static bool are_equal_scalars(const sw_tree *a, const sw_tree *b) {
    if (a->kind != b->kind || a->kind == SW_TREE_REAL)
        return is_number(a) && is_number(b) && a->real == b->real;
    return a->kind == SW_TREE_STRING ? !strcmp(a->text, b->text) : a->integer == b->integer;
}

static const char *value_text(sw_arena *arena, const sw_tree *node) {
    if (!node)
        return "not set";
    if (node->kind == SW_TREE_LIST)
        return sw_arena_format(arena, "a list of %d", node->children.count);
    return sw_tree_is_scalar(node) ? node->text : "a map";
}

static const sw_tree *default_of(sw_arena *arena, const char *path) {
    const sw_job_key *key = sw_job_key_at(path);
    sw_tree *value = NULL;
    if (key && key->fallback)
        sw_status_free(sw_yaml_parse_value(arena, path, key->fallback, &value));
    return value;
}

static void compare(differences *d, const char *path, const sw_tree *now, const sw_tree *saved);

static void compare_entry(differences *d, const char *path, const char *key, const sw_tree *now,
                          const sw_tree *saved) {
    compare(d, sw_arena_format(d->arena, "%s%s%s", path, path[0] ? "." : "", key), sw_tree_get(now, key),
            sw_tree_get(saved, key));
}

static void compare_maps(differences *d, const char *path, const sw_tree *now, const sw_tree *saved) {
    for (int i = 0; now && i < now->children.count; i++)
        compare_entry(d, path, now->children.items[i]->key, now, saved);
    for (int i = 0; saved && i < saved->children.count; i++)
        if (!sw_tree_get(now, saved->children.items[i]->key))
            compare_entry(d, path, saved->children.items[i]->key, now, saved);
}

// Either may be NULL.
static void compare(differences *d, const char *path, const sw_tree *now, const sw_tree *saved) {
    if (is_free(path))
        return;
    saved = saved ? saved : default_of(d->arena, path);
    if ((!now || now->kind == SW_TREE_MAP) && (!saved || saved->kind == SW_TREE_MAP)) {
        compare_maps(d, path, now, saved);
    } else if (now && saved && now->kind == SW_TREE_LIST && saved->kind == SW_TREE_LIST &&
               now->children.count == saved->children.count) {
        for (int i = 0; i < now->children.count; i++)
            compare(d, sw_arena_format(d->arena, "%s[%d]", path, i), now->children.items[i],
                    saved->children.items[i]);
    } else if (!now || !saved || !sw_tree_is_scalar(now) || !are_equal_scalars(now, saved)) {
        if (++d->count <= MOST_NAMED)
            sw_text_add(&d->named, "%s is %s, but was %s; ", path, value_text(d->arena, now),
                        value_text(d->arena, saved));
    }
}

sw_status sw_check_identity(const sw_job *job, const sw_tree *identity, const sw_tree *saved,
                            const char *checkpoint, const char *other_way) {
    sw_arena *scratch = sw_arena_create();
    differences d = {scratch, sw_text_in(scratch), 0};
    compare(&d, "", identity, saved);
    if (d.count > MOST_NAMED)
        sw_text_add(&d.named, "and %d more; ", d.count - MOST_NAMED);
    sw_status status =
        d.count ? sw_error(SW_INVALID, "%s: the job is not the one that wrote %s: %sto resume, undo that; %s",
                           job->file, checkpoint, d.named.chars, other_way)
                : SW_OK;
    sw_arena_destroy(scratch);
    return status;
}
