#include "cli/command.h"
#include "cli/one_rank.h"
#include "cli/process.h"
#include "train/infer.h"

enum { INPUTS_FLAG, OUTPUTS_FLAG };

static sw_status run(sw_arena *arena, const sw_group *world, const sw_arguments *arguments) {
    static const char *const sections[] = {"devices", "fusion", NULL};
    sw_job settings;
    SW_TRY(sw_agree(world, sw_job_settings(arena, sections, arguments->overrides.items,
                                           arguments->overrides.count, &settings)));
    if (settings.fusion.dump_as_text)
        return sw_job_error(&settings, "fusion.dump_as_text",
                            "it writes into a run's folder, which only swingle train makes; remove it");
    bool idle = sw_group_rank(world) != 0;
    sw_survey *survey = NULL;
    SW_TRY(sw_survey_for_one_rank(arena, world, &settings, &survey));
    sw_infer_files files = {arguments->operand, arguments->flags[INPUTS_FLAG],
                            arguments->flags[OUTPUTS_FLAG]};
    const char *notice = NULL;
    sw_status status = idle ? SW_OK : sw_infer(arena, &files, &settings, survey, &notice);
    if (notice)
        sw_print_message("note: ", notice);
    return sw_agree(world, status);
}

const sw_command sw_run_command = {
    .name = "run",
    .operand = "MODEL",
    .flags = {[INPUTS_FLAG] = "--inputs", [OUTPUTS_FLAG] = "--outputs"},
    .usage = "MODEL --inputs IN.safetensors --outputs OUT.safetensors [KEY=VALUE...]",
    .summary = "Run one forward pass of an ONNX model",
    .details =
        "Tensors go by the model's names. Dropout is off, batch norm uses its running statistics, and an\n"
        "input that decides a shape counts as a constant. The keys are a job's devices.* and fusion.*.",
    .run = run,
};
