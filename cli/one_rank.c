#include "cli/one_rank.h"

#include "cli/process.h"

sw_status sw_survey_for_one_rank(sw_arena *arena, const sw_group *world, const sw_job *job,
                                 sw_survey **survey) {
    bool idle = sw_group_rank(world) != 0;
    const char *warning = NULL;
    *survey = SW_NEW(arena, sw_survey, 1);
    SW_TRY(sw_survey_node(arena, world, job, idle, *survey, &warning));
    if (warning && !idle)
        sw_print_message("note: ", warning);
    sw_job_notices notices = sw_job_fusion_notices(
        arena, job, &(sw_target){.kind = (*survey)->gpu >= 0 ? SW_TARGET_GPU : SW_TARGET_CPU});
    for (int i = 0; i < notices.count && !idle; i++)
        sw_print_message("note: ", notices.items[i]);
    return SW_OK;
}
