#include "cli/launcher.h"

#include "base/numbers.h"
#include "base/text.h"
#include "devices/cuda/gpus.h"
#include "formats/file.h"
#include "train/cluster_file.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// In the order of their ranks.
typedef SW_VEC(sw_host) hosts;

typedef struct {
    const char *swingle, *mpirun;
} programs;

// The bundle runs on its own loader in lib/, and is started through its scripts.
static sw_status find_programs(sw_arena *arena, programs *found) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return sw_error(SW_FAILED, "cannot find this program's file: %s", strerror(errno));
    *found = (programs){sw_arena_string(arena, self), "mpirun"};
    free(self);
    if (strstr(strrchr(found->swingle, '/'), "/ld-linux")) {
        const char *root = sw_path_directory(arena, sw_path_directory(arena, found->swingle));
        *found =
            (programs){sw_path_join(arena, root, "bin/swingle"), sw_path_join(arena, root, "bin/mpirun")};
    }
    return SW_OK;
}

static sw_status hosts_of_file(sw_arena *arena, const char *path, const sw_job *job, hosts *nodes) {
    sw_cluster_file file;
    sw_cluster cluster;
    const char *notice = NULL; // of rates, which training measures for itself
    SW_TRY(sw_cluster_file_read(arena, path, &file));
    SW_TRY(sw_cluster_of_file(arena, &file, job, &cluster, &nodes->items, &notice));
    nodes->count = nodes->capacity = cluster.node_count;
    return SW_OK;
}

static sw_status hosts_like_this_machine(sw_arena *arena, const sw_job *job, int count, hosts *nodes) {
    sw_cuda_gpus *gpus = SW_NEW(arena, sw_cuda_gpus, 1);
    if (job->devices.use & SW_USE_CUDA)
        sw_find_cuda_gpus(gpus);
    if (!gpus->count && !(job->devices.use & SW_USE_CPU))
        return sw_job_error(job, "devices.use",
                            "this machine has no usable GPU: %s; describe the nodes that have with --cluster",
                            gpus->obstacle);
    for (int i = 0; i < count; i++)
        SW_PUSH(arena, nodes,
                (sw_host){.host = sw_in_slurm() ? NULL : "localhost", .ranks = (int)sw_max(1, gpus->count)});
    return SW_OK;
}

static void fill_nodes(sw_arena *arena, sw_launch_site site, hosts *nodes) {
    for (int left = site.ranks; left > 0; left -= site.per_node)
        SW_PUSH(
            arena, nodes,
            (sw_host){.host = sw_in_slurm() ? NULL : "localhost", .ranks = (int)sw_min(left, site.per_node)});
}

static int count_ranks(hosts nodes) {
    int ranks = 0;
    for (int i = 0; i < nodes.count; i++)
        ranks += nodes.items[i].ranks;
    return ranks;
}

static bool holds(const sw_names *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], name))
            return true;
    return false;
}

// "a,a,b"
static const char *host_of_each_rank(sw_arena *arena, hosts nodes) {
    sw_text list = sw_text_in(arena);
    for (int i = 0; i < nodes.count; i++)
        for (int rank = 0; rank < nodes.items[i].ranks; rank++)
            sw_text_add(&list, "%s%s", list.length ? "," : "", nodes.items[i].host);
    return list.chars;
}

// Neighbouring entries may describe parts of one host.
static sw_status check_names(sw_arena *arena, hosts nodes) {
    sw_names seen = {0};
    for (const sw_host *node = nodes.items; node < nodes.items + nodes.count; node++) {
        if (!node->host)
            return sw_tree_error(node->node, "these nodes have no names, which launch needs outside a Slurm "
                                             "allocation; add them, as in hosts: [a01, a02]");
        if (holds(&seen, node->host) && strcmp(node[-1].host, node->host) != 0)
            return sw_tree_error(node->node, "host '%s' is named twice; describe it in one entry",
                                 node->host);
        SW_PUSH(arena, &seen, node->host);
    }
    return SW_OK;
}

// Each mention of a host is a slot, whatever its cores. Only the sequential mapper keeps the list's order:
// the others put mpirun's own host first.
static sw_status start_with_mpirun(sw_arena *arena, const char *mpirun, hosts nodes, sw_names *words) {
    SW_TRY(check_names(arena, nodes));
    const char *ranks = sw_arena_format(arena, "%d", count_ranks(nodes));
    const char *start[] = {mpirun,     "-n",  ranks,       "--host", host_of_each_rank(arena, nodes),
                           "--map-by", "seq", "--bind-to", "none"};
    for (int i = 0; i < SW_COUNT(start); i++)
        SW_PUSH(arena, words, start[i]);
    return SW_OK;
}

// Nodes with no name take, in order, those of the allocation that the file does not name.
static sw_status name_nodes(sw_arena *arena, const sw_names *allocation, hosts nodes) {
    sw_names named = {0};
    for (const sw_host *node = nodes.items; node < nodes.items + nodes.count; node++) {
        if (node->host && allocation->count && !holds(allocation, node->host))
            return sw_tree_error(
                node->node, "host '%s' is not in this Slurm allocation; use its names, or count", node->host);
        if (node->host)
            SW_PUSH(arena, &named, node->host);
    }
    for (int i = 0, next = 0; i < nodes.count; i++) {
        if (nodes.items[i].host)
            continue;
        while (next < allocation->count && holds(&named, allocation->items[next]))
            next++;
        if (next == allocation->count)
            return sw_tree_error(
                nodes.items[i].node,
                "SLURM_JOB_NODELIST has no host left for these nodes; name them under hosts");
        nodes.items[i].host = allocation->items[next++];
    }
    return SW_OK;
}

static bool are_alike_and_unnamed(hosts nodes) {
    for (int i = 0; i < nodes.count; i++)
        if (nodes.items[i].host || nodes.items[i].ranks != nodes.items[0].ranks)
            return false;
    return true;
}

// The arbitrary distribution takes a host for each task.
static sw_status place_tasks(sw_arena *arena, const sw_names *allocation, hosts nodes, sw_names *words) {
    if (are_alike_and_unnamed(nodes)) {
        SW_PUSH(arena, words, sw_arena_format(arena, "--nodes=%d", nodes.count));
        SW_PUSH(arena, words, sw_arena_format(arena, "--ntasks-per-node=%d", nodes.items[0].ranks));
        SW_PUSH(arena, words, "--distribution=block");
        return SW_OK;
    }
    SW_TRY(name_nodes(arena, allocation, nodes));
    SW_PUSH(arena, words, sw_arena_format(arena, "--nodelist=%s", host_of_each_rank(arena, nodes)));
    SW_PUSH(arena, words, "--distribution=arbitrary");
    return SW_OK;
}

static sw_status start_with_srun(sw_arena *arena, const sw_names *allocation, hosts nodes, sw_names *words) {
    assert(nodes.count > 0);
    int allocated = sw_slurm_node_count(allocation);
    if (allocated > 0 && nodes.count > allocated)
        return sw_tree_error(
            nodes.items[allocated].node,
            "the cluster has %d nodes, but this Slurm allocation only %d; ask for --nodes=%d", nodes.count,
            allocated, nodes.count);
    SW_PUSH(arena, words, "srun");
    SW_PUSH(arena, words, sw_arena_format(arena, "--ntasks=%d", count_ranks(nodes)));
    SW_TRY(place_tasks(arena, allocation, nodes, words));
    SW_PUSH(arena, words, "--cpu-bind=none");
    SW_PUSH(arena, words, "--kill-on-bad-exit=1");
    if (!getenv("SLURM_MPI_TYPE"))
        SW_PUSH(arena, words, "--mpi=pmix");
    return SW_OK;
}

static sw_status read_allocation(sw_arena *arena, sw_names *allocation, int *nodes) {
    if (sw_in_slurm())
        SW_TRY(sw_slurm_hosts(arena, allocation));
    *nodes = sw_in_slurm() ? (int)sw_max(1, sw_slurm_node_count(allocation)) : 1;
    return SW_OK;
}

sw_status sw_count_nodes_here(sw_arena *arena, int *nodes) {
    return read_allocation(arena, &(sw_names){0}, nodes);
}

sw_status sw_launch_line(sw_arena *arena, sw_launch_site site, const sw_job *job,
                         const char *const *overrides, int override_count, sw_names *words) {
    sw_names allocation = {0};
    hosts nodes = {0};
    programs found = {0};
    int alike = 0;
    SW_TRY(find_programs(arena, &found));
    SW_TRY(read_allocation(arena, &allocation, &alike));
    if (site.ranks)
        fill_nodes(arena, site, &nodes);
    else
        SW_TRY(site.cluster ? hosts_of_file(arena, site.cluster, job, &nodes)
                            : hosts_like_this_machine(arena, job, alike, &nodes));
    SW_TRY(sw_in_slurm() ? start_with_srun(arena, &allocation, nodes, words)
                         : start_with_mpirun(arena, found.mpirun, nodes, words));
    SW_PUSH(arena, words, found.swingle);
    SW_PUSH(arena, words, "train");
    // To both launchers a lone colon starts another program.
    SW_PUSH(arena, words, strcmp(job->file, ":") ? job->file : "./:");
    for (int i = 0; i < override_count; i++)
        SW_PUSH(arena, words, overrides[i]);
    return SW_OK;
}

// Signals that are ignored would stay so in the launcher.
sw_status sw_become(sw_arena *arena, sw_names words) {
    SW_PUSH(arena, &words, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    execvp(words.items[0], (char *const *)words.items);
    return sw_error(SW_FAILED, "cannot run %s: %s; put it on PATH, or train alone with `swingle train`",
                    words.items[0], strerror(errno));
}
