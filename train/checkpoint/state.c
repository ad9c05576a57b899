#include "train/checkpoint/state.h"

#include "train/update.h"

const char *sw_state_name(const sw_job_optimizer *optimizer, int state) {
    static const char *const of_sgd[] = {"value", "momentum_buffer"}, *const of_adam[] = {"value", "exp_avg",
                                                                                          "exp_avg_sq"};
    if (state > sw_count_moments(optimizer))
        return NULL;
    return (optimizer->name == SW_OPTIMIZER_SGD ? of_sgd : of_adam)[state];
}

typedef struct {
    sw_arena *arena;
    const sw_replica *replica;
    const sw_part_plan *part;
    const sw_part_state *state; // of that part
    sw_stretches found;
} lister;

static sw_span span_of(const lister *l, int weight) {
    return (sw_span){l->part->layout->starts[weight],
                     sw_shape_size(&l->replica->task->model->weights.items[weight].shape)};
}

// Adds the parameters' elements that lie in a slice of the layout. `at` tells where the slice starts.
static void add_slice(lister *l, sw_span slice, sw_stretch at) {
    const sw_ints *trained = &l->part->layout->trained;
    for (int i = 0; i < trained->count; i++) {
        sw_span whole = span_of(l, trained->items[i]), common = sw_overlap(whole, slice);
        sw_stretch stretch = at;
        stretch.weight = trained->items[i];
        stretch.elements = (sw_span){common.start - whole.start, common.count};
        stretch.start += common.start - slice.start;
        if (common.count)
            SW_PUSH(l->arena, &l->found, stretch);
    }
}

static void add_values(lister *l, sw_span slice, sw_regions *regions) {
    add_slice(l, slice, (sw_stretch){.regions = regions, .region = SW_REGION_WEIGHTS, .start = slice.start});
}

// `slice` lies within `updated`, whose moments follow each other from element `start` of their region.
static void add_moments(lister *l, sw_span slice, sw_span updated, int64_t start) {
    for (int moment = 0; moment < sw_count_moments(&l->replica->task->job->optimizer); moment++)
        add_slice(l, slice,
                  (sw_stretch){1 + moment, .regions = l->state->master, .region = SW_REGION_MOMENTS,
                               .start = start + moment * updated.count + slice.start - updated.start});
}

// Of this rank's slice of each bucket. The moments are laid out as sw_update_graph binds them.
static void add_own_slices(lister *l, bool with_values) {
    const sw_layout *layout = l->part->layout;
    bool sharded = l->replica->own->plan->placement.shards_optimizer;
    int64_t start = 0;
    for (int i = 0; i < layout->segments.count; i++) {
        const sw_segment *segment = &layout->segments.items[i];
        for (int bucket = 0; bucket < segment->bucket_count; bucket++) {
            sw_span slice = sw_bucket_slice(layout->buckets.items[segment->first_bucket + bucket],
                                            segment->ranks, l->part->positions[i]);
            if (with_values)
                add_values(l, slice, l->state->master);
            add_moments(l, slice, sharded ? slice : (sw_span){0, layout->gradient_count}, start);
            start += sharded ? sw_count_moments(&l->replica->task->job->optimizer) * slice.count : 0;
        }
    }
}

// With `only_own`, those of which this rank is the first holder.
static void add_statistics(lister *l, sw_regions *regions, bool only_own) {
    const sw_model *model = l->replica->task->model;
    const sw_rank_plan *own = l->replica->own;
    for (int weight = 0; weight < model->weights.count; weight++) {
        sw_span whole = span_of(l, weight);
        if (!model->weights.items[weight].is_statistic || whole.start == SW_ABSENT || !whole.count ||
            (only_own && sw_first_rank_of(own->plan, own->plan->holders[weight]) != own->rank))
            continue;
        SW_PUSH(l->arena, &l->found,
                (sw_stretch){SW_VALUE, weight, {0, whole.count}, regions, SW_REGION_WEIGHTS, whole.start});
    }
}

static void add_held(lister *l) {
    sw_span all = {0, l->part->layout->gradient_count};
    add_values(l, all, l->state->memory);
    add_statistics(l, l->state->memory, false);
    if (l->state->master != l->state->memory) {
        add_values(l, all, l->state->master);
        add_statistics(l, l->state->master, false);
    }
    if (l->replica->own->plan->placement.shards_optimizer)
        add_own_slices(l, false);
    else
        add_moments(l, all, all, 0);
}

static void add_own(lister *l) {
    add_own_slices(l, true);
    add_statistics(l, l->state->master, true);
}

static sw_stretches list_parts(sw_arena *arena, const sw_replica *replica, void (*add)(lister *)) {
    lister l = {.arena = arena, .replica = replica};
    for (int i = 0; i < replica->own->part_count; i++) {
        l.part = &replica->own->parts[i];
        l.state = &replica->parts[i];
        add(&l);
    }
    return l.found;
}

sw_stretches sw_held_state(sw_arena *arena, const sw_replica *replica) {
    return list_parts(arena, replica, add_held);
}

sw_stretches sw_own_state(sw_arena *arena, const sw_replica *replica) {
    return list_parts(arena, replica, add_own);
}

static sw_place place_of(const sw_stretch *stretch, int64_t element) {
    sw_place place = stretch->regions->places[stretch->region];
    place.offset += (size_t)(stretch->start + element - stretch->elements.start) * sizeof(float);
    return place;
}

const float *sw_stretch_memory(const sw_stretch *stretch) {
    sw_device *device = stretch->regions->worker->device;
    return device->api->host_address(device, place_of(stretch, stretch->elements.start));
}

sw_status sw_read_stretch(const sw_stretch *stretch, void *values) {
    const sw_worker *worker = stretch->regions->worker;
    SW_TRY(worker->device->api->download(worker->stream, values, place_of(stretch, stretch->elements.start),
                                         sw_stretch_bytes(stretch)));
    return worker->device->api->synchronize(worker->stream);
}

sw_status sw_write_stretch(const sw_stretch *stretch, sw_span elements, const void *values) {
    const sw_worker *worker = stretch->regions->worker;
    SW_TRY(worker->device->api->upload(worker->stream, place_of(stretch, elements.start), values,
                                       (size_t)elements.count * sizeof(float)));
    return worker->device->api->synchronize(worker->stream);
}
