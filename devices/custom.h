// Calls custom ops' functions on any device. On a GPU, one with no CUDA version runs on the host.
#pragma once

#include "devices/device.h"
#include "graph/custom.h"

// Opens the library for as long as the arena lasts. Fails with SW_INVALID.
SW_NODISCARD sw_status sw_load_custom_function(sw_arena *arena, const char *path, const char *name,
                                               sw_custom_function **function);

typedef struct sw_custom_runner sw_custom_runner;

// For a kernel that sw_is_custom_kernel. It lives in the arena, and borrows the kernel and the device.
SW_NODISCARD sw_status sw_custom_runner_create(sw_arena *arena, sw_device *device, const sw_kernel *kernel,
                                               sw_custom_runner **runner);

// Like a launch, but it may wait for the stream, so it cannot be recorded. With `tolerant`, what the function
// returns does not count.
SW_NODISCARD sw_status sw_custom_run(const sw_custom_runner *runner, sw_stream *stream,
                                     const sw_place *places, bool tolerant);
