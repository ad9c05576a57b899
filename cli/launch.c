#include "cli/child.h"
#include "cli/command.h"
#include "cli/launcher.h"
#include "cli/process.h"
#include "cli/shell.h"
#include "cli/signals.h"
#include "train/folder.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { CLUSTER_FLAG, RESTARTS_FLAG };
enum { DRY_RUN_SWITCH };

static sw_status print_line(sw_arena *arena, sw_names words) {
    sw_text line = sw_text_in(arena);
    for (int i = 0; i < words.count; i++)
        sw_add_shell_word(&line, words.items[i]);
    if (puts(line.chars) == EOF || fflush(stdout) != 0)
        return sw_error(SW_FAILED, "cannot write the command: %s", strerror(errno));
    return SW_OK;
}

static sw_status read_restarts(sw_arena *arena, const char *text, int64_t *restarts) {
    if (!text || (sw_tree_as_integer(sw_tree_plain(arena, text), restarts) && *restarts >= 0))
        return SW_OK;
    return sw_error(SW_INVALID, "--restarts: found '%s', expected an integer of at least 0", text);
}

// Tells one folder of checkpoints from another of the same path. 0 if there is none.
static ino_t find_shelf(sw_arena *arena, const sw_job *job) {
    struct stat about;
    return stat(sw_run_file_path(arena, job, SW_FILE_CHECKPOINTS), &about) ? 0 : about.st_ino;
}

static sw_status stopped_early(void) {
    return sw_error(SW_STOPPED, "stopped by a signal before the job began");
}

// The job has said why it ended, so the status has no message.
static sw_status status_of(sw_child_outcome outcome) {
    if (outcome.was_halted && outcome.code == 128 + SIGUSR1) // of which a rank dies only as it loads
        return stopped_early();
    return outcome.code ? sw_error(outcome.code, "%s", "") : SW_OK;
}

// A job that starts afresh must resume its own checkpoints, once it has any, but never the earlier run's.
static sw_status supervise(sw_arena *arena, const sw_job *job, sw_names words, int64_t restarts) {
    ino_t earlier = find_shelf(arena, job);
    bool resumes = job->output.resume;
    for (int64_t restart = 1;; restart++) {
        sw_child_outcome outcome = {0};
        if (*sw_stop_flag())
            return stopped_early();
        SW_TRY(sw_run_child(arena, words, NULL, &outcome));
        if (!outcome.code || outcome.code == SW_INVALID || outcome.code == SW_STOPPED || outcome.was_halted ||
            restart > restarts)
            return status_of(outcome);
        sw_print_message(
            "note: ", sw_arena_format(arena, "the job failed with status %d; restart %" PRId64 " of %" PRId64,
                                      outcome.code, restart, restarts));
        if (!resumes && find_shelf(arena, job) != earlier) {
            resumes = true;
            SW_PUSH(arena, &words, "output.resume=auto");
        }
    }
}

static sw_status launch(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    if (sw_comm_was_launched(world))
        return sw_error(SW_INVALID,
                        "launch starts mpirun or srun itself, but runs under one; run it alone, or "
                        "use `swingle train` here");
    sw_job job;
    sw_names words = {0};
    int64_t restarts = 0;
    SW_TRY(read_restarts(arena, arguments->flags[RESTARTS_FLAG], &restarts));
    SW_TRY(
        sw_job_load(arena, arguments->operand, arguments->overrides.items, arguments->overrides.count, &job));
    SW_TRY(sw_launch_line(arena, (sw_launch_site){.cluster = arguments->flags[CLUSTER_FLAG]}, &job,
                          arguments->overrides.items, arguments->overrides.count, &words));
    return arguments->switches[DRY_RUN_SWITCH] ? print_line(arena, words)
                                               : supervise(arena, &job, words, restarts);
}

const sw_command sw_launch_command = {
    .name = "launch",
    .operand = "JOB",
    .flags = {[CLUSTER_FLAG] = "--cluster", [RESTARTS_FLAG] = "--restarts"},
    .flags_are_optional = true,
    .switches = {[DRY_RUN_SWITCH] = "--dry-run"},
    .usage = "JOB [--cluster FILE] [--restarts N] [--dry-run] [KEY=VALUE...]",
    .summary = "Train under mpirun or srun, with a rank for each GPU and each CPU node",
    .details =
        "The cluster file names the hosts. Without one, the job runs on this machine. Inside a Slurm\n"
        "allocation it runs under srun, and without a file on all the allocation's nodes, which are taken\n"
        "to be like this one. --dry-run prints the command instead. A job that fails, with any status\n"
        "but 2 or 75, is resumed up to N times. SIGUSR1, SIGTERM and Ctrl-C stop it with a checkpoint.",
    .takes_job_keys = true,
    .run = launch,
};
