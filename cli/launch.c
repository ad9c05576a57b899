#include "cli/command.h"
#include "cli/launcher.h"
#include "cli/shell.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { CLUSTER_FLAG };
enum { DRY_RUN_SWITCH };

static sw_status print_line(sw_arena *arena, sw_names words) {
    sw_text line = sw_text_in(arena);
    for (int i = 0; i < words.count; i++)
        sw_add_shell_word(&line, words.items[i]);
    if (puts(line.chars) == EOF || fflush(stdout) != 0)
        return sw_error(SW_FAILED, "cannot write the command: %s", strerror(errno));
    return SW_OK;
}

static sw_status launch(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    if (sw_comm_was_launched(world))
        return sw_error(SW_INVALID,
                        "launch starts mpirun or srun itself, but runs under one; run it alone, or "
                        "use `swingle train` here");
    sw_job job;
    sw_names words = {0};
    SW_TRY(
        sw_job_load(arena, arguments->operand, arguments->overrides.items, arguments->overrides.count, &job));
    SW_TRY(sw_launch_line(arena, (sw_launch_site){.cluster = arguments->flags[CLUSTER_FLAG]}, &job,
                          arguments->overrides.items, arguments->overrides.count, &words));
    return arguments->switches[DRY_RUN_SWITCH] ? print_line(arena, words) : sw_become(arena, words);
}

const sw_command sw_launch_command = {
    .name = "launch",
    .operand = "JOB",
    .flags = {[CLUSTER_FLAG] = "--cluster"},
    .flags_are_optional = true,
    .switches = {[DRY_RUN_SWITCH] = "--dry-run"},
    .usage = "JOB [--cluster FILE] [--dry-run] [KEY=VALUE...]",
    .summary = "Train under mpirun or srun, with a rank for each GPU and each CPU node",
    .details =
        "The cluster file names the hosts. Without one, the job runs on this machine. Inside a Slurm\n"
        "allocation it runs under srun, and without a file on all the allocation's nodes, which are taken\n"
        "to be like this one. --dry-run prints the command instead.",
    .takes_job_keys = true,
    .run = launch,
};
