// Reduce-scatter and all-gather on a circulant graph (Träff, "Optimal, non-pipelined reduce-scatter and
// allreduce algorithms", 2024). For any p ranks it takes ceil(log2 p) rounds, and each rank sends p - 1
// slices in all, which is the least possible.
//
// A rank starts out holding p slices, counted cyclically from its own. Each round it keeps the nearer half,
// `kept` slices, passes the rest to the rank `kept` ahead, and adds in what the rank `kept` behind passes
// to it. The all-gather runs the same rounds backwards, with copies for sums.
#include "comm/reducer.h"

#include "base/arena.h"
#include "comm/internal.h"

#include <assert.h>
#include <string.h>

// Buckets in flight at once. The n-th bucket started goes through lane n % LANES on every rank, and the
// lane is its messages' tag, so they match in order whatever the ranks' timing.
enum { LANES = 3 };

// Consecutive slices of a bucket. They wrap around its end, so they are two spans, either maybe empty.
typedef struct {
    sw_span spans[2];
} arc;

typedef struct {
    int position; // in the queue, of the bucket that it works on or waits for
    int round;    // that bucket's rounds posted so far
    MPI_Request *requests;
    int request_count;
    float *staging; // the incoming terms
    arc pending;    // where they are to be added
    sw_hop incoming;
} lane;

struct sw_reducer {
    sw_arena *memory;
    sw_group *group;
    sw_foreign_memory access;
    float *gradients;
    const sw_span *buckets;
    int bucket_count;
    int rounds;
    bool everywhere;
    int held[32]; // slices before round i of the reduce-scatter; after the last, 1
    size_t staging_bytes;
    lane lanes[LANES];
    int *queue; // the buckets started since the last finish
    int queued;
    float *gathering; // the array, during a gather
    sw_hop_watcher watcher;
};

static arc arc_of(sw_span bucket, int ranks, int first_slice, int slices) {
    int end = first_slice + slices;
    int64_t start = sw_part_start(bucket.count, ranks, first_slice);
    return (arc){{{bucket.start + start, sw_part_start(bucket.count, ranks, sw_min(end, ranks)) - start},
                  {bucket.start, sw_part_start(bucket.count, ranks, sw_max(end - ranks, 0))}}};
}

static int64_t piece_elements(const sw_reducer *reducer) {
    return (int64_t)(reducer->group->piece_bytes / sizeof(float));
}

static void reset_lanes(sw_reducer *reducer) {
    reducer->queued = 0;
    reducer->gathering = NULL;
    for (int i = 0; i < LANES; i++)
        reducer->lanes[i].position = i;
}

static sw_status reserve_on_host(void *arena, size_t bytes, float **memory) {
    return sw_arena_reserve(arena, bytes, (void **)memory);
}

static sw_status add_on_host(void *context, float *restrict sums, const float *restrict terms,
                             int64_t count) {
    (void)context;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] += terms[i];
    return SW_OK;
}

static sw_status equip_lanes(sw_reducer *reducer) {
    int ranks = reducer->group->size;
    int64_t largest = 0, incoming = 0;
    for (int i = 0; i < reducer->bucket_count; i++) {
        arc first_round = arc_of(reducer->buckets[i], ranks, reducer->group->rank, ranks / 2);
        largest = sw_max(largest, reducer->buckets[i].count);
        incoming = sw_max(incoming, first_round.spans[0].count + first_round.spans[1].count);
    }
    int64_t lanes = sw_min(LANES, reducer->bucket_count);
    float *staging = NULL;
    reducer->staging_bytes = (size_t)(lanes * incoming) * sizeof(float);
    SW_TRY(reducer->access.reserve(reducer->access.context, reducer->staging_bytes, &staging));
    for (int i = 0; i < lanes; i++) {
        reducer->lanes[i].staging = staging + i * incoming;
        // A round moves two disjoint arcs: four spans, each with at most one short piece.
        reducer->lanes[i].requests =
            SW_NEW(reducer->memory, MPI_Request, largest / piece_elements(reducer) + 4);
    }
    return SW_OK;
}

sw_status sw_reducer_create(const sw_group *replicas, float *gradients, const sw_span *buckets,
                            int bucket_count, const sw_foreign_memory *foreign, sw_reducer **reducer) {
    sw_arena *memory = sw_arena_create();
    sw_reducer *made = SW_NEW(memory, sw_reducer, 1);
    *made =
        (sw_reducer){.memory = memory,
                     .access = foreign ? *foreign : (sw_foreign_memory){reserve_on_host, add_on_host, memory},
                     .gradients = gradients,
                     .buckets = sw_arena_copy(memory, buckets, (size_t)bucket_count * sizeof *buckets),
                     .bucket_count = bucket_count,
                     .held = {replicas->size},
                     .queue = SW_NEW(memory, int, bucket_count)};
    for (; made->held[made->rounds] > 1; made->rounds++)
        made->held[made->rounds + 1] = (made->held[made->rounds] + 1) / 2;
    reset_lanes(made);

    sw_status status = sw_group_split(replicas, 0, &made->group);
    if (!status)
        status = equip_lanes(made);
    status = sw_agree(replicas, sw_context(status, "preparing to sum gradients"));
    if (status)
        sw_reducer_destroy(made);
    *reducer = status ? NULL : made;
    return status;
}

void sw_reducer_destroy(sw_reducer *reducer) {
    if (!reducer)
        return;
    sw_group_destroy(reducer->group);
    sw_arena_destroy(reducer->memory);
}

void sw_reducer_sum_everywhere(sw_reducer *reducer) {
    reducer->everywhere = true;
}

void sw_reducer_watch(sw_reducer *reducer, sw_hop_watcher watcher) {
    reducer->watcher = watcher;
}

size_t sw_reducer_staging_bytes(const sw_reducer *reducer) {
    return reducer->staging_bytes;
}

typedef enum { SEND, RECEIVE } direction;

static sw_status post(sw_reducer *reducer, lane *own, direction way, int peer, float *values, int64_t count) {
    int tag = own->position % LANES;
    for (int64_t done = 0; done < count; done += piece_elements(reducer)) {
        int length = (int)sw_min(count - done, piece_elements(reducer));
        MPI_Request *request = &own->requests[own->request_count++];
        MPI_Comm comm = reducer->group->comm;
        SW_TRY(way == SEND ? SW_MPI(MPI_Isend, values + done, length, MPI_FLOAT, peer, tag, comm, request)
                           : SW_MPI(MPI_Irecv, values + done, length, MPI_FLOAT, peer, tag, comm, request));
    }
    return SW_OK;
}

static sw_status post_in_place(sw_reducer *reducer, lane *own, direction way, int peer, float *array,
                               arc slices) {
    for (int i = 0; i < 2; i++)
        SW_TRY(post(reducer, own, way, peer, array + slices.spans[i].start, slices.spans[i].count));
    return SW_OK;
}

static sw_hop hop_of(const sw_reducer *reducer, const lane *own, direction way, int peer, arc slices) {
    size_t bytes = (size_t)(slices.spans[0].count + slices.spans[1].count) * sizeof(float);
    return (sw_hop){reducer->queue[own->position], own->round, peer, bytes, way == SEND, reducer->gathering};
}

static void begin_hop(const sw_reducer *reducer, sw_hop hop) {
    if (reducer->watcher.begin && hop.bytes)
        reducer->watcher.begin(reducer->watcher.context, hop);
}

static void end_hop(const sw_reducer *reducer, sw_hop hop) {
    if (reducer->watcher.end && hop.bytes)
        reducer->watcher.end(reducer->watcher.context);
}

static sw_status send_slices(sw_reducer *reducer, lane *own, int peer, float *array, arc slices) {
    sw_hop hop = hop_of(reducer, own, SEND, peer, slices);
    begin_hop(reducer, hop);
    SW_TRY(post_in_place(reducer, own, SEND, peer, array, slices));
    end_hop(reducer, hop);
    return SW_OK;
}

static sw_status post_round(sw_reducer *reducer, lane *own) {
    int rank = reducer->group->rank, ranks = reducer->group->size;
    float *gathered = own->round >= reducer->rounds ? reducer->gradients : reducer->gathering;
    int level = gathered ? reducer->rounds - 1 - own->round % reducer->rounds : own->round;
    int kept = reducer->held[level + 1], moved = reducer->held[level] - kept;
    int ahead = (rank + kept) % ranks, behind = (rank + ranks - kept) % ranks;
    sw_span bucket = reducer->buckets[reducer->queue[own->position]];
    arc near = arc_of(bucket, ranks, rank, moved), far = arc_of(bucket, ranks, ahead, moved);
    own->round++;
    own->incoming = hop_of(reducer, own, RECEIVE, gathered ? ahead : behind, gathered ? far : near);
    if (gathered) {
        SW_TRY(post_in_place(reducer, own, RECEIVE, ahead, gathered, far));
        return send_slices(reducer, own, behind, gathered, near);
    }
    own->pending = near;
    SW_TRY(post(reducer, own, RECEIVE, behind, own->staging, near.spans[0].count));
    SW_TRY(post(reducer, own, RECEIVE, behind, own->staging + near.spans[0].count, near.spans[1].count));
    return send_slices(reducer, own, ahead, reducer->gradients, far);
}

static sw_status close_round(sw_reducer *reducer, lane *own) {
    const float *terms = own->staging;
    begin_hop(reducer, own->incoming);
    for (const sw_span *span = own->pending.spans; span < own->pending.spans + 2; terms += span++->count)
        if (span->count)
            SW_TRY(reducer->access.add(reducer->access.context, reducer->gradients + span->start, terms,
                                       span->count));
    end_hop(reducer, own->incoming);
    own->pending = (arc){0};
    own->request_count = 0;
    if (own->round == reducer->rounds * (reducer->everywhere && !reducer->gathering ? 2 : 1)) {
        own->round = 0;
        own->position += LANES;
    }
    return SW_OK;
}

static bool has_work(const sw_reducer *reducer, const lane *own) {
    return own->position < reducer->queued;
}

static sw_status advance(sw_reducer *reducer, lane *own) {
    while (has_work(reducer, own)) {
        if (own->request_count == 0)
            SW_TRY(post_round(reducer, own));
        int done = false;
        SW_TRY(SW_MPI(MPI_Testall, own->request_count, own->requests, &done, MPI_STATUSES_IGNORE));
        if (!done)
            break;
        SW_TRY(close_round(reducer, own));
    }
    return SW_OK;
}

sw_status sw_reducer_poll(sw_reducer *reducer) {
    for (int i = 0; i < LANES; i++)
        SW_TRY(advance(reducer, &reducer->lanes[i]));
    return SW_OK;
}

sw_status sw_reducer_start(sw_reducer *reducer, int bucket) {
    assert(bucket >= 0 && bucket < reducer->bucket_count && reducer->queued < reducer->bucket_count);
    if (reducer->rounds == 0)
        return SW_OK;
    reducer->queue[reducer->queued++] = bucket;
    return sw_reducer_poll(reducer);
}

// All lanes keep moving: another rank may be waiting on any of them.
sw_status sw_reducer_finish(sw_reducer *reducer) {
    for (int i = 0; i < LANES; i++)
        while (has_work(reducer, &reducer->lanes[i]))
            SW_TRY(sw_reducer_poll(reducer));
    reset_lanes(reducer);
    return SW_OK;
}

sw_status sw_reducer_gather(sw_reducer *reducer, float *array) {
    assert(reducer->queued == 0);
    reducer->gathering = array;
    for (int bucket = 0; bucket < reducer->bucket_count; bucket++)
        SW_TRY(sw_reducer_start(reducer, bucket));
    return sw_reducer_finish(reducer);
}
