// Sums a device's gradients and batch statistics with other ranks'. The host's memory is sent as it lies. Any
// other goes through pinned host memory, or directly if MPI takes the device's pointers. Ranks may differ in
// that.
//
// Gradients are summed as comm/reducer.h describes. A bucket starts its journey on a stream of the courier's
// own once the kernels before it are done, so that copies and messages overlap the kernels after it.
#pragma once

#include "scheduler/journal.h"

typedef struct sw_courier sw_courier;

// The ranks that share some of the buckets: a stage's replicas, or for tied weights those of several stages.
typedef struct {
    const sw_group *group;
    int bucket_count; // for a direct route: of one size, with slices that are multiples of 4
} sw_circle;

// All of it outlives the courier.
typedef struct {
    sw_device *device;
    sw_stream *stream;        // of the kernels
    const sw_group *replicas; // of sw_courier_all_sum
    size_t longest_sum;       // bytes
    sw_place gradients;
    const sw_span *buckets;   // the circles', one after another
    const sw_circle *circles; // in an order that all ranks agree on
    int circle_count;
    bool sums_everywhere; // every rank gets the sums of all slices, and not only of its own
    bool direct;          // MPI takes the device's pointers
    float *on_host;       // NULL, or pinned memory in which the sums stay, for an update on the host
} sw_route;

// Collective over each circle in turn. Ranks must agree on a failure, and then destroy their couriers. It may
// prepare a kernel. With nothing to carry the courier is NULL, with which every function below does nothing.
SW_NODISCARD sw_status sw_courier_create(const sw_route *route, sw_courier **courier);
// Collective.
void sw_courier_destroy(sw_courier *courier);

// Leaves a direct route's kernel, for slices of that many elements, in the device's repository.
SW_NODISCARD sw_status sw_stock_courier(sw_device *device, int64_t slice);

// Raises the route's longest_sum to that, if it is less.
SW_NODISCARD sw_status sw_courier_reserve_sum(sw_courier *courier, size_t bytes);

// From here on it notes its messages and waits in the journal, which may be NULL, as those of that part.
void sw_courier_watch(sw_courier *courier, sw_journal *journal, int part);

// So far, in sw_courier_all_sum's messages.
double sw_courier_seconds_waited(const sw_courier *courier);

// The rest is collective. Each sees the stream's earlier work, and its later work sees their results.
SW_NODISCARD sw_status sw_courier_all_sum(sw_courier *courier, sw_place f32_values, size_t bytes);
SW_NODISCARD sw_status sw_courier_start(sw_courier *courier, int bucket);
SW_NODISCARD sw_status sw_courier_poll(sw_courier *courier);
SW_NODISCARD sw_status sw_courier_finish(sw_courier *courier);
// Of an array that is cut like the gradients. The second is for a route with sums on the host.
SW_NODISCARD sw_status sw_courier_gather(sw_courier *courier, sw_place array);
SW_NODISCARD sw_status sw_courier_gather_on_host(sw_courier *courier, float *array);
