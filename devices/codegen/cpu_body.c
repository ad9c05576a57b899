// A nest's instructions at one step of the loops. A value is a vector only if it varies along the vector
// loop, and is computed when it is first needed.
#include "devices/codegen/cpu_emitter.h"

static LLVMValueRef value_of(sw_cpu_emitter *c, int index);

static const sw_instr *instr_at(const sw_cpu_emitter *c, int index) {
    return &c->nest->instrs.items[index];
}

static bool has_lanes(const sw_cpu_emitter *c, const sw_instr *instr) {
    return c->nest->densest_loop != SW_NONE && instr->loops & SW_LOOP(c->nest->densest_loop);
}

static int width_of(const sw_cpu_emitter *c, const sw_instr *instr) {
    return has_lanes(c, instr) ? c->width : 1;
}

static bool lanes_share_a_row(const sw_cpu_emitter *c) {
    return c->nest->densest_loop >= c->nest->parallel_count;
}

static LLVMValueRef argument(const sw_cpu_emitter *c, int parameter, LLVMTypeRef type, int position) {
    LLVMValueRef at = sw_emit_index(&c->e, position);
    LLVMValueRef address = LLVMBuildGEP2(c->prologue, sw_emit_type(&c->e, SW_I64, 1),
                                         LLVMGetParam(c->function, (unsigned)parameter), &at, 1, "");
    return LLVMBuildLoad2(c->prologue, type, address, "");
}

LLVMValueRef sw_emit_number(const sw_cpu_emitter *c, int64_t in_form, int position) {
    return in_form == SW_AT_LAUNCH ? argument(c, SW_PARAM_NUMBERS, sw_emit_type(&c->e, SW_I64, 1), position)
                                   : sw_emit_index(&c->e, in_form);
}

LLVMValueRef sw_emit_extent(const sw_cpu_emitter *c, int loop) {
    return sw_emit_number(c, c->nest->extents[loop], SW_NUMBER_EXTENTS + loop);
}

static LLVMValueRef stride_of(const sw_cpu_emitter *c, int index, int loop) {
    return sw_emit_number(c, instr_at(c, index)->at.strides[loop],
                          sw_first_number_of(c->nest, index) + 1 + loop);
}

static LLVMValueRef offset_of(const sw_cpu_emitter *c, int index) {
    return sw_emit_number(c, instr_at(c, index)->at.offset, sw_first_number_of(c->nest, index));
}

// The instruction's `at` in the first lane, less its offset.
static LLVMValueRef travel_of(const sw_cpu_emitter *c, int index) {
    LLVMValueRef sum = sw_emit_index(&c->e, 0);
    for (int loop = 0; loop < c->nest->loop_count; loop++)
        if (instr_at(c, index)->at.strides[loop])
            sum =
                LLVMBuildAdd(c->e.builder, sum,
                             LLVMBuildMul(c->e.builder, c->indices[loop], stride_of(c, index, loop), ""), "");
    return sum;
}

static LLVMValueRef in_each_lane(const sw_cpu_emitter *c, int index, LLVMValueRef first, sw_dtype dtype) {
    int width = width_of(c, instr_at(c, index));
    return sw_emit_ramp(&c->e, first, width > 1 ? stride_of(c, index, c->nest->densest_loop) : NULL, dtype,
                        width);
}

static LLVMValueRef optional_arg(sw_cpu_emitter *c, const sw_instr *instr, int arg) {
    return instr->args[arg] == SW_NONE ? NULL : value_of(c, instr->args[arg]);
}

static sw_access access_of(sw_cpu_emitter *c, int index) {
    const sw_instr *instr = instr_at(c, index);
    const sw_emitter *e = &c->e;
    sw_access access = {.position = travel_of(c, index), .dtype = instr->dtype, .width = width_of(c, instr)};
    access.base = instr->kind == SW_INSTR_SUM
                      ? LLVMGetParam(c->function, SW_PARAM_PARTIALS)
                      : argument(c, SW_PARAM_BUFFERS, LLVMPointerTypeInContext(e->context, 0), instr->buffer);
    LLVMValueRef shift = optional_arg(c, instr, SW_ARG_SHIFT), offset = offset_of(c, index);
    if (instr->kind == SW_INSTR_SUM && sw_sums_across_lanes(c->nest, instr))
        access.position = LLVMBuildMul(e->builder, access.position, sw_emit_index(e, c->form->lanes), "");
    else if (access.width > 1 &&
             (instr->at.strides[c->nest->densest_loop] != 1 || (shift && sw_width_of(shift) > 1)))
        access.position = in_each_lane(c, index, access.position, SW_I64);
    if (shift)
        access.position = LLVMBuildAdd(e->builder, access.position,
                                       sw_emit_splat(e, shift, sw_width_of(access.position)), "");
    // A guard must be able to fall back on the buffer's own first element.
    if (instr->args[SW_ARG_GUARD] != SW_NONE)
        access.position = LLVMBuildAdd(e->builder, access.position,
                                       sw_emit_splat(e, offset, sw_width_of(access.position)), "");
    else
        access.base =
            LLVMBuildGEP2(c->prologue, sw_emit_memory_type(e, instr->dtype, 1), access.base, &offset, 1, "");
    return access;
}

// Where this step's lanes of a carried value lie.
static sw_access row_buffer_of(const sw_cpu_emitter *c, int index) {
    const sw_emitter *e = &c->e;
    LLVMValueRef position = sw_emit_index(e, 0);
    for (int loop = c->nest->parallel_count; loop < c->nest->loop_count; loop++)
        position = LLVMBuildAdd(e->builder, LLVMBuildMul(e->builder, position, sw_emit_extent(c, loop), ""),
                                c->indices[loop], "");
    position =
        LLVMBuildMul(e->builder, position, sw_emit_index(e, lanes_share_a_row(c) ? 1 : c->form->lanes), "");
    LLVMValueRef start = LLVMBuildMul(c->prologue, sw_emit_number(c, SW_AT_LAUNCH, SW_NUMBER_ROW_BYTES),
                                      sw_emit_index(e, c->form->carries[index].row_buffer), "");
    LLVMValueRef base = LLVMBuildGEP2(c->prologue, sw_emit_type(e, SW_U8, 1),
                                      LLVMGetParam(c->function, SW_PARAM_SCRATCH), &start, 1, "");
    return (sw_access){base, position, instr_at(c, index)->dtype, width_of(c, instr_at(c, index)), false};
}

static LLVMValueRef emit_literal(const sw_cpu_emitter *c, int index) {
    const sw_instr *instr = instr_at(c, index);
    LLVMTypeRef type = sw_emit_type(&c->e, instr->dtype, 1);
    if (instr->fixed)
        return sw_emit_literal(&c->e, instr);
    if (instr->dtype == SW_BOOL)
        return LLVMConstAllOnes(type); // 0 is fixed
    return argument(c, SW_PARAM_NUMBERS, type, sw_first_number_of(c->nest, index));
}

static LLVMValueRef emit_apply(sw_cpu_emitter *c, const sw_instr *instr) {
    LLVMValueRef args[SW_MAX_ARGS] = {0};
    for (int a = 0; a < SW_MAX_ARGS; a++)
        args[a] = optional_arg(c, instr, a);
    return sw_emit_apply(&c->e, c->nest, instr, args, width_of(c, instr));
}

static LLVMValueRef compute(sw_cpu_emitter *c, int index) {
    const sw_instr *instr = instr_at(c, index);
    if (instr->kind == SW_INSTR_LITERAL)
        return emit_literal(c, index);
    if (instr->kind == SW_INSTR_APPLY)
        return emit_apply(c, instr);
    if (instr->kind == SW_INSTR_INDEX)
        return in_each_lane(
            c, index, LLVMBuildAdd(c->e.builder, travel_of(c, index), offset_of(c, index), ""), instr->dtype);
    sw_access access = access_of(c, index);
    return sw_emit_load(&c->e, &access, optional_arg(c, instr, SW_ARG_GUARD));
}

static LLVMValueRef value_of(sw_cpu_emitter *c, int index) {
    const sw_carry *carry = &c->form->carries[index];
    if (c->values[index])
        return c->values[index];
    if (carry->row_buffer == SW_NONE)
        return c->values[index] = compute(c, index);
    sw_access row = row_buffer_of(c, index);
    if (carry->sweep < c->sweep)
        return c->values[index] = sw_emit_load(&c->e, &row, NULL);
    c->values[index] = compute(c, index);
    sw_emit_store(&c->e, &row, c->values[index]);
    return c->values[index];
}

void sw_emit_invariants(sw_cpu_emitter *c) {
    for (int i = 0; i < c->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(c, i);
        if (!sw_is_sink(instr) && instr->kind != SW_INSTR_REDUCE && !(instr->loops & ~c->open) &&
            instr->sweep <= c->sweep)
            value_of(c, i);
    }
}

static bool reduces_now(const sw_cpu_emitter *c, const sw_instr *instr) {
    return instr->kind == SW_INSTR_REDUCE && instr->sweep == c->sweep;
}

void sw_emit_sweep_start(sw_cpu_emitter *c) {
    for (int i = 0; i < c->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(c, i);
        if (!reduces_now(c, instr))
            continue;
        int width = lanes_share_a_row(c) ? c->form->lanes : width_of(c, instr);
        c->totals[i] = sw_emit_variable(&c->e, sw_emit_reduction_start(&c->e, instr, width));
    }
}

// The lanes that a row's last step lacks take the value that changes nothing.
static LLVMValueRef filled_up(const sw_cpu_emitter *c, const sw_instr *reduction, LLVMValueRef term) {
    const sw_emitter *e = &c->e;
    int lanes = c->form->lanes;
    if (!lanes_share_a_row(c))
        return term;
    term = sw_emit_splat(e, term, c->width);
    if (c->width == lanes)
        return term;
    LLVMValueRef neutral = sw_emit_reduction_start(e, reduction, c->width > 1 ? c->width : lanes);
    return c->width > 1 ? sw_emit_lanes(e, term, neutral, 0, lanes)
                        : LLVMBuildInsertElement(e->builder, neutral, term, sw_emit_index(e, 0), "");
}

static void emit_sink(sw_cpu_emitter *c, int index) {
    const sw_instr *sink = instr_at(c, index);
    sw_access access = access_of(c, index);
    LLVMValueRef args[SW_MAX_ARGS] = {
        sw_emit_splat(&c->e, value_of(c, sink->args[SW_ARG_VALUE]), access.width)};
    if (sink->kind != SW_INSTR_STORE) {
        args[1] = sw_emit_load(&c->e, &access, NULL);
        args[0] = sw_emit_op(&c->e, sink->op, sink->dtype, sink->dtype, args);
    }
    sw_emit_store(&c->e, &access, args[0]);
}

// All loads come before the first store, which may overwrite one of them.
void sw_emit_sweep_body(sw_cpu_emitter *c) {
    for (int i = 0; i < c->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(c, i);
        if (reduces_now(c, instr)) {
            LLVMValueRef term = filled_up(c, instr, value_of(c, instr->args[SW_ARG_VALUE]));
            LLVMBuildStore(c->e.builder,
                           sw_emit_reduction_step(&c->e, instr, sw_emit_read(&c->e, c->totals[i]), term),
                           c->totals[i]);
        } else if (sw_is_sink(instr) && instr->sweep == c->sweep) {
            value_of(c, instr->args[SW_ARG_VALUE]);
        }
    }
    for (int i = 0; i < c->nest->instrs.count; i++)
        if (sw_is_sink(instr_at(c, i)) && instr_at(c, i)->sweep == c->sweep)
            emit_sink(c, i);
}

void sw_emit_sweep_end(sw_cpu_emitter *c) {
    for (int i = 0; i < c->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(c, i);
        if (!reduces_now(c, instr))
            continue;
        LLVMValueRef total = sw_emit_read(&c->e, c->totals[i]);
        if (lanes_share_a_row(c))
            total = sw_emit_lanes_reduced(&c->e, instr, total);
        c->values[i] = sw_emit_reduction_end(&c->e, instr, total);
    }
}
