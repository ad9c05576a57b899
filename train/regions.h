// The regions of train/layout.h on one worker's device, and the running of programs over them.
#pragma once

#include "train/worker.h"

// A region as the host sees it: the region itself, or on a GPU a pinned twin.
typedef struct {
    void *memory;
    size_t bytes;
    sw_event *sent; // of a twin
} sw_host_view;

typedef struct {
    sw_worker *worker;
    sw_place places[SW_REGION_COUNT];
    sw_host_view views[SW_REGION_COUNT];
} sw_regions;

// The regions, and every buffer below, last as long as the arena. The worker outlives that.
sw_regions *sw_regions_create(sw_arena *arena, sw_worker *worker);

// Zeroed. With a `pinner`, a GPU, the worker is a CPU and the memory is pinned for that GPU's copies.
SW_NODISCARD sw_status sw_allocate(sw_arena *arena, sw_worker *worker, sw_device *pinner, size_t bytes,
                                   sw_place *place);

// Gives a region its memory. Once for each.
SW_NODISCARD sw_status sw_regions_provide(sw_arena *arena, sw_regions *regions, int region, sw_device *pinner,
                                          size_t bytes);
// The same, for a region that the host reads or writes too. Only a fetch and a send make its view and the
// region agree.
SW_NODISCARD sw_status sw_regions_share(sw_arena *arena, sw_regions *regions, int region, size_t bytes);
// Waits for the device.
SW_NODISCARD sw_status sw_regions_fetch(sw_regions *regions, int region);
// The host may write a view again after a fetch, or after sw_regions_reclaim.
SW_NODISCARD sw_status sw_regions_send(sw_regions *regions, int region);
SW_NODISCARD sw_status sw_regions_reclaim(sw_regions *regions, int region);
// Accepts a region that has no memory.
SW_NODISCARD sw_status sw_regions_zero(sw_regions *regions, int region);

// Writes the model's starting values, of the weights that lie within SW_REGION_WEIGHTS.
SW_NODISCARD sw_status sw_regions_load_weights(sw_regions *regions, const sw_model *model,
                                               const sw_layout *layout, uint64_t seed);
// Some of their values now: in the region itself, or a copy in the arena.
SW_NODISCARD sw_status sw_regions_read_weights(sw_arena *arena, sw_regions *regions, sw_span span,
                                               const float **values);
// Waits for the device.
SW_NODISCARD sw_status sw_regions_write_weights(sw_regions *regions, sw_span span, const float *values);

// With the regions filled in.
SW_NODISCARD sw_status sw_regions_run(const sw_regions *regions, sw_loaded_program *program,
                                      sw_run_context context);
