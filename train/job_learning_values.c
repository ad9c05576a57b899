#include "train/job_learning_values.h"

#include "base/numbers.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

// One glob needs no list around it.
static sw_status read_globs(const sw_job_slot *slot, const sw_tree *node) {
    bool is_list = node->kind == SW_TREE_LIST;
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        const sw_tree *item = is_list ? node->children.items[i] : node;
        if (!sw_tree_is_scalar(item) || !item->text[0])
            return sw_job_unexpected(slot, item, "a list of names or globs, such as [\"encoder.*\"]");
        SW_PUSH(slot->arena, (sw_globs *)slot->field, item->text);
    }
    return SW_OK;
}

static sw_tree *write_globs(const sw_job_slot *slot) {
    const sw_globs *globs = slot->field;
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; i < globs->count; i++)
        sw_tree_append(slot->arena, list, sw_tree_string(slot->arena, globs->items[i]));
    return globs->count ? list : NULL;
}

const sw_job_kind sw_job_globs = {read_globs, write_globs};

// Whether they are equal but for letter case, underscores, hyphens and a final "loss", as are
// "bce_with_logits" and "BCEWithLogitsLoss".
static bool spells(const char *given, const char *name) {
    for (; *name; name++) {
        given += strspn(given, "_- ");
        if (*name != '_' && tolower((unsigned char)*given++) != *name)
            return false;
    }
    given += strspn(given, "_- ");
    return !*given || !strcasecmp(given, "loss");
}

int sw_loss_named(const sw_job_key *key, const sw_tree *name) {
    static const struct {
        const char *name;
        sw_loss_kind kind;
    } others[] = {{"ce", SW_LOSS_CROSS_ENTROPY},
                  {"mean_squared_error", SW_LOSS_MSE},
                  {"mae", SW_LOSS_L1},
                  {"mean_absolute_error", SW_LOSS_L1},
                  {"bce", SW_LOSS_BCE},
                  {"bce_logits", SW_LOSS_BCE_WITH_LOGITS},
                  {"bce_with_logits", SW_LOSS_BCE_WITH_LOGITS}};
    for (int i = 0; name->kind == SW_TREE_STRING && key->words[i]; i++)
        if (spells(name->text, key->words[i]))
            return i;
    for (int i = 0; name->kind == SW_TREE_STRING && i < SW_COUNT(others); i++)
        if (spells(name->text, others[i].name))
            return (int)others[i].kind;
    return -1;
}

static sw_status read_loss_name(const sw_job_slot *slot, const sw_tree *node) {
    int kind = sw_loss_named(slot->key, node);
    return sw_job_choice.read(slot, kind < 0 ? node : sw_tree_string(slot->arena, slot->key->words[kind]));
}

static sw_tree *write_loss_name(const sw_job_slot *slot) {
    return sw_job_choice.write(slot);
}

const sw_job_kind sw_job_loss_name = {read_loss_name, write_loss_name};

static sw_status read_output_name(const sw_job_slot *slot, const sw_tree *node) {
    *(const char **)slot->field = node->text;
    return sw_tree_is_scalar(node) ? SW_OK : sw_job_unexpected(slot, node, "the name of an output");
}

static sw_tree *write_output_name(const sw_job_slot *slot) {
    const char *name = *(const char **)slot->field;
    return name ? sw_tree_string(slot->arena, name) : NULL;
}

const sw_job_kind sw_job_output_name = {read_output_name, write_output_name};

// One weight needs no list around it.
static sw_status read_class_weights(const sw_job_slot *slot, const sw_tree *node) {
    bool is_list = node->kind == SW_TREE_LIST;
    double weight = 0, total = 0;
    sw_job_key key = {.path = slot->key->path, .range = slot->key->range, .required = true};
    if (node->kind == SW_TREE_MAP)
        return sw_job_unexpected(slot, node, "a list with a number for each class, such as [1, 2.5]");
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        SW_TRY(sw_job_real.read(&(sw_job_slot){slot->arena, slot->job, &key, &weight},
                                is_list ? node->children.items[i] : node));
        SW_PUSH(slot->arena, (sw_job_numbers *)slot->field, weight);
        total += weight;
    }
    return total > 0 ? SW_OK : sw_tree_error(node, "%s: found no weight above 0; give some", key.path);
}

static sw_tree *write_class_weights(const sw_job_slot *slot) {
    const sw_job_numbers *weights = slot->field;
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; i < weights->count; i++)
        sw_tree_append(slot->arena, list, sw_tree_real(slot->arena, weights->items[i]));
    return weights->count ? list : NULL;
}

const sw_job_kind sw_job_class_weights = {read_class_weights, write_class_weights};

static const char group_example[] = "a list of groups, such as [{params: [\"*.bias\"], weight_decay: 0}]";

static sw_status read_group_entry(const sw_job_slot *outer, const sw_tree *node, sw_job_group *group) {
    static const char *const names[] = {"params", "lr", "weight_decay"};
    void *const fields[] = {&group->params, &group->lr, &group->weight_decay};
    sw_job_key key = {.path = sw_arena_format(outer->arena, "%s.%s", outer->key->path, node->key),
                      .range = outer->key->range};
    for (int i = 0; i < SW_COUNT(names); i++) {
        sw_job_slot slot = {outer->arena, outer->job, &key, fields[i]};
        if (!strcmp(node->key, names[i]))
            return node->kind == SW_TREE_NULL ? SW_OK : (i ? sw_job_real : sw_job_globs).read(&slot, node);
    }
    return sw_tree_error(node, "unknown key '%s'; did you mean '%s'? A group has: params, lr, weight_decay",
                         key.path, sw_nearest(node->key, names, SW_COUNT(names)));
}

static sw_status read_group(const sw_job_slot *slot, const sw_tree *node, sw_job_group *group) {
    *group = (sw_job_group){.lr = -1, .weight_decay = -1};
    group->where = sw_arena_format(slot->arena, "%s: %s", sw_tree_where(slot->arena, node), slot->key->path);
    if (node->kind != SW_TREE_MAP)
        return sw_job_unexpected(slot, node, group_example);
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(read_group_entry(slot, node->children.items[i], group));
    if (!group->params.count)
        return sw_error(SW_INVALID, "%s: a group has no params; list its globs, such as params: [\"*.bias\"]",
                        group->where);
    return SW_OK;
}

static sw_status read_groups(const sw_job_slot *slot, const sw_tree *node) {
    if (node->kind != SW_TREE_LIST)
        return sw_job_unexpected(slot, node, group_example);
    if (node->children.count > SW_MAX_GROUPS)
        return sw_tree_error(node, "%s: found %d groups, expected at most %d; join those with equal settings",
                             slot->key->path, node->children.count, SW_MAX_GROUPS);
    for (int i = 0; i < node->children.count; i++) {
        sw_job_group group;
        SW_TRY(read_group(slot, node->children.items[i], &group));
        SW_PUSH(slot->arena, (sw_job_groups *)slot->field, group);
    }
    return SW_OK;
}

static sw_tree *write_groups(const sw_job_slot *slot) {
    sw_arena *arena = slot->arena;
    const sw_job_groups *groups = slot->field;
    sw_tree *list = sw_tree_list(arena);
    for (sw_job_group *group = groups->items; group && group < groups->items + groups->count; group++) {
        sw_tree *map = sw_tree_append(arena, list, sw_tree_map(arena));
        sw_tree_set(arena, map, "params", write_globs(&(sw_job_slot){arena, .field = &group->params}));
        if (group->lr >= 0)
            sw_tree_set(arena, map, "lr", sw_tree_real(arena, group->lr));
        if (group->weight_decay >= 0)
            sw_tree_set(arena, map, "weight_decay", sw_tree_real(arena, group->weight_decay));
    }
    return groups->count ? list : NULL;
}

const sw_job_kind sw_job_parameter_groups = {read_groups, write_groups};
