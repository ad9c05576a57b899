#include "train/advice.h"

#include <math.h>

static void explain_idle_ranks(sw_arena *arena, sw_setup *setup) {
    const sw_plan *plan = &setup->plan;
    const char *mixing = setup->assignment.mixing;
    int idle = plan->ranks - plan->workers;
    if (idle && mixing && plan->workers == 1)
        setup->reason = sw_arena_format(arena, "%s; rank %d trains alone and the others stay idle", mixing,
                                        sw_first_rank_of(plan, ~(sw_stages)0));
    else if (idle && mixing)
        setup->reason =
            sw_arena_format(arena, "%s; each stage has one rank, and the others stay idle", mixing);
    else if (idle && !setup->assignment.replay && !setup->assignment.pins.stages)
        setup->reason = sw_arena_format(arena,
                                        "%d of the %d ranks %s idle, since the job is faster so; swingle "
                                        "plan shows the figures, and parallel.strategy=data uses every rank",
                                        idle, plan->ranks, idle == 1 ? "stays" : "stay");
    sw_add_notice(arena, setup, setup->reason);
}

static void check_precision(sw_arena *arena, sw_setup *setup) {
    const sw_job *job = setup->task.job;
    int workers = setup->plan.workers, lacking = 0, gpus = 0;
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        lacking += !sw_is_idle(&setup->plan, rank) && !setup->cluster.ranks[rank].device.target.has_bf16;
        gpus += !sw_is_idle(&setup->plan, rank) && sw_has_gpu(&setup->cluster.ranks[rank]);
    }
    const char *who = workers == 1
                          ? "this processor"
                          : sw_arena_format(arena, "the processor of %d of the %d ranks", lacking, workers);
    if (job->train.precision == SW_PRECISION_BF16 && lacking)
        sw_add_notice(
            arena, setup,
            sw_arena_format(arena,
                            "%s has no bf16 arithmetic, so train.precision=bf16 will be no faster than fp32: "
                            "products round their operands to bf16 and multiply in fp32",
                            who));
    if (job->train.tf32 && (!gpus || job->train.precision == SW_PRECISION_BF16))
        sw_add_notice(arena, setup, "train.tf32 has no effect: it is for fp32 products on a GPU");
}

static void check_fusion_flags(sw_arena *arena, sw_purpose purpose, sw_setup *setup) {
    const sw_job *job = setup->task.job;
    int first = sw_first_rank_of(&setup->plan, ~(sw_stages)0);
    sw_job_notices notices = sw_job_fusion_notices(arena, job, &setup->cluster.ranks[first].device.target);
    for (int i = 0; i < notices.count; i++)
        sw_add_notice(arena, setup, notices.items[i]);
    if (job->fusion.dump_as_text && purpose != SW_TO_RUN)
        sw_add_notice(arena, setup,
                      "fusion.dump_as_text writes into a run's folder, which only swingle train makes");
    else if (job->fusion.dump_as_text && first != 0)
        sw_add_notice(
            arena, setup,
            "fusion.dump_as_text writes rank 0's graphs, and that rank is idle; set parallel.strategy=data");
}

// A file that was saved already scaled is as likely as a forgotten key, so this is no error.
static void check_scaled_alike(sw_arena *arena, sw_setup *setup, const sw_job_source *trained,
                               const sw_job_source *evaluated) {
    if (trained && evaluated->file && trained->scale != trained->divide &&
        evaluated->scale == evaluated->divide)
        sw_add_notice(arena, setup,
                      sw_arena_format(arena,
                                      "%s is read as it is, though the training data is multiplied by %g; "
                                      "repeat its scale or divide there unless the file is scaled already",
                                      evaluated->where, trained->scale / trained->divide));
}

static void check_evaluation(sw_arena *arena, sw_setup *setup) {
    const sw_job_data *data = &setup->task.job->data;
    for (int i = 0; i < data->eval.inputs.count; i++)
        check_scaled_alike(arena, setup, sw_job_find_source(&data->inputs, data->eval.inputs.items[i].name),
                           &data->eval.inputs.items[i]);
    check_scaled_alike(arena, setup, &data->target, &data->eval.target);
}

void sw_advise(sw_arena *arena, sw_purpose purpose, sw_setup *setup) {
    if (setup->task.notice)
        sw_add_notice(arena, setup, setup->task.notice);
    check_evaluation(arena, setup);
    explain_idle_ranks(arena, setup);
    check_precision(arena, setup);
    check_fusion_flags(arena, purpose, setup);
}

static sw_status check_pinned_budgets(const sw_setup *setup, const sw_budget_outcome *outcomes) {
    const size_t *pinned = setup->assignment.pins.budgets;
    for (int rank = 0; pinned && rank < setup->plan.ranks; rank++)
        if (pinned[rank] && outcomes[rank].enough_bytes > pinned[rank])
            return sw_job_error(setup->task.job, "parallel.budgets",
                                "rank %d cannot meet its budget; the smallest that it can is %zu bytes; "
                                "raise it, or raise parallel.micro_batches",
                                rank, outcomes[rank].enough_bytes);
    return SW_OK;
}

// The share is rounded up far enough to be met.
sw_status sw_check_budgets(const sw_setup *setup, const sw_budget_outcome *outcomes) {
    bool missed = false;
    double bytes = 0, share = 0;
    for (const sw_budget_outcome *own = outcomes; own < outcomes + setup->plan.ranks; own++) {
        missed |= own->missed;
        bytes = fmax(bytes, (double)own->enough_bytes);
        share = fmax(
            share, own->unlimited_bytes ? (double)(own->enough_bytes + 1) / (double)own->unlimited_bytes : 0);
    }
    if (!missed)
        return check_pinned_budgets(setup, outcomes);
    return sw_job_error(
        setup->task.job, "recompute.budget",
        "this budget cannot be met; the smallest that can%s is %.0f bytes or %g%%; raise it, or raise "
        "parallel.micro_batches",
        setup->plan.workers > 1 ? " on every rank" : "", bytes, fmin(100, (floor(1000 * share) + 1) / 10));
}
