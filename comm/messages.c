#include "comm/messages.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "comm/internal.h"

struct sw_transfer {
    const sw_group *group;
    MPI_Request *requests; // one for each piece
    int count;
};

sw_transfer *sw_transfer_create(sw_arena *arena, const sw_group *group, size_t most_bytes) {
    sw_transfer *transfer = SW_NEW(arena, sw_transfer, 1);
    *transfer = (sw_transfer){group, SW_NEW(arena, MPI_Request, most_bytes / group->piece_bytes + 1), 0};
    return transfer;
}

sw_status sw_transfer_start(sw_transfer *transfer, bool outgoing, int peer, int tag, void *memory,
                            size_t bytes) {
    const sw_group *group = transfer->group;
    transfer->count = 0;
    for (size_t done = 0; done < bytes; done += group->piece_bytes) {
        int length = (int)sw_min((int64_t)(bytes - done), (int64_t)group->piece_bytes);
        MPI_Request *request = &transfer->requests[transfer->count++];
        char *piece = (char *)memory + done;
        SW_TRY(outgoing ? SW_MPI(MPI_Isend, piece, length, MPI_BYTE, peer, tag, group->comm, request)
                        : SW_MPI(MPI_Irecv, piece, length, MPI_BYTE, peer, tag, group->comm, request));
    }
    return SW_OK;
}

sw_status sw_transfer_test(sw_transfer *transfer, bool *done) {
    int all = false;
    SW_TRY(SW_MPI(MPI_Testall, transfer->count, transfer->requests, &all, MPI_STATUSES_IGNORE));
    *done = all;
    return SW_OK;
}

static sw_status carry(sw_transfer *transfer, bool outgoing, int peer, void *data, size_t bytes) {
    SW_TRY(sw_transfer_start(transfer, outgoing, peer, 0, data, bytes));
    // A receiver may have lent its cores to the sender, so it naps as if it had already waited a while.
    double start = sw_now() - (outgoing ? 0 : 0.02);
    bool done = false;
    SW_TRY(sw_transfer_test(transfer, &done));
    while (!done) {
        sw_nap_since(start);
        SW_TRY(sw_transfer_test(transfer, &done));
    }
    return SW_OK;
}

static sw_status carry_whole(const sw_group *group, bool outgoing, int peer, void *data, size_t bytes) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = carry(sw_transfer_create(scratch, group, bytes), outgoing, peer, data, bytes);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_send(const sw_group *group, int peer, const void *data, size_t bytes) {
    return carry_whole(group, true, peer, (void *)data, bytes);
}

sw_status sw_receive(const sw_group *group, int peer, void *data, size_t bytes) {
    return carry_whole(group, false, peer, data, bytes);
}

sw_status sw_find_sender(const sw_group *group, int *sender) {
    int found = false;
    MPI_Status about;
    SW_TRY(SW_MPI(MPI_Iprobe, MPI_ANY_SOURCE, 0, group->comm, &found, &about));
    *sender = found ? about.MPI_SOURCE : -1;
    return SW_OK;
}

sw_status sw_group_copy_from(sw_arena *arena, const sw_group *world, int root, const void *data, size_t bytes,
                             void **copy) {
    SW_TRY(sw_group_broadcast(world, root, &bytes, sizeof bytes));
    *copy = sw_group_rank(world) == root ? sw_arena_copy(arena, data, bytes) : SW_NEW(arena, char, bytes);
    return sw_group_broadcast(world, root, *copy, bytes);
}
