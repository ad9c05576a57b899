// The elementwise ops and conversions, as graph/ops.h defines them.
#include "devices/codegen/emitter.h"

#include <math.h>

LLVMTypeRef sw_emit_memory_type(const sw_emitter *e, sw_dtype dtype, int width) {
    bool is_half = dtype == SW_F16 || dtype == SW_BF16;
    return sw_emit_type(e, is_half ? SW_U16 : dtype == SW_BOOL ? SW_U8 : dtype, width);
}

static LLVMTypeRef half_type(const sw_emitter *e, sw_dtype dtype, int width) {
    LLVMTypeRef scalar =
        dtype == SW_F16 ? LLVMHalfTypeInContext(e->context) : LLVMBFloatTypeInContext(e->context);
    return width == 1 ? scalar : LLVMVectorType(scalar, (unsigned)width);
}

// To nearest even, in the low half of each 32-bit lane.
static LLVMValueRef bf16_bits(const sw_emitter *e, LLVMValueRef value) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef words = sw_emit_type(e, SW_U32, sw_width_of(value));
    LLVMValueRef bits = LLVMBuildBitCast(b, value, words, ""), half = sw_emit_integer(words, 16);
    LLVMValueRef odd = LLVMBuildAnd(b, LLVMBuildLShr(b, bits, half, ""), sw_emit_integer(words, 1), "");
    LLVMValueRef nudged = LLVMBuildAdd(b, LLVMBuildAdd(b, bits, sw_emit_integer(words, 0x7FFF), ""), odd, "");
    return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealUNO, value, value, ""), sw_emit_integer(words, 0x7FC0),
                           LLVMBuildLShr(b, nudged, half, ""), "");
}

LLVMValueRef sw_emit_packed(const sw_emitter *e, LLVMValueRef value, sw_dtype dtype) {
    int width = sw_width_of(value);
    LLVMTypeRef type = sw_emit_memory_type(e, dtype, width);
    if (dtype == SW_BF16 && !e->rounds_to_bf16)
        return LLVMBuildTrunc(e->builder, bf16_bits(e, value), type, "");
    if (dtype == SW_F16 || dtype == SW_BF16)
        return LLVMBuildBitCast(
            e->builder, LLVMBuildFPTrunc(e->builder, value, half_type(e, dtype, width), ""), type, "");
    return dtype == SW_BOOL ? LLVMBuildZExt(e->builder, value, type, "") : value;
}

LLVMValueRef sw_emit_unpacked(const sw_emitter *e, LLVMValueRef value, sw_dtype dtype) {
    LLVMBuilderRef b = e->builder;
    int width = sw_width_of(value);
    LLVMTypeRef type = sw_emit_type(e, dtype, width), words = sw_emit_type(e, SW_U32, width);
    if (dtype == SW_BF16)
        return LLVMBuildBitCast(
            b, LLVMBuildShl(b, LLVMBuildZExt(b, value, words, ""), sw_emit_integer(words, 16), ""), type, "");
    if (dtype == SW_F16)
        return LLVMBuildFPExt(b, LLVMBuildBitCast(b, value, half_type(e, dtype, width), ""), type, "");
    return dtype == SW_BOOL ? LLVMBuildICmp(b, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "")
                            : value;
}

static LLVMValueRef rounded(const sw_emitter *e, LLVMValueRef value, sw_dtype dtype) {
    return dtype == SW_F16 || dtype == SW_BF16 ? sw_emit_unpacked(e, sw_emit_packed(e, value, dtype), dtype)
                                               : value;
}

static LLVMValueRef cast(const sw_emitter *e, LLVMValueRef x, sw_dtype from, sw_dtype to) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = sw_emit_type(e, to, sw_width_of(x));
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(x));
    if (to == SW_BOOL)
        return sw_dtype_is_float(from) ? LLVMBuildFCmp(b, LLVMRealUNE, x, zero, "")
                                       : LLVMBuildICmp(b, LLVMIntNE, x, zero, "");
    if (sw_dtype_is_float(from) && sw_dtype_is_float(to))
        return LLVMBuildFPCast(b, x, type, "");
    if (sw_dtype_is_float(from))
        return sw_emit_intrinsic(e, sw_dtype_is_signed(to) ? "llvm.fptosi.sat" : "llvm.fptoui.sat",
                                 (LLVMTypeRef[]){type, LLVMTypeOf(x)}, 2, &x, 1);
    if (sw_dtype_is_float(to))
        return sw_dtype_is_signed(from) ? LLVMBuildSIToFP(b, x, type, "") : LLVMBuildUIToFP(b, x, type, "");
    return LLVMBuildIntCast2(b, x, type, sw_dtype_is_signed(from), "");
}

// The inner choice is the processor's own max or min, which gives y if either is NaN.
static LLVMValueRef float_extreme(const sw_emitter *e, LLVMRealPredicate wins, LLVMValueRef x,
                                  LLVMValueRef y) {
    LLVMBuilderRef b = e->builder;
    // From the general form of max(|x|, 0), LLVM 19 makes code that gives 0 for every negative x.
    if (LLVMIsNull(y))
        return LLVMBuildSelect(b, LLVMBuildFCmp(b, wins == LLVMRealOGT ? LLVMRealUGT : LLVMRealULT, x, y, ""),
                               x, y, "");
    LLVMValueRef plain = LLVMBuildSelect(b, LLVMBuildFCmp(b, wins, x, y, ""), x, y, "");
    return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealUNO, x, x, ""), x, plain, "");
}

static LLVMValueRef float_op(const sw_emitter *e, sw_opcode op, LLVMValueRef x, LLVMValueRef y) {
    static const char *const intrinsics[SW_OP_COUNT] = {
        [SW_OP_ABS] = "llvm.fabs",  [SW_OP_SQRT] = "llvm.sqrt",       [SW_OP_FLOOR] = "llvm.floor",
        [SW_OP_CEIL] = "llvm.ceil", [SW_OP_ROUND] = "llvm.roundeven",
    };
    static const LLVMOpcode binaries[SW_OP_COUNT] = {
        [SW_OP_ADD] = LLVMFAdd, [SW_OP_SUB] = LLVMFSub, [SW_OP_MUL] = LLVMFMul, [SW_OP_DIV] = LLVMFDiv};
    static const LLVMRealPredicate comparisons[SW_OP_COUNT] = {
        [SW_OP_EQUAL] = LLVMRealOEQ, [SW_OP_LESS] = LLVMRealOLT, [SW_OP_LESS_EQUAL] = LLVMRealOLE};
    if (intrinsics[op])
        return sw_emit_unary_intrinsic(e, intrinsics[op], x);
    if (binaries[op])
        return LLVMBuildBinOp(e->builder, binaries[op], x, y, "");
    if (comparisons[op])
        return LLVMBuildFCmp(e->builder, comparisons[op], x, y, "");
    if (op == SW_OP_MAX || op == SW_OP_MIN)
        return float_extreme(e, op == SW_OP_MAX ? LLVMRealOGT : LLVMRealOLT, x, y);
    return op == SW_OP_NEG ? LLVMBuildFNeg(e->builder, x, "") : sw_emit_transcendental(e, op, x, y);
}

// The processor traps on a divisor of 0, and on -1 under the lowest integer. Both are answered apart.
static LLVMValueRef integer_division(const sw_emitter *e, sw_opcode op, bool is_signed, LLVMValueRef x,
                                     LLVMValueRef y) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = LLVMTypeOf(x);
    LLVMValueRef zero = LLVMConstNull(type), by_zero = LLVMBuildICmp(b, LLVMIntEQ, y, zero, "");
    LLVMValueRef negates = is_signed ? LLVMBuildICmp(b, LLVMIntEQ, y, LLVMConstAllOnes(type), "") : by_zero;
    LLVMValueRef divisor =
        LLVMBuildSelect(b, LLVMBuildOr(b, by_zero, negates, ""), sw_emit_integer(type, 1), y, "");
    if (op == SW_OP_REM)
        return LLVMBuildBinOp(b, is_signed ? LLVMSRem : LLVMURem, x, divisor, "");
    LLVMValueRef quotient = LLVMBuildBinOp(b, is_signed ? LLVMSDiv : LLVMUDiv, x, divisor, "");
    return LLVMBuildSelect(b, by_zero, zero,
                           LLVMBuildSelect(b, negates, LLVMBuildNeg(b, x, ""), quotient, ""), "");
}

static LLVMValueRef integer_op(const sw_emitter *e, sw_opcode op, bool is_signed, LLVMValueRef x,
                               LLVMValueRef y) {
    static const LLVMOpcode binaries[SW_OP_COUNT] = {
        [SW_OP_ADD] = LLVMAdd, [SW_OP_SUB] = LLVMSub, [SW_OP_MUL] = LLVMMul,
        [SW_OP_AND] = LLVMAnd, [SW_OP_OR] = LLVMOr,   [SW_OP_XOR] = LLVMXor};
    LLVMBuilderRef b = e->builder;
    LLVMIntPredicate less = is_signed ? LLVMIntSLT : LLVMIntULT;
    switch (op) {
    case SW_OP_NEG:
        return LLVMBuildNeg(b, x, "");
    case SW_OP_NOT:
        return LLVMBuildNot(b, x, "");
    case SW_OP_ABS:
        return is_signed ? integer_op(e, SW_OP_MAX, true, x, LLVMBuildNeg(b, x, "")) : x;
    case SW_OP_DIV:
    case SW_OP_REM:
        return integer_division(e, op, is_signed, x, y);
    case SW_OP_MAX:
        return LLVMBuildSelect(b, LLVMBuildICmp(b, less, x, y, ""), y, x, "");
    case SW_OP_MIN:
        return LLVMBuildSelect(b, LLVMBuildICmp(b, less, x, y, ""), x, y, "");
    case SW_OP_EQUAL:
        return LLVMBuildICmp(b, LLVMIntEQ, x, y, "");
    case SW_OP_LESS:
        return LLVMBuildICmp(b, less, x, y, "");
    case SW_OP_LESS_EQUAL:
        return LLVMBuildICmp(b, is_signed ? LLVMIntSLE : LLVMIntULE, x, y, "");
    default:
        return LLVMBuildBinOp(b, binaries[op], x, y, "");
    }
}

LLVMValueRef sw_emit_op(const sw_emitter *e, sw_opcode op, sw_dtype from, sw_dtype to, LLVMValueRef *args) {
    if (op == SW_OP_SELECT)
        return LLVMBuildSelect(e->builder, args[0], args[1], args[2], "");
    if (op == SW_OP_RANDOM)
        return sw_emit_random(e, args[0], args[1]);
    if (op == SW_OP_CAST)
        return rounded(e, cast(e, args[0], from, to), to);
    if (sw_dtype_is_float(from))
        return rounded(e, float_op(e, op, args[0], args[1]), to);
    return integer_op(e, op, sw_dtype_is_signed(from), args[0], args[1]);
}

LLVMValueRef sw_emit_apply(const sw_emitter *e, const sw_nest *nest, const sw_instr *instr,
                           LLVMValueRef *args, int width) {
    LLVMValueRef wide[SW_MAX_ARGS] = {0};
    sw_dtype from = instr->dtype;
    for (int a = 0; a < SW_MAX_ARGS && instr->args[a] != SW_NONE; a++) {
        wide[a] = sw_emit_splat(e, args[a], width);
        from = nest->instrs.items[instr->args[a]].dtype;
    }
    return sw_emit_op(e, instr->op, from, instr->dtype, wide);
}

LLVMValueRef sw_emit_reduction_start(const sw_emitter *e, const sw_instr *reduction, int width) {
    sw_dtype dtype = reduction->dtype;
    double start = reduction->op == SW_OP_REDUCE_SUM   ? 0
                   : reduction->op == SW_OP_REDUCE_MAX ? -INFINITY
                                                       : INFINITY;
    LLVMTypeRef type = sw_emit_type(e, dtype, width);
    if (sw_dtype_is_float(dtype))
        return sw_emit_real(type, start);
    int64_t storage = 0;
    sw_tensor saturated = {{.dtype = dtype}, &storage};
    sw_tensor_set_real(&saturated, 0, dtype == SW_BOOL ? start > 0 : start);
    return sw_emit_integer(type, sw_tensor_integer(&saturated, 0));
}

// 16-bit floats are summed in f32.
static sw_dtype total_dtype(const sw_instr *reduction) {
    return reduction->dtype == SW_F16 || reduction->dtype == SW_BF16 ? SW_F32 : reduction->dtype;
}

LLVMValueRef sw_emit_reduction_step(const sw_emitter *e, const sw_instr *reduction, LLVMValueRef a,
                                    LLVMValueRef b) {
    sw_opcode op = reduction->op == SW_OP_REDUCE_SUM   ? SW_OP_ADD
                   : reduction->op == SW_OP_REDUCE_MAX ? SW_OP_MAX
                                                       : SW_OP_MIN;
    return sw_emit_op(e, op, total_dtype(reduction), total_dtype(reduction), (LLVMValueRef[]){a, b, NULL});
}

LLVMValueRef sw_emit_reduction_end(const sw_emitter *e, const sw_instr *reduction, LLVMValueRef total) {
    return sw_emit_op(e, SW_OP_CAST, total_dtype(reduction), reduction->dtype, &total);
}

LLVMValueRef sw_emit_lanes_reduced(const sw_emitter *e, const sw_instr *reduction, LLVMValueRef lanes) {
    for (int half = sw_width_of(lanes) / 2; half > 0; half /= 2)
        lanes = sw_emit_reduction_step(e, reduction, sw_emit_lanes(e, lanes, lanes, 0, half),
                                       sw_emit_lanes(e, lanes, lanes, half, half));
    return lanes;
}
