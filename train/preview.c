#include "train/preview.h"

#include "comm/messages.h"
#include "train/described.h"
#include "train/pins.h"

#include <math.h>
#include <string.h>

// Collective.
static sw_status fetch_item(sw_arena *arena, const sw_group *world, int root, sw_recomputed *item) {
    SW_TRY(sw_group_broadcast(world, root, item, sizeof *item));
    const char *text = sw_group_rank(world) == root ? item->name : "";
    void *name = NULL;
    SW_TRY(sw_group_copy_from(arena, world, root, text, strlen(text) + 1, &name));
    item->name = name;
    return SW_OK;
}

static int find_most_recomputed(const sw_preview *preview) {
    int most = sw_first_rank_of(&preview->setup.plan, ~(sw_stages)0);
    for (int rank = most + 1; rank < preview->setup.plan.ranks; rank++)
        most =
            preview->reports[rank].recomputed_bytes > preview->reports[most].recomputed_bytes ? rank : most;
    return most;
}

static const sw_recompute_report *recompute_of(const sw_rank_plan *own) {
    return &own->parts[SW_MAIN_PART].programs.items[0].compiled.recompute;
}

// Collective.
static sw_status fetch_recomputed(sw_arena *arena, const sw_group *world, sw_preview *preview) {
    sw_recompute_list *list = &preview->recomputed;
    list->rank = find_most_recomputed(preview);
    const sw_recompute_report *own =
        sw_group_rank(world) == list->rank ? recompute_of(&preview->setup.own) : NULL;
    int count = own ? own->items.count : 0;
    SW_TRY(sw_group_broadcast(world, list->rank, &count, sizeof count));
    for (int i = 0; i < count; i++) {
        sw_recomputed item = own ? own->items.items[i] : (sw_recomputed){0};
        SW_TRY(fetch_item(arena, world, list->rank, &item));
        SW_PUSH(arena, &list->items, item);
    }
    return SW_OK;
}

sw_status sw_preview_job(sw_arena *arena, const sw_group *world, const sw_job *job, sw_preview *preview) {
    *preview = (sw_preview){0};
    SW_TRY(sw_set_up(arena, world, job, SW_TO_PREDICT, &preview->setup));
    SW_TRY(sw_gather_reports(arena, world, &preview->setup, &preview->reports));
    return sw_agree(world, fetch_recomputed(arena, world, preview));
}

sw_status sw_preview_described(sw_arena *arena, const char *path, int first_ranks, const sw_job *job,
                               sw_preview *preview) {
    *preview = (sw_preview){0};
    const sw_setup *setup = &preview->setup;
    const sw_rank_plan *const *ranks = NULL;
    SW_TRY(sw_set_up_described(arena, job, path, first_ranks, &preview->setup, &ranks));
    preview->reports = SW_NEW(arena, sw_rank_report, setup->plan.ranks);
    for (int rank = 0; rank < setup->plan.ranks; rank++)
        preview->reports[rank] =
            sw_report_plan(ranks[rank], &setup->cluster.ranks[rank], setup->plan.placement.ranks[rank].stage);
    preview->recomputed.rank = find_most_recomputed(preview);
    const sw_recompute_report *report = recompute_of(ranks[preview->recomputed.rank]);
    for (int i = 0; i < report->items.count; i++)
        SW_PUSH(arena, &preview->recomputed.items, report->items.items[i]);
    return SW_OK;
}

static const char *why_not(sw_arena *arena, const sw_compile_options *options, sw_pass_code code) {
    switch (sw_pass_verdict_of(code, &options->target, &options->fusion)) {
    case SW_PASS_DISABLED:
        return "disabled";
    case SW_PASS_ABOVE_LEVEL:
        return sw_arena_format(arena, "opt_level is %d", options->fusion.opt_level);
    case SW_PASS_NEEDS_GPU:
        return "for GPUs only";
    case SW_PASS_NEEDS_CPU:
        return "for CPUs only";
    case SW_PASS_RUNS:
        break;
    }
    return "no graph reached it";
}

sw_pass_outcome sw_pass_outcome_of(sw_arena *arena, const sw_preview *preview, sw_pass_code code) {
    sw_pass_set ran = 0;
    for (int rank = 0; rank < preview->setup.plan.ranks; rank++)
        ran |= preview->reports[rank].passes;
    const sw_member *first =
        &preview->setup.cluster.ranks[sw_first_rank_of(&preview->setup.plan, ~(sw_stages)0)];
    sw_compile_options options = sw_compile_options_for(preview->setup.task.job, &first->device.target);
    sw_pass_info pass = sw_pass_info_of(code);
    return (sw_pass_outcome){sw_arena_format(arena, "%d.%d", pass.stage_id, pass.pass_id),
                             sw_arena_format(arena, "%s.%s", pass.stage_name, pass.pass_name), pass.level,
                             ran & SW_PASS_BIT(code) ? NULL : why_not(arena, &options, code)};
}

static sw_tree *describe_pass(sw_arena *arena, sw_pass_outcome pass) {
    sw_tree *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "id", sw_tree_string(arena, pass.id));
    sw_tree_set(arena, map, "name", sw_tree_string(arena, pass.name));
    sw_tree_set(arena, map, "level", sw_tree_integer(arena, pass.level));
    sw_tree_set(arena, map, "ran", sw_tree_bool(arena, !pass.why_not));
    if (pass.why_not)
        sw_tree_set(arena, map, "reason", sw_tree_string(arena, pass.why_not));
    return map;
}

static sw_tree *describe_item(sw_arena *arena, const sw_recomputed *item) {
    sw_tree *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "name", sw_tree_string(arena, item->name));
    sw_tree_set(arena, map, "copies", sw_tree_integer(arena, item->copies));
    sw_tree_set(arena, map, "bytes", sw_tree_integer(arena, (int64_t)item->bytes));
    sw_tree_set(arena, map, "ms", sw_milliseconds(arena, item->seconds));
    return map;
}

static sw_tree *describe_recompute(sw_arena *arena, const sw_preview *preview) {
    const sw_recompute_list *list = &preview->recomputed;
    const sw_rank_report *report = &preview->reports[list->rank];
    sw_tree *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "rank", sw_tree_integer(arena, list->rank));
    sw_tree_set(arena, map, "saved_bytes", sw_tree_integer(arena, (int64_t)report->saved_bytes));
    sw_tree_set(arena, map, "added_ms", sw_milliseconds(arena, report->recompute_seconds));
    sw_tree *values = sw_tree_set(arena, map, "values", sw_tree_list(arena));
    for (int i = 0; i < list->items.count; i++)
        sw_tree_append(arena, values, describe_item(arena, &list->items.items[i]));
    return map;
}

static void describe_choice(sw_arena *arena, const sw_candidates *candidates, sw_tree *root) {
    const sw_candidate *choice = &candidates->items[0];
    sw_tree_set(arena, root, "choice", sw_tree_string(arena, choice->summary));
    sw_tree *reasons = sw_tree_set(arena, root, "reasons", sw_tree_list(arena));
    for (int i = 0; i < choice->reasons.count; i++) {
        sw_tree *map = sw_tree_map(arena);
        sw_tree_set(arena, map, "choice", sw_tree_string(arena, choice->reasons.items[i].choice));
        sw_tree_set(arena, map, "text", sw_tree_string(arena, choice->reasons.items[i].text));
        sw_tree_append(arena, reasons, map);
    }
    sw_tree *others = sw_tree_set(arena, root, "runners_up", sw_tree_list(arena));
    for (const sw_candidate *other = choice + 1; other < candidates->items + candidates->count; other++) {
        sw_tree *map = sw_tree_map(arena);
        sw_tree_set(arena, map, "choice", sw_tree_string(arena, other->summary));
        sw_tree_set(arena, map, "slowdown",
                    sw_tree_real(arena, round(1e3 * other->seconds / choice->seconds) / 1e3));
        sw_tree_append(arena, others, map);
    }
}

sw_tree *sw_describe_preview(sw_arena *arena, const sw_preview *preview) {
    sw_tree *root = sw_describe_plan(arena, &preview->setup, preview->reports);
    if (preview->setup.reason)
        sw_tree_set(arena, root, "reason", sw_tree_string(arena, preview->setup.reason));
    // A rehearsal has touched all the memory that training will.
    for (int rank = 0; preview->setup.timed && rank < preview->setup.plan.ranks; rank++)
        sw_tree_set(arena, sw_tree_get(root, "ranks")->children.items[rank], "peak_bytes",
                    sw_tree_integer(arena, (int64_t)preview->reports[rank].peak_bytes));
    describe_choice(arena, &preview->setup.chooser.candidates, root);
    sw_describe_placement(arena, &preview->setup.plan.placement, preview->setup.assignment.workload.forward,
                          sw_tree_set(arena, root, "plan", sw_tree_map(arena)));
    sw_tree_set(arena, root, "recompute", describe_recompute(arena, preview));
    sw_tree *passes = sw_tree_set(arena, root, "passes", sw_tree_list(arena));
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++)
        sw_tree_append(arena, passes, describe_pass(arena, sw_pass_outcome_of(arena, preview, code)));
    return root;
}
