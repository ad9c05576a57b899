// A nest between products: see sw_gpu_products. Each thread computes the nest at the points whose scores it
// holds, so masks, biases and dropout need no code of their own.
#include "base/numbers.h"
#include "devices/codegen/gpu_fragments.h"

#include <math.h>

enum { ROWS = 2, MOST_POINTS = 16, QUAD_BITS = 3 }; // of a thread; a row is spread over four lanes

typedef struct {
    sw_gpu_matrices m;
    const sw_gpu_emitter *g;
    const sw_gpu_products *products;
    const sw_gpu_stage *stage;
    const sw_instr *instrs;
    int count;                  // of those
    unsigned *needs;            // by instruction: the scores that it is computed from, within one sweep
    LLVMValueRef matrix, first; // the block's matrices, and its first own position
    LLVMValueRef (
        *reduced)[ROWS]; // by reduction, in a pass that owns the queries: a variable, and later the value
} scores_emitter;

// One turn of the loop over the streamed positions.
typedef struct {
    sw_open_loop loop;
    int count;
    sw_gpu_point points[MOST_POINTS];
} tile;

static int own_rows(const scores_emitter *s) {
    return s->g->form->threads / SW_WARP * SW_WARP_POSITIONS;
}

static int64_t count_positions(const scores_emitter *s, bool of_keys) {
    return s->products->extents[s->products->leading + of_keys];
}

static LLVMValueRef constant(const scores_emitter *s, int64_t value) {
    return sw_gpu_constant(s->g->thread, value);
}

static void find_needs(scores_emitter *s) {
    s->needs = SW_NEW(s->g->arena, unsigned, s->count);
    for (int i = 0; i < s->products->scores_count; i++)
        s->needs[s->products->scores[i].load] = 1U << i;
    for (int i = 0; i < s->count; i++)
        for (const int *arg = s->instrs[i].args; arg < s->instrs[i].args + SW_MAX_ARGS; arg++)
            s->needs[i] |= *arg == SW_NONE || s->instrs[*arg].kind == SW_INSTR_REDUCE ? 0 : s->needs[*arg];
}

static sw_access row_buffer_of(const scores_emitter *s, int reduction, LLVMValueRef query) {
    const sw_gpu_emitter *g = s->g;
    LLVMValueRef position = sw_gpu_add_scaled(g, sw_gpu_add_scaled(g, sw_emit_index(&g->e, 0), query, 1),
                                              s->matrix, count_positions(s, false));
    return (sw_access){sw_gpu_global(g, s->stage->sites[reduction].pointer_word), position, SW_F32, 1, false};
}

// Brings a position into range, and notes in the point if it may not have been. `round` come at a time.
static LLVMValueRef clamped(const scores_emitter *s, sw_gpu_point *point, LLVMValueRef position, bool of_keys,
                            int round) {
    int64_t count = count_positions(s, of_keys);
    if (count % round == 0)
        return position;
    point->valid = sw_gpu_both(s->g, point->valid, sw_gpu_below(s->g, position, constant(s, count)));
    return sw_gpu_least(s->g, position, constant(s, count - 1));
}

// With the reductions of the sweeps before `sweep`.
static sw_gpu_point enter_point(const scores_emitter *s, LLVMValueRef streamed, int value, int sweep) {
    const sw_gpu_emitter *g = s->g;
    const sw_gpu_products *p = s->products;
    sw_gpu_point point = sw_gpu_first_point(g, s->stage);
    sw_gpu_matrices at = s->m;
    LLVMValueRef *sides = &at.coordinates[p->leading];
    sides[p->owns_keys] = clamped(s, &point, sw_gpu_add_scaled(g, s->first, sw_fragment_row(g, value), 1),
                                  p->owns_keys, own_rows(s));
    sides[!p->owns_keys] = clamped(s, &point, sw_gpu_add_scaled(g, streamed, sw_fragment_column(g, value), 1),
                                   !p->owns_keys, p->streamed);
    for (int loop = 0; loop < s->stage->nest.loop_count; loop++)
        point.indices[loop] = sw_gpu_digit_of(g, at.coordinates[p->loops[loop].axis], p->loops[loop].step,
                                              s->stage->nest.extents[loop]);
    for (int i = 0; i < s->count; i++) {
        if (s->instrs[i].kind != SW_INSTR_REDUCE || s->instrs[i].sweep >= sweep)
            continue;
        sw_access row = p->owns_keys ? row_buffer_of(s, i, sides[0]) : (sw_access){0};
        point.values[i] = p->owns_keys ? sw_emit_load(&g->e, &row, NULL) : s->reduced[i][value / 2 % ROWS];
    }
    return point;
}

static sw_open_loop start_streaming(const scores_emitter *s) {
    const sw_gpu_products *p = s->products;
    LLVMValueRef begin = constant(s, 0), end = constant(s, count_positions(s, !p->owns_keys));
    if (p->causal && p->owns_keys)
        begin = LLVMBuildAnd(s->g->e.builder, s->first, constant(s, -p->streamed), "");
    else if (p->causal)
        end = sw_gpu_least(s->g, end, sw_gpu_add_scaled(s->g, constant(s, own_rows(s)), s->first, 1));
    return sw_emit_loop_start(&s->g->e, begin, end, p->causal && p->owns_keys);
}

static const sw_gpu_panel *side_of(const scores_emitter *s, int scores, bool of_keys) {
    const sw_gpu_scores *pair = &s->products->scores[scores];
    return &s->products->panels[of_keys ? pair->keys : pair->queries];
}

// The first barrier lets the slowest thread finish with the last turn's panels.
static void stage_panels(const scores_emitter *s, LLVMValueRef first, unsigned needs, bool weighs) {
    const sw_gpu_products *p = s->products;
    bool wanted[SW_MOST_PANELS] = {0};
    for (int i = 0; i < p->scores_count; i++)
        wanted[side_of(s, i, !p->owns_keys) - p->panels] |= needs >> i & 1;
    for (int i = 0; weighs && i < p->weighing_count; i++)
        wanted[p->weighings[i].panel] = true;
    sw_gpu_barrier(s->g);
    for (int i = 0; i < p->panel_count; i++)
        if (wanted[i])
            sw_stage_panel(&s->m, &p->panels[i], first, p->streamed);
    sw_gpu_barrier(s->g);
}

static void begin_tile(const scores_emitter *s, int sweep, unsigned needs, bool weighs, tile *t) {
    const sw_gpu_products *p = s->products;
    t->loop = start_streaming(s);
    t->count = p->streamed / 2;
    stage_panels(s, t->loop.index, needs, weighs);
    for (int value = 0; value < t->count; value++)
        t->points[value] = enter_point(s, t->loop.index, value, sweep);
    for (int i = 0; i < p->scores_count; i++) {
        if (!(needs >> i & 1))
            continue;
        LLVMValueRef scores[MOST_POINTS];
        int load = p->scores[i].load;
        sw_multiply_panels(&s->m, side_of(s, i, p->owns_keys), side_of(s, i, !p->owns_keys), scores);
        for (int value = 0; value < t->count; value++)
            t->points[value].values[load] =
                sw_emit_op(&s->g->e, SW_OP_CAST, SW_F32, s->instrs[load].dtype, &scores[value]);
    }
}

static void end_tile(const scores_emitter *s, const tile *t) {
    sw_emit_loop_end(&s->g->e, t->loop, constant(s, s->products->streamed));
}

static LLVMValueRef value_or(const scores_emitter *s, sw_gpu_point *point, int instr,
                             LLVMValueRef otherwise) {
    LLVMValueRef value = sw_gpu_value(point, instr);
    return point->valid ? LLVMBuildSelect(s->g->e.builder, point->valid, value, otherwise, "") : value;
}

static bool reduces_in(const scores_emitter *s, int instr, int sweep) {
    return s->instrs[instr].kind == SW_INSTR_REDUCE && s->instrs[instr].sweep == sweep;
}

static void start_reduction(const scores_emitter *s, int instr) {
    for (int row = 0; row < ROWS; row++)
        s->reduced[instr][row] =
            sw_emit_variable(&s->g->e, sw_emit_reduction_start(&s->g->e, &s->instrs[instr], 1));
}

static void add_term(const scores_emitter *s, int instr, int row, LLVMValueRef term) {
    const sw_emitter *e = &s->g->e;
    LLVMValueRef variable = s->reduced[instr][row];
    LLVMBuildStore(e->builder, sw_emit_reduction_step(e, &s->instrs[instr], sw_emit_read(e, variable), term),
                   variable);
}

static LLVMValueRef term_at(const scores_emitter *s, tile *t, int instr, int value) {
    const sw_instr *reduction = &s->instrs[instr];
    return value_or(s, &t->points[value], reduction->args[SW_ARG_VALUE],
                    sw_emit_reduction_start(&s->g->e, reduction, 1));
}

static void add_terms(const scores_emitter *s, tile *t, int instr) {
    for (int value = 0; value < t->count; value++)
        add_term(s, instr, value / 2 % ROWS, term_at(s, t, instr, value));
}

static void end_reduction(const scores_emitter *s, int instr) {
    const sw_gpu_emitter *g = s->g;
    for (int row = 0; row < ROWS; row++) {
        LLVMValueRef total =
            sw_gpu_total(g, &s->instrs[instr], sw_emit_read(&g->e, s->reduced[instr][row]), QUAD_BITS);
        s->reduced[instr][row] = sw_emit_reduction_end(&g->e, &s->instrs[instr], total);
    }
}

static void emit_reductions(const scores_emitter *s, int sweep) {
    unsigned needs = 0;
    for (int i = 0; i < s->count; i++) {
        if (reduces_in(s, i, sweep)) {
            start_reduction(s, i);
            needs |= s->needs[i];
        }
    }
    tile t;
    begin_tile(s, sweep, needs, false, &t);
    for (int i = 0; i < s->count; i++)
        if (reduces_in(s, i, sweep))
            add_terms(s, &t, i);
    end_tile(s, &t);
    for (int i = 0; i < s->count; i++)
        if (reduces_in(s, i, sweep))
            end_reduction(s, i);
}

// Returns how many there are.
static int find_reduction(const scores_emitter *s, int sweep, int *found) {
    int count = 0;
    for (int i = 0; i < s->count; i++) {
        *found = reduces_in(s, i, sweep) ? i : *found;
        count += reduces_in(s, i, sweep);
    }
    return count;
}

static bool is_op(const sw_instr *instr, sw_opcode op) {
    return instr->op == op && instr->dtype == SW_F32;
}

// Whether the sweep and the next find only m = max(x) and sum(exp(x - m)).
static bool is_softmax(const scores_emitter *s, int sweep, int *maximum, int *sum) {
    if (find_reduction(s, sweep, maximum) != 1 || find_reduction(s, sweep + 1, sum) != 1)
        return false;
    const sw_instr *power = &s->instrs[s->instrs[*sum].args[0]];
    if (!is_op(&s->instrs[*maximum], SW_OP_REDUCE_MAX) || !is_op(&s->instrs[*sum], SW_OP_REDUCE_SUM) ||
        !is_op(power, SW_OP_EXP))
        return false;
    const sw_instr *gap = &s->instrs[power->args[0]];
    return is_op(gap, SW_OP_SUB) && gap->args[0] == s->instrs[*maximum].args[0] && gap->args[1] == *maximum;
}

static LLVMValueRef exp_of_gap(const scores_emitter *s, LLVMValueRef x, LLVMValueRef maximum) {
    return sw_emit_transcendental(&s->g->e, SW_OP_EXP, LLVMBuildFSub(s->g->e.builder, x, maximum, ""), NULL);
}

static void rescale(const scores_emitter *s, LLVMValueRef variable, LLVMValueRef from, LLVMValueRef to) {
    const sw_emitter *e = &s->g->e;
    LLVMBuildStore(e->builder,
                   LLVMBuildFMul(e->builder, sw_emit_read(e, variable), exp_of_gap(s, from, to), ""),
                   variable);
}

// Both in one sweep (Milakov and Gimelshein, "Online normalizer calculation for softmax", 2018): each thread
// sums below its own maximum so far, and rescales the sum when that rises.
static void emit_softmax(const scores_emitter *s, int sweep, int maximum, int sum) {
    const sw_emitter *e = &s->g->e;
    LLVMValueRef before[ROWS], after[ROWS];
    start_reduction(s, maximum);
    start_reduction(s, sum);
    tile t;
    begin_tile(s, sweep, s->needs[maximum], false, &t);
    for (int row = 0; row < ROWS; row++)
        before[row] = sw_emit_read(e, s->reduced[maximum][row]);
    add_terms(s, &t, maximum);
    for (int row = 0; row < ROWS; row++) {
        LLVMValueRef risen = sw_emit_read(e, s->reduced[maximum][row]);
        LLVMValueRef all_masked =
            LLVMBuildFCmp(e->builder, LLVMRealOEQ, risen, sw_emit_real(LLVMTypeOf(risen), -INFINITY), "");
        after[row] = LLVMBuildSelect(e->builder, all_masked, LLVMConstNull(LLVMTypeOf(risen)), risen, "");
        rescale(s, s->reduced[sum][row], before[row], after[row]);
    }
    for (int value = 0; value < t.count; value++)
        add_term(s, sum, value / 2 % ROWS,
                 exp_of_gap(s, term_at(s, &t, maximum, value), after[value / 2 % ROWS]));
    end_tile(s, &t);
    for (int row = 0; row < ROWS; row++)
        before[row] = sw_emit_read(e, s->reduced[maximum][row]);
    end_reduction(s, maximum);
    for (int row = 0; row < ROWS; row++)
        rescale(s, s->reduced[sum][row], before[row], s->reduced[maximum][row]);
    end_reduction(s, sum);
}

static void keep_reductions(const scores_emitter *s) {
    const sw_gpu_emitter *g = s->g;
    for (int row = 0; row < ROWS; row++) {
        LLVMValueRef query = sw_gpu_add_scaled(g, s->first, sw_fragment_row(g, 2 * row), 1);
        LLVMValueRef leads =
            LLVMBuildIsNull(g->e.builder, sw_gpu_digit_of(g, g->thread, 1, QUAD_BITS + 1), "");
        LLVMBasicBlockRef after = sw_emit_if(
            &g->e, sw_gpu_both(g, leads, sw_gpu_below(g, query, constant(s, count_positions(s, false)))));
        for (int i = 0; i < s->count; i++) {
            if (s->instrs[i].kind != SW_INSTR_REDUCE || s->stage->sites[i].pointer_word == SW_NONE)
                continue;
            sw_access access = row_buffer_of(s, i, query);
            sw_emit_store(&g->e, &access, s->reduced[i][row]);
        }
        sw_emit_end_if(&g->e, after);
    }
}

static void emit_all_reductions(const scores_emitter *s) {
    for (int sweep = 0, first = SW_NONE, second = SW_NONE; find_reduction(s, sweep, &first); sweep++) {
        if (is_softmax(s, sweep, &first, &second))
            emit_softmax(s, sweep++, first, second);
        else
            emit_reductions(s, sweep);
    }
    keep_reductions(s);
}

static bool is_stored(const scores_emitter *s, int instr) {
    return s->products->stores && sw_is_sink(&s->instrs[instr]) &&
           s->stage->sites[instr].pointer_word != SW_NONE;
}

static void emit_stores(const scores_emitter *s, sw_gpu_point *point) {
    for (int i = 0; i < s->count; i++)
        if (is_stored(s, i))
            sw_gpu_value(point, s->instrs[i].args[SW_ARG_VALUE]);
    LLVMBasicBlockRef after = sw_emit_if(&s->g->e, point->valid);
    for (int i = 0; i < s->count; i++) {
        if (!is_stored(s, i))
            continue;
        sw_access access = sw_gpu_access(point, i, 1);
        sw_gpu_write(s->g, NULL, &access, sw_gpu_value(point, s->instrs[i].args[SW_ARG_VALUE]));
    }
    sw_emit_end_if(&s->g->e, after);
}

static void emit_results(const scores_emitter *s) {
    const sw_gpu_products *p = s->products;
    LLVMValueRef sums[SW_MOST_WEIGHINGS][SW_MOST_FRAGMENT_VALUES], weights[MOST_POINTS];
    LLVMValueRef zero = LLVMConstNull(sw_emit_type(&s->g->e, SW_F32, 1));
    unsigned needs = 0;
    for (int i = 0; i < s->count; i++)
        needs |= is_stored(s, i) ? s->needs[i] : 0;
    for (int w = 0; w < p->weighing_count; w++) {
        needs |= s->needs[p->weighings[w].weights];
        for (int i = 0; i < sw_count_weighed_values(&p->panels[p->weighings[w].panel]); i++)
            sums[w][i] = sw_emit_variable(&s->g->e, zero);
    }
    tile t;
    begin_tile(s, s->stage->nest.sweep_count, needs, true, &t);
    for (int w = 0; w < p->weighing_count; w++) {
        for (int value = 0; value < t.count; value++)
            weights[value] = value_or(s, &t.points[value], p->weighings[w].weights, zero);
        sw_weigh_panel(&s->m, weights, &p->panels[p->weighings[w].panel], sums[w]);
    }
    for (int value = 0; p->stores && value < t.count; value++)
        emit_stores(s, &t.points[value]);
    end_tile(s, &t);
    for (int w = 0; w < p->weighing_count; w++)
        sw_write_result(&s->m, &p->weighings[w].result, sums[w], s->first);
}

static void locate_block(scores_emitter *s) {
    const sw_gpu_emitter *g = s->g;
    int64_t blocks = sw_ceil_div(count_positions(s, s->products->owns_keys), own_rows(s)), step = 1;
    s->matrix = sw_gpu_digit_of(g, g->block, blocks, 0);
    s->first = sw_gpu_add_scaled(g, constant(s, 0), sw_gpu_digit_of(g, g->block, 1, blocks), own_rows(s));
    for (int axis = s->products->leading - 1; axis >= 0; step *= s->products->extents[axis--])
        s->m.coordinates[axis] = sw_gpu_digit_of(g, s->matrix, step, s->products->extents[axis]);
}

void sw_emit_gpu_products(const sw_gpu_emitter *g) {
    const sw_gpu_products *p = g->form->products;
    const sw_gpu_stage *stage = g->form->stages.items;
    scores_emitter s = {{.g = g, .products = p},          g, p, stage, stage->nest.instrs.items,
                        .count = stage->nest.instrs.count};
    s.reduced = sw_arena_alloc(g->arena, (size_t)s.count, sizeof *s.reduced);
    find_needs(&s);
    locate_block(&s);
    for (int i = 0; i < p->panel_count; i++)
        if (p->panels[i].of_keys == p->owns_keys)
            sw_stage_panel(&s.m, &p->panels[i], s.first, own_rows(&s));
    if (!p->owns_keys)
        emit_all_reductions(&s);
    if (p->weighing_count || p->stores)
        emit_results(&s);
}
