#include "train/described.h"

#include "train/advice.h"
#include "train/cluster.h"

static bool have_equal_work(const sw_setup *setup, int a, int b) {
    const sw_rank_choice *first = &setup->plan.placement.ranks[a], *second = &setup->plan.placement.ranks[b];
    const sw_step *steps = setup->plan.deals.items[0].steps;
    bool equal = setup->cluster.ranks[a].kind == setup->cluster.ranks[b].kind &&
                 first->stage == second->stage && first->budget_bytes == second->budget_bytes &&
                 first->host_update == second->host_update && steps[a].pieces.count == steps[b].pieces.count;
    for (int i = 0; equal && i < steps[a].pieces.count; i++)
        equal = steps[a].pieces.items[i].share.count == steps[b].pieces.items[i].share.count;
    return equal;
}

static sw_status plan_one_rank(sw_arena *arena, const sw_setup *setup, int rank, sw_rank_plan *own) {
    const sw_member *member = &setup->cluster.ranks[rank];
    sw_compile_options device = sw_compile_options_for(setup->task.job, &member->device.target);
    sw_compile_options host = sw_compile_options_for(setup->task.job, &member->host.target);
    return sw_is_idle(&setup->plan, rank)
               ? SW_OK
               : sw_plan_rank(arena, &setup->task, &setup->plan, rank, &device, &host, own);
}

static sw_status plan_ranks(sw_arena *arena, const sw_setup *setup, const sw_rank_plan **ranks) {
    sw_ints planned = {0};
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        int i = 0;
        while (i < planned.count && !have_equal_work(setup, planned.items[i], rank))
            i++;
        if (i == planned.count) {
            sw_rank_plan *own = SW_NEW(arena, sw_rank_plan, 1);
            SW_TRY(plan_one_rank(arena, setup, rank, own));
            ranks[rank] = own;
            SW_PUSH(arena, &planned, rank);
        }
        ranks[rank] = ranks[planned.items[i]];
    }
    return SW_OK;
}

static sw_status settle(sw_arena *arena, sw_setup *setup, const sw_rank_plan **ranks) {
    sw_chooser *chooser = &setup->chooser;
    sw_demand *demands = SW_NEW(arena, sw_demand, setup->cluster.rank_count);
    for (bool fits = false, chosen = sw_choose_evident(chooser); !fits; chosen = false) {
        SW_TRY(chosen ? SW_OK : sw_choose_by_search(chooser));
        SW_TRY(sw_plan_job(arena, &setup->task, &chooser->candidates.items[0].placement, &setup->plan));
        SW_TRY(plan_ranks(arena, setup, ranks));
        for (int rank = 0; rank < setup->plan.ranks; rank++)
            demands[rank] = sw_demand_of(ranks[rank]);
        SW_TRY(sw_check_fit(chooser, demands, &fits));
    }
    return SW_OK;
}

static sw_status forecast(sw_arena *arena, sw_setup *setup, const sw_rank_plan *const *ranks) {
    const double **times = SW_NEW(arena, const double *, setup->plan.ranks);
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        const sw_member *member = &setup->cluster.ranks[rank];
        if (sw_is_idle(&setup->plan, rank))
            continue;
        if (ranks[rank]->rank == rank) {
            sw_prices prices = sw_price_actions(arena, ranks[rank], member);
            times[rank] = sw_list_times(arena, ranks[rank], member, &prices);
        }
        times[rank] = times[ranks[rank]->rank];
    }
    return sw_forecast_step(arena, &setup->plan, &setup->cluster, times, &setup->forecast);
}

// Nodes and kinds are numbered as they first appear.
static void keep_first_ranks(sw_cluster *cluster, int count) {
    cluster->rank_count = (int)sw_min(count, cluster->rank_count);
    cluster->node_count = cluster->ranks[cluster->rank_count - 1].node + 1;
    cluster->kind_count = 0;
    for (int rank = 0; rank < cluster->rank_count; rank++)
        cluster->kind_count = (int)sw_max(cluster->kind_count, cluster->ranks[rank].kind + 1);
}

sw_status sw_set_up_described(sw_arena *arena, const sw_job *job, const char *path, int first_ranks,
                              sw_setup *setup, const sw_rank_plan *const **result) {
    *setup = (sw_setup){.chooser = {arena, &setup->assignment, .cluster = &setup->cluster}};
    const char *notice = NULL;
    SW_TRY(sw_read_cluster(arena, path, job, &setup->cluster, &notice));
    sw_add_notice(arena, setup, notice);
    if (first_ranks)
        keep_first_ranks(&setup->cluster, first_ranks);
    int count = setup->cluster.rank_count;
    SW_TRY(sw_task_open(arena, job, &setup->task));
    SW_TRY(sw_read_assignment(arena, &setup->task, count, &setup->assignment));
    const sw_rank_plan **ranks = SW_NEW(arena, const sw_rank_plan *, count);
    *result = ranks;
    SW_TRY(settle(arena, setup, ranks));
    SW_TRY(forecast(arena, setup, ranks));
    sw_advise(arena, SW_AHEAD_OF_TIME, setup);
    sw_budget_outcome *outcomes = SW_NEW(arena, sw_budget_outcome, count);
    for (int rank = 0; rank < count; rank++)
        outcomes[rank] = ranks[rank]->budget;
    return sw_check_budgets(setup, outcomes);
}
