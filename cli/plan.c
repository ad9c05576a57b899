#include "base/printable.h"
#include "base/text.h"
#include "cli/compile.h"
#include "cli/process.h"
#include "cli/table.h"
#include "train/preview.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { TARGET_FLAG, CLUSTER_FLAG };
enum { MOST_ROWS = 16 }; // with more ranks, neighbours that are alike share a row
enum { JSON_SWITCH, PASSES_SWITCH };

static const char *size_text(sw_arena *arena, size_t bytes) {
    return sw_bytes_text(arena, (int64_t)bytes);
}

// Ranks from `first` to `last` have this row.
static void add_ranks(sw_table *table, int first, int last, const sw_preview *preview) {
    const sw_rank_report *report = &preview->reports[first];
    const sw_rank_forecast *time = &preview->setup.forecast.ranks[first];
    sw_table_add(table, "%s",
                 first == last ? sw_arena_format(table->arena, "%d", first)
                               : sw_arena_format(table->arena, "%d-%d", first, last));
    sw_table_add(table, "%s", report->has_gpu ? report->hardware : report->device);
    sw_table_add(table, "%d", report->threads);
    sw_table_add(table, "%s",
                 report->stage == SW_IDLE ? "idle" : sw_arena_format(table->arena, "%d", report->stage));
    sw_table_add(table, "%" PRId64, report->samples);
    sw_table_add(table, "%" PRId64, report->micro_batches);
    sw_table_add(table, "%" PRId64, report->launches);
    const size_t sizes[] = {report->planned_bytes, report->activation_bytes, report->arena_bytes,
                            report->live_bytes};
    for (int i = 0; i < SW_COUNT(sizes); i++)
        sw_table_add(table, "%s", size_text(table->arena, sizes[i]));
    sw_table_add(table, "%.3f", 1e3 * time->busy_seconds);
    sw_table_add(table, "%.3f", 1e3 * (time->pipeline_seconds + time->sum_seconds));
}

static bool share_a_row(const sw_preview *preview, int a, int b) {
    const sw_rank_report *first = &preview->reports[a], *second = &preview->reports[b];
    const sw_member *members = preview->setup.cluster.ranks;
    return preview->setup.plan.ranks > MOST_ROWS && members[a].kind == members[b].kind &&
           first->stage == second->stage && first->samples == second->samples &&
           first->micro_batches == second->micro_batches && first->planned_bytes == second->planned_bytes;
}

static void print_ranks(sw_arena *arena, const sw_preview *preview) {
    static const char *const headings[] = {"rank",          "device",   "threads",   "stage",       "samples",
                                           "micro-batches", "launches", "planned",   "activations", "arena",
                                           "live peak",     "busy ms",  "waiting ms"};
    const sw_plan *plan = &preview->setup.plan;
    sw_table table = sw_table_with(arena, headings, SW_COUNT(headings));
    for (int first = 0, last = 0; first < plan->ranks; first = ++last) {
        while (last + 1 < plan->ranks && share_a_row(preview, first, last + 1))
            last++;
        add_ranks(&table, first, last, preview);
    }
    sw_table_print(&table);
    printf("\ndevices: %s\n", sw_printable(arena, sw_devices_text(arena, plan, preview->reports)));
}

static void print_empty_ranks(const sw_preview *preview) {
    const sw_plan *plan = &preview->setup.plan;
    const char *cause = preview->setup.task.job->parallel.shares.count
                            ? "parallel.shares gives it none"
                            : "the batch has fewer than there are ranks";
    for (int rank = 0; !preview->setup.chooser.searched && rank < plan->ranks; rank++)
        if (!sw_is_idle(plan, rank) && !preview->reports[rank].samples)
            printf("rank %d takes no samples, since %s; it only updates its slice of the weights\n", rank,
                   preview->setup.assignment.replay ? "parallel.plan gives it none" : cause);
}

static void print_choice(sw_arena *arena, const sw_setup *setup) {
    static const char *const headings[] = {"runner-up", "step time"};
    const sw_candidates *candidates = &setup->chooser.candidates;
    const sw_candidate *choice = &candidates->items[0];
    printf("\nplan: %s\n", sw_printable(arena, choice->summary));
    for (const sw_reason *reason = choice->reasons.items;
         reason < choice->reasons.items + choice->reasons.count; reason++)
        printf("  %s: %s\n", reason->choice, sw_printable(arena, reason->text));
    if (candidates->count == 1)
        return;
    sw_table table = sw_table_with(arena, headings, SW_COUNT(headings));
    for (const sw_candidate *other = choice + 1; other < candidates->items + candidates->count; other++) {
        sw_table_add(&table, "%s", other->summary);
        sw_table_add(&table, "%+.1f%%", 100 * (other->seconds / choice->seconds - 1));
    }
    putchar('\n');
    sw_table_print(&table);
}

static void print_recomputed(sw_arena *arena, const sw_preview *preview) {
    static const char *const headings[] = {"node", "copies", "size", "ms"};
    const sw_recompute_list *list = &preview->recomputed;
    if (!list->items.count) {
        puts("\nrecomputed: nothing");
        return;
    }
    putchar('\n');
    for (int rank = 0; rank < preview->setup.plan.ranks; rank++) {
        const sw_rank_report *report = &preview->reports[rank];
        if (report->recomputed_bytes)
            printf("rank %d recomputes %s, which saves %s and adds %.3f ms a step\n", rank,
                   size_text(arena, report->recomputed_bytes), size_text(arena, report->saved_bytes),
                   1e3 * report->recompute_seconds);
    }
    printf("\nrecomputed in a micro-batch of rank %d:\n", list->rank);
    sw_table table = sw_table_with(arena, headings, SW_COUNT(headings));
    for (const sw_recomputed *item = list->items.items; item < list->items.items + list->items.count;
         item++) {
        sw_table_add(&table, "%s", item->name);
        sw_table_add(&table, "%d", item->copies);
        sw_table_add(&table, "%s", size_text(arena, item->bytes));
        sw_table_add(&table, "%.3f", 1e3 * item->seconds);
    }
    sw_table_print(&table);
}

static void print_passes(sw_arena *arena, const sw_preview *preview) {
    static const char *const headings[] = {"id", "pass", "level", "ran"};
    sw_table table = sw_table_with(arena, headings, SW_COUNT(headings));
    for (sw_pass_code code = 0; code < SW_PASS_COUNT; code++) {
        sw_pass_outcome pass = sw_pass_outcome_of(arena, preview, code);
        sw_table_add(&table, "%s", pass.id);
        sw_table_add(&table, "%s", pass.name);
        sw_table_add(&table, "%d", pass.level);
        sw_table_add(&table, "%s%s", pass.why_not ? "no: " : "yes", pass.why_not ? pass.why_not : "");
    }
    putchar('\n');
    sw_table_print(&table);
}

static sw_status print_preview(sw_arena *arena, const sw_preview *preview, const sw_arguments *arguments) {
    if (arguments->switches[JSON_SWITCH]) {
        const char *json = NULL;
        SW_TRY(sw_json_format(arena, sw_describe_preview(arena, preview), SW_JSON_INDENTED, &json));
        (void)fputs(json, stdout);
        return SW_OK;
    }
    const sw_setup *setup = &preview->setup;
    printf("%s: batch %" PRId64 ", products in %s, %.3f ms a step by %s\n\n",
           sw_printable(arena, basename(setup->task.model->name)), setup->task.batch,
           sw_arithmetic(setup, preview->reports), 1e3 * setup->forecast.seconds,
           setup->timed ? "its kernels' timings" : "the roofline");
    print_ranks(arena, preview);
    print_empty_ranks(preview);
    print_choice(arena, setup);
    print_recomputed(arena, preview);
    if (arguments->switches[PASSES_SWITCH])
        print_passes(arena, preview);
    return SW_OK;
}

static sw_status plan(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    sw_job *job = SW_NEW(arena, sw_job, 1);
    SW_TRY(sw_agree(world, sw_job_load(arena, arguments->operand, arguments->overrides.items,
                                       arguments->overrides.count, job)));
    SW_TRY(sw_agree(world, sw_read_target(arguments->flags[TARGET_FLAG], job)));
    sw_preview *preview = SW_NEW(arena, sw_preview, 1);
    const char *cluster = arguments->flags[CLUSTER_FLAG];
    SW_TRY(sw_agree(world, sw_check_cluster_flag(cluster, job)));
    SW_TRY(cluster ? sw_agree(world, sw_group_rank(world) == 0
                                         ? sw_preview_described(arena, cluster, 0, job, preview)
                                         : SW_OK)
                   : sw_preview_job(arena, world, job, preview));
    if (sw_group_rank(world) != 0)
        return sw_agree(world, SW_OK);
    for (int i = 0; i < preview->setup.notices.count; i++)
        if (preview->setup.notices.items[i] != preview->setup.reason) // the plan itself shows that
            sw_print_message("note: ", preview->setup.notices.items[i]);
    return sw_agree(world, print_preview(arena, preview, arguments));
}

const sw_command sw_plan_command = {
    .name = "plan",
    .operand = "JOB",
    .flags = {[TARGET_FLAG] = "--target", [CLUSTER_FLAG] = "--cluster"},
    .flags_are_optional = true,
    .switches = {[JSON_SWITCH] = "--json", [PASSES_SWITCH] = "--passes"},
    .usage = "JOB [--cluster FILE] [--json] [--passes] [--target sm_90] [KEY=VALUE...]",
    .summary = "Show how a job would run, without training",
    .details =
        "Start it as you would start training. It times the kernels, loads no weight and takes no step.\n"
        "  --cluster  plan for the cluster that a file describes, from one process and with no timing\n"
        "  --json     print the plan as JSON, with the ranks as summary.json has them\n"
        "  --passes   list the fusion passes, and whether each ran\n"
        "  --target   plan for that GPU on every rank, whether it is here or not",
    .takes_job_keys = true,
    .run = plan,
};
