// The two ways from failures on some ranks to one message: agreeing on it, and aborting the job.
#include "base/arena.h"
#include "base/clock.h"
#include "comm/internal.h"
#include "comm/messages.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What a failing rank tells the others before its message.
typedef struct {
    sw_code code;
    int job_rank;
    size_t message_bytes;
    char host[HOST_NAME_MAX + 1];
} report;

static int job_rank(const sw_group *group) {
    int rank = 0;
    MPI_Comm_rank(group->notices, &rank);
    return rank;
}

// Collective. The failure of rank `root`, or that of a message.
static sw_status spread(sw_arena *arena, const sw_group *group, int root, sw_status own) {
    report *head = SW_NEW(arena, report, 1);
    if (group->rank == root) {
        head->code = sw_status_code(own);
        head->job_rank = job_rank(group);
        head->message_bytes = strlen(sw_status_message(own)) + 1;
        memcpy(head->host, group->host, sizeof head->host);
    }
    SW_TRY(sw_group_broadcast(group, root, head, sizeof *head));
    char *message = group->rank == root ? sw_arena_string(arena, sw_status_message(own))
                                        : SW_NEW(arena, char, head->message_bytes);
    SW_TRY(sw_group_broadcast(group, root, message, head->message_bytes));

    int64_t sharers = own && strcmp(message, sw_status_message(own)) == 0;
    SW_TRY(sw_all_sum_i64(group, &sharers, 1));
    if (sharers == group->size)
        return sw_error(head->code, "%s", message);
    if (sharers == 1)
        return sw_error(head->code, "rank %d on %s: %s", head->job_rank, head->host, message);
    return sw_error(head->code, "rank %d on %s, and %d more: %s", head->job_rank, head->host,
                    (int)sharers - 1, message);
}

// Collective. The group's size when no rank has failed.
static sw_status find_lowest_failing(const sw_group *group, bool failed, int *lowest) {
    *lowest = failed ? group->rank : group->size;
    SW_TRY(sw_sleeping_barrier(group));
    return SW_MPI(MPI_Allreduce, MPI_IN_PLACE, lowest, 1, MPI_INT, MPI_MIN, group->comm);
}

sw_status sw_agree(const sw_group *group, sw_status status) {
    if (group->size == 1)
        return status;
    int lowest = 0;
    sw_status broken = find_lowest_failing(group, status != SW_OK, &lowest);
    if (broken || lowest == group->size)
        return sw_first_failure(status, broken);
    sw_arena *arena = sw_arena_create();
    sw_status agreed = spread(arena, group, lowest, status);
    sw_arena_destroy(arena);
    sw_status_free(status);
    return agreed;
}

// Collective. Rank 0's `status`, which it leaves alone.
static sw_status copy_verdict(sw_arena *arena, const sw_group *group, sw_status status) {
    int code = status ? (int)sw_status_code(status) : 0;
    const char *text = sw_status_message(status);
    void *message = NULL;
    SW_TRY(sw_sleeping_barrier(group));
    SW_TRY(sw_group_broadcast(group, 0, &code, sizeof code));
    if (!code)
        return SW_OK;
    SW_TRY(sw_group_copy_from(arena, group, 0, text, strlen(text) + 1, &message));
    return sw_error(code, "%s", (const char *)message);
}

sw_status sw_share_verdict(const sw_group *group, sw_status status) {
    sw_arena *arena = sw_arena_create();
    sw_status verdict = copy_verdict(arena, group, status);
    sw_arena_destroy(arena);
    sw_status_free(status);
    return verdict;
}

// Whether one of the ranks below `end` has said that it aborts.
static bool has_notice(MPI_Comm notices, int end) {
    int found = false;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, notices, &found, MPI_STATUS_IGNORE); // also lets messages arrive
    found = false;
    for (int rank = 0; rank < end && !found; rank++)
        MPI_Iprobe(rank, 0, notices, &found, MPI_STATUS_IGNORE);
    return found;
}

// A rank that has heard of no abort tells all others of its own, and the lowest rank that does so speaks.
static bool is_speaker(MPI_Comm notices, int rank, int size) {
    const double listening_seconds = 0.2, nap = 0.005;
    if (has_notice(notices, size))
        return false;
    for (int other = 0; other < size; other++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (other != rank && MPI_Isend(NULL, 0, MPI_BYTE, other, 0, notices, &request) == MPI_SUCCESS)
            MPI_Request_free(&request);
    }
    for (double end = sw_now() + listening_seconds; sw_now() < end; sw_sleep(nap))
        if (has_notice(notices, rank))
            return false;
    return true;
}

// Open MPI 4 buries the message under a banner about MPI_Abort. Its switch is set only at the end, since
// from the start it would also hide the causes of MPI's own failures.
static void silence_open_mpi(void) {
    bool *quiet = dlsym(RTLD_DEFAULT, "orte_execute_quiet");
    if (quiet)
        *quiet = true;
}

void sw_comm_abort(const sw_group *group, sw_status failure) {
    const double patience_seconds = 10; // in case the speaker dies first
    int code = (int)sw_status_code(failure), size = 1;
    (void)fflush(NULL);
    if (group->notices != MPI_COMM_NULL)
        MPI_Comm_size(group->notices, &size);
    if (size == 1) {
        (void)fprintf(stderr, "swingle: %s\n", sw_status_message(failure));
    } else {
        if (!is_speaker(group->notices, job_rank(group), size))
            sw_sleep(patience_seconds);
        (void)fprintf(stderr, "swingle: rank %d on %s: %s\n", job_rank(group), group->host,
                      sw_status_message(failure));
    }
    if (group->notices != MPI_COMM_NULL) {
        silence_open_mpi();
        MPI_Abort(group->notices, code);
    }
    _exit(code);
}
