// The thresholds go first, and the budget works on their result. Every figure in the report but the items'
// own is measured on a finished graph.
#include "recompute/recompute.h"

#include "graph/lower.h"
#include "graph/verify.h"
#include "graph/work.h"
#include "recompute/budget.h"
#include "recompute/emit.h"
#include "recompute/thresholds.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    int64_t activation_bytes;
    double seconds;
} measures;

typedef struct {
    sw_arena *arena, *scratch;
    const sw_target *target;
    const sw_cost_model *cost;
    const sw_recompute_options *options;
    sw_graph *graph; // as it stands
    measures measured;
    sw_recompute_report *report;
} planning;

static measures measure(const planning *p, const sw_graph *graph) {
    sw_arena *scratch = sw_arena_create();
    int count = 0;
    const sw_nodes *members = sw_kernel_members(graph, scratch, &count);
    const bool *stored = sw_find_stored(graph, scratch), *is_output = sw_find_outputs(graph, scratch);
    sw_footprint *footprints = SW_NEW(scratch, sw_footprint, count);
    sw_access *accesses = SW_NEW(scratch, sw_access, count);
    double seconds = 0;
    for (int i = 0; i < count; i++) {
        sw_arena *lowered = sw_arena_create();
        bool is_collective = members[i + 1].items[0]->op->op_class == SW_CLASS_COLLECTIVE;
        const sw_kernel *kernel = is_collective ? NULL : sw_lower_kernel(lowered, &members[i + 1], stored);
        seconds += kernel ? sw_kernel_seconds(kernel, p->target, p->cost) : 0;
        footprints[i] = sw_footprint_of(scratch, graph, &members[i + 1], kernel, is_output);
        accesses[i].footprint = &footprints[i];
        sw_arena_destroy(lowered);
    }
    sw_liveness liveness = {0};
    sw_find_liveness(scratch, accesses, count, graph->nodes.count, &liveness);
    sw_arena_destroy(scratch);
    return (measures){liveness.activation_peak, seconds};
}

static sw_recomputed *item_for(const planning *p, const sw_node *node) {
    const char *name = node->origin.name ? node->origin.name : node->op->name;
    sw_recompute_report *report = p->report;
    for (int i = 0; i < report->items.count; i++)
        if (report->items.items[i].source == node->origin.source &&
            !strcmp(report->items.items[i].name, name))
            return &report->items.items[i];
    SW_PUSH(p->arena, &report->items,
            (sw_recomputed){.name = sw_arena_string(p->arena, name), .source = node->origin.source});
    return &report->items.items[report->items.count - 1];
}

// A rerun's time is shared equally by the values that it writes.
static void report_reruns(const planning *p, const sw_catalog *catalog, sw_cookbook *book,
                          const sw_runs *runs) {
    bool *is_counted = SW_NEW(p->scratch, bool, catalog->values.count);
    for (int r = 0; r < runs->count; r++) {
        const sw_run *run = &runs->items[r];
        for (sw_value_set rest = sw_is_rerun(run) ? run->written : 0; rest; rest &= rest - 1) {
            int index = catalog->kernels[run->kernel].first_value + __builtin_ctzll(rest);
            size_t bytes = is_counted[index] ? 0 : (size_t)catalog->values.items[index].bytes;
            sw_recomputed *item = item_for(p, catalog->values.items[index].node);
            item->copies++;
            item->bytes += bytes;
            item->seconds += sw_recipe_of(book, run)->seconds / __builtin_popcountll(run->written);
            p->report->recomputed_bytes += bytes;
            is_counted[index] = true;
        }
    }
}

static sw_status emit(planning *p, const sw_catalog *catalog, const sw_runs *runs, bool joins) {
    sw_contract contract = sw_contract_of(p->scratch, catalog->graph);
    SW_TRY(sw_emit_runs(catalog->graph->arena, catalog, runs, joins, &p->graph));
    SW_TRY(sw_context(sw_verify_against(p->graph, &contract), "recompute"));
    p->measured = measure(p, p->graph);
    return SW_OK;
}

static sw_status apply_thresholds(planning *p) {
    const sw_catalog *catalog = sw_catalog_create(p->scratch, p->graph, p->target, p->cost);
    sw_runs runs = sw_plan_thresholds(catalog, p->options->increment_threshold, p->options->peak_threshold);
    if (runs.count == catalog->kernel_count)
        return SW_OK;
    report_reruns(p, catalog, sw_cookbook_create(catalog), &runs);
    return emit(p, catalog, &runs, true);
}

// The share is rounded up far enough to pass for a budget itself.
static sw_status refuse_budget(int64_t cap, int64_t smallest, int64_t unlimited) {
    double percent = fmin(100, floor(1000 * (double)(smallest + 1) / (double)unlimited + 1) / 10);
    return sw_error(SW_INVALID,
                    "recompute.budget allows %" PRId64 " bytes of activations, and no plan fits in so few; "
                    "the smallest budget that can be met is %" PRId64 " bytes (%.1f%% of the %" PRId64
                    " with no budget); raise it to that",
                    cap, smallest, percent, unlimited);
}

static sw_status apply_budget(planning *p) {
    int64_t unlimited = p->measured.activation_bytes;
    int64_t cap = p->options->budget_bytes ? (int64_t)p->options->budget_bytes
                                           : (int64_t)(p->options->budget_share * (double)unlimited);
    p->report->budget_bytes = (size_t)cap;
    p->report->unlimited_bytes = (size_t)unlimited;
    if (unlimited <= cap)
        return SW_OK;
    const sw_catalog *catalog = sw_catalog_create(p->scratch, p->graph, p->target, p->cost);
    sw_cookbook *book = sw_cookbook_create(catalog);
    sw_budget_plan plan = sw_plan_budget(catalog, book, cap);
    if (!plan.is_met) {
        p->report->smallest_budget = (size_t)plan.smallest;
        return refuse_budget(cap, plan.smallest, unlimited);
    }
    report_reruns(p, catalog, book, &plan.runs);
    // Joining saves a store and a load, but it holds a rerun's sources for longer than the search allowed
    // for.
    SW_TRY(emit(p, catalog, &plan.runs, true));
    if (p->measured.activation_bytes > cap)
        SW_TRY(emit(p, catalog, &plan.runs, false));
    assert(p->measured.activation_bytes <= cap);
    return SW_OK;
}

static sw_status plan(planning *p) {
    measures before = p->measured = measure(p, p->graph);
    if (sw_has_threshold(p->options))
        SW_TRY(apply_thresholds(p));
    if (sw_has_budget(p->options))
        SW_TRY(apply_budget(p));
    p->report->bytes_before = (size_t)before.activation_bytes;
    p->report->bytes_after = (size_t)p->measured.activation_bytes;
    p->report->seconds_before = before.seconds;
    p->report->seconds_added = p->measured.seconds - before.seconds;
    return SW_OK;
}

sw_status sw_recompute(sw_arena *arena, const sw_graph *fused, const sw_target *target,
                       const sw_cost_model *cost, const sw_recompute_options *options, sw_graph **result,
                       sw_recompute_report *report) {
    *report = (sw_recompute_report){0};
    planning p = {arena, sw_arena_create(), target, cost, options, (sw_graph *)fused, {0}, report};
    sw_status status = sw_has_threshold(options) || sw_has_budget(options) ? plan(&p) : SW_OK;
    sw_arena_destroy(p.scratch);
    *result = p.graph;
    return status;
}
