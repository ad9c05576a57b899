#include "train/feeder.h"

#include "base/clock.h"
#include "base/errand.h"
#include "base/numbers.h"

#include <string.h>

enum { SLOW_FILLS = 2 }; // from which a CPU loads ahead; one alone may have been interrupted

struct sw_feeder {
    sw_worker *worker;
    const sw_data *data;
    const size_t *offsets;
    int count;      // of the inputs, with the target
    bool *wanted;   // by input
    void **targets; // room for an address each
    sw_batch batch; // whose share is in the inbox, or on its way there
    sw_share share;
    // On a GPU.
    sw_place inbox;
    void *pinned;
    sw_stream *stream;
    sw_event *arrived, *taken;
    // On a CPU.
    void *host_inbox; // its pages are untouched until the loader first runs
    sw_errand loader;
    int slow_fills; // of late: up for each that was slow, and down for each that was not
};

static void close_inbox(void *resource) {
    const sw_feeder *f = resource;
    sw_device *device = f->worker->device;
    device->api->release_pinned(device, f->pinned);
    device->api->destroy_event(f->arrived);
    device->api->destroy_event(f->taken);
    device->api->destroy_stream(f->stream);
}

static sw_status open_inbox(sw_arena *arena, sw_feeder *f, size_t bytes) {
    sw_device *device = f->worker->device;
    sw_arena_defer(arena, close_inbox, f);
    SW_TRY(sw_allocate(arena, f->worker, NULL, bytes, &f->inbox));
    SW_TRY(device->api->allocate_pinned(device, bytes, &f->pinned));
    SW_TRY(device->api->create_event(device, &f->arrived));
    SW_TRY(device->api->create_event(device, &f->taken));
    return device->api->create_stream(device, &f->stream);
}

static void fill(sw_feeder *f, char *slot) {
    for (int i = 0; i < f->count; i++)
        f->targets[i] = f->wanted[i] ? slot + f->offsets[i] : NULL;
    sw_data_fill(f->data, &f->batch, f->share.first, f->share.count, f->targets, f->targets[f->count - 1]);
}

static size_t bytes_of(const sw_feeder *f, int input, sw_share share) {
    sw_type type = input + 1 < f->count ? sw_data_input_type(f->data, input, share.count)
                                        : sw_data_target_type(f->data, share.count);
    return f->wanted[input] ? sw_type_bytes(&type) : 0;
}

// Loading ahead costs a thread's start and one more copy, so it is only for samples that are slower to read.
static void fill_and_time(sw_feeder *f, char *slot) {
    const double starting_seconds = 100e-6, copied_per_second = 2e9;
    double start = sw_now(), bytes = 0;
    fill(f, slot);
    for (int i = 0; i < f->count; i++)
        bytes += (double)bytes_of(f, i, f->share);
    bool is_slow = sw_now() - start > starting_seconds + bytes / copied_per_second;
    f->slow_fills = (int)sw_max(0, sw_min(2 * SLOW_FILLS, f->slow_fills + (is_slow ? 1 : -1)));
}

static sw_status load(void *feeder) {
    fill_and_time(feeder, ((sw_feeder *)feeder)->host_inbox);
    return SW_OK;
}

static void finish_loading(void *feeder) {
    sw_status_free(sw_errand_finish(&((sw_feeder *)feeder)->loader));
}

static sw_status open_host_inbox(sw_arena *arena, sw_feeder *f, size_t bytes) {
    SW_TRY(sw_arena_reserve(arena, bytes, &f->host_inbox));
    sw_arena_defer(arena, finish_loading, f);
    return SW_OK;
}

sw_status sw_feeder_create(sw_arena *arena, sw_worker *worker, const sw_task *task, const sw_rank_plan *own,
                           sw_stages parts, sw_feeder **feeder) {
    sw_feeder *f = *feeder = SW_NEW(arena, sw_feeder, 1);
    int count = task->model->inputs.count + 1;
    *f = (sw_feeder){worker,
                     task->data,
                     own->data_offsets,
                     count,
                     SW_NEW(arena, bool, count),
                     .targets = SW_NEW(arena, void *, count)};
    for (int i = 0; i < count; i++)
        f->wanted[i] = own->plan->readers[i] & parts;
    return worker->device->api->allocate_pinned ? open_inbox(arena, f, own->data_bytes)
                                                : open_host_inbox(arena, f, own->data_bytes);
}

static sw_place place_of(const sw_feeder *f, sw_place slot, int input) {
    return (sw_place){slot.buffer, slot.offset + f->offsets[input]};
}

static bool holds(const sw_feeder *f, const sw_batch *batch, sw_share share) {
    return f->batch.for_eval == batch->for_eval && f->batch.epoch == batch->epoch &&
           f->batch.start == batch->start && f->share.first == share.first && f->share.count == share.count;
}

static sw_status load_ahead(sw_feeder *f, const sw_batch *batch, sw_share share) {
    finish_loading(f);
    if (f->slow_fills < SLOW_FILLS)
        return SW_OK;
    f->batch = *batch;
    f->share = share;
    sw_errand_start(&f->loader, load, f);
    return SW_OK;
}

static sw_status feed_on_host(sw_feeder *f, const sw_batch *batch, sw_share share, char *slot) {
    finish_loading(f);
    if (holds(f, batch, share)) {
        for (int i = 0; i < f->count; i++)
            memcpy(slot + f->offsets[i], (char *)f->host_inbox + f->offsets[i], bytes_of(f, i, share));
    } else {
        f->batch = *batch;
        f->share = share;
        fill_and_time(f, slot);
    }
    f->share = (sw_share){0};
    return sw_data_failure(f->data);
}

sw_status sw_feed_ahead(sw_feeder *f, const sw_batch *batch, sw_share share) {
    if (holds(f, batch, share))
        return SW_OK;
    if (!f->pinned)
        return load_ahead(f, batch, share);
    const sw_device_api *api = f->worker->device->api;
    SW_TRY(api->await(f->arrived));
    f->batch = *batch;
    f->share = share;
    fill(f, f->pinned);
    SW_TRY(sw_data_failure(f->data));
    SW_TRY(api->wait(f->stream, f->taken));
    for (int i = 0; i < f->count; i++)
        SW_TRY(api->upload(f->stream, place_of(f, f->inbox, i), f->targets[i], bytes_of(f, i, share)));
    return api->record(f->stream, f->arrived);
}

sw_status sw_feed_samples(sw_feeder *f, const sw_batch *batch, sw_share share, sw_place slot) {
    const sw_worker *worker = f->worker;
    const sw_device_api *api = worker->device->api;
    if (!f->pinned) {
        SW_TRY(api->synchronize(worker->stream));
        return feed_on_host(f, batch, share, api->host_address(worker->device, slot));
    }
    SW_TRY(sw_feed_ahead(f, batch, share));
    SW_TRY(api->wait(worker->stream, f->arrived));
    for (int i = 0; i < f->count; i++)
        SW_TRY(
            api->copy(worker->stream, place_of(f, slot, i), place_of(f, f->inbox, i), bytes_of(f, i, share)));
    return api->record(worker->stream, f->taken);
}
