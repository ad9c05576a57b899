#include "base/numbers.h"
#include "base/printable.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/launcher.h"
#include "cli/process.h"
#include "cli/table.h"
#include "formats/file.h"
#include "train/scaling/results.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { RANKS_FLAG, CLUSTER_FLAG, REPEATS_FLAG, SWEEP_FLAG };
enum { WEAK_SWITCH };
enum { USUAL_REPEATS = 3, MOST_REPEATS = 1000 };

static sw_status read_repeats(sw_study *study, const char *text) {
    int64_t repeats = study->cluster ? 1 : USUAL_REPEATS;
    if (text && (!sw_tree_as_integer(sw_tree_plain(study->arena, text), &repeats) || repeats < 1 ||
                 repeats > MOST_REPEATS))
        return sw_error(SW_INVALID, "--repeats: found '%s', expected a count from 1 to %d", text,
                        MOST_REPEATS);
    study->repeats = (int)repeats;
    if (study->cluster && repeats > 1)
        return sw_error(SW_INVALID,
                        "a simulation gives the same time whenever it is repeated; remove --repeats");
    return SW_OK;
}

static sw_status read_study(sw_arena *arena, const sw_arguments *arguments, sw_study *study) {
    const char *const *flags = arguments->flags;
    *study = (sw_study){arena, .weak = arguments->switches[WEAK_SWITCH], .cluster = flags[CLUSTER_FLAG]};
    if (!flags[RANKS_FLAG] && !flags[SWEEP_FLAG])
        return sw_error(SW_INVALID, "missing --ranks or --sweep; usage: swingle scale %s",
                        arguments->command->usage);
    SW_TRY(sw_read_rank_counts(study, flags[RANKS_FLAG] ? flags[RANKS_FLAG] : "1"));
    if (flags[SWEEP_FLAG])
        SW_TRY(sw_read_sweep(study, flags[SWEEP_FLAG]));
    SW_TRY(read_repeats(study, flags[REPEATS_FLAG]));
    for (int i = 0; i < arguments->overrides.count; i++)
        SW_PUSH(arena, &study->overrides, arguments->overrides.items[i]);
    return sw_job_load(arena, arguments->operand, study->overrides.items, study->overrides.count,
                       &study->job);
}

// The last of Swingle's messages that is no note, or else where to look.
static sw_status failure_in(sw_arena *arena, const char *log, int code) {
    static const char start[] = "swingle: ", note[] = "swingle: note: ";
    sw_bytes bytes;
    sw_status_free(sw_map_file(arena, log, &bytes));
    char *rest = sw_arena_format(arena, "%.*s", (int)bytes.size, (const char *)bytes.data);
    const char *message = sw_arena_format(arena, "the run ended with status %d; see %s", code, log);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (!strncmp(line, start, strlen(start)) && strncmp(line, note, strlen(note)) != 0)
            message = line + strlen(start);
    return sw_error(code == SW_INVALID ? SW_INVALID : SW_FAILED, "%s", message);
}

static sw_status measure(const sw_study *study, const sw_study_point *point, int repeat) {
    sw_arena *arena = study->arena;
    const char *folder = sw_run_folder(study, point, repeat),
               *log = sw_path_join(arena, folder, "output.txt"), *quoted = NULL;
    sw_names words = {0};
    SW_TRY(sw_launch_line(arena, (sw_launch_site){.ranks = point->ranks, .per_node = study->ranks_per_node},
                          &point->job, point->overrides.items, point->overrides.count, &words));
    SW_TRY(sw_json_format(arena, sw_tree_string(arena, folder), SW_JSON_ONE_LINE, &quoted));
    SW_PUSH(arena, &words, sw_arena_format(arena, "output.dir=%.*s", (int)strlen(quoted) - 1, quoted));
    sw_child_outcome outcome = {0};
    SW_TRY(sw_run_child(arena, words, log, &outcome));
    if (outcome.was_halted || outcome.code == SW_STOPPED)
        return sw_error(SW_STOPPED, "the study has stopped; the same command goes on from here");
    return outcome.code ? failure_in(arena, log, outcome.code) : SW_OK;
}

static void print_run(const sw_study *study, const sw_study_point *point, int repeat, bool is_old) {
    printf("%s", sw_printable(study->arena, sw_point_name(study, point)));
    if (study->repeats > 1)
        printf(", run %d of %d", repeat + 1, study->repeats);
    if (point->failure)
        printf(": %s: %s\n", point->was_refused ? "refused" : "failed",
               sw_printable(study->arena, point->failure));
    else
        printf(": %.3f ms a step%s\n", point->runs.items[repeat].step,
               is_old ? ", from an earlier start" : "");
    (void)fflush(stdout);
}

// A point that fails is left at that, and the others go on.
static sw_status take_run(sw_study *study, sw_study_point *point, int repeat) {
    bool is_old = false;
    SW_TRY(sw_recall_run(study, point, repeat, &is_old));
    sw_status status = is_old           ? SW_OK
                       : study->cluster ? sw_simulate_point(study, point)
                                        : measure(study, point, repeat);
    if (status && sw_status_code(status) == SW_STOPPED)
        return status;
    if (status) {
        point->failure = sw_arena_string(study->arena, sw_status_message(status));
        point->was_refused = sw_status_code(status) == SW_INVALID;
        sw_status_free(status);
    } else if (!is_old) {
        SW_TRY(sw_collect_run(study, point, repeat));
    }
    print_run(study, point, repeat, is_old);
    return SW_OK;
}

static void print_rows(const sw_study *study, const sw_study_row *rows) {
    static const char *const headings[] = {
        "point",   "kind",          "batch",     "step ms", "spread",    "speed-up",     "efficiency",
        "lost ms", "communication", "imbalance", "bubble",  "recompute", "extra compute"};
    sw_table table = sw_table_with(study->arena, headings, SW_COUNT(headings));
    for (const sw_study_row *row = rows; row < rows + study->points.count; row++) {
        if (!row->run)
            continue;
        sw_table_add(&table, "%s", sw_point_name(study, row->point));
        sw_table_add(&table, "%s", sw_point_kind(study, row->point));
        sw_table_add(&table, "%" PRId64, row->run->samples);
        sw_table_add(&table, "%.3f", row->step.median);
        sw_table_add(&table, "%.0f%%", 100 * (row->step.high - row->step.low) / row->step.median);
        sw_table_add(&table, "%.2f", row->speedup.median);
        sw_table_add(&table, "%.0f%%", 100 * row->speedup.median / row->ideal_speedup);
        sw_table_add(&table, "%.3f", row->step.median - row->ideal);
        for (int part = 0; part < SW_LOST_PARTS; part++)
            sw_table_add(&table, "%.3f", row->parts[part]);
    }
    putchar('\n');
    sw_table_print(&table);
}

// A job that is refused at some points only, as for want of memory, is a result like any other.
static sw_status conclude(const sw_study *study) {
    const sw_study_point *blamed = NULL;
    bool has_runs = false;
    for (const sw_study_point *point = study->points.items; point < study->points.items + study->points.count;
         point++) {
        has_runs |= point->runs.count > 0;
        blamed = point->failure && (!blamed || (blamed->was_refused && !point->was_refused)) ? point : blamed;
    }
    if (has_runs) {
        const sw_study_row *rows = sw_study_rows(study);
        const char *archive = NULL;
        print_rows(study, rows);
        SW_TRY(sw_write_study(study, rows, &archive));
        if (archive)
            sw_print_message("note: moved an earlier study's table and plots to ", archive);
        printf("\nscaling.csv, scaling.html and the plots are in %s\n",
               sw_printable(study->arena, study->job.output.dir));
    }
    if (!blamed || (has_runs && blamed->was_refused))
        return SW_OK;
    return sw_error(blamed->was_refused ? SW_INVALID : SW_FAILED, "%s: %s", sw_point_name(study, blamed),
                    blamed->failure);
}

// The points take turns, so that a machine's drift falls on all alike.
static sw_status scale(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    if (sw_comm_was_launched(world))
        return sw_error(SW_INVALID, "scale starts mpirun or srun itself, but runs under one; run it alone");
    sw_study *study = SW_NEW(arena, sw_study, 1);
    int nodes = 0;
    SW_TRY(read_study(arena, arguments, study));
    SW_TRY(sw_count_nodes_here(arena, &nodes));
    SW_TRY(sw_begin_study(study, nodes));
    for (int i = 0; i < study->notices.count; i++)
        sw_print_message("note: ", study->notices.items[i]);
    for (int repeat = 0; repeat < study->repeats; repeat++)
        for (int i = 0; i < study->points.count; i++)
            if (!study->points.items[i].failure)
                SW_TRY(take_run(study, &study->points.items[i], repeat));
    return conclude(study);
}

const sw_command sw_scale_command = {
    .name = "scale",
    .operand = "JOB",
    .flags = {[RANKS_FLAG] = "--ranks",
              [CLUSTER_FLAG] = "--cluster",
              [REPEATS_FLAG] = "--repeats",
              [SWEEP_FLAG] = "--sweep"},
    .flags_are_optional = true,
    .switches = {[WEAK_SWITCH] = "--weak"},
    .usage = "JOB --ranks 1,2,4 [--weak] [--cluster FILE] [--sweep KEY=A,B] [--repeats N] [KEY=VALUE...]",
    .summary = "Measure or simulate how a job scales, and where it loses time",
    .details =
        "It starts the runs itself. A table and plots go to output.dir, and the same command resumes.\n"
        "  --ranks    the rank counts\n"
        "  --weak     grow the batch with the ranks, from train.batch at the fewest\n"
        "  --cluster  simulate the first ranks of the cluster that a file describes\n"
        "  --sweep    also try each of a job key's values, such as fusion.opt_level=0,1,2\n"
        "  --repeats  the runs of each measured point, by default 3",
    .takes_job_keys = true,
    .run = scale,
};
