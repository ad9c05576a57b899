#include "devices/custom.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

struct sw_custom_runner {
    sw_device *device;
    const sw_library_call *call;
    sw_custom_function *function;
    const char *name;
    sw_custom_arguments arguments;
    void **staging; // by parameter, in pinned memory; NULL unless the host works for a GPU
};

static void close_library(void *library) {
    (void)dlclose(library);
}

// dlsym also searches what the library links, and so would find the C library's `tanh`.
static bool is_own_symbol(void *library, void *symbol) {
    struct link_map *own = NULL;
    void *holder = NULL;
    Dl_info about;
    return symbol && !dlinfo(library, RTLD_DI_LINKMAP, &own) &&
           dladdr1(symbol, &about, &holder, RTLD_DL_LINKMAP) && holder == own;
}

sw_status sw_load_custom_function(sw_arena *arena, const char *path, const char *name,
                                  sw_custom_function **function) {
    // Its code stays mapped, since threads that it started may outlive the job.
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return sw_error(SW_INVALID, "cannot load the library: %s; build it with cc -shared -fPIC", dlerror());
    sw_arena_defer(arena, close_library, library);
    void *symbol = dlsym(library, name);
    if (!is_own_symbol(library, symbol))
        return sw_error(SW_INVALID,
                        "%s has no function '%s'; check the name, and in C++ declare it extern \"C\"", path,
                        name);
    memcpy(function, &symbol, sizeof symbol);
    return SW_OK;
}

static void release_staging(void *resource) {
    const sw_custom_runner *runner = resource;
    for (int i = 0; i < runner->call->custom->parameters.count; i++)
        runner->device->api->release_pinned(runner->device, runner->staging[i]);
}

static sw_status make_staging(sw_arena *arena, sw_custom_runner *runner) {
    const struct sw_custom_call *call = runner->call->custom;
    runner->staging = SW_NEW(arena, void *, call->parameters.count);
    sw_arena_defer(arena, release_staging, runner);
    for (int i = 0; i < call->parameters.count; i++)
        SW_TRY(runner->device->api->allocate_pinned(
            runner->device, sw_type_bytes(&call->parameters.items[i].type), &runner->staging[i]));
    return SW_OK;
}

sw_status sw_custom_runner_create(sw_arena *arena, sw_device *device, const sw_kernel *kernel,
                                  sw_custom_runner **result) {
    const sw_library_call *call = kernel->stages.items[0].call;
    const sw_custom_op *op = call->custom->op;
    bool backward = call->custom->is_gradient;
    sw_custom_runner *runner = *result = SW_NEW(arena, sw_custom_runner, 1);
    *runner = (sw_custom_runner){device, call, backward ? op->gradient : op->function,
                                 backward ? op->cpu.gradient : op->cpu.function,
                                 .arguments = sw_custom_arguments_for(arena, call->custom)};
    if (device->target.kind != SW_TARGET_GPU)
        return SW_OK;
    const char *on_gpu = backward ? op->cuda.gradient : op->cuda.function;
    if (!on_gpu)
        return make_staging(arena, runner);
    runner->name = on_gpu;
    return sw_context(sw_load_custom_function(arena, op->cuda.path, on_gpu, &runner->function),
                      "model.custom_ops.%s.cuda", op->name);
}

static sw_place place_of(const sw_custom_runner *runner, const sw_place *places, int index) {
    const sw_custom_parameter *parameter = &runner->call->custom->parameters.items[index];
    const sw_strided *holder =
        parameter->operand < 0 ? &runner->call->result : &runner->call->custom_inputs[parameter->operand];
    sw_place place = places[holder->buffer];
    place.offset += (size_t)holder->offset * sw_dtype_size(holder->type.dtype) + parameter->offset;
    return place;
}

// Results are cleared only once the stream is idle, as the last run's uploads may still be reading them.
static sw_status fetch_operands(const sw_custom_runner *runner, sw_stream *stream, const sw_place *places) {
    const sw_custom_parameter *parameters = runner->call->custom->parameters.items;
    int count = runner->call->custom->parameters.count, i = 0;
    for (; parameters[i].operand >= 0; i++)
        SW_TRY(runner->device->api->download(stream, runner->staging[i], place_of(runner, places, i),
                                             sw_type_bytes(&parameters[i].type)));
    SW_TRY(runner->device->api->synchronize(stream));
    for (; i < count; i++)
        memset(runner->staging[i], 0, sw_type_bytes(&parameters[i].type));
    return SW_OK;
}

static sw_status return_results(const sw_custom_runner *runner, sw_stream *stream, const sw_place *places) {
    const struct sw_custom_call *call = runner->call->custom;
    for (int i = 0; i < call->parameters.count; i++)
        if (call->parameters.items[i].operand < 0)
            SW_TRY(runner->device->api->upload(stream, place_of(runner, places, i), runner->staging[i],
                                               sw_type_bytes(&call->parameters.items[i].type)));
    return SW_OK;
}

sw_status sw_custom_run(const sw_custom_runner *runner, sw_stream *stream, const sw_place *places,
                        bool tolerant) {
    sw_device *device = runner->device;
    bool on_gpu = device->target.kind == SW_TARGET_GPU && !runner->staging;
    if (runner->staging)
        SW_TRY(fetch_operands(runner, stream, places));
    for (int i = 0; i < runner->call->custom->parameters.count; i++)
        runner->arguments.params[i] =
            runner->staging ? runner->staging[i]
                            : (on_gpu ? device->api->device_address
                                      : device->api->host_address)(device, place_of(runner, places, i));
    sw_status status =
        sw_call_custom(runner->function, runner->name, &runner->arguments, on_gpu ? stream : NULL);
    if (status && !tolerant)
        return status;
    sw_status_free(status);
    return runner->staging ? return_results(runner, stream, places) : SW_OK;
}
