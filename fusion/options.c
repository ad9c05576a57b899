#include "fusion/options.h"

#include "graph/ops.h"

#include <string.h>

bool sw_op_names_hold(const sw_op_names *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], name))
            return true;
    return false;
}

bool sw_op_is_chosen(const sw_op_choice *choice, const sw_op *op) {
    if (choice->only.count)
        return sw_op_names_hold(&choice->only, op->name);
    return !sw_op_names_hold(&choice->disable, op->name);
}

static sw_switch switch_of(sw_pass_code code, const sw_fusion_options *options) {
    if (options->disable_pass & SW_PASS_BIT(code))
        return SW_FORCED_OFF;
    if (options->enable_pass & SW_PASS_BIT(code))
        return SW_FORCED_ON;
    if (code == SW_PASS_STITCH_FUSION)
        return options->enable_stitch_fusion;
    return code == SW_PASS_PARALLEL_FUSION ? options->enable_parallel_fusion : SW_BY_LEVEL;
}

sw_pass_verdict sw_pass_verdict_of(sw_pass_code code, const sw_target *target,
                                   const sw_fusion_options *options) {
    sw_pass_info pass = sw_pass_info_of(code);
    sw_switch forced = switch_of(code, options);
    if (forced == SW_FORCED_OFF)
        return SW_PASS_DISABLED;
    if (pass.gpu_only && target->kind != SW_TARGET_GPU)
        return SW_PASS_NEEDS_GPU;
    if (pass.cpu_only && target->kind != SW_TARGET_CPU)
        return SW_PASS_NEEDS_CPU;
    return sw_switch_is_on(forced, options->opt_level >= pass.level) ? SW_PASS_RUNS : SW_PASS_ABOVE_LEVEL;
}
