// The CPU schedule's loops: over strips, then the vector loop if it is parallel, then each sweep's rows.
// The vector loop ends with one narrower step if the form has its extent, and with scalar steps if not.
#include "devices/codegen/cpu_emitter.h"

#include <string.h>

typedef void body(sw_cpu_emitter *c, int loop);

typedef struct {
    LLVMValueRef begin, end;
    int step;
} range;

// Runs the body in a scope of its own: what it computes is forgotten afterwards.
static void emit_step(sw_cpu_emitter *c, int loop, LLVMValueRef index, body *inside) {
    sw_cpu_emitter inner = *c;
    inner.values = sw_arena_copy(c->arena, c->values, (size_t)c->nest->instrs.count * sizeof(LLVMValueRef));
    inner.indices[loop] = index;
    inside(&inner, loop);
}

static void emit_loop(sw_cpu_emitter *c, int loop, range steps, bool may_be_empty, body *inside) {
    sw_open_loop open = sw_emit_loop_start(&c->e, steps.begin, steps.end, may_be_empty);
    emit_step(c, loop, open.index, inside);
    sw_emit_loop_end(&c->e, open, sw_emit_index(&c->e, steps.step));
}

static void emit_last_step(sw_cpu_emitter *c, LLVMValueRef begin, LLVMValueRef end, body *inside) {
    LLVMBasicBlockRef after = sw_emit_if(
        &c->e, c->form->stops_early ? LLVMBuildICmp(c->e.builder, LLVMIntNE, begin, end, "") : NULL);
    emit_step(c, c->nest->densest_loop, begin, inside);
    sw_emit_end_if(&c->e, after);
}

// `begin` is a multiple of the lanes.
static void emit_vector_loop(sw_cpu_emitter *c, LLVMValueRef begin, LLVMValueRef end, body *inside) {
    int loop = c->nest->densest_loop, lanes = c->form->lanes;
    int64_t extent = c->nest->extents[loop];
    LLVMValueRef last_whole = LLVMBuildAnd(c->e.builder, end, sw_emit_index(&c->e, -lanes), "");
    c->width = lanes;
    if (extent != SW_AT_LAUNCH && extent / lanes == 1)
        emit_step(c, loop, begin, inside);
    else
        emit_loop(c, loop, (range){begin, last_whole, lanes}, extent == SW_AT_LAUNCH, inside);
    c->width = extent == SW_AT_LAUNCH ? 1 : (int)(extent % lanes);
    if (extent == SW_AT_LAUNCH && lanes > 1)
        emit_loop(c, loop, (range){last_whole, end, 1}, true, inside);
    else if (extent != SW_AT_LAUNCH && c->width)
        emit_last_step(c, last_whole, end, inside);
}

static void emit_row_loop(sw_cpu_emitter *c, int loop);

static void emit_row_step(sw_cpu_emitter *c, int loop) {
    c->open |= SW_LOOP(loop);
    if (loop + 1 < c->nest->loop_count)
        emit_row_loop(c, loop + 1);
    else
        sw_emit_sweep_body(c);
}

static void emit_row_loop(sw_cpu_emitter *c, int loop) {
    LLVMValueRef zero = sw_emit_index(&c->e, 0);
    sw_emit_invariants(c);
    if (loop == c->nest->densest_loop)
        emit_vector_loop(c, zero,
                         c->form->stops_early ? sw_emit_number(c, SW_AT_LAUNCH, SW_NUMBER_EXTENTS + loop)
                                              : sw_emit_extent(c, loop),
                         emit_row_step);
    else
        emit_loop(c, loop, (range){zero, sw_emit_extent(c, loop), 1}, false, emit_row_step);
}

// Everything at one point, or one vector of points, of the parallel loops.
static void emit_point(sw_cpu_emitter *c, int loop) {
    (void)loop;
    c->open = SW_LOOP(c->nest->parallel_count) - 1;
    for (c->sweep = 0; c->sweep < c->nest->sweep_count; c->sweep++) {
        sw_emit_sweep_start(c);
        emit_row_loop(c, c->nest->parallel_count);
        sw_emit_sweep_end(c);
    }
    sw_emit_sweep_body(c);
}

// Takes the fastest digit off a strip's number.
static LLVMValueRef take_digit(sw_cpu_emitter *c, LLVMValueRef *strip, LLVMValueRef base, bool is_last) {
    LLVMValueRef digit = is_last ? *strip : LLVMBuildURem(c->e.builder, *strip, base, "");
    *strip = LLVMBuildUDiv(c->e.builder, *strip, base, "");
    return digit;
}

// The chunk of a parallel vector loop that the strip covers.
static range take_chunk(sw_cpu_emitter *c, LLVMValueRef *strip) {
    LLVMBuilderRef b = c->e.builder;
    int loop = c->nest->densest_loop;
    LLVMValueRef extent = sw_emit_extent(c, loop), one = sw_emit_index(&c->e, 1);
    if (c->nest->extents[loop] != SW_AT_LAUNCH)
        return (range){sw_emit_index(&c->e, 0), extent, 0};
    LLVMValueRef chunk = sw_emit_number(c, SW_AT_LAUNCH, SW_NUMBER_CHUNK);
    LLVMValueRef whole = LLVMBuildUDiv(c->prologue, LLVMBuildSub(c->prologue, extent, one, ""), chunk, "");
    LLVMValueRef begin = LLVMBuildMul(
        b, take_digit(c, strip, LLVMBuildAdd(c->prologue, whole, one, ""), loop == 0), chunk, "");
    LLVMValueRef ends[] = {LLVMBuildAdd(b, begin, chunk, ""), extent, NULL};
    return (range){begin, sw_emit_op(&c->e, SW_OP_MIN, SW_I64, SW_I64, ends), 0};
}

// The strip's number arrives as the index of loop 0.
static void emit_strip(sw_cpu_emitter *c, int first) {
    LLVMValueRef strip = c->indices[first];
    int outer = c->nest->parallel_count;
    bool has_parallel_lanes = outer > 0 && c->nest->densest_loop == outer - 1;
    range chunk = has_parallel_lanes ? take_chunk(c, &strip) : (range){0};
    outer -= has_parallel_lanes;
    for (int loop = outer - 1; loop >= 0; loop--)
        c->indices[loop] = take_digit(c, &strip, sw_emit_extent(c, loop), loop == 0);
    c->open = SW_LOOP(outer) - 1;
    sw_emit_invariants(c);
    if (has_parallel_lanes)
        emit_vector_loop(c, chunk.begin, chunk.end, emit_point);
    else
        emit_point(c, SW_NONE);
}

static LLVMValueRef declare(const sw_emitter *e) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(e->context, 0), index = sw_emit_type(e, SW_I64, 1);
    LLVMTypeRef parameters[SW_PARAM_COUNT] = {pointer, pointer, index, index, pointer, pointer};
    LLVMValueRef function = LLVMAddFunction(
        e->module, "kernel",
        LLVMFunctionType(LLVMVoidTypeInContext(e->context), parameters, SW_PARAM_COUNT, false));
    unsigned noalias = LLVMGetEnumAttributeKindForName("noalias", strlen("noalias"));
    for (unsigned i = 0; i < SW_PARAM_COUNT; i++)
        if (parameters[i] == pointer)
            LLVMAddAttributeAtIndex(function, i + 1, LLVMCreateEnumAttribute(e->context, noalias, 0));
    return function;
}

LLVMValueRef sw_emit_cpu_kernel(const sw_emitter *e, sw_arena *arena, const sw_cpu_form *form) {
    sw_cpu_emitter c = {.e = *e,
                        .arena = arena,
                        .form = form,
                        .nest = &form->nest,
                        .function = declare(e),
                        .prologue = LLVMCreateBuilderInContext(e->context),
                        .values = SW_NEW(arena, LLVMValueRef, form->nest.instrs.count),
                        .totals = SW_NEW(arena, LLVMValueRef, form->nest.instrs.count)};
    LLVMPositionBuilderAtEnd(c.prologue, LLVMAppendBasicBlockInContext(e->context, c.function, ""));
    LLVMBasicBlockRef start = LLVMAppendBasicBlockInContext(e->context, c.function, "");
    LLVMPositionBuilderAtEnd(e->builder, start);
    sw_emit_invariants(&c);
    range strips = {LLVMGetParam(c.function, SW_PARAM_BEGIN), LLVMGetParam(c.function, SW_PARAM_END), 1};
    emit_loop(&c, 0, strips, false, emit_strip);
    LLVMBuildRetVoid(e->builder);
    LLVMBuildBr(c.prologue, start);
    LLVMDisposeBuilder(c.prologue);
    return c.function;
}
