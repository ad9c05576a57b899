// The value of model.custom_ops: how it is read, and written back.
#include "base/numbers.h"
#include "base/text.h"
#include "train/job_keys.h"

#include <string.h>

// A slot that only names a place below another's, for messages.
static sw_job_slot below(const sw_job_slot *outer, const sw_tree *node) {
    sw_job_key *key = SW_NEW(outer->arena, sw_job_key, 1);
    key->path = sw_arena_format(outer->arena, "%s.%s", outer->key->path, node->key);
    return (sw_job_slot){outer->arena, outer->job, key, NULL};
}

static sw_status check_entries(const sw_job_slot *slot, const sw_tree *map, const char *const *names,
                               int count, const char *example) {
    if (map->kind != SW_TREE_MAP)
        return sw_job_unexpected(slot, map, sw_arena_format(slot->arena, "a map such as %s", example));
    for (int i = 0; i < map->children.count; i++) {
        const sw_tree *entry = map->children.items[i];
        const char *nearest = sw_nearest(entry->key, names, count);
        if (strcmp(nearest, entry->key) != 0)
            return sw_tree_error(entry, "unknown key '%s.%s'; did you mean '%s.%s'?", slot->key->path,
                                 entry->key, slot->key->path, nearest);
    }
    return SW_OK;
}

static sw_status read_name(const sw_job_slot *slot, const sw_tree *node, const char **name) {
    *name = node->text;
    return node->kind == SW_TREE_STRING && node->text[0] ? SW_OK : sw_job_unexpected(slot, node, "a name");
}

// Takes a list, or its only item. An entry that is absent has none.
static int count_items(const sw_tree *node) {
    return !node ? 0 : node->kind == SW_TREE_LIST ? node->children.count : 1;
}

static const sw_tree *item_of(const sw_tree *node, int index) {
    return node->kind == SW_TREE_LIST ? node->children.items[index] : node;
}

static sw_status read_input_number(const sw_job_slot *slot, const sw_tree *node, int *number) {
    int64_t value = 0;
    if (!sw_tree_as_integer(node, &value) || value < 0 || value >= SW_MOST_CUSTOM_INPUTS)
        return sw_job_unexpected(slot, node, "the number of one of the op's inputs, counted from 0");
    *number = (int)value;
    return SW_OK;
}

static sw_status read_library(const sw_job_slot *slot, const sw_tree *map, sw_custom_library *library) {
    const sw_tree *path = sw_job_find(map, "library"), *function = sw_job_find(map, "function"),
                  *gradient = sw_job_find(map, "gradient");
    if (!function || (!path && !library->path))
        return sw_tree_error(map, "%s.%s is missing; write {library: libops.so, function: my_op}",
                             slot->key->path, function ? "library" : "function");
    if (path)
        SW_TRY(sw_job_parse_path(slot, path, &library->path));
    SW_TRY(read_name(slot, function, &library->function));
    return gradient ? read_name(slot, gradient, &library->gradient) : SW_OK;
}

static sw_status read_cuda(const sw_job_slot *outer, const sw_tree *map, sw_custom_op *op) {
    static const char *const names[] = {"library", "function", "gradient"};
    sw_job_slot slot = below(outer, map);
    SW_TRY(check_entries(&slot, map, names, SW_COUNT(names), "{library: libops_cuda.so, function: my_op}"));
    op->cuda.path = op->cpu.path;
    SW_TRY(read_library(&slot, map, &op->cuda));
    if (op->cuda.gradient && !op->cpu.gradient)
        return sw_tree_error(map, "%s has a gradient and the CPU's version has none; name one in %s.gradient",
                             slot.key->path, outer->key->path);
    return SW_OK;
}

static sw_status read_shape(const sw_job_slot *slot, const sw_tree *node, sw_shape *shape) {
    if (node->kind != SW_TREE_LIST || node->children.count > SW_MAX_RANK)
        return sw_job_unexpected(slot, node, "a list of up to 8 extents, such as [same, 4]");
    for (shape->rank = 0; shape->rank < node->children.count; shape->rank++) {
        const sw_tree *item = node->children.items[shape->rank];
        int64_t *extent = &shape->dims[shape->rank];
        if (sw_job_is_word(item, "same"))
            *extent = SW_FREE_EXTENT;
        else if (!sw_tree_as_integer(item, extent) || *extent < 1)
            return sw_job_unexpected(slot, item, "an extent of at least 1, or `same` for the first input's");
    }
    return SW_OK;
}

static sw_status read_dtype(const sw_job_slot *slot, const sw_tree *node, int *dtype) {
    for (*dtype = 0; *dtype < SW_DTYPE_COUNT; ++*dtype)
        if (sw_job_is_word(node, sw_custom_dtype_name((sw_dtype)*dtype)) &&
            (*dtype == SW_F32 || !sw_dtype_is_float((sw_dtype)*dtype)))
            return SW_OK;
    return sw_job_unexpected(slot, node, "float32, bool, or an integer type such as int64");
}

static sw_status read_output(const sw_job_slot *slot, const sw_tree *map, sw_custom_output *output) {
    static const char *const names[] = {"like", "shape", "dtype"};
    SW_TRY(check_entries(slot, map, names, SW_COUNT(names), "{like: 0} or {shape: [same, 4]}"));
    const sw_tree *like = sw_job_find(map, "like"), *shape = sw_job_find(map, "shape"),
                  *dtype = sw_job_find(map, "dtype");
    if (like && shape)
        return sw_tree_error(map, "%s has both like and shape; keep one", slot->key->path);
    *output = (sw_custom_output){.like = shape ? -1 : 0, .dtype = -1};
    if (like)
        SW_TRY(read_input_number(slot, like, &output->like));
    if (shape)
        SW_TRY(read_shape(slot, shape, &output->shape));
    return dtype ? read_dtype(slot, dtype, &output->dtype) : SW_OK;
}

static sw_status read_item(const sw_job_slot *outer, const sw_tree *list, int index, sw_custom_op *op) {
    sw_job_slot slot = below(outer, list);
    const sw_tree *item = item_of(list, index);
    if (!strcmp(list->key, "batched")) {
        int input = 0;
        SW_TRY(read_input_number(&slot, item, &input));
        op->batched |= (uint64_t)1 << input;
        return SW_OK;
    }
    if (!strcmp(list->key, "attributes")) {
        SW_PUSH(slot.arena, &op->attributes, NULL);
        return read_name(&slot, item, &op->attributes.items[index]);
    }
    SW_PUSH(slot.arena, &op->outputs, (sw_custom_output){0});
    return read_output(&slot, item, &op->outputs.items[index]);
}

static sw_status read_op(const sw_job_slot *slot, const sw_tree *map, sw_custom_op *op) {
    static const char *const names[] = {"batched",  "attributes", "outputs", "library",
                                        "function", "gradient",   "cuda"};
    enum { LISTS = 3 };
    SW_TRY(check_entries(slot, map, names, SW_COUNT(names), "{library: libops.so, function: my_op}"));
    SW_TRY(read_library(slot, map, &op->cpu));
    for (int i = 0; i < LISTS; i++) {
        const sw_tree *list = sw_job_find(map, names[i]);
        for (int item = 0; item < count_items(list); item++)
            SW_TRY(read_item(slot, list, item, op));
    }
    const sw_tree *cuda = sw_job_find(map, "cuda");
    return cuda ? read_cuda(slot, cuda, op) : SW_OK;
}

static sw_status read_ops(const sw_job_slot *slot, const sw_tree *node) {
    if (node->kind != SW_TREE_MAP)
        return sw_job_unexpected(slot, node,
                                 "ops by name, such as {MyOp: {library: libops.so, function: my_op}}");
    for (int i = 0; i < node->children.count; i++) {
        const sw_tree *entry = node->children.items[i];
        sw_job_slot inner = below(slot, entry);
        sw_custom_op op = {.name = entry->key};
        if (entry->kind == SW_TREE_NULL)
            continue;
        SW_TRY(read_op(&inner, entry, &op));
        SW_PUSH(slot->arena, (sw_custom_ops *)slot->field, op);
    }
    return SW_OK;
}

static sw_tree *library_tree(sw_arena *arena, const sw_custom_library *library) {
    sw_tree *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "library", sw_tree_string(arena, library->path));
    sw_tree_set(arena, map, "function", sw_tree_string(arena, library->function));
    if (library->gradient)
        sw_tree_set(arena, map, "gradient", sw_tree_string(arena, library->gradient));
    return map;
}

static sw_tree *output_tree(sw_arena *arena, const sw_custom_output *output) {
    sw_tree *map = sw_tree_map(arena), *shape = sw_tree_list(arena);
    for (int axis = 0; axis < output->shape.rank; axis++)
        sw_tree_append(arena, shape,
                       output->shape.dims[axis] == SW_FREE_EXTENT
                           ? sw_tree_string(arena, "same")
                           : sw_tree_integer(arena, output->shape.dims[axis]));
    if (output->like >= 0)
        sw_tree_set(arena, map, "like", sw_tree_integer(arena, output->like));
    else
        sw_tree_set(arena, map, "shape", shape);
    if (output->dtype >= 0)
        sw_tree_set(arena, map, "dtype",
                    sw_tree_string(arena, sw_custom_dtype_name((sw_dtype)output->dtype)));
    return map;
}

static sw_tree *op_tree(sw_arena *arena, const sw_custom_op *op) {
    sw_tree *map = library_tree(arena, &op->cpu);
    sw_tree *batched = sw_tree_set(arena, map, "batched", sw_tree_list(arena)),
            *attributes = sw_tree_set(arena, map, "attributes", sw_tree_list(arena)),
            *outputs = sw_tree_set(arena, map, "outputs", sw_tree_list(arena));
    for (uint64_t rest = op->batched; rest; rest &= rest - 1)
        sw_tree_append(arena, batched, sw_tree_integer(arena, __builtin_ctzll(rest)));
    for (int i = 0; i < op->attributes.count; i++)
        sw_tree_append(arena, attributes, sw_tree_string(arena, op->attributes.items[i]));
    for (int i = 0; i < op->outputs.count; i++)
        sw_tree_append(arena, outputs, output_tree(arena, &op->outputs.items[i]));
    if (op->cuda.function)
        sw_tree_set(arena, map, "cuda", library_tree(arena, &op->cuda));
    return map;
}

static sw_tree *write_ops(const sw_job_slot *slot) {
    const sw_custom_ops *ops = slot->field;
    sw_tree *map = sw_tree_map(slot->arena);
    for (int i = 0; i < ops->count; i++)
        sw_tree_set(slot->arena, map, ops->items[i].name, op_tree(slot->arena, &ops->items[i]));
    return ops->count ? map : NULL;
}

const sw_job_kind sw_job_custom_ops = {read_ops, write_ops};
