#include "train/survey.h"

#include "base/numbers.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static sw_gpu_wish wish_of(const sw_job *job, bool idle) {
    if (idle || job->capability || !(job->devices.use & SW_USE_CUDA))
        return SW_NO_GPU;
    return job->devices.use & SW_USE_CPU ? SW_GPU_IF_FREE : SW_GPU_ALWAYS;
}

static sw_status look_around(const sw_job *job, sw_gpu_wish wish, sw_survey *survey) {
    SW_TRY(sw_topology_discover(&survey->topology));
    if (wish != SW_NO_GPU)
        sw_find_cuda_gpus(&survey->usable);
    if (wish != SW_GPU_ALWAYS || survey->usable.count)
        return SW_OK;
    return sw_job_error(
        job, "devices.use",
        "this node has no usable GPU: %s; mend that, or set devices.use=[cpu,cuda] to train on its CPU",
        survey->usable.obstacle);
}

// A node that plainly has no GPU, or whose user hides them all, needs no warning.
static const char *idle_gpu_warning(sw_arena *arena, const sw_survey *survey) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!survey->usable.obstacle[0] || (visible && !visible[0]) ||
        (!survey->usable.has_driver && !survey->topology.gpu_count))
        return NULL;
    return sw_arena_format(arena, "using the CPU, since this node has no usable GPU: %s",
                           survey->usable.obstacle);
}

// Collective over the node.
static sw_status share_node(sw_arena *scratch, const sw_group *node, const sw_core_request *cores,
                            sw_gpu_wish wish, sw_survey *survey, const char **warning) {
    int count = sw_group_size(node), own = sw_group_rank(node), *positions = SW_NEW(scratch, int, count);
    sw_core_request *requests = SW_NEW(scratch, sw_core_request, count);
    sw_gpu_request *wishes = SW_NEW(scratch, sw_gpu_request, count);
    sw_core_share *shares = SW_NEW(scratch, sw_core_share, count);
    wishes[own] = (sw_gpu_request){wish, survey->usable};
    SW_TRY(sw_all_gather(node, cores, sizeof *cores, requests));
    SW_TRY(sw_all_gather(node, &wishes[own], sizeof *wishes, wishes));
    sw_share_gpus(wishes, requests, count, positions);
    sw_share_cores(requests, count, shares);
    survey->cores = shares[own];
    survey->gpu = positions[own];
    *warning = idle_gpu_warning(scratch, survey);
    *warning = *warning ? *warning : sw_confinement_warning(scratch, requests, count);
    return SW_OK;
}

// The threads are the caller's own, which stay where it has put them, and are by default no more than it
// uses.
static void defer_to_caller(const sw_job *job, sw_core_share *cores) {
    cores->cpu_count = 0;
    cores->pinned = false;
    if (!job->devices.threads)
        cores->threads = (int)sw_min(cores->threads, omp_get_max_threads());
}

// Ranks agree on it as they do on a failure.
const char *sw_first_warning(sw_arena *arena, const sw_group *world, const char *warning) {
    sw_status first = sw_agree(world, warning ? sw_error(SW_FAILED, "%s", warning) : SW_OK);
    const char *text = first ? sw_arena_string(arena, sw_status_message(first)) : NULL;
    sw_status_free(first);
    return text;
}

sw_status sw_survey_node(sw_arena *arena, const sw_group *world, const sw_job *job, bool idle,
                         sw_survey *survey, const char **warning) {
    (void)snprintf(survey->host, sizeof survey->host, "%s", sw_group_host(world));
    SW_TRY(sw_agree(world, look_around(job, wish_of(job, idle), survey)));
    sw_group *node = NULL;
    SW_TRY(sw_agree(world, sw_group_split_by_node(world, &node)));
    sw_arena *scratch = sw_arena_create();
    sw_core_request request = {survey->topology, job->devices.threads, idle};
    const char *own_warning = NULL;
    sw_status status =
        sw_agree(world, share_node(scratch, node, &request, wish_of(job, idle), survey, &own_warning));
    if (job->in_session)
        defer_to_caller(job, &survey->cores);
    *warning = sw_first_warning(arena, world, own_warning);
    sw_arena_destroy(scratch);
    sw_group_destroy(node);
    return status;
}
