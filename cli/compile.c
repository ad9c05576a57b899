#include "cli/compile.h"

#include "base/printable.h"
#include "base/text.h"
#include "cli/process.h"
#include "cli/shell.h"
#include "devices/codegen/gpu_schedule.h"
#include "train/stock.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { TARGET_FLAG, CLUSTER_FLAG };

const char *sw_compile_line(sw_arena *arena, const sw_arguments *arguments, int ranks) {
    sw_text line = sw_text_in(arena);
    if (ranks > 1)
        sw_text_add(&line, "mpirun -n %d --bind-to none ", ranks);
    sw_text_add(&line, "swingle compile");
    sw_add_shell_word(&line, arguments->operand);
    for (int i = 0; i < arguments->overrides.count; i++)
        sw_add_shell_word(&line, arguments->overrides.items[i]);
    return line.chars;
}

// Any card's name for itself serves, such as sm_86.
sw_status sw_read_target(const char *name, sw_job *job) {
    if (!name)
        return SW_OK;
    const char *digits = strncasecmp(name, "sm_", strlen("sm_")) ? "" : name + strlen("sm_");
    char *end = NULL;
    long capability = strtol(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || (*end && strcasecmp(end, "a") != 0) ||
        capability < SW_OLDEST_CAPABILITY || capability > 999)
        return sw_error(SW_INVALID,
                        "--target is '%s', expected sm_80, sm_89, sm_90 or a newer GPU's; a CPU's "
                        "instruction set is devices.isa",
                        name);
    if (!(job->devices.use & SW_USE_CUDA))
        return sw_job_error(job, "devices.use",
                            "it has no cuda, but --target names a GPU; remove one of the two");
    job->capability = (int)capability;
    return SW_OK;
}

sw_status sw_check_cluster_flag(const char *path, const sw_job *job) {
    if (path && job->capability)
        return sw_error(SW_INVALID, "--cluster and --target both name the devices; remove one of the two");
    return SW_OK;
}

static void print_counts(sw_arena *arena, const sw_job *job, const sw_kernel_counts *counts, int ranks) {
    printf("kernels: %" PRId64 " compiled, %" PRId64 " found", counts->compiled, counts->found);
    if (job->fusion.online_tuning)
        printf(", %" PRId64 " tuned", counts->tuned);
    if (ranks > 1)
        printf(", summed over %d ranks", ranks);
    printf("\nrepository: %s\n", sw_printable(arena, job->fusion.repository_path));
}

static sw_status compile(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    sw_job *job = SW_NEW(arena, sw_job, 1);
    SW_TRY(sw_agree(world, sw_job_load(arena, arguments->operand, arguments->overrides.items,
                                       arguments->overrides.count, job)));
    SW_TRY(sw_agree(world, job->fusion.repository_path
                               ? SW_OK
                               : sw_error(SW_INVALID, "this user has no cache folder to keep kernels in; set "
                                                      "fusion.repository_path")));
    SW_TRY(sw_agree(world, sw_read_target(arguments->flags[TARGET_FLAG], job)));
    const char *cluster = arguments->flags[CLUSTER_FLAG];
    SW_TRY(sw_agree(world, sw_check_cluster_flag(cluster, job)));
    bool leads = sw_group_rank(world) == 0;
    sw_kernel_counts counts = {0};
    sw_setup *setup = SW_NEW(arena, sw_setup, 1);
    sw_status status =
        cluster ? sw_agree(world, leads ? sw_stock_for_cluster(arena, cluster, job, setup, &counts) : SW_OK)
                : sw_stock_for_ranks(arena, world, job, setup, &counts);
    for (int i = 0; leads && i < setup->notices.count; i++)
        sw_print_message("note: ", setup->notices.items[i]);
    if (leads && !status)
        print_counts(arena, job, &counts, setup->plan.ranks);
    return status;
}

const sw_command sw_compile_command = {
    .name = "compile",
    .operand = "JOB",
    .flags = {[TARGET_FLAG] = "--target", [CLUSTER_FLAG] = "--cluster"},
    .flags_are_optional = true,
    .usage = "JOB [--cluster FILE] [--target sm_90] [KEY=VALUE...]",
    .summary = "Fill the kernel repository with every kernel that a job needs",
    .details =
        "Give it the overrides and the rank count that will train. devices.isa may name an instruction\n"
        "set that this processor lacks. --target names a GPU, which need not be here: sm_80, sm_89 or "
        "sm_90.\n"
        "--cluster compiles for every device of a cluster file's plan, from one process.\n"
        "The kernels go to fusion.repository_path.",
    .takes_job_keys = true,
    .run = compile,
};
