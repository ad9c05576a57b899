// The kinds of value under `fusion` and `recompute`.
#include "fusion/names.h"
#include "train/job_keys.h"

#include <string.h>

static sw_status read_switch(const sw_job_slot *slot, const sw_tree *node) {
    bool on = false;
    if (sw_job_is_word(node, "auto"))
        return SW_OK;
    if (!sw_tree_as_bool(node, &on))
        return sw_job_unexpected(slot, node, "true, false or auto");
    *(sw_switch *)slot->field = on ? SW_FORCED_ON : SW_FORCED_OFF;
    return SW_OK;
}

static sw_tree *write_switch(const sw_job_slot *slot) {
    sw_switch flag = *(sw_switch *)slot->field;
    return flag ? sw_tree_bool(slot->arena, flag == SW_FORCED_ON) : sw_tree_string(slot->arena, "auto");
}

const sw_job_kind sw_job_switch = {read_switch, write_switch};

typedef sw_status name_reader(const sw_job_slot *slot, const char *name);

// A list of names, or a string of them with commas between. A scalar keeps its text, so 1.10 is not 1.1.
static sw_status read_names(const sw_job_slot *slot, const sw_tree *node, name_reader *read) {
    bool is_list = node->kind == SW_TREE_LIST;
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        const sw_tree *item = is_list ? node->children.items[i] : node;
        if (!sw_tree_is_scalar(item))
            return sw_job_unexpected(slot, item, "names, in a list or with commas between them");
        char *rest = NULL;
        for (const char *name = strtok_r(sw_arena_string(slot->arena, item->text), ", \t\r\n", &rest); name;
             name = strtok_r(NULL, ", \t\r\n", &rest))
            SW_TRY(sw_context(read(slot, name), "%s: %s", sw_tree_where(slot->arena, item), slot->key->path));
    }
    return SW_OK;
}

static sw_status add_pass(const sw_job_slot *slot, const char *name) {
    sw_pass_code code = 0;
    SW_TRY(sw_find_pass(slot->arena, name, &code));
    *(sw_pass_set *)slot->field |= SW_PASS_BIT(code);
    return SW_OK;
}

static sw_status read_passes(const sw_job_slot *slot, const sw_tree *node) {
    return read_names(slot, node, add_pass);
}

static sw_tree *write_passes(const sw_job_slot *slot) {
    sw_tree *list = sw_tree_list(slot->arena);
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++)
        if (*(sw_pass_set *)slot->field & SW_PASS_BIT(code))
            sw_tree_append(slot->arena, list, sw_tree_string(slot->arena, sw_pass_name(slot->arena, code)));
    return list;
}

const sw_job_kind sw_job_passes = {read_passes, write_passes};

static sw_status add_ops(const sw_job_slot *slot, const char *name) {
    const sw_fusion_options *options = &slot->job->fusion.options;
    sw_op_list list = {.expands = slot->key->kind == &sw_job_expand_ops,
                       .disables = slot->field == &options->expand_ops.disable ||
                                   slot->field == &options->cluster_ops.disable};
    return sw_add_ops_named(slot->arena, list, name, slot->field);
}

static sw_status read_ops(const sw_job_slot *slot, const sw_tree *node) {
    return read_names(slot, node, add_ops);
}

// Sorted and each once, so that equal sets are written alike.
static sw_tree *write_ops(const sw_job_slot *slot) {
    const sw_op_names *ops = slot->field;
    sw_tree *list = sw_tree_list(slot->arena);
    for (const char *last = "", *next = NULL;; last = next, next = NULL) {
        for (int i = 0; i < ops->count; i++)
            if (strcmp(ops->items[i], last) > 0 && (!next || strcmp(ops->items[i], next) < 0))
                next = ops->items[i];
        if (!next)
            return list;
        sw_tree_append(slot->arena, list, sw_tree_string(slot->arena, next));
    }
}

const sw_job_kind sw_job_expand_ops = {read_ops, write_ops};
const sw_job_kind sw_job_cluster_ops = {read_ops, write_ops};

static sw_status read_bytes(const sw_job_slot *slot, const sw_tree *node) {
    return sw_tree_as_bytes(node, slot->field)
               ? SW_OK
               : sw_job_unexpected(slot, node, "a size such as 4096 or 1MiB, or 0 for off");
}

static sw_tree *write_bytes(const sw_job_slot *slot) {
    return sw_tree_integer(slot->arena, *(int64_t *)slot->field);
}

const sw_job_kind sw_job_bytes = {read_bytes, write_bytes};

static bool as_percent(sw_arena *arena, const sw_tree *node, double *percent) {
    size_t length = node->kind == SW_TREE_STRING ? strlen(node->text) : 0;
    if (!length || node->text[--length] != '%')
        return false;
    while (length && node->text[length - 1] == ' ')
        length--;
    return sw_tree_as_real(sw_tree_plain(arena, sw_arena_format(arena, "%.*s", (int)length, node->text)),
                           percent);
}

static sw_status read_budget(const sw_job_slot *slot, const sw_tree *node) {
    sw_job_budget *budget = slot->field;
    bool ok = sw_job_is_word(node, "none");
    if (as_percent(slot->arena, node, &budget->percent))
        ok = budget->percent > 0 && budget->percent <= 100;
    else if (!ok)
        ok = sw_job_as_size(node, &budget->bytes);
    return ok ? SW_OK
              : sw_job_unexpected(slot, node,
                                  "a size above 0 such as 2GiB, a share up to 100% such as 50%, or none");
}

static sw_tree *write_budget(const sw_job_slot *slot) {
    const sw_job_budget *budget = slot->field;
    sw_arena *arena = slot->arena;
    if (budget->percent > 0)
        return sw_tree_string(arena,
                              sw_arena_format(arena, "%s%%", sw_tree_real(arena, budget->percent)->text));
    return budget->bytes ? sw_tree_integer(arena, budget->bytes) : sw_tree_string(arena, "none");
}

const sw_job_kind sw_job_memory_budget = {read_budget, write_budget};

static sw_status check_switch(const sw_job *job, sw_arena *arena, sw_pass_code code, const char *key,
                              sw_switch flag) {
    const sw_fusion_options *options = &job->fusion.options;
    bool on = flag == SW_FORCED_ON;
    if (!flag || !((on ? options->disable_pass : options->enable_pass) & SW_PASS_BIT(code)))
        return SW_OK;
    return sw_job_error(job, key, "it is %s, but fusion.%s has %s; keep one", on ? "true" : "false",
                        on ? "disable_pass" : "enable_pass", sw_pass_name(arena, code));
}

sw_status sw_job_check_fusion(sw_arena *arena, const sw_job *job) {
    const sw_fusion_options *options = &job->fusion.options;
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++)
        if (options->enable_pass & options->disable_pass & SW_PASS_BIT(code))
            return sw_job_error(job, "fusion.disable_pass",
                                "%s is also in fusion.enable_pass; keep it in one of the two",
                                sw_pass_name(arena, code));
    SW_TRY(check_switch(job, arena, SW_PASS_STITCH_FUSION, "fusion.enable_stitch_fusion",
                        options->enable_stitch_fusion));
    return check_switch(job, arena, SW_PASS_PARALLEL_FUSION, "fusion.enable_parallel_fusion",
                        options->enable_parallel_fusion);
}

static void note_overruled_lists(sw_arena *arena, sw_job_notices *notices, const sw_op_choice *choice,
                                 const char *kind) {
    if (choice->only.count && (choice->enable.count || choice->disable.count))
        SW_PUSH(arena, notices,
                sw_arena_format(arena,
                                "fusion.enable_%s_ops_only replaces the whole list, so enable_%s_ops and "
                                "disable_%s_ops have no effect",
                                kind, kind, kind));
}

sw_job_notices sw_job_fusion_notices(sw_arena *arena, const sw_job *job, const sw_target *target) {
    const sw_fusion_options *options = &job->fusion.options;
    sw_job_notices notices = {0};
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++) {
        sw_pass_verdict verdict = sw_pass_verdict_of(code, target, options);
        bool on_cpu = verdict == SW_PASS_NEEDS_GPU;
        if (options->enable_pass & SW_PASS_BIT(code) && (on_cpu || verdict == SW_PASS_NEEDS_CPU))
            SW_PUSH(
                arena, &notices,
                sw_arena_format(arena, "fusion.enable_pass has %s, which is for %ss and does not run on a %s",
                                sw_pass_name(arena, code), on_cpu ? "GPU" : "CPU", on_cpu ? "CPU" : "GPU"));
    }
    note_overruled_lists(arena, &notices, &options->expand_ops, "expand");
    note_overruled_lists(arena, &notices, &options->cluster_ops, "cluster");
    return notices;
}

sw_fusion_options sw_job_fusion_options(const sw_job *job) {
    sw_fusion_options options = job->fusion.options;
    if (sw_job_gives(job, "recompute.enabled") && !job->recompute.enabled)
        options.enable_recompute_fusion = SW_FORCED_OFF;
    return options;
}
