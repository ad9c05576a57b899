#include "train/report.h"

#include "base/text.h"
#include "formats/file.h"
#include "graph/work.h"
#include "train/pins.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// getrusage would not do: its peak starts from that of the process that forked this one.
static size_t peak_resident_bytes(void) {
    static const char key[] = "VmHWM:";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return 0;
    size_t kibibytes = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, key, strlen(key)))
            kibibytes = strtoull(line + strlen(key), NULL, 10);
    (void)fclose(file);
    return kibibytes << 10;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

static void add_part(sw_rank_report *report, const sw_part_plan *part) {
    for (const sw_rank_program *planned = part->programs.items;
         planned < part->programs.items + part->programs.count; planned++) {
        const sw_program *program = planned->compiled.program;
        if (program->arena_bytes > report->arena_bytes) {
            report->arena_bytes = program->arena_bytes;
            report->live_bytes = program->live_bytes;
        }
        report->launches += planned->runs * program->launches;
        report->boundary_copy_bytes += (size_t)planned->runs * program->boundary_copy_bytes;
        report->recompute_seconds += (double)planned->runs * planned->compiled.recompute.seconds_added;
    }
}

static double launch_seconds(const sw_compiled *compiled, const sw_target *target) {
    if (compiled->recompute.seconds_before > 0)
        return compiled->recompute.seconds_before + compiled->recompute.seconds_added;
    sw_rates rates = sw_typical_rates(target);
    sw_cost_model cost = sw_roofline(&rates);
    double seconds = 0;
    for (int i = 0; i < compiled->program->actions.count; i++)
        if (compiled->program->actions.items[i].kind == SW_DO_LAUNCH)
            seconds += sw_kernel_seconds(compiled->program->actions.items[i].kernel, target, &cost);
    return seconds;
}

static double step_launch_seconds(const sw_rank_plan *own, const sw_member *member) {
    double seconds = 0;
    for (const sw_part_plan *part = own->parts; part < own->parts + own->part_count; part++)
        for (int i = 0; i < part->programs.count; i++)
            if (part->programs.items[i].runs)
                seconds +=
                    (double)part->programs.items[i].runs *
                    launch_seconds(&part->programs.items[i].compiled,
                                   sw_runs_on_host(part, i) ? &member->host.target : &member->device.target);
    return seconds;
}

static void add_pieces(sw_rank_report *report, const sw_rank_plan *own) {
    const sw_part_plan *part = &own->parts[SW_MAIN_PART];
    size_t peak = 0, without_recompute = 0;
    for (const sw_rank_program *planned = part->programs.items;
         planned < part->programs.items + part->programs.count; planned++) {
        if (!planned->runs || !planned->samples)
            continue;
        report->samples += planned->runs * planned->samples;
        report->micro_batches += planned->runs;
        report->activation_bytes =
            larger(report->activation_bytes, sw_activation_bytes(planned->compiled.program, own->stashes));
        peak = larger(peak, planned->compiled.program->activation_bytes);
        without_recompute = larger(without_recompute, planned->compiled.recompute.bytes_before);
    }
    report->saved_bytes = larger(without_recompute, peak) - peak;
    report->recomputed_bytes = part->programs.items[0].compiled.recompute.recomputed_bytes;
}

sw_rank_report sw_report_plan(const sw_rank_plan *own, const sw_member *member, int stage) {
    const sw_target *target = &member->device.target;
    sw_rank_report report = {.stage = stage};
    (void)snprintf(report.device, sizeof report.device, "%s", sw_has_gpu(member) ? "cuda" : "cpu");
    if (stage == SW_IDLE)
        return report;
    (void)snprintf(report.hardware, sizeof report.hardware, "%s", member->name);
    report.has_gpu = sw_has_gpu(member);
    report.has_bf16 = target->has_bf16;
    report.threads = report.has_gpu ? 1 : target->threads;
    report.passes = own->fusion.ran;
    for (int i = 0; i < own->part_count; i++)
        add_part(&report, &own->parts[i]);
    add_pieces(&report, own);
    if (report.recompute_seconds > 0)
        report.recompute_share = report.recompute_seconds / step_launch_seconds(own, member);
    sw_demand demand = sw_demand_of(own);
    report.planned_bytes = demand.device_bytes;
    report.host_bytes = demand.host_bytes;
    return report;
}

// The shares may have moved since the setup.
static sw_rank_report report_rank(const sw_setup *setup, int rank) {
    sw_rank_report report =
        sw_report_plan(setup->replica.own ? setup->replica.own : &setup->own, &setup->cluster.ranks[rank],
                       setup->plan.placement.ranks[rank].stage);
    report.peak_bytes = peak_resident_bytes();
    report.compiled_kernels = setup->compiled_earlier;
    report.tuned_kernels = setup->tuned_earlier;
    if (!setup->worker)
        return report;
    const sw_device *device = setup->worker->device;
    (void)snprintf(report.device, sizeof report.device, "%s", device->name);
    (void)snprintf(report.hardware, sizeof report.hardware, "%s", setup->worker->hardware);
    report.peak_bytes = report.has_gpu ? device->peak_bytes : report.peak_bytes;
    report.threads = setup->host ? setup->host->threads : setup->worker->threads;
    report.compiled_kernels += device->compiled_kernels;
    report.tuned_kernels += device->tuned_kernels;
    return report;
}

sw_status sw_gather_reports(sw_arena *arena, const sw_group *world, const sw_setup *setup,
                            sw_rank_report **reports) {
    sw_rank_report report = report_rank(setup, sw_group_rank(world));
    *reports = SW_NEW(arena, sw_rank_report, setup->plan.ranks);
    return sw_agree(world, sw_all_gather(world, &report, sizeof report, *reports));
}

const char *sw_arithmetic(const sw_setup *setup, const sw_rank_report *reports) {
    int native = 0, gpus = 0;
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        native += reports[rank].has_bf16;
        gpus += reports[rank].has_gpu;
    }
    if (setup->task.job->train.precision != SW_PRECISION_BF16 && !(gpus && setup->task.job->train.tf32))
        return "fp32";
    if (setup->task.job->train.precision != SW_PRECISION_BF16)
        return gpus == setup->plan.workers ? "tf32" : "tf32 on GPUs, and fp32 on CPUs";
    if (native == setup->plan.workers)
        return "bf16";
    return native ? "bf16 on some ranks, and fp32 on bf16 operands on the others" : "fp32 on bf16 operands";
}

static bool have_equal_devices(const sw_rank_report *a, const sw_rank_report *b) {
    return a->stage != SW_IDLE && b->stage != SW_IDLE && !strcmp(a->device, b->device) &&
           !strcmp(a->hardware, b->hardware);
}

const char *sw_devices_text(sw_arena *arena, const sw_plan *plan, const sw_rank_report *reports) {
    sw_text text = sw_text_in(arena);
    for (int rank = 0; rank < plan->ranks; rank++) {
        int earlier = 0, all = 0;
        for (int other = 0; other < plan->ranks; other++) {
            all += have_equal_devices(&reports[rank], &reports[other]);
            earlier = other < rank ? all : earlier;
        }
        if (earlier || !all)
            continue;
        sw_text_add(&text, "%s%s", text.length ? "; " : "", reports[rank].device);
        if (plan->workers > 1)
            sw_text_add(&text, " on %d rank%s", all, all == 1 ? "" : "s");
        if (reports[rank].hardware[0])
            sw_text_add(&text, " (%s)", reports[rank].hardware);
    }
    return text.chars;
}

static void set_integer(sw_arena *arena, sw_tree *map, const char *key, int64_t value) {
    sw_tree_set(arena, map, key, sw_tree_integer(arena, value));
}

static sw_tree *rounded(sw_arena *arena, double value) {
    return sw_tree_real(arena, round(value * 1e4) / 1e4);
}

sw_tree *sw_milliseconds(sw_arena *arena, double seconds) {
    return rounded(arena, 1e3 * seconds);
}

static sw_status write_json(sw_arena *arena, const char *path, const sw_tree *tree) {
    const char *text = NULL;
    SW_TRY(sw_json_format(arena, tree, SW_JSON_INDENTED, &text));
    return sw_write_text(path, text);
}

static int64_t most_launches(const sw_plan *plan, const sw_rank_report *reports) {
    int64_t launches = 0;
    for (int rank = 0; rank < plan->ranks; rank++)
        launches = sw_max(launches, reports[rank].launches);
    return launches;
}

static void append_integer(sw_arena *arena, sw_tree *map, const char *key, int64_t value) {
    sw_tree *list = sw_tree_get(map, key);
    sw_tree_append(arena, list ? list : sw_tree_set(arena, map, key, sw_tree_list(arena)),
                   sw_tree_integer(arena, value));
}

sw_status sw_write_plan(sw_arena *arena, const char *path, const sw_setup *setup,
                        const sw_rank_report *reports) {
    const sw_plan *plan = &setup->plan;
    sw_tree *root = sw_tree_map(arena);
    sw_describe_placement(arena, &plan->placement, setup->assignment.workload.forward, root);
    set_integer(arena, root, "replicas", plan->workers);
    for (const sw_rank_report *report = reports; report < reports + plan->ranks; report++) {
        append_integer(arena, root, "shares", report->samples);
        append_integer(arena, root, "threads", report->threads);
        append_integer(arena, root, "micro_batches", report->micro_batches);
        append_integer(arena, root, "kernels", report->launches);
        append_integer(arena, root, "recomputed_bytes", (int64_t)report->recomputed_bytes);
    }
    if (setup->reason)
        sw_tree_set(arena, root, "reason", sw_tree_string(arena, setup->reason));
    return write_json(arena, path, root);
}

static void describe_time(sw_arena *arena, sw_tree *map, const char *prefix, const sw_rank_forecast *time) {
    static const char *const parts[] = {"busy", "pipeline", "sum"};
    const double seconds[] = {time->busy_seconds, time->pipeline_seconds, time->sum_seconds};
    for (int i = 0; i < SW_COUNT(parts); i++)
        sw_tree_set(arena, map, sw_arena_format(arena, "%s%s_ms", prefix, parts[i]),
                    sw_milliseconds(arena, seconds[i]));
}

static sw_tree *describe_rank(sw_arena *arena, const sw_rank_report *report, const sw_rank_forecast *time) {
    sw_tree *map = sw_tree_map(arena);
    sw_tree_set(arena, map, "device", sw_tree_string(arena, report->device));
    if (report->has_gpu)
        sw_tree_set(arena, map, "gpu", sw_tree_string(arena, report->hardware));
    set_integer(arena, map, "threads", report->threads);
    set_integer(arena, map, "stage", sw_max(0, report->stage));
    sw_tree_set(arena, map, "idle", sw_tree_bool(arena, report->stage == SW_IDLE));
    set_integer(arena, map, "samples", report->samples);
    set_integer(arena, map, "micro_batches", report->micro_batches);
    set_integer(arena, map, "planned_bytes", (int64_t)report->planned_bytes);
    set_integer(arena, map, "host_bytes", (int64_t)report->host_bytes);
    set_integer(arena, map, "arena_bytes", (int64_t)report->arena_bytes);
    set_integer(arena, map, "live_bytes", (int64_t)report->live_bytes);
    set_integer(arena, map, "activation_bytes", (int64_t)report->activation_bytes);
    set_integer(arena, map, "recomputed_bytes", (int64_t)report->recomputed_bytes);
    set_integer(arena, map, "boundary_copy_bytes", (int64_t)report->boundary_copy_bytes);
    describe_time(arena, map, "predicted_", time);
    sw_tree_set(arena, map, "recompute_share", rounded(arena, report->recompute_share));
    sw_tree_set(arena, map, "peak_bytes", sw_tree_null(arena));
    return map;
}

sw_tree *sw_describe_plan(sw_arena *arena, const sw_setup *setup, const sw_rank_report *reports) {
    const sw_plan *plan = &setup->plan;
    sw_tree *root = sw_tree_map(arena);
    sw_tree_set(arena, root, "predicted_step_ms", sw_milliseconds(arena, setup->forecast.seconds));
    sw_tree_set(arena, root, "predicted_from", sw_tree_string(arena, setup->timed ? "timings" : "roofline"));
    set_integer(arena, root, "stages", plan->placement.stage_count);
    set_integer(arena, root, "kernels", most_launches(plan, reports));
    sw_tree_set(arena, root, "arithmetic", sw_tree_string(arena, sw_arithmetic(setup, reports)));
    sw_tree *ranks = sw_tree_set(arena, root, "ranks", sw_tree_list(arena));
    for (int rank = 0; rank < plan->ranks; rank++)
        sw_tree_append(arena, ranks, describe_rank(arena, &reports[rank], &setup->forecast.ranks[rank]));
    return root;
}

sw_status sw_write_summary(sw_arena *arena, const char *path, const sw_setup *setup,
                           const sw_rank_report *reports, const sw_run_times *times) {
    sw_tree *root = sw_describe_plan(arena, setup, reports), *ranks = sw_tree_get(root, "ranks");
    int64_t compiled = 0, tuned = 0;
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        compiled = sw_max(compiled, reports[rank].compiled_kernels);
        tuned = sw_max(tuned, reports[rank].tuned_kernels);
        set_integer(arena, ranks->children.items[rank], "peak_bytes", (int64_t)reports[rank].peak_bytes);
        describe_time(arena, ranks->children.items[rank], "", &reports[rank].measured);
    }
    set_integer(arena, root, "steps", times->steps);
    set_integer(arena, root, "resumed_after", times->resumed);
    sw_tree_set(arena, root, "step_ms", sw_milliseconds(arena, times->step_seconds));
    sw_tree_set(arena, root, "first_step_s", rounded(arena, times->first_step_seconds));
    set_integer(arena, root, "rebalances", times->rebalances);
    set_integer(arena, root, "compiled_kernels", compiled);
    set_integer(arena, root, "tuned_kernels", tuned);
    return write_json(arena, path, root);
}
