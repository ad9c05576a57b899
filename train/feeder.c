#include "train/feeder.h"

struct sw_feeder {
    sw_worker *worker;
    const sw_data *data;
    const size_t *offsets;
    int count;      // of the inputs, with the target
    bool *wanted;   // by input
    void **targets; // room for an address each
    // On a GPU.
    sw_place inbox;
    void *pinned;
    sw_stream *stream;
    sw_event *arrived, *taken;
    sw_batch batch; // whose share is in the inbox, or on its way there
    sw_share share;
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
    return worker->device->api->allocate_pinned ? open_inbox(arena, f, own->data_bytes) : SW_OK;
}

static size_t bytes_of(const sw_feeder *f, int input, sw_share share) {
    sw_type type = input + 1 < f->count ? sw_data_input_type(f->data, input, share.count)
                                        : sw_data_target_type(f->data, share.count);
    return f->wanted[input] ? sw_type_bytes(&type) : 0;
}

static sw_place place_of(const sw_feeder *f, sw_place slot, int input) {
    return (sw_place){slot.buffer, slot.offset + f->offsets[input]};
}

static void fill(const sw_feeder *f, const sw_batch *batch, sw_share share, char *slot) {
    for (int i = 0; i < f->count; i++)
        f->targets[i] = f->wanted[i] ? slot + f->offsets[i] : NULL;
    sw_data_fill(f->data, batch, share.first, share.count, f->targets, f->targets[f->count - 1]);
}

static bool holds(const sw_feeder *f, const sw_batch *batch, sw_share share) {
    return f->batch.for_eval == batch->for_eval && f->batch.epoch == batch->epoch &&
           f->batch.start == batch->start && f->share.first == share.first && f->share.count == share.count;
}

sw_status sw_feed_ahead(sw_feeder *f, const sw_batch *batch, sw_share share) {
    if (!f->pinned || holds(f, batch, share))
        return SW_OK;
    const sw_device_api *api = f->worker->device->api;
    SW_TRY(api->await(f->arrived));
    fill(f, batch, share, f->pinned);
    SW_TRY(sw_data_failure(f->data));
    f->batch = *batch;
    f->share = share;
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
        fill(f, batch, share, api->host_address(worker->device, slot));
        return sw_data_failure(f->data);
    }
    SW_TRY(sw_feed_ahead(f, batch, share));
    SW_TRY(api->wait(worker->stream, f->arrived));
    for (int i = 0; i < f->count; i++)
        SW_TRY(
            api->copy(worker->stream, place_of(f, slot, i), place_of(f, f->inbox, i), bytes_of(f, i, share)));
    return api->record(worker->stream, f->taken);
}
