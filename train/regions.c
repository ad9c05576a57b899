#include "train/regions.h"

#include "devices/cpu/cpu.h"

typedef struct {
    sw_device *device, *pinner;
    sw_buffer *buffer;
    void *pinned;
    sw_event *event;
} holding;

static void release(void *resource) {
    const holding *h = resource;
    h->device->api->release(h->device, h->buffer);
    h->device->api->destroy_event(h->event);
    if (h->pinned)
        h->pinner->api->release_pinned(h->pinner, h->pinned);
}

static holding *hold(sw_arena *arena, sw_device *device, sw_device *pinner) {
    holding *h = SW_NEW(arena, holding, 1);
    *h = (holding){device, .pinner = pinner};
    sw_arena_defer(arena, release, h);
    return h;
}

sw_regions *sw_regions_create(sw_arena *arena, sw_worker *worker) {
    sw_regions *regions = SW_NEW(arena, sw_regions, 1);
    regions->worker = worker;
    return regions;
}

sw_status sw_allocate(sw_arena *arena, sw_worker *worker, sw_device *pinner, size_t bytes, sw_place *place) {
    holding *h = hold(arena, worker->device, pinner);
    if (pinner)
        SW_TRY(pinner->api->allocate_pinned(pinner, bytes, &h->pinned));
    SW_TRY(pinner ? sw_cpu_borrow(h->pinned, bytes, &h->buffer)
                  : h->device->api->allocate(h->device, bytes, &h->buffer));
    *place = (sw_place){h->buffer, 0};
    return SW_OK;
}

sw_status sw_regions_provide(sw_arena *arena, sw_regions *regions, int region, sw_device *pinner,
                             size_t bytes) {
    sw_device *device = regions->worker->device;
    SW_TRY(sw_allocate(arena, regions->worker, pinner, bytes, &regions->places[region]));
    regions->views[region] =
        (sw_host_view){device->api->host_address(device, regions->places[region]), bytes, NULL};
    return SW_OK;
}

sw_status sw_regions_share(sw_arena *arena, sw_regions *regions, int region, size_t bytes) {
    sw_device *device = regions->worker->device;
    SW_TRY(sw_regions_provide(arena, regions, region, NULL, bytes));
    if (!device->api->allocate_pinned)
        return SW_OK;
    holding *twin = hold(arena, device, device);
    SW_TRY(device->api->create_event(device, &twin->event));
    SW_TRY(device->api->allocate_pinned(device, bytes, &twin->pinned));
    regions->views[region] = (sw_host_view){twin->pinned, bytes, twin->event};
    return SW_OK;
}

static const sw_device_api *api_of(const sw_regions *regions) {
    return regions->worker->device->api;
}

sw_status sw_regions_fetch(sw_regions *regions, int region) {
    const sw_host_view *view = &regions->views[region];
    if (view->sent)
        SW_TRY(api_of(regions)->download(regions->worker->stream, view->memory, regions->places[region],
                                         view->bytes));
    return api_of(regions)->synchronize(regions->worker->stream);
}

sw_status sw_regions_send(sw_regions *regions, int region) {
    const sw_host_view *view = &regions->views[region];
    if (!view->sent)
        return SW_OK;
    SW_TRY(
        api_of(regions)->upload(regions->worker->stream, regions->places[region], view->memory, view->bytes));
    return api_of(regions)->record(regions->worker->stream, view->sent);
}

sw_status sw_regions_reclaim(sw_regions *regions, int region) {
    sw_event *sent = regions->views[region].sent;
    return sent ? api_of(regions)->await(sent) : api_of(regions)->synchronize(regions->worker->stream);
}

sw_status sw_regions_zero(sw_regions *regions, int region) {
    size_t bytes = regions->views[region].bytes;
    return bytes ? api_of(regions)->zero(regions->worker->stream, regions->places[region], bytes) : SW_OK;
}

static sw_place weight_place(const sw_regions *regions, int64_t start) {
    return (sw_place){regions->places[SW_REGION_WEIGHTS].buffer, (size_t)start * sizeof(float)};
}

sw_status sw_regions_write_weights(sw_regions *regions, sw_span span, const float *values) {
    SW_TRY(api_of(regions)->upload(regions->worker->stream, weight_place(regions, span.start), values,
                                   (size_t)span.count * sizeof(float)));
    return api_of(regions)->synchronize(regions->worker->stream);
}

static sw_status upload_weight(sw_arena *scratch, sw_regions *regions, const sw_model *model, int weight,
                               uint64_t seed, int64_t start) {
    sw_span span = {start, sw_shape_size(&model->weights.items[weight].shape)};
    void *values = NULL;
    SW_TRY(sw_arena_reserve(scratch, (size_t)span.count * sizeof(float), &values));
    SW_TRY(model->load_weight(model, weight, seed, values));
    return sw_regions_write_weights(regions, span, values);
}

// The host holds no more than one weight of a GPU's at a time.
static sw_status load_weight(sw_regions *regions, const sw_model *model, int weight, uint64_t seed,
                             int64_t start) {
    float *in_place = regions->views[SW_REGION_WEIGHTS].memory;
    if (in_place)
        return model->load_weight(model, weight, seed, in_place + start);
    sw_arena *scratch = sw_arena_create();
    sw_status status = upload_weight(scratch, regions, model, weight, seed, start);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_regions_load_weights(sw_regions *regions, const sw_model *model, const sw_layout *layout,
                                  uint64_t seed) {
    int64_t end = (int64_t)(regions->views[SW_REGION_WEIGHTS].bytes / sizeof(float));
    for (int weight = 0; weight < model->weights.count; weight++)
        if (layout->starts[weight] != SW_ABSENT && layout->starts[weight] < end)
            SW_TRY(load_weight(regions, model, weight, seed, layout->starts[weight]));
    return SW_OK;
}

sw_status sw_regions_read_weights(sw_arena *arena, sw_regions *regions, sw_span span, const float **values) {
    size_t bytes = (size_t)span.count * sizeof(float);
    void *memory = api_of(regions)->host_address(regions->worker->device, weight_place(regions, span.start));
    if (!memory) {
        SW_TRY(sw_arena_reserve(arena, bytes, &memory));
        SW_TRY(api_of(regions)->download(regions->worker->stream, memory, weight_place(regions, span.start),
                                         bytes));
    }
    *values = memory;
    return api_of(regions)->synchronize(regions->worker->stream);
}

sw_status sw_regions_run(const sw_regions *regions, sw_loaded_program *program, sw_run_context context) {
    context.regions = regions->places;
    context.region_count = SW_REGION_COUNT;
    return sw_executor_run(program, &context);
}
