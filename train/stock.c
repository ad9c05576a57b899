#include "train/stock.h"

#include "train/described.h"

static sw_status stock_part(const sw_part_plan *part, sw_device *device, sw_device *host) {
    for (int i = 0; i < part->programs.count; i++)
        SW_TRY(sw_stock_kernels(sw_runs_on_host(part, i) ? host : device,
                                part->programs.items[i].compiled.program));
    const sw_layout *layout = part->layout;
    for (const sw_segment *segment = layout->segments.items;
         segment < layout->segments.items + layout->segments.count; segment++)
        if (device->target.kind == SW_TARGET_GPU && !part->on_host && segment->ranks > 1)
            SW_TRY(sw_stock_courier(device,
                                    layout->buckets.items[segment->first_bucket].count / segment->ranks));
    return SW_OK;
}

static void add_counts(const sw_device *device, sw_kernel_counts *counts) {
    counts->compiled += device->compiled_kernels;
    counts->found += device->found_kernels;
    counts->tuned += device->tuned_kernels;
}

// `host` is as in sw_replica.
static sw_status stock_rank(const sw_rank_plan *own, const sw_worker *worker, const sw_worker *host,
                            sw_kernel_counts *counts) {
    for (int i = 0; i < own->part_count; i++)
        SW_TRY(stock_part(&own->parts[i], worker->device, host ? host->device : NULL));
    add_counts(worker->device, counts);
    if (host && host != worker)
        add_counts(host->device, counts);
    return SW_OK;
}

sw_status sw_stock_for_ranks(sw_arena *arena, const sw_group *world, const sw_job *job, sw_setup *setup,
                             sw_kernel_counts *counts) {
    *counts = (sw_kernel_counts){0};
    SW_TRY(sw_set_up(arena, world, job, SW_AHEAD_OF_TIME, setup));
    SW_TRY(
        sw_agree(world, setup->worker ? stock_rank(&setup->own, setup->worker, setup->host, counts) : SW_OK));
    int64_t sums[] = {counts->compiled, counts->found, counts->tuned};
    SW_TRY(sw_agree(world, sw_all_sum_i64(world, sums, SW_COUNT(sums))));
    *counts = (sw_kernel_counts){sums[0], sums[1], sums[2]};
    return SW_OK;
}

// Every rank is planned for itself, since a kernel may depend on where its samples start.
static sw_status stock_member(sw_arena *scratch, const sw_setup *setup, int rank, sw_kernel_counts *counts) {
    const sw_member *member = &setup->cluster.ranks[rank];
    sw_job job = *setup->task.job;
    job.capability = member->device.target.capability;
    job.devices.isa = (int)member->host.target.isa;
    sw_survey *survey = SW_NEW(scratch, sw_survey, 1);
    survey->cores.threads = member->host.target.threads;
    survey->gpu = -1;
    sw_worker *worker = NULL, *host = NULL;
    SW_TRY(sw_worker_create_ahead(scratch, &job, survey, &worker));
    if (sw_needs_host(&setup->plan.placement, rank) && sw_has_gpu(member))
        SW_TRY(sw_worker_create_host(scratch, &job, survey, true, &host));
    sw_rank_plan own;
    SW_TRY(sw_plan_rank(scratch, &setup->task, &setup->plan, rank, &worker->options,
                        &(host ? host : worker)->options, &own));
    return stock_rank(&own, worker, host, counts);
}

sw_status sw_stock_for_cluster(sw_arena *arena, const char *path, const sw_job *job, sw_setup *setup,
                               sw_kernel_counts *counts) {
    const sw_rank_plan *const *ranks = NULL;
    *counts = (sw_kernel_counts){0};
    SW_TRY(sw_set_up_described(arena, job, path, 0, setup, &ranks));
    for (int rank = 0; rank < setup->plan.ranks; rank++) {
        sw_arena *scratch = sw_arena_create();
        sw_status status =
            sw_is_idle(&setup->plan, rank) ? SW_OK : stock_member(scratch, setup, rank, counts);
        sw_arena_destroy(scratch);
        SW_TRY(status);
    }
    return SW_OK;
}
