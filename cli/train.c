#include "cli/compile.h"
#include "cli/process.h"
#include "cli/progress.h"
#include "cli/signals.h"

static sw_status train(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    sw_job job;
    SW_TRY(sw_agree(world, sw_job_load(arena, arguments->operand, arguments->overrides.items,
                                       arguments->overrides.count, &job)));
    job.compile_line = sw_compile_line(arena, arguments, sw_group_size(world));
    sw_progress progress;
    sw_observer observer = sw_observe_progress(arena, &progress);
    sw_status status = sw_train(world, &job, sw_process_start(), sw_stop_flag(), &observer);
    sw_clear_progress(&progress);
    return status;
}

const sw_command sw_train_command = {
    .name = "train",
    .operand = "JOB",
    .usage = "JOB [KEY=VALUE...]",
    .summary = "Train the model of a YAML job, alone or under mpirun",
    .details =
        "The metrics, the weights and a summary go to output.dir. Paths in the job are relative to its\n"
        "file, and those in a KEY=VALUE to the working directory. A run in that folder is resumed. SIGUSR1,\n"
        "SIGTERM and Ctrl-C stop it after a step, with a checkpoint and exit status 75.",
    .takes_job_keys = true,
    .run = train,
};
