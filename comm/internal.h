// What the files of this folder share. No other folder includes it.
#pragma once

#include "comm/group.h"

#include <limits.h>
#include <mpi.h>
#include <stdatomic.h>

struct sw_group {
    MPI_Comm comm;    // MPI_COMM_NULL in a lone process
    MPI_Comm notices; // all ranks of the job, for those that abort; the world owns it
    int rank, size;
    size_t piece_bytes;
    char host[HOST_NAME_MAX + 1];
};

// Counts the way into each call of SW_MPI and the way out, for comm/watch.c, which only watches one thread.
extern atomic_ulong sw_mpi_crossings;

static inline void sw_mpi_cross(void) {
    atomic_fetch_add_explicit(&sw_mpi_crossings, 1, memory_order_relaxed);
}

SW_NODISCARD sw_status sw_mpi_leave(int result, const char *function);
#define SW_MPI(function, ...) (sw_mpi_cross(), sw_mpi_leave(function(__VA_ARGS__), #function))

// Collective. Returns once every rank has come, and sleeps through most of a long wait.
SW_NODISCARD sw_status sw_sleeping_barrier(const sw_group *group);

void sw_sleep(double seconds);
// Between two tests of a wait that began at `start`, by sw_now.
void sw_nap_since(double start);
