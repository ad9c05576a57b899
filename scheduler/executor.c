#include "scheduler/executor.h"

#include "devices/custom.h"

#include <assert.h>
#include <string.h>

struct sw_executor {
    sw_arena *memory;
    sw_device *device;
    sw_stream *stream;
    sw_buffer *arena;
    size_t arena_bytes;
    sw_loaded_program *programs;
};

// Some actions, as they were recorded. A recording holds their addresses.
typedef struct {
    int first, end;
    const sw_place *regions;
    sw_recording *recording;
} stretch;

struct sw_loaded_program {
    sw_arena *memory;
    sw_executor *executor;
    sw_loaded_program *next;
    const sw_program *program;
    sw_buffer *constants;
    sw_executable **executables; // by action
    sw_custom_runner **runners;  // likewise, in their place
    sw_place *places;            // room for any one launch's
    int region_count;            // that its addresses need
    bool has_run;
    SW_VEC(stretch) stretches; // those recorded
    // The profile. Action i runs between marks i and i + 1.
    sw_event **marks;
    double *seconds;
    int runs;
};

sw_executor *sw_executor_create(sw_device *device, sw_stream *stream) {
    sw_arena *memory = sw_arena_create();
    sw_executor *executor = SW_NEW(memory, sw_executor, 1);
    *executor = (sw_executor){.memory = memory, .device = device, .stream = stream};
    return executor;
}

// For freeing what the stream may still use. Nobody wants that work's results, nor its failure.
static void drain(const sw_executor *executor) {
    sw_status_free(executor->device->api->synchronize(executor->stream));
}

void sw_executor_destroy(sw_executor *executor) {
    if (!executor)
        return;
    while (executor->programs)
        sw_executor_unload(executor->programs);
    sw_arena_destroy(executor->memory);
}

static sw_status in_kernel(sw_status status, const sw_kernel *kernel) {
    static const char *const roles[] = {[SW_FORWARD] = "forward",
                                        [SW_INPUT_GRADIENT] = "input gradient",
                                        [SW_WEIGHT_GRADIENT] = "weight gradient",
                                        [SW_UPDATE] = "update"};
    sw_origin origin = kernel->origin;
    if (origin.name)
        return sw_context(status, "%s kernel of node '%s'", roles[origin.role], origin.name);
    return sw_context(status, "%s kernel of node %d", roles[origin.role], origin.source);
}

static bool is_custom(const sw_action *action) {
    return action->kind == SW_DO_LAUNCH && sw_is_custom_kernel(action->kernel);
}

static int address_count(const sw_action *action) {
    switch (action->kind) {
    case SW_DO_LAUNCH:
        return action->kernel->buffers.count;
    case SW_DO_COPY:
        return 2;
    case SW_DO_ZERO:
    case SW_DO_ALL_SUM:
        return 1;
    case SW_DO_REDUCE:
        break;
    }
    return 0;
}

static void measure_addresses(sw_loaded_program *loaded) {
    int64_t widest = 0;
    for (int i = 0; i < loaded->program->actions.count; i++) {
        const sw_action *action = &loaded->program->actions.items[i];
        widest = sw_max(widest, address_count(action));
        for (int j = 0; j < address_count(action); j++)
            if (action->addresses[j].region >= SW_FIRST_CALLER_REGION)
                loaded->region_count = (int)sw_max(loaded->region_count, action->addresses[j].region + 1);
    }
    loaded->places = SW_NEW(loaded->memory, sw_place, widest);
}

static sw_status prepare_kernels(sw_loaded_program *loaded) {
    sw_device *device = loaded->executor->device;
    for (int i = 0; i < loaded->program->actions.count; i++) {
        const sw_action *action = &loaded->program->actions.items[i];
        if (is_custom(action))
            SW_TRY(in_kernel(
                sw_custom_runner_create(loaded->memory, device, action->kernel, &loaded->runners[i]),
                action->kernel));
        else if (action->kind == SW_DO_LAUNCH)
            SW_TRY(in_kernel(device->api->prepare(device, action->kernel, &loaded->executables[i]),
                             action->kernel));
    }
    return SW_OK;
}

sw_status sw_stock_kernels(sw_device *device, const sw_program *program) {
    for (int i = 0; i < program->actions.count; i++) {
        const sw_action *action = &program->actions.items[i];
        sw_executable *executable = NULL;
        if (action->kind == SW_DO_LAUNCH && !is_custom(action))
            SW_TRY(in_kernel(device->api->prepare(device, action->kernel, &executable), action->kernel));
        device->api->discard(executable);
    }
    return SW_OK;
}

static sw_status upload_constants(sw_loaded_program *loaded) {
    sw_device *device = loaded->executor->device;
    const sw_program *program = loaded->program;
    SW_TRY(device->api->allocate(device, program->constant_bytes, &loaded->constants));
    if (program->constant_bytes == 0)
        return SW_OK;
    return device->api->upload(loaded->executor->stream, (sw_place){loaded->constants, 0}, program->constants,
                               program->constant_bytes);
}

// The old arena goes last, so that the loaded programs survive a failure.
static sw_status grow_arena(sw_executor *executor, size_t bytes) {
    if (executor->arena && bytes <= executor->arena_bytes)
        return SW_OK;
    sw_device *device = executor->device;
    sw_buffer *larger = NULL;
    SW_TRY(device->api->synchronize(executor->stream));
    SW_TRY(device->api->allocate(device, bytes, &larger));
    device->api->release(device, executor->arena);
    executor->arena = larger;
    executor->arena_bytes = bytes;
    return SW_OK;
}

static void forget_recordings(sw_loaded_program *loaded) {
    if (loaded->stretches.count)
        drain(loaded->executor);
    for (; loaded->stretches.count; loaded->stretches.count--)
        loaded->executor->device->api->forget(loaded->stretches.items[loaded->stretches.count - 1].recording);
}

// The arena and the device's scratch memory may move, so no recording survives.
static sw_status load(sw_loaded_program *loaded) {
    for (sw_loaded_program *other = loaded->next; other; other = other->next)
        forget_recordings(other);
    measure_addresses(loaded);
    SW_TRY(prepare_kernels(loaded));
    SW_TRY(sw_context(upload_constants(loaded), "loading constants"));
    return sw_context(grow_arena(loaded->executor, loaded->program->arena_bytes),
                      "reserving memory for activations");
}

sw_status sw_executor_load(sw_executor *executor, const sw_program *program, sw_loaded_program **loaded) {
    sw_arena *memory = sw_arena_create();
    *loaded = SW_NEW(memory, sw_loaded_program, 1);
    **loaded = (sw_loaded_program){.memory = memory,
                                   .executor = executor,
                                   .next = executor->programs,
                                   .program = program,
                                   .executables = SW_NEW(memory, sw_executable *, program->actions.count),
                                   .runners = SW_NEW(memory, sw_custom_runner *, program->actions.count)};
    executor->programs = *loaded;
    sw_status status = load(*loaded);
    if (status) {
        sw_executor_unload(*loaded);
        *loaded = NULL;
    }
    return status;
}

void sw_executor_stop_profile(sw_loaded_program *loaded) {
    for (int i = 0; loaded->marks && i <= loaded->program->actions.count; i++)
        loaded->executor->device->api->destroy_event(loaded->marks[i]);
    loaded->marks = NULL;
    loaded->seconds = NULL;
    loaded->runs = 0;
}

static void release_arena(sw_executor *executor) {
    executor->device->api->release(executor->device, executor->arena);
    executor->arena = NULL;
    executor->arena_bytes = 0;
}

void sw_executor_unload(sw_loaded_program *loaded) {
    if (!loaded)
        return;
    sw_device *device = loaded->executor->device;
    drain(loaded->executor);
    sw_executor_stop_profile(loaded);
    forget_recordings(loaded);
    for (int i = 0; i < loaded->program->actions.count; i++)
        device->api->discard(loaded->executables[i]);
    device->api->release(device, loaded->constants);

    sw_loaded_program **link = &loaded->executor->programs;
    while (*link != loaded)
        link = &(*link)->next;
    *link = loaded->next;
    if (!loaded->executor->programs)
        release_arena(loaded->executor);
    sw_arena_destroy(loaded->memory);
}

size_t sw_executor_bytes(const sw_executor *executor) {
    size_t bytes = executor->arena_bytes;
    for (const sw_loaded_program *loaded = executor->programs; loaded; loaded = loaded->next)
        bytes += loaded->program->constant_bytes;
    return bytes;
}

static sw_place locate(const sw_loaded_program *loaded, const sw_run_context *context, sw_address address) {
    if (address.region == SW_REGION_ARENA)
        return (sw_place){loaded->executor->arena, address.offset};
    if (address.region == SW_REGION_CONSTANTS)
        return (sw_place){loaded->constants, address.offset};
    sw_place region = context->regions[address.region];
    return (sw_place){region.buffer, region.offset + address.offset};
}

static sw_status run_action(sw_loaded_program *loaded, const sw_run_context *context, int index) {
    const sw_executor *executor = loaded->executor;
    const sw_device_api *api = executor->device->api;
    const sw_action *action = &loaded->program->actions.items[index];
    sw_place *places = loaded->places;
    for (int i = 0; i < address_count(action); i++)
        places[i] = locate(loaded, context, action->addresses[i]);
    switch (action->kind) {
    case SW_DO_LAUNCH:
        return in_kernel(
            loaded->runners[index]
                ? sw_custom_run(loaded->runners[index], executor->stream, places, context->rehearses)
                : api->launch(executor->stream, loaded->executables[index], places),
            action->kernel);
    case SW_DO_ZERO:
        return api->zero(executor->stream, places[0], action->bytes);
    case SW_DO_COPY:
        return api->copy(executor->stream, places[0], places[1], action->bytes);
    case SW_DO_ALL_SUM:
        return sw_courier_all_sum(context->courier, places[0], action->bytes);
    case SW_DO_REDUCE:
        break;
    }
    return context->reduces ? sw_courier_start(context->courier, action->bucket) : SW_OK;
}

static sw_status mark(const sw_loaded_program *loaded, int index) {
    const sw_executor *executor = loaded->executor;
    return loaded->marks ? executor->device->api->record(executor->stream, loaded->marks[index]) : SW_OK;
}

typedef struct {
    int first, end; // actions
} range;

static sw_status add_to_profile(sw_loaded_program *loaded, range actions) {
    for (int i = actions.first; i < actions.end; i++) {
        double seconds = 0;
        SW_TRY(loaded->executor->device->api->elapsed(loaded->marks[i], loaded->marks[i + 1], &seconds));
        loaded->seconds[i] += seconds;
    }
    return SW_OK;
}

static sw_status advance_messages(const sw_run_context *context) {
    SW_TRY(sw_courier_poll(context->courier));
    return sw_mail_poll(context->mail);
}

static bool is_message(const sw_action *action, const sw_run_context *context) {
    return context->courier &&
           (action->kind == SW_DO_ALL_SUM || (action->kind == SW_DO_REDUCE && context->reduces));
}

static bool is_recordable(const sw_action *action, const sw_run_context *context) {
    return !is_message(action, context) && !is_custom(action);
}

static sw_status run_and_advance(sw_loaded_program *loaded, const sw_run_context *context, int index) {
    SW_TRY(run_action(loaded, context, index));
    return advance_messages(context);
}

// The same, in the journal. The courier notes its own share of a message.
static sw_status run_noted(sw_loaded_program *loaded, const sw_run_context *context, int index) {
    const sw_action *action = &loaded->program->actions.items[index];
    sw_journal *journal = context->journal;
    if (action->kind == SW_DO_ALL_SUM)
        SW_TRY(run_action(loaded, context, index));
    else if (action->kind != SW_DO_REDUCE)
        SW_TRY_NOTED(journal, loaded->executor->stream, run_action(loaded, context, index), SW_DEED_ACTION,
                     .action = action);
    if (context->courier || context->mail)
        SW_TRY_NOTED(journal, NULL,
                     action->kind == SW_DO_REDUCE ? run_and_advance(loaded, context, index)
                                                  : advance_messages(context),
                     .deed = SW_DEED_POLL);
    return SW_OK;
}

static sw_status run_one_by_one(sw_loaded_program *loaded, const sw_run_context *context, range actions) {
    bool is_noted = sw_journal_lists_actions(context->journal);
    SW_TRY(mark(loaded, actions.first));
    for (int i = actions.first; i < actions.end; i++) {
        SW_TRY((is_noted ? run_noted : run_and_advance)(loaded, context, i));
        SW_TRY(mark(loaded, i + 1));
    }
    return loaded->marks ? add_to_profile(loaded, actions) : SW_OK;
}

static sw_status record(sw_loaded_program *loaded, const sw_run_context *context, range actions,
                        sw_recording **recording) {
    const sw_executor *executor = loaded->executor;
    SW_TRY(executor->device->api->begin_recording(executor->stream));
    sw_status status = SW_OK;
    for (int i = actions.first; i < actions.end && !status; i++)
        status = run_action(loaded, context, i);
    status = sw_first_failure(status, executor->device->api->end_recording(executor->stream, recording));
    if (status)
        executor->device->api->forget(*recording);
    return status;
}

static sw_status replay(sw_loaded_program *loaded, const sw_run_context *context, range actions) {
    const sw_executor *executor = loaded->executor;
    size_t bytes = (size_t)loaded->region_count * sizeof(sw_place);
    for (const stretch *s = loaded->stretches.items; s < loaded->stretches.items + loaded->stretches.count;
         s++)
        if (s->first == actions.first && s->end == actions.end &&
            (!bytes || !memcmp(s->regions, context->regions, bytes)))
            return executor->device->api->replay(executor->stream, s->recording);
    stretch made = {actions.first, actions.end, sw_arena_copy(loaded->memory, context->regions, bytes), NULL};
    SW_TRY(record(loaded, context, actions, &made.recording));
    SW_PUSH(loaded->memory, &loaded->stretches, made);
    return executor->device->api->replay(executor->stream, made.recording);
}

static sw_status run_by_stretches(sw_loaded_program *loaded, const sw_run_context *context, range actions) {
    for (range next = {actions.first, actions.first}; next.first < actions.end; next.first = next.end) {
        while (next.end < actions.end && is_recordable(&loaded->program->actions.items[next.end], context))
            next.end++;
        next.end = (int)sw_max(next.end, next.first + 1);
        SW_TRY(next.end - next.first > 1 ? replay(loaded, context, next)
                                         : run_action(loaded, context, next.first));
        SW_TRY(advance_messages(context));
    }
    return SW_OK;
}

// Libraries load their code in the first run, which a recording would not allow.
sw_status sw_executor_run(sw_loaded_program *loaded, const sw_run_context *context) {
    assert(context->region_count >= loaded->region_count);
    const sw_program *program = loaded->program;
    range actions = {context->part == SW_SECOND_HALF ? program->pause : 0,
                     context->part == SW_FIRST_HALF ? program->pause : program->actions.count};
    bool replays = loaded->executor->device->api->replay && loaded->has_run && !loaded->marks &&
                   !sw_journal_lists_actions(context->journal);
    loaded->has_run |= context->part != SW_FIRST_HALF;
    loaded->runs += loaded->marks && context->part != SW_FIRST_HALF;
    return (replays ? run_by_stretches : run_one_by_one)(loaded, context, actions);
}

sw_status sw_executor_start_profile(sw_loaded_program *loaded) {
    sw_device *device = loaded->executor->device;
    int actions = loaded->program->actions.count;
    sw_executor_stop_profile(loaded);
    loaded->marks = SW_NEW(loaded->memory, sw_event *, actions + 1);
    loaded->seconds = SW_NEW(loaded->memory, double, actions);
    sw_status status = SW_OK;
    for (int i = 0; i <= actions && !status; i++)
        status = device->api->create_event(device, &loaded->marks[i]);
    if (status)
        sw_executor_stop_profile(loaded);
    return status;
}

sw_profile sw_executor_profile(const sw_loaded_program *loaded) {
    return (sw_profile){loaded->program, loaded->runs, loaded->seconds};
}
