#include "formats/saved_weights.h"

#include "base/map.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "formats/tree.h"

#include <string.h>

struct sw_saved_weights {
    const sw_named_tensor **of_weight; // NULL for one that keeps its own value
    __typeof__(((sw_model *)NULL)->load_weight) load_own;
};

typedef struct {
    sw_arena *arena;
    sw_model *model;
    sw_named_tensors tensors;
    sw_map by_name;                    // of the tensors
    const sw_named_tensor **of_weight; // the matches so far
    bool *is_taken;                    // by tensor
    sw_text notice;
} matcher;

static sw_status load_weight(const sw_model *model, int weight, uint64_t seed, float *values) {
    const sw_named_tensor *saved = model->saved->of_weight[weight];
    if (!saved)
        return model->saved->load_own(model, weight, seed, values);
    const sw_tensor *tensor = &saved->tensor;
    if (sw_shape_size(&tensor->type.shape) == 0)
        return SW_OK;
    sw_convert(values, SW_F32, tensor->data, tensor->type.dtype, sw_shape_size(&tensor->type.shape));
    sw_release_mapped((sw_bytes){tensor->data, sw_type_bytes(&tensor->type)});
    return SW_OK;
}

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static sw_status read_shard(matcher *m, const char *path) {
    sw_named_tensors tensors;
    SW_TRY(sw_safetensors_read(m->arena, path, &tensors));
    for (int i = 0; i < tensors.count; i++)
        SW_PUSH(m->arena, &m->tensors, tensors.items[i]);
    SW_PUSH(m->arena, &m->model->data_files, sw_arena_string(m->arena, path));
    return SW_OK;
}

// Hugging Face's model.safetensors.index.json maps each tensor's name to a file beside it.
static sw_status read_index(matcher *m, const char *path) {
    sw_tree *index = NULL;
    SW_TRY(sw_json_read(m->arena, path, &index));
    const sw_tree *places = sw_tree_get(index, "weight_map");
    if (!places || places->kind != SW_TREE_MAP)
        return sw_error(SW_INVALID, "%s: found no weight_map; give a safetensors file, or their index", path);
    sw_map seen = {0};
    for (int i = 0; i < places->children.count; i++) {
        sw_tree *place = places->children.items[i];
        if (place->kind != SW_TREE_STRING || strchr(place->text, '/'))
            return sw_error(SW_INVALID, "%s: tensor '%s': expected the name of a file in the index's folder",
                            path, place->key);
        if (!sw_map_get_name(&seen, place->text))
            SW_TRY(read_shard(m, sw_path_join(m->arena, sw_path_directory(m->arena, path), place->text)));
        sw_map_put_name(m->arena, &seen, place->text, place);
    }
    return SW_OK;
}

// What follows the first `parts` parts of a dotted name. NULL if that is nothing.
static const char *after_parts(const char *name, int parts) {
    for (; name && parts > 0; parts--)
        name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL;
    return name;
}

// A wrapper module puts its own name before all of a model's. Either side may have had one.
typedef struct {
    const char *in_model, *in_file; // "" or such as "model."
    int matches;
} prefixes;

enum { MOST_PREFIX_PARTS = 3 };

typedef SW_VEC(prefixes *) ballot;

static void vote(sw_arena *arena, sw_map *tally, ballot *all, const char *longer, const char *shorter,
                 bool in_model) {
    const char *prefix = sw_arena_format(arena, "%.*s", (int)(shorter - longer), longer);
    const char *key = sw_arena_format(arena, "%d%s", in_model, prefix);
    prefixes *found = sw_map_get_name(tally, key);
    if (!found) {
        found = SW_NEW(arena, prefixes, 1);
        *found = (prefixes){in_model ? prefix : "", in_model ? "" : prefix, 0};
        sw_map_put_name(arena, tally, key, found);
        SW_PUSH(arena, all, found);
    }
    found->matches++;
}

static ballot count_prefixes(const matcher *m) {
    sw_map tally = {0}, weights = {0};
    ballot all = {0};
    for (int i = 0; i < m->model->weights.count; i++) {
        const char *name = m->model->weights.items[i].name, *rest = NULL;
        sw_map_put_name(m->arena, &weights, name, m->model);
        for (int parts = 0; parts <= MOST_PREFIX_PARTS && (rest = after_parts(name, parts)); parts++)
            if (sw_map_get_name(&m->by_name, rest))
                vote(m->arena, &tally, &all, name, rest, true);
    }
    for (int i = 0; i < m->tensors.count; i++) {
        const char *name = m->tensors.items[i].name, *rest = NULL;
        for (int parts = 1; parts <= MOST_PREFIX_PARTS && (rest = after_parts(name, parts)); parts++)
            if (sw_map_get_name(&weights, rest))
                vote(m->arena, &tally, &all, name, rest, false);
    }
    return all;
}

static sw_status no_name_matches(const matcher *m) {
    const sw_model *model = m->model;
    sw_named_tensors own = {0};
    for (int i = 0; i < model->weights.count; i++)
        SW_PUSH(m->arena, &own, (sw_named_tensor){.name = model->weights.items[i].name});
    return sw_error(SW_INVALID,
                    "no tensor has the name of a weight: the file has %s, and %s has %s; rename the tensors, "
                    "or export the model with optimize=False, which keeps its names",
                    sw_tensor_names(m->arena, &m->tensors), model->name, sw_tensor_names(m->arena, &own));
}

// None if any name matches as it is, and otherwise those under which the most do.
static sw_status choose_prefixes(const matcher *m, prefixes *chosen) {
    ballot all = count_prefixes(m);
    const prefixes *best = NULL, *rival = NULL;
    for (int i = 0; i < all.count; i++) {
        const prefixes *next = all.items[i];
        *chosen = *next;
        if (!next->in_model[0] && !next->in_file[0])
            return SW_OK;
        if (best && next->matches <= best->matches) {
            rival = next->matches == best->matches ? next : rival;
        } else {
            best = next;
            rival = NULL;
        }
    }
    if (!best)
        return no_name_matches(m);
    if (rival)
        return sw_error(SW_INVALID,
                        "the tensors' names fit as well with the prefix '%s%s' as with '%s%s'; save them "
                        "under the model's whole names",
                        best->in_model, best->in_file, rival->in_model, rival->in_file);
    *chosen = *best;
    return SW_OK;
}

static void take(const matcher *m, int weight, const sw_named_tensor *tensor) {
    m->of_weight[weight] = tensor;
    m->is_taken[tensor - m->tensors.items] = true;
}

static sw_status check_match(const matcher *m, const sw_weight *weight, const sw_named_tensor *saved) {
    const sw_type *type = &saved->tensor.type;
    if (!sw_dtype_is_float(type->dtype))
        return sw_error(SW_INVALID, "tensor '%s' is %s, expected floats; save weights that are not quantised",
                        saved->name, sw_type_text(type).chars);
    if (!sw_shape_equal(&type->shape, &weight->shape))
        return sw_error(SW_INVALID,
                        "tensor '%s' is %s, but that weight of %s is %s; give the weights of this "
                        "architecture, or leave the tensor out of the file to keep the model's own values",
                        saved->name, sw_shape_text(&type->shape).chars, m->model->name,
                        sw_shape_text(&weight->shape).chars);
    return SW_OK;
}

static sw_status match_names(matcher *m) {
    prefixes by = {"", "", 0};
    SW_TRY(choose_prefixes(m, &by));
    for (int i = 0; i < m->model->weights.count; i++) {
        const sw_weight *weight = &m->model->weights.items[i];
        if (strncmp(weight->name, by.in_model, strlen(by.in_model)) != 0)
            continue;
        const sw_named_tensor *saved = sw_map_get_name(
            &m->by_name, sw_arena_format(m->arena, "%s%s", by.in_file, weight->name + strlen(by.in_model)));
        if (!saved)
            continue;
        SW_TRY(check_match(m, weight, saved));
        take(m, i, saved);
    }
    if (by.in_model[0] || by.in_file[0])
        sw_text_add(&m->notice, "; its names %s the prefix '%s%s'", by.in_file[0] ? "lose" : "gain",
                    by.in_model, by.in_file);
    return SW_OK;
}

static bool is_left_over(const matcher *m, int tensor) {
    return !m->is_taken[tensor] && sw_dtype_is_float(m->tensors.items[tensor].tensor.type.dtype);
}

// Gives the weight the tensor of its shape that is left over, if there is just one.
static bool match_shape(matcher *m, int weight) {
    const sw_weight *wanted = &m->model->weights.items[weight];
    const sw_named_tensor *found = NULL;
    int count = 0;
    for (int i = 0; i < m->tensors.count; i++)
        if (is_left_over(m, i) && sw_shape_equal(&m->tensors.items[i].tensor.type.shape, &wanted->shape)) {
            found = &m->tensors.items[i];
            count++;
        }
    if (m->of_weight[weight] || count != 1)
        return false;
    take(m, weight, found);
    sw_text_add(&m->notice, "; the tied weight '%s' is its '%s'", wanted->name, found->name);
    return true;
}

// A checkpoint keeps one of a tied weight's names, and an export may keep the other. An output layer that
// shares its weight may share its bias too.
static void match_tied(matcher *m) {
    const sw_weight *weights = m->model->weights.items;
    for (int i = 0; i < m->model->weights.count; i++) {
        if (!weights[i].trains || !weights[i].is_shared || !ends_with(weights[i].name, "weight"))
            continue;
        if (!m->of_weight[i])
            match_shape(m, i);
        int layer = (int)(strlen(weights[i].name) - strlen("weight"));
        const char *bias = sw_arena_format(m->arena, "%.*sbias", layer, weights[i].name);
        for (int j = 0; j < m->model->weights.count; j++)
            if (!m->of_weight[j] && !strcmp(weights[j].name, bias))
                match_shape(m, j);
    }
}

static void note_leftovers(matcher *m) {
    sw_named_tensors kept = {0}, unused = {0};
    for (int i = 0; i < m->model->weights.count; i++)
        if (!m->of_weight[i] && sw_is_saved(&m->model->weights.items[i]))
            SW_PUSH(m->arena, &kept, (sw_named_tensor){.name = m->model->weights.items[i].name});
    for (int i = 0; i < m->tensors.count; i++)
        if (is_left_over(m, i))
            SW_PUSH(m->arena, &unused, m->tensors.items[i]);
    if (kept.count)
        sw_text_add(&m->notice, "; weights that it lacks keep the model's values: %s",
                    sw_tensor_names(m->arena, &kept));
    if (unused.count)
        sw_text_add(&m->notice, "; tensors that match no weight are not used: %s",
                    sw_tensor_names(m->arena, &unused));
}

sw_status sw_use_saved_weights(sw_arena *arena, sw_model *model, const char *path, const char **notice) {
    matcher m = {arena, model, .of_weight = SW_NEW(arena, const sw_named_tensor *, model->weights.count),
                 .notice = sw_text_in(arena)};
    SW_TRY(ends_with(path, ".json") ? read_index(&m, path) : read_shard(&m, path));
    m.is_taken = SW_NEW(arena, bool, m.tensors.count);
    for (int i = 0; i < m.tensors.count; i++)
        sw_map_put_name(arena, &m.by_name, m.tensors.items[i].name, &m.tensors.items[i]);
    SW_TRY(sw_context(match_names(&m), "%s", path));
    match_tied(&m);
    note_leftovers(&m);
    *notice = m.notice.length ? sw_arena_format(arena, "%s:%s", path, m.notice.chars + 1) : NULL;

    struct sw_saved_weights saved = {m.of_weight, model->saved ? model->saved->load_own : model->load_weight};
    for (int i = 0; model->saved && i < model->weights.count; i++)
        saved.of_weight[i] = saved.of_weight[i] ? saved.of_weight[i] : model->saved->of_weight[i];
    model->saved = sw_arena_copy(arena, &saved, sizeof saved);
    model->load_weight = load_weight;
    return SW_OK;
}
