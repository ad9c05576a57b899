#include "train/predict.h"
#include "cli/command.h"
#include "cli/one_rank.h"
#include "cli/process.h"

enum { INPUTS_FLAG, OUTPUTS_FLAG };

static sw_status predict(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    sw_job *job = SW_NEW(arena, sw_job, 1);
    SW_TRY(sw_agree(world, sw_job_load(arena, arguments->operand, arguments->overrides.items,
                                       arguments->overrides.count, job)));
    sw_survey *survey = NULL;
    SW_TRY(sw_survey_for_one_rank(arena, world, job, &survey));
    const char *notice = NULL;
    sw_status status = sw_group_rank(world) != 0
                           ? SW_OK
                           : sw_predict(arena, job, survey, arguments->flags[INPUTS_FLAG],
                                        arguments->flags[OUTPUTS_FLAG], &notice);
    if (notice)
        sw_print_message("note: ", notice);
    return sw_agree(world, status);
}

const sw_command sw_predict_command = {
    .name = "predict",
    .operand = "JOB",
    .flags = {[INPUTS_FLAG] = "--inputs", [OUTPUTS_FLAG] = "--outputs"},
    .usage = "JOB --inputs FILE --outputs FILE [KEY=VALUE...]",
    .summary = "Stream a data set through a job's trained weights",
    .details =
        "Give it the overrides that trained. The weights and the preprocessing come from output.dir.\n"
        "--inputs is npy, IDX, safetensors, CSV or a corpus, or a pattern of shards in quotes.\n"
        "--outputs ends in .npy, .safetensors or .csv. A classifier's CSV has labels and probabilities.",
    .takes_job_keys = true,
    .run = predict,
};
