// Starting and stopping MPI, and making groups.
#include "base/clock.h"
#include "base/numbers.h"
#include "comm/internal.h"
#include "comm/join.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// MPI counts are ints, and its transports are not all safe near 2^31 bytes.
enum { LARGEST_PIECE_BYTES = 1 << 30 };

atomic_ulong sw_mpi_crossings;

sw_status sw_mpi_leave(int result, const char *function) {
    sw_mpi_cross();
    if (result == MPI_SUCCESS)
        return SW_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(result, reason, &length);
    return sw_error(SW_FAILED, "%s failed: %s", function, reason);
}

void sw_sleep(double seconds) {
    struct timespec time = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
    while (nanosleep(&time, &time) != 0 && errno == EINTR)
        continue;
}

// MPI's own waits spin. Naps that are a small share of the wait so far delay its end by no more than that.
void sw_nap_since(double start) {
    const double spin_seconds = 2e-3, nap_share = 1.0 / 64, longest_nap = 0.01;
    double waited = sw_now() - start;
    if (waited > spin_seconds)
        sw_sleep(fmin(nap_share * waited, longest_nap));
}

sw_status sw_sleeping_barrier(const sw_group *group) {
    if (group->size == 1)
        return SW_OK;
    MPI_Request request = MPI_REQUEST_NULL;
    SW_TRY(SW_MPI(MPI_Ibarrier, group->comm, &request));
    double start = sw_now();
    for (int done = false; !done;) {
        sw_nap_since(start);
        SW_TRY(SW_MPI(MPI_Test, &request, &done, MPI_STATUS_IGNORE));
    }
    return SW_OK;
}

// A batch script has Slurm's other variables too, but only srun starts a step with tasks of its own.
static bool was_launched(void) {
    static const char *const signs[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK",
                                        "SLURM_STEP_NUM_TASKS"};
    for (int i = 0; i < SW_COUNT(signs); i++)
        if (getenv(signs[i]))
            return true;
    return false;
}

// A group like `model` that owns `comm`.
static sw_status wrap(const sw_group *model, MPI_Comm comm, sw_group **group) {
    *group = malloc(sizeof **group);
    if (!*group)
        return sw_error(SW_FAILED, "out of memory");
    **group = *model;
    (*group)->comm = comm;
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_rank(comm, &(*group)->rank);
        MPI_Comm_size(comm, &(*group)->size);
    }
    return SW_OK;
}

// Without a process manager, some MPIs make each of srun's tasks a world of one, and all would write the
// same files.
static sw_status check_world_size(void) {
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size == 1 && tasks && strtol(tasks, NULL, 10) > 1 && !getenv("OMPI_COMM_WORLD_SIZE"))
        return sw_error(SW_INVALID,
                        "srun started %s tasks, but MPI sees only 1; use srun --mpi=pmix, or mpirun", tasks);
    return SW_OK;
}

static sw_status start_mpi(sw_group *world) {
    int threading = MPI_THREAD_SINGLE;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS)
        return sw_error(SW_FAILED,
                        "MPI did not start; use the launcher of the MPI that Swingle was built with");
    if (threading < MPI_THREAD_FUNNELED)
        return sw_error(SW_FAILED, "this MPI allows no threads; use one that offers MPI_THREAD_FUNNELED");
    SW_TRY(check_world_size());
    SW_TRY(SW_MPI(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    SW_TRY(SW_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &world->comm));
    return SW_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &world->notices);
}

static sw_status describe_lone_process(sw_group *group) {
    *group = (sw_group){
        .comm = MPI_COMM_NULL, .notices = MPI_COMM_NULL, .size = 1, .piece_bytes = LARGEST_PIECE_BYTES};
    if (gethostname(group->host, sizeof group->host) != 0)
        return sw_error(SW_FAILED, "cannot read the host name: %s", strerror(errno));
    return SW_OK;
}

sw_status sw_comm_start(sw_group **world) {
    *world = NULL;
    sw_group model;
    SW_TRY(describe_lone_process(&model));
    if (was_launched())
        SW_TRY(start_mpi(&model));
    return wrap(&model, model.comm, world);
}

void sw_comm_stop(sw_group *world) {
    if (world && world->comm != MPI_COMM_NULL) {
        sw_status_free(sw_sleeping_barrier(world));
        MPI_Comm_free(&world->notices);
        MPI_Comm_free(&world->comm);
        MPI_Finalize();
    }
    free(world);
}

bool sw_mpi_is_running(void) {
    int started = false, ended = false;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started && !ended;
}

MPI_Comm sw_comm_from_fortran(int handle) {
    return sw_mpi_is_running() ? MPI_Comm_f2c(handle) : MPI_COMM_NULL;
}

static sw_status check_communicator(MPI_Comm comm) {
    int joins_two = false;
    if (!sw_mpi_is_running())
        return sw_error(SW_INVALID, "MPI is not running; call MPI_Init first");
    if (comm == MPI_COMM_NULL || !comm)
        return sw_error(SW_INVALID,
                        "the communicator is null; call this only on the ranks that belong to it");
    SW_TRY(SW_MPI(MPI_Comm_test_inter, comm, &joins_two));
    if (joins_two)
        return sw_error(SW_INVALID, "found an intercommunicator; pass the result of MPI_Intercomm_merge");
    return SW_OK;
}

sw_status sw_group_join(MPI_Comm comm, sw_group **group) {
    *group = NULL;
    sw_group model;
    SW_TRY(check_communicator(comm));
    SW_TRY(describe_lone_process(&model));
    SW_TRY(SW_MPI(MPI_Comm_dup, comm, &model.notices));
    SW_TRY(SW_MPI(MPI_Comm_set_errhandler, model.notices, MPI_ERRORS_RETURN));
    return wrap(&model, model.notices, group);
}

bool sw_comm_was_launched(const sw_group *group) {
    return group->comm != MPI_COMM_NULL;
}

// Open MPI and MPICH both have this extension, but not in every build.
bool sw_comm_is_cuda_aware(const sw_group *group) {
    int (*query)(void) = NULL;
    *(void **)&query = dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    return group->comm != MPI_COMM_NULL && query && query() == 1;
}

int sw_group_rank(const sw_group *group) {
    return group->rank;
}

int sw_group_size(const sw_group *group) {
    return group->size;
}

const char *sw_group_host(const sw_group *group) {
    return group->host;
}

sw_status sw_group_split(const sw_group *group, int part, sw_group **subgroup) {
    *subgroup = NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    if (group->comm != MPI_COMM_NULL)
        SW_TRY(SW_MPI(MPI_Comm_split, group->comm, part < 0 ? MPI_UNDEFINED : part, group->rank, &comm));
    return part < 0 ? SW_OK : wrap(group, comm, subgroup);
}

sw_status sw_group_split_by_node(const sw_group *group, sw_group **node) {
    *node = NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    if (group->comm != MPI_COMM_NULL)
        SW_TRY(SW_MPI(MPI_Comm_split_type, group->comm, MPI_COMM_TYPE_SHARED, group->rank, MPI_INFO_NULL,
                      &comm));
    return wrap(group, comm, node);
}

void sw_group_destroy(sw_group *group) {
    if (group && group->comm != MPI_COMM_NULL)
        MPI_Comm_free(&group->comm);
    free(group);
}

void sw_group_set_piece_bytes(sw_group *group, size_t bytes) {
    assert(bytes >= sizeof(double) && bytes <= LARGEST_PIECE_BYTES);
    group->piece_bytes = bytes;
}
