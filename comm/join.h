// Groups in a program that runs MPI itself.
#pragma once

#include "comm/group.h"

#include <mpi.h>

// Between MPI_Init and MPI_Finalize.
bool sw_mpi_is_running(void);

// MPI_COMM_NULL unless MPI is running.
MPI_Comm sw_comm_from_fortran(int handle);

// Collective over `comm`, which it duplicates and leaves as it is. Messages name ranks by their number there.
// sw_group_destroy ends the group, after all that were split from it. None of them may abort.
SW_NODISCARD sw_status sw_group_join(MPI_Comm comm, sw_group **group);
