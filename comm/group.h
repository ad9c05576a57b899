// Groups of ranks and their collectives. A collective is called by every rank of the group, in the same
// order, with equal counts, from the thread that called sw_comm_start. In a group of one it sends nothing.
#pragma once

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct sw_group sw_group;

// Collective, once a process. One that no launcher started is a world of one and never touches MPI.
SW_NODISCARD sw_status sw_comm_start(sw_group **world);

// Collective. Sleeps until every rank has come, and frees `world`. Destroy all other groups first, and
// print first too: a launcher kills the other ranks once one has exited with a failure.
void sw_comm_stop(sw_group *world);

// For a failure that other ranks cannot be told of, since they may be waiting for this one. Prints
// "swingle: MESSAGE" to standard error and ends the whole job with the failure's code. Of ranks that
// abort at about the same time, one prints. `group` is any group of the job.
_Noreturn void sw_comm_abort(const sw_group *group, sw_status failure);

// Whether mpirun or srun started this process.
bool sw_comm_was_launched(const sw_group *group);

// Whether MPI says that it takes pointers into an NVIDIA GPU's memory.
bool sw_comm_is_cuda_aware(const sw_group *group);

int sw_group_rank(const sw_group *group);
int sw_group_size(const sw_group *group);
const char *sw_group_host(const sw_group *group); // this rank's host name

// Collective. Ranks that name the same `part` form a group, in their present order. A rank that names a
// negative one joins none and gets NULL.
SW_NODISCARD sw_status sw_group_split(const sw_group *group, int part, sw_group **subgroup);
// Collective. The ranks of `group` that share this rank's memory.
SW_NODISCARD sw_status sw_group_split_by_node(const sw_group *group, sw_group **node);
// Collective.
void sw_group_destroy(sw_group *group);

// Longer messages travel in pieces of this many bytes, from 8 to 1 GiB, which is the default. Equal on
// all ranks. Groups and reducers made afterwards inherit it.
void sw_group_set_piece_bytes(sw_group *group, size_t bytes);

// Collective. Takes `status`, and returns on every rank the failure of the lowest rank that has one, for
// rank 0 to print. Unless all ranks have that very message, it names the rank and its host. A rank that
// comes early sleeps, so this is also where idle ranks wait for the end of a job.
SW_NODISCARD sw_status sw_agree(const sw_group *group, sw_status status);
// Collective, and sleeps likewise. Takes `status`. Rank 0 judges for all, so its failure is every rank's and
// names no host.
SW_NODISCARD sw_status sw_share_verdict(const sw_group *group, sw_status status);

// Collective.
SW_NODISCARD sw_status sw_group_broadcast(const sw_group *group, int root, void *data, size_t bytes);
// Collective. `records` receives each rank's record of `bytes`, in rank order.
SW_NODISCARD sw_status sw_all_gather(const sw_group *group, const void *record, size_t bytes, void *records);

// Collective and in place. Every rank gets the same bits.
SW_NODISCARD sw_status sw_all_sum_f32(const sw_group *group, float *values, size_t count);
SW_NODISCARD sw_status sw_all_sum_f64(const sw_group *group, double *values, size_t count);
SW_NODISCARD sw_status sw_all_sum_i64(const sw_group *group, int64_t *values, size_t count);
SW_NODISCARD sw_status sw_all_max_f64(const sw_group *group, double *values, size_t count); // no NaNs
SW_NODISCARD sw_status sw_all_max_i64(const sw_group *group, int64_t *values, size_t count);
