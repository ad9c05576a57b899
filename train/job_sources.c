// The sources of data in a job file: how they are read, and written back.
#include "base/numbers.h"
#include "base/text.h"
#include "train/job_keys.h"

#include <math.h>
#include <string.h>

const char *const sw_job_source_keys[] = {"file", "tensor", "scale", "divide", NULL};

static sw_status parse_factor(const sw_job_slot *slot, const sw_tree *node, double *factor) {
    if (sw_tree_as_real(node, factor) && fabs(*factor) >= 1e-30 && fabs(*factor) <= 1e30)
        return SW_OK;
    return sw_job_unexpected(slot, node,
                             "a number of a size from 1e-30 to 1e30; for pixels, write divide: 255");
}

static sw_status read_source_entry(const sw_job_slot *outer, const sw_tree *node, sw_job_source *source) {
    sw_job_key key = {.path = sw_arena_format(outer->arena, "%s.%s", outer->key->path, node->key)};
    sw_job_slot slot = {outer->arena, outer->job, &key, NULL};
    const char *nearest = sw_nearest(node->key, sw_job_source_keys, SW_COUNT(sw_job_source_keys) - 1);
    if (!strcmp(node->key, "columns"))
        return sw_tree_error(
            node, "%s: CSV data is not supported by this version; write the array with numpy.save", key.path);
    if (strcmp(node->key, nearest) != 0)
        return sw_tree_error(node, "unknown key '%s'; did you mean '%s.%s'?", key.path, outer->key->path,
                             nearest);
    if (node->kind == SW_TREE_NULL)
        return SW_OK;
    if (!strcmp(node->key, "file"))
        return sw_job_parse_path(&slot, node, &source->file);
    if (strcmp(node->key, "tensor") != 0)
        return parse_factor(&slot, node, !strcmp(node->key, "scale") ? &source->scale : &source->divide);
    source->tensor = node->text;
    return sw_tree_is_scalar(node) ? SW_OK : sw_job_unexpected(&slot, node, "a tensor's name");
}

static sw_status read_source(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_source *source = slot->field;
    const char *path = slot->key->path;
    source->scale = source->divide = 1;
    source->where = sw_arena_format(slot->arena, "%s: %s", sw_tree_where(slot->arena, node), path);
    if (node->kind != SW_TREE_MAP)
        return sw_job_parse_path(slot, node, &source->file);
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(read_source_entry(slot, node->children.items[i], source));
    if (!source->file)
        return sw_tree_error(node, "%s.file is missing; write a path, or a map such as {file: x.npy}", path);
    if (source->scale != 1 && source->divide != 1)
        return sw_tree_error(node, "%s has both scale and divide; keep one", path);
    return SW_OK;
}

static sw_tree *source_tree(sw_arena *arena, const sw_job_source *source) {
    sw_tree *file = sw_tree_string(arena, source->file), *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "file", file);
    if (source->tensor)
        sw_tree_set(arena, map, "tensor", sw_tree_string(arena, source->tensor));
    if (source->scale != 1)
        sw_tree_set(arena, map, "scale", sw_tree_real(arena, source->scale));
    if (source->divide != 1)
        sw_tree_set(arena, map, "divide", sw_tree_real(arena, source->divide));
    return map->children.count > 1 ? map : file;
}

static sw_tree *write_target(const sw_job_slot *slot) {
    return source_tree(slot->arena, slot->field);
}

const sw_job_kind sw_job_target = {read_source, write_target};

static sw_status read_inputs(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_sources *sources = slot->field;
    for (int i = 0; node->kind == SW_TREE_MAP && i < node->children.count; i++) {
        const sw_tree *entry = node->children.items[i];
        sw_job_source source = {.name = entry->key};
        sw_job_key key = {.path = sw_arena_format(slot->arena, "%s.%s", slot->key->path, entry->key)};
        if (entry->kind == SW_TREE_NULL)
            continue;
        SW_TRY(read_source(&(sw_job_slot){slot->arena, slot->job, &key, &source}, entry));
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
        sw_tree_set(slot->arena, map, sources->items[i].name, source_tree(slot->arena, &sources->items[i]));
    return sources->count ? map : NULL;
}

const sw_job_kind sw_job_inputs = {read_inputs, write_inputs};
