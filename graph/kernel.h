// One launch, as a plain value: a domain of tiles and an ordered list of stages over numbered buffers.
// A stage is generated loops or a library call. Most kernels have one stage and no tiles.
#pragma once

#include "graph/ops.h"

// A tensor somewhere in one of the kernel's buffers. Offset and strides count elements. A stride is
// never negative; it is 0 along a broadcast axis, and means nothing along an axis of extent 1.
typedef struct {
    int buffer;
    sw_type type;
    int64_t offset;
    sw_shape strides;
} sw_strided;

// An op of SW_CLASS_LIBRARY or SW_CLASS_CUSTOM, with no empty operand.
// matmul: each operand and the result has stride 1 along one of its last two axes, and along the other
// a stride of at least that axis's extent, unless an extent of 1 makes either moot.
// conv, pool and their gradients: activations are dense with channels last, weights dense and row-major.
typedef struct {
    sw_opcode code;
    sw_attrs attrs;
    int input_count;
    sw_strided inputs[2];
    sw_strided result;
    // Of a custom op, which has no `inputs`: all its operands, dense and row-major. It is its kernel's only
    // stage.
    const struct sw_custom_call *custom;
    const sw_strided *custom_inputs;
} sw_library_call;

// Fails for operands of a type that no device's libraries take.
SW_NODISCARD sw_status sw_check_library_types(const sw_library_call *call);

typedef struct sw_nest sw_nest; // graph/nest.h

enum { SW_MAX_LOOPS = 12 };

// How a loop runs along the kernel's tile domain. If several share an axis, each is one digit of it.
typedef struct {
    int axis;     // from 1; 0 if every tile has all of the loop
    int64_t step; // along that axis
} sw_tiling;

typedef struct {
    const sw_library_call *call; // one of these two
    const sw_nest *nest;
    // For each of a nest's loops, or for each of a matmul's result axes and then its sum. A sum can run
    // along the domain's last axis alone, which is then a carried loop: its tiles add up in a fixed order.
    sw_tiling tiling[SW_MAX_LOOPS];
    // From 1, or 0: which of those runs along a causal attention's keys. The domain's last axis is then its
    // queries, and all the stages may stop at the same key, anywhere after the tile's last query.
    int key_loop;
} sw_stage;

typedef struct {
    int node;     // id of the value that it holds
    size_t bytes; // of the whole value
    bool written;
    bool zeroed; // must hold zeros when the kernel starts
    bool local; // only this kernel's stages use it: each tile has its own piece, and a launch gives no memory
} sw_kernel_buffer;

typedef struct {
    sw_origin origin;
    SW_VEC(sw_kernel_buffer) buffers;
    SW_VEC(sw_stage) stages;
    // The device cuts this domain into tiles, and runs all the stages on one tile while it is in cache.
    // With rank 0 the stages are independent of each other.
    sw_shape tile_domain;
} sw_kernel;

// No device prepares such a kernel: see devices/custom.h.
static inline bool sw_is_custom_kernel(const sw_kernel *kernel) {
    return kernel->stages.count == 1 && kernel->stages.items[0].call && kernel->stages.items[0].call->custom;
}
