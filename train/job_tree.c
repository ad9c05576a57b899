// A job as a tree, before any value is read: overrides go in, and the keys' names are checked.
#include "base/numbers.h"
#include "base/text.h"
#include "train/job_keys.h"

#include <stdio.h>
#include <string.h>

sw_tree *sw_job_find(const sw_tree *root, const char *path) {
    char name[64]; // longer than any in the table
    size_t length = strcspn(path, ".");
    (void)snprintf(name, sizeof name, "%.*s", (int)length, path);
    sw_tree *node = sw_tree_get(root, name);
    if (!node || node->kind == SW_TREE_NULL)
        return NULL;
    return path[length] ? sw_job_find(node, path + length + 1) : node;
}

// What follows "section." in `path`, else NULL. Every path is inside "".
static const char *inside(const char *path, const char *section) {
    size_t length = strlen(section);
    if (!length)
        return path;
    return !strncmp(path, section, length) && path[length] == '.' ? path + length + 1 : NULL;
}

const sw_job_key *sw_job_key_at(const char *path) {
    for (int i = 0; sw_job_key_number(i); i++)
        if (!strcmp(sw_job_key_number(i)->path, path))
            return sw_job_key_number(i);
    return NULL;
}

// The first key in a section; NULL when there is no such section.
static const sw_job_key *first_key_in(const char *section) {
    for (int i = 0; sw_job_key_number(i) && section[0]; i++)
        if (inside(sw_job_key_number(i)->path, section))
            return sw_job_key_number(i);
    return NULL;
}

static const char *join(sw_arena *arena, const char *section, const char *name) {
    return section[0] ? sw_arena_format(arena, "%s.%s", section, name) : name;
}

// Given, and not switched off as "synthetic: false" is.
static const sw_tree *find_active(const sw_tree *root, const char *path) {
    const sw_tree *node = sw_job_find(root, path);
    const sw_job_key *key = sw_job_key_at(path);
    bool truth = true;
    return node && key && key->kind == &sw_job_flag && sw_tree_as_bool(node, &truth) && !truth ? NULL : node;
}

// The entry of a map that a bare value stands for, as "mse" does for {name: mse}; else NULL.
static const char *short_form_of(const char *path) {
    const sw_job_key *key = sw_job_key_at(path);
    if (!strcmp(path, "loss"))
        return "name";
    for (int i = 0; sw_job_key_number(i); i++)
        if (sw_job_key_number(i)->kind == &sw_job_inputs && inside(path, sw_job_key_number(i)->path))
            return "file";
    return key && key->kind == &sw_job_target ? "file" : NULL;
}

// The entry `name` of `parent` as a map, which keeps a bare value that was there.
static sw_tree *open_map(sw_arena *arena, sw_tree *parent, const char *name, const char *path,
                         const sw_tree *cause) {
    sw_tree *old = sw_tree_get(parent, name);
    if (old && old->kind == SW_TREE_MAP)
        return old;
    sw_tree *map = sw_tree_set(arena, parent, name, sw_tree_map(arena));
    if (old && old->kind != SW_TREE_NULL && short_form_of(path))
        cause = sw_tree_set(arena, map, short_form_of(path), old);
    map->origin = cause->origin;
    map->line = cause->line;
    return map;
}

// The length of the next name in `rest`. An input's name may hold dots, as TorchScript's "input.1" does.
static size_t name_length(const char *section, const char *rest) {
    const sw_job_key *key = sw_job_key_at(section);
    if (!key || key->kind != &sw_job_inputs)
        return strcspn(rest, ".");
    const char *last = strrchr(rest, '.');
    for (int i = 0; last && sw_job_source_keys[i]; i++)
        if (!strcmp(last + 1, sw_job_source_keys[i]))
            return (size_t)(last - rest);
    return strlen(rest);
}

static void set_at(sw_arena *arena, sw_tree *map, const char *section, const char *rest, sw_tree *value) {
    size_t length = name_length(section, rest);
    const char *name = sw_arena_format(arena, "%.*s", (int)length, rest), *path = join(arena, section, name);
    if (rest[length])
        set_at(arena, open_map(arena, map, name, path, value), path, rest + length + 1, value);
    else
        sw_tree_set(arena, map, name, value);
}

void sw_job_set(sw_arena *arena, sw_tree *root, const char *path, sw_tree *value) {
    set_at(arena, root, "", path, value);
}

static void displace_rivals(sw_arena *arena, sw_tree *root, const char *path) {
    for (int i = 0; sw_job_rivals[i][0]; i++)
        for (int side = 0; side < 2; side++) {
            const char *winner = sw_job_rivals[i][side], *loser = sw_job_rivals[i][!side];
            if ((!strcmp(path, winner) || inside(path, winner)) && find_active(root, winner) &&
                find_active(root, loser))
                sw_job_set(arena, root, loser, sw_tree_null(arena));
        }
}

static sw_status apply_override(sw_arena *arena, sw_tree *root, const char *override) {
    const char *origin = sw_arena_format(arena, "override %s", override), *equals = strchr(override, '=');
    if (!equals || equals == override)
        return sw_error(SW_INVALID,
                        "%s: expected KEY=VALUE with no spaces around the =, such as optimizer.lr=3e-4",
                        origin);
    const char *path = sw_arena_format(arena, "%.*s", (int)(equals - override), override);
    if (!equals[1 + strspn(equals + 1, " ")])
        return sw_error(SW_INVALID, "%s: the value is empty; give one, or reset the key with %s=null", origin,
                        path);
    sw_tree *value = NULL;
    SW_TRY(sw_yaml_parse_value(arena, origin, equals + 1, &value));
    sw_job_set(arena, root, path, value);
    if (value->kind != SW_TREE_NULL)
        displace_rivals(arena, root, path);
    return SW_OK;
}

sw_status sw_job_override(sw_arena *arena, sw_tree *root, const char *const *overrides, int count) {
    for (int i = 0; i < count; i++)
        SW_TRY(apply_override(arena, root, overrides[i]));
    const sw_tree *loss = sw_job_find(root, "loss");
    if (loss)
        open_map(arena, root, "loss", "loss", loss);
    return SW_OK;
}

// Names that a user may have meant, and the whole path of each.
typedef struct {
    SW_VEC(const char *) names;
    SW_VEC(const char *) paths;
} candidates;

static bool add_candidate(sw_arena *arena, candidates *known, const char *name, const char *path) {
    for (int i = 0; i < known->paths.count; i++)
        if (!strcmp(known->names.items[i], name))
            return false;
    SW_PUSH(arena, &known->names, name);
    SW_PUSH(arena, &known->paths, path);
    return true;
}

// Adds the entries of a section, and returns the supported ones as a list.
static const char *add_entries(sw_arena *arena, candidates *known, const char *section) {
    sw_text list = sw_text_in(arena);
    for (int i = 0; sw_job_key_number(i); i++) {
        const char *rest = inside(sw_job_key_number(i)->path, section);
        const char *name = rest ? sw_arena_format(arena, "%.*s", (int)strcspn(rest, "."), rest) : NULL;
        if (name && add_candidate(arena, known, name, join(arena, section, name)))
            sw_text_add(&list, "%s%s", list.length ? ", " : "", name);
    }
    return list.chars;
}

// Adds every other key and section, and what other tools call some of them.
static void add_strangers(sw_arena *arena, candidates *known) {
    static const char *const synonyms[][2] = {
        {"learning_rate", "optimizer.lr"}, {"batch_size", "train.batch"},
        {"max_steps", "train.steps"},      {"num_epochs", "train.epochs"},
        {"labels", "data.target"},         {"max_grad_norm", "optimizer.clip_norm"}};
    for (int i = 0; i < SW_COUNT(synonyms); i++)
        add_candidate(arena, known, synonyms[i][0], synonyms[i][1]);
    add_entries(arena, known, "");
    for (int i = 0; sw_job_key_number(i); i++) {
        const char *path = sw_job_key_number(i)->path;
        add_entries(arena, known, sw_arena_format(arena, "%.*s", (int)(strrchr(path, '.') - path), path));
    }
}

static const char *nearest_path(const candidates *known, const char *name) {
    const char *nearest = sw_nearest(name, known->names.items, known->names.count);
    for (int i = 0; i < known->names.count; i++)
        if (known->names.items[i] == nearest)
            return known->paths.items[i];
    return name;
}

// An override's path is whole in the message, so the suggestion keeps the rest of it.
static const char *rest_of_override(sw_arena *arena, const sw_tree *node) {
    if (node->line || node->kind != SW_TREE_MAP || node->children.count != 1)
        return "";
    return sw_arena_format(arena, ".%s", node->children.items[0]->key);
}

static sw_status unknown_key(sw_arena *arena, const char *section, const sw_tree *node) {
    const char *path = join(arena, section, node->key), *rest = rest_of_override(arena, node);
    if (strchr(node->key, ':'))
        return sw_tree_error(node, "unknown key '%s'; put a space after the colon", path);
    if (strchr(node->key, '='))
        return sw_tree_error(node, "unknown key '%s'; in YAML, write 'key: value'", path);
    if (sw_job_key_at(path) || first_key_in(path))
        return sw_tree_error(
            node, "unknown key '%s'; only an override joins names with dots, so nest them here", node->key);
    candidates known = {0};
    const char *entries = add_entries(arena, &known, section); // first, so that they win a tie
    add_strangers(arena, &known);
    const char *nearest = nearest_path(&known, node->key);
    return sw_tree_error(node, "unknown key '%s%s'; did you mean '%s%s'?%s%s%s%s", path, rest, nearest,
                         first_key_in(nearest) ? rest : "", entries[0] ? " " : "",
                         !entries[0]  ? ""
                         : section[0] ? section
                                      : "A job",
                         entries[0] ? " has: " : "", entries);
}

static sw_status check_section(sw_arena *arena, const char *section, const sw_tree *map) {
    for (int i = 0; i < map->children.count; i++) {
        const sw_tree *node = map->children.items[i];
        const char *path = join(arena, section, node->key);
        const sw_job_key *example = first_key_in(path);
        if (strchr(node->key, '.') || (!example && !sw_job_key_at(path)))
            return unknown_key(arena, section, node);
        if (example && node->kind != SW_TREE_MAP && node->kind != SW_TREE_NULL)
            return sw_tree_error(node, "%s: found %s, expected a map such as {%s: ...}", path,
                                 sw_tree_describe(arena, node), inside(example->path, path));
        if (example)
            SW_TRY(check_section(arena, path, node));
    }
    return SW_OK;
}

sw_status sw_job_check_names(sw_arena *arena, const sw_tree *root) {
    SW_TRY(check_section(arena, "", root));
    for (int i = 0; sw_job_rivals[i][0]; i++) {
        const char *const *pair = sw_job_rivals[i];
        const sw_tree *first = find_active(root, pair[0]), *second = find_active(root, pair[1]);
        if (first && second)
            return sw_tree_error(second, "%s and %s exclude each other; keep one", pair[0], pair[1]);
    }
    return SW_OK;
}
