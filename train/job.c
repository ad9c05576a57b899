// Walks the table of keys: from a tree to a job, and back.
#include "train/job.h"

#include "base/numbers.h"
#include "base/text.h"
#include "train/job_keys.h"

#include <string.h>
#include <xxhash.h>

bool sw_job_gives(const sw_job *job, const char *key) {
    return sw_job_find(job->given, key);
}

// The key's place, else that of the nearest section around it, else the file.
static const char *place_of(sw_arena *arena, const sw_job *job, const char *key) {
    const sw_tree *node = sw_job_find(job->given, key);
    char *section = sw_arena_string(arena, key);
    for (char *dot; !node && (dot = strrchr(section, '.'));) {
        *dot = '\0';
        node = sw_job_find(job->given, section);
    }
    return node ? sw_tree_where(arena, node) : job->file;
}

sw_status sw_job_context(const sw_job *job, const char *key, sw_status status) {
    if (!status)
        return SW_OK;
    sw_arena *arena = sw_arena_create();
    status = sw_context(status, "%s: %s", place_of(arena, job, key), key);
    sw_arena_destroy(arena);
    return status;
}

sw_status sw_job_error(const sw_job *job, const char *key, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    return sw_job_context(job, key, status);
}

static bool applies(const sw_job_key *key, const sw_job *job) {
    return !key->when || key->when->holds(job);
}

static sw_job_slot slot_of(sw_arena *arena, const sw_job *job, const sw_job_key *key) {
    return (sw_job_slot){arena, job, key, (char *)job + key->offset};
}

static sw_status missing(sw_arena *arena, const sw_job *job, const sw_job_key *key) {
    const char *rival = NULL;
    for (int i = 0; sw_job_rivals[i][0] && !rival; i++)
        for (int side = 0; side < 2; side++)
            if (!strcmp(sw_job_rivals[i][side], key->path))
                rival = sw_job_rivals[i][!side];
    return sw_error(SW_INVALID, "%s: %s is missing; set it to %s%s%s", place_of(arena, job, key->path),
                    key->path, key->help, rival ? ", or give " : "", rival ? rival : "");
}

// NULL stands for all sections.
static bool is_within(const char *path, const char *const *sections) {
    size_t length = strcspn(path, ".");
    for (int i = 0; sections && sections[i]; i++)
        if (strlen(sections[i]) == length && !strncmp(path, sections[i], length))
            return true;
    return !sections;
}

// A session's caller brings the samples and counts the steps.
static bool is_required(const sw_job_key *key, const sw_job *job) {
    return key->required &&
           !(job->in_session && is_within(key->path, (const char *[]){"data", "train", NULL}));
}

static sw_status read_key(sw_arena *arena, sw_job *job, const sw_job_key *key) {
    sw_tree *node = sw_job_find(job->given, key->path);
    if (!applies(key, job))
        return node ? sw_tree_error(node, "%s applies only %s; remove it, or override it with %s=null",
                                    key->path, key->when->text, key->path)
                    : SW_OK;
    const char *fallback = key->derive ? key->derive(arena, job) : key->fallback;
    if (!node && !fallback)
        return is_required(key, job) ? missing(arena, job, key) : SW_OK;
    if (!node && key->derive)
        node = sw_tree_plain(arena, fallback);
    if (!node) {
        SW_TRY(sw_yaml_parse_value(arena, job->file, fallback, &node));
        node->origin = NULL; // no override, so a path starts from the job's folder
    }
    sw_job_slot slot = slot_of(arena, job, key);
    return key->kind->read(&slot, node);
}

// Keys whose defaults derive from others come second.
static sw_status read_keys(sw_arena *arena, sw_job *job, const char *const *sections) {
    for (int turn = 0; turn < 2; turn++)
        for (int i = 0; sw_job_key_number(i); i++)
            if ((sw_job_key_number(i)->derive != NULL) == turn &&
                is_within(sw_job_key_number(i)->path, sections))
                SW_TRY(read_key(arena, job, sw_job_key_number(i)));
    return SW_OK;
}

static sw_status read_file(sw_arena *arena, const char *path, sw_tree **root) {
    SW_TRY(sw_yaml_read(arena, path, root));
    if ((*root)->kind == SW_TREE_NULL)
        return sw_tree_error(*root, "the file is empty, expected a job with the keys model, data and train");
    if ((*root)->kind != SW_TREE_MAP)
        return sw_tree_error(*root, "found %s, expected a job: a map with the keys model, data and train",
                             sw_tree_describe(arena, *root));
    return SW_OK;
}

static sw_status resolve(sw_arena *arena, sw_tree *root, const char *const *overrides, int override_count,
                         sw_job *job) {
    job->given = root;
    SW_TRY(sw_job_override(arena, root, overrides, override_count));
    SW_TRY(sw_job_check_names(arena, root));
    SW_TRY(sw_job_unify(arena, job, root));
    SW_TRY(read_keys(arena, job, NULL));
    SW_TRY(sw_job_check_fusion(arena, job));
    SW_TRY(sw_job_check_parallel(job));
    if (!job->recompute.enabled)
        job->recompute = (sw_job_recompute){0};
    return sw_job_check_learning(job);
}

sw_status sw_job_load(sw_arena *arena, const char *path, const char *const *overrides, int override_count,
                      sw_job *job) {
    sw_tree *root = NULL;
    SW_TRY(read_file(arena, path, &root));
    *job = (sw_job){.file = sw_arena_string(arena, path)};
    return resolve(arena, root, overrides, override_count, job);
}

// A file may serve `swingle train` too, but an override that does nothing is a mistake.
sw_status sw_job_load_for_session(sw_arena *arena, const char *path, const char *const *overrides,
                                  int override_count, sw_job *job) {
    static const char *const unread[] = {"data", "output"};
    sw_tree *root = sw_tree_map(arena);
    if (path)
        SW_TRY(read_file(arena, path, &root));
    for (int i = 0; i < SW_COUNT(unread); i++)
        sw_tree_remove(root, unread[i]);
    *job = (sw_job){.file = sw_arena_string(arena, path ? path : "the overrides"), .in_session = true};
    SW_TRY(resolve(arena, root, overrides, override_count, job));
    for (int i = 0; i < SW_COUNT(unread); i++)
        if (sw_job_gives(job, unread[i]))
            return sw_job_error(job, unread[i], "a session does not read this section; remove the override");
    return SW_OK;
}

sw_status sw_job_settings(sw_arena *arena, const char *const *sections, const char *const *overrides,
                          int override_count, sw_job *job) {
    sw_tree *root = sw_tree_map(arena);
    *job = (sw_job){.file = "the command line", .given = root};
    SW_TRY(sw_job_override(arena, root, overrides, override_count));
    SW_TRY(sw_job_check_names(arena, root));
    sw_text allowed = sw_text_in(arena);
    for (int i = 0; sections[i]; i++)
        sw_text_add(&allowed, "%s%s.*", i ? " and " : "", sections[i]);
    for (int i = 0; i < root->children.count; i++)
        if (!is_within(root->children.items[i]->key, sections))
            return sw_tree_error(root->children.items[i], "this command reads only %s; remove the override",
                                 allowed.chars);
    SW_TRY(sw_job_unify(arena, job, root));
    const sw_tree *threshold = is_within("recompute", sections) ? NULL : sw_job_find(root, "recompute");
    if (threshold)
        return sw_tree_error(threshold, "this command recomputes nothing; remove the threshold");
    SW_TRY(read_keys(arena, job, sections));
    return sw_job_check_fusion(arena, job);
}

static void insert(sw_arena *arena, sw_tree *map, const char *path, sw_tree *value) {
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        const char *name = sw_arena_format(arena, "%.*s", (int)(dot - path), path);
        sw_tree *section = sw_tree_get(map, name);
        map = section ? section : sw_tree_set(arena, map, name, sw_tree_map(arena));
    }
    sw_tree_set(arena, map, path, value);
}

sw_tree *sw_job_resolve(sw_arena *arena, const sw_job *job) {
    sw_tree *root = sw_tree_map(arena);
    for (int i = 0; sw_job_key_number(i); i++) {
        const sw_job_key *key = sw_job_key_number(i);
        sw_job_slot slot = slot_of(arena, job, key);
        sw_tree *value = key->kind->write && applies(key, job) ? key->kind->write(&slot) : NULL;
        if (value)
            insert(arena, root, key->path, value);
    }
    return root;
}

sw_status sw_job_format(sw_arena *arena, const sw_job *job, const char **yaml) {
    return sw_yaml_format(arena, sw_job_resolve(arena, job), yaml);
}

sw_status sw_job_digest(const sw_job *job, uint64_t *digest) {
    sw_arena *arena = sw_arena_create();
    sw_tree *root = sw_job_resolve(arena, job);
    sw_tree_remove(root, "devices");
    // Each node has its own cache.
    const char *usual = sw_job_key_at("fusion.repository_path")->derive(arena, job);
    if (usual && job->fusion.repository_path && !strcmp(usual, job->fusion.repository_path))
        sw_tree_remove(sw_tree_get(root, "fusion"), "repository_path");
    const char *json = NULL;
    sw_status status = sw_json_format(arena, root, SW_JSON_ONE_LINE, &json);
    *digest = status ? 0 : XXH3_64bits(json, strlen(json));
    sw_arena_destroy(arena);
    return status;
}

const char *sw_job_help(sw_arena *arena) {
    sw_text text = sw_text_in(arena);
    for (int i = 0; sw_job_key_number(i); i++) {
        const sw_job_key *key = sw_job_key_number(i);
        if (!key->help)
            continue;
        sw_text_add(&text, "  %-25s %s", key->path, key->help);
        for (int word = 0; key->kind == &sw_job_choice && key->words[word]; word++)
            sw_text_add(&text, "%s%s", word ? " | " : ": ", key->words[word]);
        if (key->fallback)
            sw_text_add(&text, " (default %s)", key->fallback);
        sw_text_add(&text, "\n");
    }
    return text.chars;
}
