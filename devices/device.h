// The device interface. It is asynchronous: work on one stream runs in order, streams are ordered only
// by events, and the host may touch what the work uses only after waiting for it. A back end may finish
// work before the call returns, as the CPU's does. One host thread drives a device.
#pragma once

#include "graph/kernel.h"
#include "graph/target.h"

typedef struct sw_device sw_device;
typedef struct sw_buffer sw_buffer;
typedef struct sw_stream sw_stream; // on a GPU the pointer is the CUstream, which custom ops get
typedef struct sw_event sw_event;
typedef struct sw_executable sw_executable;
typedef struct sw_recording sw_recording;

// A position in device memory.
typedef struct {
    sw_buffer *buffer;
    size_t offset; // bytes
} sw_place;

enum { SW_BUFFER_ALIGNMENT = 64, SW_HIGHEST_TUNING = 3 };

// Where a device gets its kernels. With zeros it compiles them all, tunes none and touches no file.
typedef struct {
    const char *repository; // a folder: see devices/repository.h
    int tuning;             // from 0 to 3: how many schedules are timed for each kernel
    const char *remedy;     // for the message about a kernel that is neither there nor can be compiled
    // The device only fills the repository, and a failure to write there is an error. The hardware need not
    // be present, and what it prepares must not be launched.
    bool ahead_of_time;
} sw_kernel_options;

// Each function that frees accepts NULL. A device outlives all that it made.
typedef struct {
    void (*destroy)(sw_device *device);

    sw_status (*allocate)(sw_device *device, size_t bytes, sw_buffer **buffer); // zeroed and aligned
    void (*release)(sw_device *device, sw_buffer *buffer);
    // NULL when the host cannot address the device's memory.
    void *(*host_address)(sw_device *device, sw_place place);

    sw_status (*create_stream)(sw_device *device, sw_stream **stream);
    void (*destroy_stream)(sw_stream *stream);
    sw_status (*synchronize)(sw_stream *stream); // also reports failures of the stream's work

    sw_status (*create_event)(sw_device *device, sw_event **event);
    void (*destroy_event)(sw_event *event);
    sw_status (*record)(sw_stream *stream, sw_event *event);
    sw_status (*wait)(sw_stream *stream, sw_event *event); // for the latest record; none is no wait
    sw_status (*elapsed)(sw_event *start, sw_event *end, double *seconds); // blocks until `end` is reached

    sw_status (*upload)(sw_stream *stream, sw_place to, const void *from, size_t bytes);
    sw_status (*download)(sw_stream *stream, void *to, sw_place from, size_t bytes);
    sw_status (*copy)(sw_stream *stream, sw_place to, sw_place from, size_t bytes);
    sw_status (*zero)(sw_stream *stream, sw_place to, size_t bytes);

    // Compiles the kernel unless an equal one was compiled, and reserves its scratch memory, so that a
    // launch allocates nothing. The executable keeps no pointer into the kernel.
    sw_status (*prepare)(sw_device *device, const sw_kernel *kernel, sw_executable **executable);
    void (*discard)(sw_executable *executable);
    // One place for each of the kernel's buffers; one of 16 bytes or more starts on a multiple of 16. Kernels
    // that need scratch memory share it, so they go to one stream.
    sw_status (*launch)(sw_stream *stream, sw_executable *executable, const sw_place *places);

    // The rest is NULL on a device whose memory is the host's.

    // Host memory, zeroed, that uploads and downloads use without blocking.
    sw_status (*allocate_pinned)(sw_device *device, size_t bytes, void **memory);
    void (*release_pinned)(sw_device *device, void *memory);
    // For libraries that take the device's pointers. The host must not read through it.
    void *(*device_address)(sw_device *device, sw_place place);
    sw_status (*reached)(sw_event *event, bool *reached); // whether its latest record is done; does not block
    sw_status (*await)(sw_event *event);                  // blocks until it is

    // Between these two the stream runs nothing, and takes only launches, copies within the device and zeros.
    // A replay does them all at about the cost of one. A recording is void once another kernel is prepared.
    sw_status (*begin_recording)(sw_stream *stream);
    sw_status (*end_recording)(sw_stream *stream, sw_recording **recording); // also after a failure
    sw_status (*replay)(sw_stream *stream, sw_recording *recording);
    void (*forget)(sw_recording *recording);
} sw_device_api;

struct sw_device {
    const sw_device_api *api;
    const char *name; // "cpu" or "cuda"
    sw_target target;
    // So far. Equal kernels count once.
    int compiled_kernels, found_kernels, tuned_kernels;
    const char *unsaved;  // NULL, or a notice that the repository would not take a kernel
    size_t scratch_bytes; // reserved for launches
    // Zeros if its memory is the host's.
    size_t free_bytes;             // when it was made
    size_t held_bytes, peak_bytes; // of buffers and scratch memory
    bool ran_out;
};
