// Loads and stores of a GPU thread's lanes.
#include "devices/codegen/gpu_emitter.h"

static LLVMValueRef lane_of(const sw_emitter *e, LLVMValueRef value, int lane) {
    return value && sw_width_of(value) > 1 ? sw_emit_lanes(e, value, value, lane, 1) : value;
}

static sw_access access_of_lane(const sw_emitter *e, const sw_access *access, int lane) {
    LLVMValueRef position = access->aligned
                                ? LLVMBuildAdd(e->builder, access->position, sw_emit_index(e, lane), "")
                                : lane_of(e, access->position, lane);
    return (sw_access){access->base, position, access->dtype, 1, false};
}

// NVPTX takes vectors of narrow lanes apart through local memory, so such a vector moves as one integer.
static bool has_narrow_lanes(const sw_access *access) {
    return access->aligned && sw_dtype_size(access->dtype) < sizeof(float);
}

static sw_access as_one_integer(const sw_emitter *e, const sw_access *access) {
    int bytes = access->width * (int)sw_dtype_size(access->dtype);
    LLVMValueRef position =
        LLVMBuildExactSDiv(e->builder, access->position, sw_emit_index(e, access->width), "");
    return (sw_access){access->base, position, bytes == 2 ? SW_U16 : bytes == 4 ? SW_U32 : SW_U64, 1, false};
}

static LLVMValueRef first_bit_of(LLVMValueRef whole, const sw_access *access, int lane) {
    return sw_gpu_constant(whole, 8 * lane * (int64_t)sw_dtype_size(access->dtype));
}

static LLVMValueRef read_lane(const sw_emitter *e, const sw_access *access, LLVMValueRef whole,
                              LLVMValueRef guard, int lane) {
    if (!whole) {
        sw_access scalar = access_of_lane(e, access, lane);
        return sw_emit_load(e, &scalar, lane_of(e, guard, lane));
    }
    LLVMValueRef bits = LLVMBuildLShr(e->builder, whole, first_bit_of(whole, access, lane), "");
    return sw_emit_unpacked(e, LLVMBuildTrunc(e->builder, bits, sw_emit_memory_type(e, access->dtype, 1), ""),
                            access->dtype);
}

static void store_vector(const sw_gpu_emitter *g, const sw_access *access, LLVMValueRef value) {
    const sw_emitter *e = &g->e;
    if (!has_narrow_lanes(access)) {
        sw_emit_store(e, access, value);
        return;
    }
    sw_access integer = as_one_integer(e, access);
    LLVMValueRef whole = LLVMConstNull(sw_emit_type(e, integer.dtype, 1));
    for (int lane = 0; lane < access->width; lane++) {
        LLVMValueRef bits = LLVMBuildZExt(
            e->builder, sw_emit_packed(e, lane_of(e, value, lane), access->dtype), LLVMTypeOf(whole), "");
        whole = LLVMBuildOr(e->builder, whole,
                            LLVMBuildShl(e->builder, bits, first_bit_of(whole, access, lane), ""), "");
    }
    sw_emit_store(e, &integer, whole);
}

// A GPU has no gathers: lanes that are not one aligned vector go one by one.
LLVMValueRef sw_gpu_read(const sw_gpu_emitter *g, const sw_access *access, LLVMValueRef guard) {
    const sw_emitter *e = &g->e;
    if (access->width == 1 || (access->aligned && !has_narrow_lanes(access)))
        return sw_emit_load(e, access, guard);
    sw_access integer = access->aligned ? as_one_integer(e, access) : *access;
    LLVMValueRef whole = access->aligned ? sw_emit_load(e, &integer, guard) : NULL;
    LLVMValueRef lanes = LLVMGetPoison(sw_emit_type(e, access->dtype, access->width));
    for (int lane = 0; lane < access->width; lane++)
        lanes = LLVMBuildInsertElement(e->builder, lanes, read_lane(e, access, whole, guard, lane),
                                       sw_emit_index(e, lane), "");
    return lanes;
}

void sw_gpu_write(const sw_gpu_emitter *g, const sw_instr *sink, const sw_access *access,
                  LLVMValueRef value) {
    const sw_emitter *e = &g->e;
    sw_instr_kind kind = sink ? sink->kind : SW_INSTR_STORE;
    if (access->aligned && kind != SW_INSTR_SCATTER && kind != SW_INSTR_ATOMIC) {
        store_vector(g, access, value);
        return;
    }
    for (int lane = 0; lane < access->width; lane++) {
        sw_access scalar = access_of_lane(e, access, lane);
        LLVMValueRef term = lane_of(e, value, lane);
        if (kind == SW_INSTR_SCATTER)
            term = sw_emit_op(e, sink->op, scalar.dtype, scalar.dtype,
                              (LLVMValueRef[]){term, sw_emit_load(e, &scalar, NULL), NULL});
        if (kind == SW_INSTR_ATOMIC)
            sw_gpu_atomic_add(g, &scalar, term);
        else
            sw_emit_store(e, &scalar, term);
    }
}
