// The part of the CUDA driver's API that Swingle calls. It is declared here so that the build needs no
// Toolkit, and loaded at run time so that a node needs no driver. Where the Toolkit is installed, the build
// checks every declaration against NVIDIA's headers.
#pragma once

#include "base/status.h"

#include <stdint.h>

typedef unsigned sw_cu_result;
typedef unsigned long long sw_cu_pointer;
typedef struct CUctx_st *sw_cu_context;
typedef struct CUstream_st *sw_cu_stream;
typedef struct CUevent_st *sw_cu_event;
typedef struct CUmod_st *sw_cu_module;
typedef struct CUfunc_st *sw_cu_function;
typedef struct CUgraph_st *sw_cu_graph;
typedef struct CUgraphExec_st *sw_cu_graph_exec;
struct CUuuid_st; // 16 bytes

// X(NVIDIA's name, value). Ours has SW_ before it.
#define SW_DRIVER_CONSTANTS(X)                                                                               \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                           \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                             \
    X(CUDA_ERROR_NOT_READY, 600)                                                                             \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)                                                                  \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                      \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                      \
    X(CU_COMPUTEMODE_PROHIBITED, 2)                                                                          \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                    \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                                                                            \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                                                 \
    X(CU_STREAM_NON_BLOCKING, 1)                                                                             \
    X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

#define SW_DEFINE_CONSTANT(name, value) SW_##name = (value),
enum { SW_DRIVER_CONSTANTS(SW_DEFINE_CONSTANT) };

// X(name, the version of the API that has these parameters, parameters). All return an sw_cu_result.
// clang-format off
#define SW_DRIVER_FUNCTIONS(X)                                                                               \
    X(cuGetErrorName, 6000, (sw_cu_result, const char **))                                                   \
    X(cuGetErrorString, 6000, (sw_cu_result, const char **))                                                 \
    X(cuInit, 2000, (unsigned))                                                                              \
    X(cuDriverGetVersion, 2020, (int *))                                                                     \
    X(cuDeviceGetCount, 2000, (int *))                                                                       \
    X(cuDeviceGet, 2000, (int *, int))                                                                       \
    X(cuDeviceGetName, 2000, (char *, int, int))                                                             \
    X(cuDeviceGetAttribute, 2000, (int *, unsigned, int))                                                    \
    X(cuDeviceGetPCIBusId, 4010, (char *, int, int))                                                         \
    X(cuDeviceGetUuid, 11040, (struct CUuuid_st *, int))                                                     \
    X(cuDeviceTotalMem, 3020, (size_t *, int))                                                               \
    X(cuDevicePrimaryCtxRetain, 7000, (sw_cu_context *, int))                                                \
    X(cuDevicePrimaryCtxRelease, 11000, (int))                                                               \
    X(cuCtxGetCurrent, 4000, (sw_cu_context *)) \
    X(cuCtxSetCurrent, 4000, (sw_cu_context))                                                                \
    X(cuCtxSynchronize, 2000, (void))                                                                        \
    X(cuMemGetInfo, 3020, (size_t *, size_t *))                                                              \
    X(cuMemAlloc, 3020, (sw_cu_pointer *, size_t))                                                           \
    X(cuMemFree, 3020, (sw_cu_pointer))                                                                      \
    X(cuMemHostAlloc, 2020, (void **, size_t, unsigned))                                                     \
    X(cuMemFreeHost, 2000, (void *))                                                                         \
    X(cuMemcpyHtoDAsync, 3020, (sw_cu_pointer, const void *, size_t, sw_cu_stream))                          \
    X(cuMemcpyDtoHAsync, 3020, (void *, sw_cu_pointer, size_t, sw_cu_stream))                                \
    X(cuMemcpyDtoDAsync, 3020, (sw_cu_pointer, sw_cu_pointer, size_t, sw_cu_stream))                         \
    X(cuMemsetD8Async, 3020, (sw_cu_pointer, unsigned char, size_t, sw_cu_stream))                           \
    X(cuStreamCreate, 2000, (sw_cu_stream *, unsigned))                                                      \
    X(cuStreamDestroy, 4000, (sw_cu_stream))                                                                 \
    X(cuStreamSynchronize, 2000, (sw_cu_stream))                                                             \
    X(cuStreamWaitEvent, 3020, (sw_cu_stream, sw_cu_event, unsigned))                                        \
    X(cuEventCreate, 2000, (sw_cu_event *, unsigned))                                                        \
    X(cuEventDestroy, 4000, (sw_cu_event))                                                                   \
    X(cuEventRecord, 2000, (sw_cu_event, sw_cu_stream))                                                      \
    X(cuEventQuery, 2000, (sw_cu_event))                                                                     \
    X(cuEventSynchronize, 2000, (sw_cu_event))                                                               \
    X(cuEventElapsedTime, 2000, (float *, sw_cu_event, sw_cu_event))                                         \
    X(cuModuleLoadDataEx, 2010, (sw_cu_module *, const void *, unsigned, unsigned *, void **))               \
    X(cuModuleUnload, 2000, (sw_cu_module))                                                                  \
    X(cuModuleGetFunction, 2000, (sw_cu_function *, sw_cu_module, const char *))                             \
    X(cuFuncSetAttribute, 9000, (sw_cu_function, unsigned, int))                                             \
    X(cuLaunchKernel, 4000, (sw_cu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
                             unsigned, sw_cu_stream, void **, void **))                                      \
    X(cuStreamBeginCapture, 10010, (sw_cu_stream, unsigned))                                                 \
    X(cuStreamEndCapture, 10000, (sw_cu_stream, sw_cu_graph *))                                              \
    X(cuGraphInstantiateWithFlags, 11040, (sw_cu_graph_exec *, sw_cu_graph, unsigned long long))             \
    X(cuGraphLaunch, 10000, (sw_cu_graph_exec, sw_cu_stream))                                                \
    X(cuGraphExecDestroy, 10000, (sw_cu_graph_exec))                                                         \
    X(cuGraphDestroy, 10000, (sw_cu_graph))
// clang-format on

// The one symbol that comes from dlsym, as cuGetProcAddress_v2. It gives the others by version.
typedef sw_cu_result sw_cu_get_proc_address(const char *, void **, int, uint64_t, unsigned *);

typedef struct {
#define SW_DECLARE(name, version, parameters) sw_cu_result(*name) parameters;
    SW_DRIVER_FUNCTIONS(SW_DECLARE)
#undef SW_DECLARE
    int version; // 12040 for CUDA 12.4
} sw_driver_api;

// Valid once sw_start_driver has returned NULL.
extern sw_driver_api sw_driver;

// Loads and initialises the driver, once a process. Returns NULL, or why no GPU can be used. Thread-safe.
const char *sw_start_driver(void);

SW_NODISCARD sw_status sw_driver_status(sw_cu_result result, const char *function);
#define SW_CU(function, ...) sw_driver_status(sw_driver.function(__VA_ARGS__), #function)
