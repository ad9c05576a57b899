// The kinds of value under `parallel`, and the limit on memory.
#include "scheduler/placement.h"
#include "train/job_keys.h"

#include <limits.h>
#include <string.h>

static bool as_number(const sw_tree *node, int low, int high, int *value) {
    int64_t wide = 0;
    bool ok = sw_tree_as_integer(node, &wide) && wide >= low && wide <= high;
    *value = ok ? (int)wide : 0;
    return ok;
}

static bool has_items(const sw_tree *node) {
    return node->kind == SW_TREE_LIST && node->children.count > 0;
}

static sw_tree *list_or_auto(sw_arena *arena, sw_tree *list) {
    return list->children.count ? list : sw_tree_string(arena, "auto");
}

static sw_status read_ranks(const sw_job_slot *slot, const sw_tree *node) {
    if (sw_job_is_word(node, "auto"))
        return SW_OK;
    if (!has_items(node))
        return sw_job_unexpected(slot, node,
                                 "auto, or a list with each rank's stage, such as [0, 0, 1, idle]");
    for (int i = 0; i < node->children.count; i++) {
        const sw_tree *item = node->children.items[i];
        int stage = SW_IDLE;
        if (!sw_job_is_word(item, "idle") && !as_number(item, 0, SW_MAX_STAGES - 1, &stage))
            return sw_job_unexpected(
                slot, item, sw_arena_format(slot->arena, "a stage from 0 to %d, or idle", SW_MAX_STAGES - 1));
        SW_PUSH(slot->arena, (sw_ints *)slot->field, stage);
    }
    return SW_OK;
}

static sw_tree *write_ranks(const sw_job_slot *slot) {
    const sw_ints *stages = slot->field;
    sw_arena *arena = slot->arena;
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i < stages->count; i++)
        sw_tree_append(arena, list,
                       stages->items[i] == SW_IDLE ? sw_tree_string(arena, "idle")
                                                   : sw_tree_integer(arena, stages->items[i]));
    return list_or_auto(arena, list);
}

const sw_job_kind sw_job_rank_stages = {read_ranks, write_ranks};

// A number in quotes is a name, as some exporters' are.
static sw_status read_cut(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_cut cut = {.name = node->kind == SW_TREE_STRING && node->text[0] ? node->text : NULL};
    if (!cut.name && !as_number(node, 1, INT_MAX, &cut.source))
        return sw_job_unexpected(slot, node,
                                 "a node's name, or its number from 1; list only where the stages after the "
                                 "first start");
    SW_PUSH(slot->arena, (sw_job_cuts *)slot->field, cut);
    return SW_OK;
}

static sw_status read_cuts(const sw_job_slot *slot, const sw_tree *node) {
    if (sw_job_is_word(node, "auto"))
        return SW_OK;
    if (!has_items(node) || node->children.count >= SW_MAX_STAGES)
        return sw_job_unexpected(
            slot, node,
            sw_arena_format(slot->arena,
                            "auto, or a list of 1 to %d nodes at which the stages after the "
                            "first start, such as [12, 30]",
                            SW_MAX_STAGES - 1));
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(read_cut(slot, node->children.items[i]));
    return SW_OK;
}

static sw_tree *write_cuts(const sw_job_slot *slot) {
    const sw_job_cuts *cuts = slot->field;
    sw_arena *arena = slot->arena;
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i < cuts->count; i++)
        sw_tree_append(arena, list,
                       cuts->items[i].name ? sw_tree_string(arena, cuts->items[i].name)
                                           : sw_tree_integer(arena, cuts->items[i].source));
    return list_or_auto(arena, list);
}

const sw_job_kind sw_job_stage_cuts = {read_cuts, write_cuts};

static sw_status parse_limit(const sw_job_slot *slot, const sw_tree *node, size_t *limit) {
    int64_t bytes = 0;
    if (!sw_job_is_word(node, "none") && !sw_job_as_size(node, &bytes))
        return sw_job_unexpected(slot, node, "a size above 0 such as 2GiB, or none");
    *limit = (size_t)bytes;
    return SW_OK;
}

static sw_tree *limit_tree(sw_arena *arena, size_t limit) {
    return limit ? sw_tree_integer(arena, (int64_t)limit) : sw_tree_string(arena, "none");
}

static sw_status read_limit(const sw_job_slot *slot, const sw_tree *node) {
    return parse_limit(slot, node, slot->field);
}

static sw_tree *write_limit(const sw_job_slot *slot) {
    return limit_tree(slot->arena, *(size_t *)slot->field);
}

const sw_job_kind sw_job_limit = {read_limit, write_limit};

static sw_status read_budgets(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_budgets *budgets = slot->field;
    budgets->none = sw_job_is_word(node, "none");
    if (budgets->none || sw_job_is_word(node, "auto"))
        return SW_OK;
    if (!has_items(node))
        return sw_job_unexpected(slot, node,
                                 "auto, none, or a list with a size for each rank, such as [2GiB, none]");
    for (int i = 0; i < node->children.count; i++) {
        size_t bytes = 0;
        SW_TRY(parse_limit(slot, node->children.items[i], &bytes));
        SW_PUSH(slot->arena, &budgets->bytes, bytes);
    }
    return SW_OK;
}

static sw_tree *write_budgets(const sw_job_slot *slot) {
    const sw_job_budgets *budgets = slot->field;
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; i < budgets->bytes.count; i++)
        sw_tree_append(slot->arena, list, limit_tree(slot->arena, budgets->bytes.items[i]));
    return budgets->none ? sw_tree_string(slot->arena, "none") : list_or_auto(slot->arena, list);
}

const sw_job_kind sw_job_rank_budgets = {read_budgets, write_budgets};

// The keys that pin a choice are those whose default is auto.
sw_status sw_job_check_parallel(const sw_job *job) {
    static const char section[] = "parallel.";
    for (int i = 0; job->parallel.plan && sw_job_key_number(i); i++) {
        const sw_job_key *key = sw_job_key_number(i);
        if (strncmp(key->path, section, strlen(section)) != 0 || !key->fallback ||
            strcmp(key->fallback, "auto") != 0)
            continue;
        const sw_tree *given = sw_job_find(job->given, key->path);
        if (given && !sw_job_is_word(given, "auto"))
            return sw_job_error(job, key->path,
                                "parallel.plan makes every choice; set %s=auto, or parallel.plan=null",
                                key->path);
    }
    return SW_OK;
}
