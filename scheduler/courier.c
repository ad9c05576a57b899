#include "scheduler/courier.h"

#include "base/clock.h"
#include "graph/nest.h"

typedef enum { IN_PLACE, STAGED, DIRECT } way;

typedef struct {
    const sw_courier *courier;
    const sw_group *group;
    int first_bucket;
    sw_reducer *reducer; // NULL if its buckets stay where they are
    // Direct.
    sw_buffer *incoming;
    sw_executable *adder; // of one slice
    int64_t slice;
    int noted_hop; // the journal's entry
} ring;

struct sw_courier {
    sw_arena *memory;
    sw_route route;
    const sw_device_api *api;
    way way;
    ring *rings;    // by circle
    ring **ring_of; // by bucket
    int bucket_count;
    double seconds_waited;
    sw_journal *journal;
    int part;
    // Unless in place.
    sw_stream *own_stream;
    sw_event **ready; // by bucket: MPI may read it
    int *queue;       // the buckets started since the last finish
    int queued, handed_over;
    void *sums;  // pinned, for sw_courier_all_sum
    float *twin; // staged: pinned, and cut like the gradients
};

static sw_place moved(sw_place place, int64_t elements) {
    return (sw_place){place.buffer, place.offset + (size_t)elements * sizeof(float)};
}

static size_t bytes_of(sw_span span) {
    return (size_t)span.count * sizeof(float);
}

// buffer 0 += buffer 1
static sw_status prepare_adder(sw_device *device, int64_t count, sw_executable **adder) {
    enum { SUM, TERM, ADD, STORE, INSTRS };
    sw_instr instrs[INSTRS] = {
        sw_instr_of(SW_INSTR_LOAD, SW_F32),
        sw_instr_of(SW_INSTR_LOAD, SW_F32),
        {SW_INSTR_APPLY, SW_OP_ADD, SW_F32, .args = {SUM, TERM, SW_NONE}},
        {.kind = SW_INSTR_STORE, .dtype = SW_F32, .args = {ADD, SW_NONE, SW_NONE}, .loops = SW_LOOP(0)}};
    instrs[TERM].buffer = 1;
    instrs[SUM].at.strides[0] = instrs[TERM].at.strides[0] = instrs[STORE].at.strides[0] = 1;
    sw_nest nest = {.loop_count = 1, .extents = {count}, .instrs = {instrs, INSTRS, INSTRS}};
    sw_stage stage = {.nest = &nest};
    sw_nest_arrange(&nest, 0, stage.tiling);
    size_t bytes = (size_t)count * sizeof(float);
    sw_kernel_buffer buffers[] = {{.bytes = bytes, .written = true}, {.node = 1, .bytes = bytes}};
    sw_kernel kernel = {.buffers = {buffers, 2, 2}, .stages = {&stage, 1, 1}};
    return sw_context(device->api->prepare(device, &kernel, adder), "the kernel that sums gradients");
}

sw_status sw_stock_courier(sw_device *device, int64_t slice) {
    sw_executable *adder = NULL;
    SW_TRY(prepare_adder(device, slice, &adder));
    device->api->discard(adder);
    return SW_OK;
}

static sw_status reserve_incoming(void *context, size_t bytes, float **memory) {
    ring *r = context;
    sw_device *device = r->courier->route.device;
    SW_TRY(device->api->allocate(device, bytes, &r->incoming));
    *memory = device->api->device_address(device, (sw_place){r->incoming, 0});
    return prepare_adder(device, r->slice, &r->adder);
}

static sw_place place_of(const sw_courier *c, sw_place start, const float *address) {
    return moved(start, address - (const float *)c->api->device_address(c->route.device, start));
}

// MPI knows no streams, so the sums are whole before it sends them on.
static sw_status add_incoming(void *context, float *sums, const float *terms, int64_t count) {
    const ring *r = context;
    const sw_courier *c = r->courier;
    for (int64_t done = 0; done < count; done += r->slice) {
        sw_place places[] = {place_of(c, c->route.gradients, sums + done),
                             place_of(c, (sw_place){r->incoming, 0}, terms + done)};
        SW_TRY(c->api->launch(c->own_stream, r->adder, places));
    }
    return c->api->synchronize(c->own_stream);
}

static void list_rings(sw_courier *c) {
    const sw_route *route = &c->route;
    c->rings = SW_NEW(c->memory, ring, route->circle_count);
    for (int i = 0; i < route->circle_count; c->bucket_count += route->circles[i++].bucket_count)
        c->rings[i] = (ring){c, route->circles[i].group, .first_bucket = c->bucket_count};
    c->ring_of = SW_NEW(c->memory, ring *, c->bucket_count);
    for (int i = 0; i < route->circle_count; i++)
        for (int bucket = 0; bucket < route->circles[i].bucket_count; bucket++)
            c->ring_of[c->rings[i].first_bucket + bucket] = &c->rings[i];
    c->queue = SW_NEW(c->memory, int, c->bucket_count);
    c->ready = SW_NEW(c->memory, sw_event *, c->bucket_count);
}

static sw_status equip(sw_courier *c) {
    const sw_route *route = &c->route;
    if (c->way == IN_PLACE)
        return SW_OK;
    int64_t end = 0;
    for (int i = 0; i < c->bucket_count; i++) {
        SW_TRY(c->api->create_event(route->device, &c->ready[i]));
        end = sw_max(end, route->buckets[i].start + route->buckets[i].count);
    }
    SW_TRY(c->api->create_stream(route->device, &c->own_stream));
    SW_TRY(c->api->allocate_pinned(route->device, route->longest_sum, &c->sums));
    c->twin = route->on_host;
    return c->way == STAGED && !c->twin
               ? c->api->allocate_pinned(route->device, (size_t)end * sizeof(float), (void **)&c->twin)
               : SW_OK;
}

// As MPI is to see an array that is cut like the gradients.
static float *for_mpi(const sw_courier *c, sw_place array) {
    if (c->way == STAGED)
        return c->twin;
    return (c->way == DIRECT ? c->api->device_address : c->api->host_address)(c->route.device, array);
}

// Collective over the circle, whatever has failed before.
static sw_status join_circle(sw_courier *c, int circle) {
    ring *r = &c->rings[circle];
    const sw_span *buckets = &c->route.buckets[r->first_bucket];
    if (sw_group_size(r->group) == 1 && !c->route.on_host)
        return SW_OK;
    r->slice = buckets->count / sw_group_size(r->group);
    sw_foreign_memory on_device = {reserve_incoming, add_incoming, r};
    SW_TRY(sw_reducer_create(r->group, for_mpi(c, c->route.gradients), buckets,
                             c->route.circles[circle].bucket_count, c->way == DIRECT ? &on_device : NULL,
                             &r->reducer));
    if (c->route.sums_everywhere)
        sw_reducer_sum_everywhere(r->reducer);
    return SW_OK;
}

static bool has_cargo(const sw_route *route) {
    for (int i = 0; i < route->circle_count; i++)
        if (route->on_host || sw_group_size(route->circles[i].group) > 1)
            return true;
    return sw_group_size(route->replicas) > 1;
}

sw_status sw_courier_create(const sw_route *route, sw_courier **result) {
    *result = NULL;
    if (!has_cargo(route))
        return SW_OK;
    sw_arena *memory = sw_arena_create();
    sw_courier *c = *result = SW_NEW(memory, sw_courier, 1);
    const sw_device_api *api = route->device->api;
    *c = (sw_courier){memory, *route, api,
                      .way = !api->allocate_pinned              ? IN_PLACE
                             : route->direct && !route->on_host ? DIRECT
                                                                : STAGED};
    list_rings(c);
    sw_status status = sw_context(equip(c), "preparing to sum gradients");
    for (int i = 0; i < route->circle_count; i++)
        status = sw_first_failure(status, join_circle(c, i));
    return status;
}

void sw_courier_destroy(sw_courier *c) {
    if (!c)
        return;
    sw_device *device = c->route.device;
    for (const ring *r = c->rings; r < c->rings + c->route.circle_count; r++)
        sw_reducer_destroy(r->reducer);
    if (c->way != IN_PLACE) {
        c->api->release_pinned(device, c->route.on_host ? NULL : c->twin);
        c->api->release_pinned(device, c->sums);
        for (const ring *r = c->rings; r < c->rings + c->route.circle_count; r++) {
            c->api->release(device, r->incoming);
            c->api->discard(r->adder);
        }
        for (int i = 0; i < c->bucket_count; i++)
            c->api->destroy_event(c->ready[i]);
        c->api->destroy_stream(c->own_stream);
    }
    sw_arena_destroy(c->memory);
}

static void begin_hop(void *context, sw_hop hop) {
    ring *r = context;
    hop.bucket += r->first_bucket;
    r->noted_hop =
        sw_journal_begin(r->courier->journal, &(sw_entry){SW_DEED_HOP, r->courier->part, .hop = hop}, NULL);
}

static void end_hop(void *context) {
    const ring *r = context;
    sw_journal_end(r->courier->journal, r->noted_hop);
}

void sw_courier_watch(sw_courier *c, sw_journal *journal, int part) {
    if (!c)
        return;
    c->journal = journal;
    c->part = part;
    for (ring *r = c->rings; r < c->rings + c->route.circle_count; r++)
        if (r->reducer)
            sw_reducer_watch(r->reducer,
                             journal ? (sw_hop_watcher){begin_hop, end_hop, r} : (sw_hop_watcher){0});
}

double sw_courier_seconds_waited(const sw_courier *c) {
    return c ? c->seconds_waited : 0;
}

sw_status sw_courier_reserve_sum(sw_courier *c, size_t bytes) {
    if (!c || c->way == IN_PLACE || bytes <= c->route.longest_sum)
        return SW_OK;
    void *larger = NULL;
    SW_TRY(c->api->synchronize(c->route.stream));
    SW_TRY(c->api->allocate_pinned(c->route.device, bytes, &larger));
    c->api->release_pinned(c->route.device, c->sums);
    c->sums = larger;
    c->route.longest_sum = bytes;
    return SW_OK;
}

// These sums are short, and MPI's own reductions on device memory go through the host anyway.
sw_status sw_courier_all_sum(sw_courier *c, sw_place values, size_t bytes) {
    if (!c || bytes == 0 || sw_group_size(c->route.replicas) == 1)
        return SW_OK;
    sw_stream *stream = c->route.stream;
    void *on_host = c->way == IN_PLACE ? for_mpi(c, values) : c->sums;
    if (c->way != IN_PLACE)
        SW_TRY(c->api->download(stream, on_host, values, bytes));
    SW_TRY(c->api->synchronize(stream));
    double start = sw_now();
    SW_TRY_NOTED(c->journal, NULL, sw_all_sum_f32(c->route.replicas, on_host, bytes / sizeof(float)),
                 SW_DEED_SUM_STATISTICS, .bytes = bytes);
    c->seconds_waited += sw_now() - start;
    return c->way == IN_PLACE ? SW_OK : c->api->upload(stream, values, on_host, bytes);
}

static sw_status hand_over(const sw_courier *c, int bucket) {
    return sw_reducer_start(c->ring_of[bucket]->reducer, bucket - c->ring_of[bucket]->first_bucket);
}

static sw_status download(const sw_courier *c, sw_stream *stream, sw_place array, sw_span span) {
    return c->api->download(stream, c->twin + span.start, moved(array, span.start), bytes_of(span));
}

static sw_status upload(const sw_courier *c, sw_place array, sw_span span) {
    return c->api->upload(c->route.stream, moved(array, span.start), c->twin + span.start, bytes_of(span));
}

sw_status sw_courier_start(sw_courier *c, int bucket) {
    if (!c || !c->ring_of[bucket]->reducer)
        return SW_OK;
    if (c->way == IN_PLACE) {
        SW_TRY(c->api->synchronize(c->route.stream));
        return hand_over(c, bucket);
    }
    SW_TRY(c->api->record(c->route.stream, c->ready[bucket]));
    if (c->way == STAGED) {
        SW_TRY(c->api->wait(c->own_stream, c->ready[bucket]));
        SW_TRY(download(c, c->own_stream, c->route.gradients, c->route.buckets[bucket]));
        SW_TRY(c->api->record(c->own_stream, c->ready[bucket]));
    }
    c->queue[c->queued++] = bucket;
    return SW_OK;
}

sw_status sw_courier_poll(sw_courier *c) {
    if (!c)
        return SW_OK;
    for (bool reached = true; reached && c->handed_over < c->queued;) {
        SW_TRY(c->api->reached(c->ready[c->queue[c->handed_over]], &reached));
        if (reached)
            SW_TRY(hand_over(c, c->queue[c->handed_over++]));
    }
    for (const ring *r = c->rings; r < c->rings + c->route.circle_count; r++)
        if (r->reducer)
            SW_TRY(sw_reducer_poll(r->reducer));
    return SW_OK;
}

static sw_span own_slice(const sw_courier *c, int bucket) {
    const sw_group *group = c->ring_of[bucket]->group;
    return sw_bucket_slice(c->route.buckets[bucket], sw_group_size(group), sw_group_rank(group));
}

sw_status sw_courier_finish(sw_courier *c) {
    if (!c)
        return SW_OK;
    int noted = sw_journal_begin(c->journal, &(sw_entry){.deed = SW_DEED_SUM_GRADIENTS}, NULL);
    while (c->handed_over < c->queued)
        SW_TRY(sw_courier_poll(c));
    for (const ring *r = c->rings; r < c->rings + c->route.circle_count; r++)
        if (r->reducer)
            SW_TRY(sw_reducer_finish(r->reducer));
    sw_journal_end(c->journal, noted);
    for (int i = 0; c->way == STAGED && !c->route.on_host && i < c->queued; i++) {
        int bucket = c->queue[i];
        SW_TRY(upload(c, c->route.gradients,
                      c->route.sums_everywhere ? c->route.buckets[bucket] : own_slice(c, bucket)));
    }
    c->queued = c->handed_over = 0;
    return SW_OK;
}

sw_status sw_courier_gather_on_host(sw_courier *c, float *array) {
    for (int i = 0; c && i < c->route.circle_count; i++)
        if (c->rings[i].reducer)
            SW_TRY_NOTED(c->journal, NULL, sw_reducer_gather(c->rings[i].reducer, array),
                         .deed = SW_DEED_GATHER);
    return SW_OK;
}

static bool is_staged(const sw_courier *c, int bucket) {
    return c->way == STAGED && c->ring_of[bucket]->reducer;
}

sw_status sw_courier_gather(sw_courier *c, sw_place array) {
    if (!c)
        return SW_OK;
    for (int i = 0; i < c->bucket_count; i++)
        if (is_staged(c, i))
            SW_TRY(download(c, c->route.stream, array, own_slice(c, i)));
    SW_TRY(c->api->synchronize(c->route.stream));
    SW_TRY(sw_courier_gather_on_host(c, for_mpi(c, array)));
    for (int i = 0; i < c->bucket_count; i++) {
        if (!is_staged(c, i))
            continue;
        sw_span bucket = c->route.buckets[i], own = own_slice(c, i);
        int64_t own_end = own.start + own.count;
        SW_TRY(upload(c, array, (sw_span){bucket.start, own.start - bucket.start}));
        SW_TRY(upload(c, array, (sw_span){own_end, bucket.start + bucket.count - own_end}));
    }
    return SW_OK;
}
