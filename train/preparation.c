#include "train/preparation.h"

#include "formats/tree.h"

#include <string.h>
#include <unistd.h>

enum { VERSION = 1 };

bool sw_same_texts(const sw_texts *a, const sw_texts *b) {
    for (int i = 0; i < a->count && a->count == b->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return a->count == b->count;
}

const sw_preparation *sw_find_preparation(const sw_preparations *all, const char *name) {
    static const sw_preparation none;
    for (int i = 0; i < all->count; i++) {
        const char *own = all->items[i].name;
        if (own && name ? !strcmp(own, name) : own == name)
            return &all->items[i];
    }
    return &none;
}

static void set_texts(sw_arena *arena, sw_tree *map, const char *key, const sw_texts *texts) {
    if (texts->count)
        sw_tree_set(arena, map, key, sw_tree_strings(arena, texts->items, texts->count));
}

static void set_reals(sw_arena *arena, sw_tree *map, const char *key, const double *values, int64_t count) {
    sw_tree *list = count ? sw_tree_set(arena, map, key, sw_tree_list(arena)) : NULL;
    for (int64_t i = 0; i < count; i++)
        sw_tree_append(arena, list, sw_tree_real(arena, values[i]));
}

static sw_status write_record(sw_arena *arena, const char *path, const sw_preparations *all) {
    sw_tree *root = sw_tree_map(arena);
    sw_tree_set(arena, root, "version", sw_tree_integer(arena, VERSION));
    sw_tree *inputs = sw_tree_set(arena, root, "inputs", sw_tree_map(arena));
    for (const sw_preparation *p = all->items; p < all->items + all->count; p++) {
        sw_tree *map = sw_tree_map(arena);
        set_texts(arena, map, "columns", &p->columns);
        set_texts(arena, map, "labels", &p->labels);
        set_reals(arena, map, "mean", p->mean, p->features);
        set_reals(arena, map, "std", p->deviation, p->features);
        if (map->children.count)
            sw_tree_set(arena, p->name ? inputs : root, p->name ? p->name : "target", map);
    }
    if (!inputs->children.count && !sw_tree_get(root, "target"))
        return SW_OK;
    const char *json = NULL;
    SW_TRY(sw_json_format(arena, root, SW_JSON_INDENTED, &json));
    return sw_write_text(path, json);
}

sw_status sw_preparations_write(const char *path, const sw_preparations *all) {
    sw_arena *arena = sw_arena_create();
    sw_status status = write_record(arena, path, all);
    sw_arena_destroy(arena);
    return status;
}

static bool read_texts(sw_arena *arena, const sw_tree *list, sw_texts *texts) {
    for (int i = 0; list && i < list->children.count; i++) {
        if (list->children.items[i]->kind != SW_TREE_STRING)
            return false;
        SW_PUSH(arena, texts, list->children.items[i]->text);
    }
    return !list || list->kind == SW_TREE_LIST;
}

static bool read_statistics(sw_arena *arena, const sw_tree *mean, const sw_tree *deviation,
                            sw_preparation *p) {
    if (!mean || !deviation)
        return mean == deviation;
    p->features = mean->children.count;
    p->mean = SW_NEW(arena, double, p->features);
    p->deviation = SW_NEW(arena, double, p->features);
    bool ok = p->features && deviation->children.count == p->features;
    for (int i = 0; ok && i < p->features; i++)
        ok = sw_tree_as_real(mean->children.items[i], &p->mean[i]) &&
             sw_tree_as_real(deviation->children.items[i], &p->deviation[i]) && p->deviation[i] > 0;
    return ok;
}

static bool read_one(sw_arena *arena, const sw_tree *map, const char *name, sw_preparations *all) {
    sw_preparation p = {.name = name};
    bool ok = map->kind == SW_TREE_MAP && read_texts(arena, sw_tree_get(map, "columns"), &p.columns) &&
              read_texts(arena, sw_tree_get(map, "labels"), &p.labels) &&
              read_statistics(arena, sw_tree_get(map, "mean"), sw_tree_get(map, "std"), &p);
    SW_PUSH(arena, all, p);
    return ok;
}

sw_status sw_preparations_read(sw_arena *arena, const char *path, sw_preparations *all) {
    *all = (sw_preparations){0};
    if (access(path, F_OK))
        return SW_OK;
    sw_tree *root = NULL;
    SW_TRY(sw_json_read(arena, path, &root));
    const sw_tree *version = sw_tree_get(root, "version"), *inputs = sw_tree_get(root, "inputs"),
                  *target = sw_tree_get(root, "target");
    bool ok = version && version->integer == VERSION && inputs && inputs->kind == SW_TREE_MAP &&
              (!target || read_one(arena, target, NULL, all));
    for (int i = 0; ok && i < inputs->children.count; i++)
        ok = read_one(arena, inputs->children.items[i], inputs->children.items[i]->key, all);
    return ok ? SW_OK
              : sw_error(SW_INVALID,
                         "%s: expected version %d, with lists of columns, labels, and mean and std alike in "
                         "length; restore the file that swingle train wrote",
                         path, VERSION);
}
