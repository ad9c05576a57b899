// The GPU schedule's loops: the kept digit, then the summed digit, then each sweep's rows. All of a block's
// threads make the same number of steps, so any of them may hold a barrier.
#include "devices/codegen/gpu_emitter.h"

typedef struct {
    const sw_gpu_emitter *g;
    const sw_gpu_stage *stage;
    const sw_nest *nest;
    const sw_gpu_digit *digits;
    LLVMValueRef blocks[SW_DIGIT_COUNT]; // this block's number along each
    LLVMValueRef is_first_round;         // of the summed digit
    LLVMValueRef **totals;               // variables, by reduction or sum, and by step
} stage_emitter;

static const sw_instr addition = {.kind = SW_INSTR_REDUCE, .op = SW_OP_REDUCE_SUM, .dtype = SW_F32};

static sw_dtype index_dtype(const stage_emitter *s) {
    return s->stage->geometry.wide ? SW_I64 : SW_I32;
}

static LLVMValueRef number(const stage_emitter *s, int word, int64_t otherwise) {
    return word == SW_NONE ? sw_emit_integer(sw_emit_type(&s->g->e, index_dtype(s), 1), otherwise)
                           : sw_gpu_parameter(s->g, word, index_dtype(s));
}

static LLVMValueRef count_of(const stage_emitter *s, const sw_gpu_digit *digit) {
    return number(s, digit->count_word, digit->count);
}

static unsigned bits_of(const sw_gpu_digit *digit) {
    return (unsigned)(digit->threads - 1) << digit->first_bit;
}

// Whether the thread is the first of those whose numbers differ only in `bits`.
static LLVMValueRef leads(const sw_gpu_emitter *g, unsigned bits) {
    return bits ? LLVMBuildIsNull(g->e.builder,
                                  LLVMBuildAnd(g->e.builder, g->thread, sw_gpu_constant(g->thread, bits), ""),
                                  "")
                : NULL;
}

// This thread's point of the digit, in the round that starts at `first`.
static sw_gpu_point enter(const stage_emitter *s, const sw_gpu_point *outer, const sw_gpu_digit *digit,
                          LLVMValueRef first) {
    const sw_gpu_emitter *g = s->g;
    sw_gpu_point point = sw_gpu_point_within(outer);
    LLVMValueRef flat =
        sw_gpu_add_scaled(g, first, sw_gpu_digit_of(g, g->thread, 1 << digit->first_bit, digit->threads), 1);
    LLVMValueRef count = count_of(s, digit);
    point.valid = sw_gpu_both(g, point.valid, sw_gpu_below(g, flat, count));
    flat = sw_gpu_least(g, flat, LLVMBuildSub(g->e.builder, count, sw_gpu_constant(count, 1), ""));
    int64_t step = 1;
    for (int loop = s->nest->loop_count - 1; loop >= 0; loop--) {
        if (!(digit->loops & SW_LOOP(loop)))
            continue;
        int lanes = loop == s->nest->densest_loop ? s->stage->geometry.width : 1;
        int64_t extent = s->nest->extents[loop] / lanes;
        point.indices[loop] =
            sw_gpu_add_scaled(g, sw_gpu_constant(flat, 0), sw_gpu_digit_of(g, flat, step, extent), lanes);
        step *= extent;
    }
    return point;
}

static const sw_instr *instr_at(const stage_emitter *s, int index) {
    return &s->nest->instrs.items[index];
}

static bool sums_lanes(const stage_emitter *s, int index) {
    const sw_gpu_digit *rows = &s->digits[SW_ROW_DIGIT];
    bool sums_rows =
        instr_at(s, index)->kind == SW_INSTR_REDUCE || s->stage->sites[index].summing == SW_ONE_TOTAL;
    bool sums_rounds = instr_at(s, index)->kind != SW_INSTR_REDUCE;
    return sw_has_lanes(s->nest,
                        (sums_rows ? rows->loops : 0) | (sums_rounds ? s->digits[SW_SUMMED_DIGIT].loops : 0));
}

// A reduction's or a sum's next term, with the lanes that it runs over taken together.
static LLVMValueRef term_of(const stage_emitter *s, sw_gpu_point *point, int index,
                            const sw_instr *reduction) {
    const sw_emitter *e = &s->g->e;
    const sw_instr *instr = instr_at(s, index);
    sw_loops loops = instr->loops | (instr->kind == SW_INSTR_REDUCE ? sw_row_loops(s->nest) : 0);
    LLVMValueRef term = sw_emit_splat(e, sw_gpu_value(point, instr->args[SW_ARG_VALUE]),
                                      sw_has_lanes(s->nest, loops) ? s->stage->geometry.width : 1);
    return sums_lanes(s, index) ? sw_emit_lanes_reduced(e, reduction, term) : term;
}

static int total_width(const stage_emitter *s, int index) {
    return sums_lanes(s, index) ? 1 : sw_gpu_width(s->stage, index);
}

static void start_totals(const stage_emitter *s, int index, const sw_instr *reduction, int count) {
    s->totals[index] = SW_NEW(s->g->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        s->totals[index][i] =
            sw_emit_variable(&s->g->e, sw_emit_reduction_start(&s->g->e, reduction, total_width(s, index)));
}

static void accumulate(const stage_emitter *s, sw_gpu_point *point, int index, const sw_instr *reduction,
                       int step) {
    const sw_emitter *e = &s->g->e;
    LLVMValueRef term = term_of(s, point, index, reduction), before = sw_emit_read(e, s->totals[index][step]);
    LLVMValueRef after = sw_emit_reduction_step(e, reduction, before, term);
    LLVMBuildStore(e->builder,
                   point->valid ? LLVMBuildSelect(e->builder, point->valid, after, before, "") : after,
                   s->totals[index][step]);
}

static sw_access place_of_total(const stage_emitter *s, sw_gpu_point *point, int index) {
    sw_access access = sw_gpu_access(point, index, total_width(s, index));
    int word = s->stage->sites[index].plane_word;
    if (word == SW_NONE)
        return access;
    LLVMBuilderRef b = s->g->e.builder;
    LLVMValueRef plane = sw_gpu_parameter(s->g, word, SW_I64);
    LLVMValueRef start = LLVMBuildMul(
        b, plane, LLVMBuildIntCast2(b, s->blocks[SW_SUMMED_DIGIT], LLVMTypeOf(plane), false, ""), "");
    access.base = LLVMBuildGEP2(b, sw_emit_type(&s->g->e, SW_F32, 1), access.base, &start, 1, "");
    return access;
}

static void add_in_memory(const stage_emitter *s, sw_gpu_point *point, int index) {
    const sw_emitter *e = &s->g->e;
    LLVMValueRef term = term_of(s, point, index, &addition);
    sw_access access = place_of_total(s, point, index);
    if (instr_at(s, index)->kind != SW_INSTR_ATOMIC)
        term = sw_emit_reduction_step(
            e, &addition, sw_gpu_read(s->g, &access, LLVMBuildNot(e->builder, s->is_first_round, "")), term);
    sw_gpu_write(s->g, instr_at(s, index), &access, term);
}

static bool writes_in(const stage_emitter *s, int index, int sweep) {
    sw_gpu_summing summing = s->stage->sites[index].summing;
    return sw_is_sink(instr_at(s, index)) && instr_at(s, index)->sweep == sweep &&
           (summing == SW_NO_SUM || summing == SW_TOTAL_IN_MEMORY);
}

// All that a sweep does at a point but its writes, which may overwrite what any of its steps loads.
static void emit_terms(const stage_emitter *s, sw_gpu_point *point, int sweep, int step) {
    for (int i = 0; i < s->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(s, i);
        if (writes_in(s, i, sweep))
            sw_gpu_value(point, instr->args[SW_ARG_VALUE]);
        else if (instr->sweep == sweep && instr->kind == SW_INSTR_REDUCE)
            accumulate(s, point, i, instr, 0);
        else if (instr->sweep == sweep && sw_is_sink(instr))
            accumulate(s, point, i, &addition, s->stage->sites[i].summing == SW_TOTAL_A_STEP ? step : 0);
    }
}

static void emit_writes(const stage_emitter *s, const sw_gpu_point *point, int sweep,
                        LLVMValueRef condition) {
    sw_gpu_point inside = sw_gpu_point_within(point);
    LLVMBasicBlockRef after = sw_emit_if(&s->g->e, sw_gpu_both(s->g, point->valid, condition));
    for (int i = 0; i < s->nest->instrs.count; i++) {
        if (writes_in(s, i, sweep) && s->stage->sites[i].summing) {
            add_in_memory(s, &inside, i);
        } else if (writes_in(s, i, sweep)) {
            sw_access access = sw_gpu_access(&inside, i, sw_gpu_width(s->stage, i));
            sw_gpu_write(s->g, instr_at(s, i), &access,
                         sw_gpu_value(&inside, instr_at(s, i)->args[SW_ARG_VALUE]));
        }
    }
    sw_emit_end_if(&s->g->e, after);
}

// The steps of an unrolled row keep their values from sweep to sweep.
static sw_gpu_point *enter_steps(const stage_emitter *s, const sw_gpu_point *point) {
    const sw_gpu_digit *row = &s->digits[SW_ROW_DIGIT];
    sw_gpu_point *steps = SW_NEW(s->g->arena, sw_gpu_point, row->steps);
    for (int step = 0; step < row->steps; step++)
        steps[step] = enter(s, point, row, number(s, SW_NONE, (int64_t)step * row->threads));
    return steps;
}

static void emit_row(const stage_emitter *s, const sw_gpu_point *point, sw_gpu_point *steps, int sweep) {
    const sw_gpu_digit *row = &s->digits[SW_ROW_DIGIT];
    for (int step = 0; step < row->steps; step++)
        emit_terms(s, &steps[step], sweep, step);
    for (int step = 0; step < row->steps; step++)
        emit_writes(s, &steps[step], sweep, NULL);
    if (row->steps)
        return;
    sw_open_loop loop = sw_emit_loop_start(&s->g->e, number(s, SW_NONE, 0), count_of(s, row), false);
    sw_gpu_point step = enter(s, point, row, loop.index);
    emit_terms(s, &step, sweep, 0);
    emit_writes(s, &step, sweep, NULL);
    sw_emit_loop_end(&s->g->e, loop, number(s, SW_NONE, row->threads));
}

static void emit_sweep(const stage_emitter *s, sw_gpu_point *point, sw_gpu_point *steps, int sweep) {
    for (int i = 0; i < s->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(s, i);
        if (instr->kind == SW_INSTR_REDUCE && instr->sweep == sweep)
            start_totals(s, i, instr, 1);
        else if (instr->kind < SW_INSTR_REDUCE && instr->sweep <= sweep &&
                 !(instr->loops & sw_row_loops(s->nest)))
            sw_gpu_value(point, i);
    }
    emit_row(s, point, steps, sweep);
    for (int i = 0; i < s->nest->instrs.count; i++) {
        const sw_instr *instr = instr_at(s, i);
        if (instr->kind != SW_INSTR_REDUCE || instr->sweep != sweep)
            continue;
        LLVMValueRef total = sw_gpu_total(s->g, instr, sw_emit_read(&s->g->e, s->totals[i][0]),
                                          bits_of(&s->digits[SW_ROW_DIGIT]));
        point->values[i] = sw_emit_reduction_end(&s->g->e, instr, total);
    }
}

// Whether one thread's store after the sweeps could overwrite what another of its row has yet to load.
static bool may_overtake(const stage_emitter *s) {
    bool stores = false, loads = false;
    for (int i = 0; i < s->nest->instrs.count; i++) {
        stores |= instr_at(s, i)->kind == SW_INSTR_STORE && instr_at(s, i)->sweep == s->nest->sweep_count;
        loads |= instr_at(s, i)->kind == SW_INSTR_LOAD &&
                 instr_at(s, i)->loops == SW_LOOP(s->nest->parallel_count) - 1;
    }
    return stores && loads && s->digits[SW_ROW_DIGIT].threads > 1;
}

static void emit_point(const stage_emitter *s, sw_gpu_point *point) {
    sw_gpu_point *steps = enter_steps(s, point);
    for (int sweep = 0; sweep < s->nest->sweep_count; sweep++)
        emit_sweep(s, point, steps, sweep);
    emit_terms(s, point, s->nest->sweep_count, 0);
    if (may_overtake(s))
        sw_gpu_barrier(s->g);
    emit_writes(s, point, s->nest->sweep_count, leads(s->g, bits_of(&s->digits[SW_ROW_DIGIT])));
}

static int count_totals(const stage_emitter *s, int index) {
    sw_gpu_summing summing = s->stage->sites[index].summing;
    return summing == SW_TOTAL_A_STEP ? s->digits[SW_ROW_DIGIT].steps : summing == SW_ONE_TOTAL;
}

// A sum after the sweeps has the same terms in all of a row's threads.
static void write_totals(const stage_emitter *s, sw_gpu_point *kept, int index) {
    bool by_step = s->stage->sites[index].summing == SW_TOTAL_A_STEP,
         in_rows = instr_at(s, index)->loops & sw_row_loops(s->nest);
    unsigned summed = bits_of(&s->digits[SW_SUMMED_DIGIT]),
             row = by_step ? 0 : bits_of(&s->digits[SW_ROW_DIGIT]);
    sw_gpu_point *points = by_step ? enter_steps(s, kept) : kept;
    for (int step = 0; step < count_totals(s, index); step++) {
        LLVMValueRef total = sw_gpu_total(s->g, &addition, sw_emit_read(&s->g->e, s->totals[index][step]),
                                          summed | (in_rows ? row : 0));
        LLVMBasicBlockRef after =
            sw_emit_if(&s->g->e, sw_gpu_both(s->g, points[step].valid, leads(s->g, summed | row)));
        sw_access access = place_of_total(s, &points[step], index);
        sw_gpu_write(s->g, instr_at(s, index), &access, total);
        sw_emit_end_if(&s->g->e, after);
    }
}

static LLVMValueRef times_threads(const stage_emitter *s, LLVMValueRef blocks, const sw_gpu_digit *digit) {
    return sw_gpu_add_scaled(s->g, number(s, SW_NONE, 0), blocks, digit->threads);
}

static void emit_rounds(stage_emitter *s, sw_gpu_point *kept) {
    const sw_gpu_digit *summed = &s->digits[SW_SUMMED_DIGIT];
    for (int i = 0; i < s->nest->instrs.count; i++)
        if (count_totals(s, i))
            start_totals(s, i, &addition, count_totals(s, i));
    LLVMValueRef first = times_threads(s, s->blocks[SW_SUMMED_DIGIT], summed);
    sw_open_loop loop = sw_emit_loop_start(&s->g->e, first, count_of(s, summed), false);
    s->is_first_round = LLVMBuildICmp(s->g->e.builder, LLVMIntEQ, loop.index, first, "");
    sw_gpu_point point = enter(s, kept, summed, loop.index);
    emit_point(s, &point);
    sw_emit_loop_end(&s->g->e, loop, times_threads(s, number(s, summed->blocks_word, 1), summed));
    for (int i = 0; i < s->nest->instrs.count; i++)
        if (count_totals(s, i))
            write_totals(s, kept, i);
}

static stage_emitter begin_stage(const sw_gpu_emitter *g, const sw_gpu_stage *stage) {
    stage_emitter s = {g, stage, &stage->nest, stage->geometry.digits,
                       .totals = SW_NEW(g->arena, LLVMValueRef *, stage->nest.instrs.count)};
    s.blocks[SW_SUMMED_DIGIT] = s.blocks[SW_KEPT_DIGIT] = sw_gpu_constant(g->block, 0);
    return s;
}

// `block` counts from the stage's first.
static void emit_own_blocks(const sw_gpu_emitter *g, const sw_gpu_stage *stage, LLVMValueRef block) {
    stage_emitter s = begin_stage(g, stage);
    const sw_gpu_digit *kept = &s.digits[SW_KEPT_DIGIT];
    if (kept->loops && s.digits[SW_SUMMED_DIGIT].loops) {
        LLVMValueRef side_by_side = sw_gpu_parameter(g, kept->blocks_word, SW_I32);
        s.blocks[SW_KEPT_DIGIT] = LLVMBuildURem(g->e.builder, block, side_by_side, "");
        s.blocks[SW_SUMMED_DIGIT] = LLVMBuildUDiv(g->e.builder, block, side_by_side, "");
    } else if (kept->loops || s.digits[SW_SUMMED_DIGIT].loops) {
        s.blocks[kept->loops ? SW_KEPT_DIGIT : SW_SUMMED_DIGIT] = block;
    }
    sw_gpu_point origin = sw_gpu_first_point(g, stage),
                 point = enter(&s, &origin, kept, times_threads(&s, s.blocks[SW_KEPT_DIGIT], kept));
    emit_rounds(&s, &point);
}

static void emit_packed(const sw_gpu_emitter *g) {
    LLVMValueRef start = sw_gpu_constant(g->block, 0);
    for (const sw_gpu_stage *stage = g->form->stages.items;; stage++) {
        int end_word = stage->geometry.end_word;
        LLVMValueRef end = end_word == SW_NONE ? NULL : sw_gpu_parameter(g, end_word, SW_I32);
        LLVMBasicBlockRef later = sw_emit_if(&g->e, end ? sw_gpu_below(g, g->block, end) : NULL);
        emit_own_blocks(g, stage, LLVMBuildSub(g->e.builder, g->block, start, ""));
        if (!later)
            return;
        LLVMBuildRetVoid(g->e.builder);
        LLVMPositionBuilderAtEnd(g->e.builder, later);
        start = end;
    }
}

static void emit_on_tile(const sw_gpu_emitter *g, const sw_gpu_stage *stage) {
    stage_emitter s = begin_stage(g, stage);
    const sw_gpu_digit *kept = &s.digits[SW_KEPT_DIGIT];
    sw_gpu_point tile = sw_gpu_first_point(g, stage);
    tile.indices[stage->geometry.tile_loop] = g->block;
    sw_open_loop loop = sw_emit_loop_start(&g->e, number(&s, SW_NONE, 0), count_of(&s, kept), false);
    sw_gpu_point point = enter(&s, &tile, kept, loop.index);
    emit_rounds(&s, &point);
    sw_emit_loop_end(&g->e, loop, number(&s, SW_NONE, kept->threads));
}

static void emit_stitched(const sw_gpu_emitter *g) {
    for (int i = 0; i < g->form->stages.count; i++) {
        if (i)
            sw_gpu_barrier(g);
        emit_on_tile(g, &g->form->stages.items[i]);
    }
}

void sw_emit_gpu_kernel(const sw_emitter *e, sw_arena *arena, const sw_gpu_form *form) {
    sw_gpu_emitter g = {.e = *e, .arena = arena, .form = form};
    sw_gpu_begin_kernel(&g);
    if (form->products)
        sw_emit_gpu_products(&g);
    else if (form->stages.items[0].geometry.tile_loop != SW_NONE)
        emit_stitched(&g);
    else
        emit_packed(&g);
    LLVMBuildRetVoid(e->builder);
}
