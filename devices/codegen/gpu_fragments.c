#include "devices/codegen/gpu_fragments.h"

#include "base/numbers.h"

enum { VECTOR_WORDS = 4, COPIES_IN_FLIGHT = 8, QUAD = 4, TENSOR_STEP = 16 };

static LLVMValueRef plus(const sw_gpu_emitter *g, LLVMValueRef a, int64_t b) {
    return sw_gpu_add_scaled(g, sw_gpu_constant(a, b), a, 1);
}

// A digit of the thread's number, times `factor`, added to `sum`.
static LLVMValueRef with_digit(const sw_gpu_emitter *g, LLVMValueRef sum, int step, int extent, int factor) {
    return sw_gpu_add_scaled(g, sum, sw_gpu_digit_of(g, g->thread, step, extent), factor);
}

static LLVMValueRef constant(const sw_gpu_emitter *g, int64_t value) {
    return sw_gpu_constant(g->thread, value);
}

static LLVMValueRef warp_row(const sw_gpu_emitter *g, int row) {
    return with_digit(g, constant(g, row), SW_WARP, 0, SW_WARP_POSITIONS);
}

LLVMValueRef sw_fragment_row(const sw_gpu_emitter *g, int value) {
    return with_digit(g, warp_row(g, value / 2 % 2 * 8), QUAD, SW_WARP / QUAD, 1);
}

LLVMValueRef sw_fragment_column(const sw_gpu_emitter *g, int value) {
    return with_digit(g, constant(g, value / SW_FRAGMENT_VALUES * SW_FRAGMENT_COLUMNS + value % 2), 1, QUAD,
                      2);
}

static int vector_of(const sw_gpu_panel *panel) {
    return VECTOR_WORDS * (int)(sizeof(float) / sw_dtype_size(panel->dtype));
}

static int padded_features(const sw_gpu_panel *panel) {
    return panel->pitch - vector_of(panel);
}

int sw_count_weighed_values(const sw_gpu_panel *panel) {
    return padded_features(panel) / SW_FRAGMENT_COLUMNS * SW_FRAGMENT_VALUES;
}

static LLVMValueRef element_at(const sw_gpu_emitter *g, const sw_gpu_panel *panel, LLVMValueRef base,
                               LLVMValueRef position) {
    return LLVMBuildGEP2(g->e.builder, sw_emit_memory_type(&g->e, panel->dtype, 1), base, &position, 1, "");
}

static LLVMValueRef in_shared(const sw_gpu_emitter *g, const sw_gpu_panel *panel, LLVMValueRef row,
                              LLVMValueRef feature) {
    return element_at(g, panel, sw_gpu_shared(g, panel->shared_start),
                      sw_gpu_add_scaled(g, feature, row, panel->pitch));
}

static LLVMValueRef in_global(const sw_gpu_matrices *m, const sw_gpu_panel *panel, LLVMValueRef row,
                              LLVMValueRef feature) {
    const sw_gpu_emitter *g = m->g;
    int leading = m->products->leading;
    LLVMValueRef position = sw_gpu_parameter(g, panel->offset_word, SW_I64);
    for (int axis = 0; axis < leading + 2; axis++)
        position = sw_gpu_add_scaled(g, position,
                                     axis < leading    ? m->coordinates[axis]
                                     : axis == leading ? row
                                                       : feature,
                                     panel->strides[axis]);
    return element_at(g, panel, sw_gpu_global(g, panel->pointer_word), position);
}

static LLVMValueRef exists(const sw_gpu_matrices *m, const sw_gpu_panel *panel, LLVMValueRef row,
                           LLVMValueRef feature) {
    const sw_gpu_emitter *g = m->g;
    return sw_gpu_both(
        g, sw_gpu_below(g, row, constant(g, m->products->extents[m->products->leading + panel->of_keys])),
        sw_gpu_below(g, feature, constant(g, panel->features)));
}

static sw_access access_at(const sw_gpu_emitter *g, LLVMValueRef address, sw_dtype dtype, int width) {
    return (sw_access){address, sw_emit_index(&g->e, 0), dtype, width, width > 1};
}

// A piece is a vector if the panel is aligned, and otherwise an element. Threads run along what is dense.
typedef struct {
    sw_access to;
    LLVMValueRef bits;
} piece;

static piece fetch_piece(const sw_gpu_matrices *m, const sw_gpu_panel *panel, LLVMValueRef first, int rows,
                         LLVMValueRef number) {
    const sw_gpu_emitter *g = m->g;
    int length = panel->aligned ? vector_of(panel) : 1, across = padded_features(panel) / length;
    bool by_rows = panel->strides[m->products->leading + 1] <= 1;
    LLVMValueRef row = by_rows ? sw_gpu_digit_of(g, number, across, 0) : sw_gpu_digit_of(g, number, 1, rows);
    LLVMValueRef feature =
        by_rows ? sw_gpu_digit_of(g, number, 1, across) : sw_gpu_digit_of(g, number, rows, 0);
    feature = sw_gpu_add_scaled(g, constant(g, 0), feature, length);
    LLVMValueRef position = sw_gpu_add_scaled(g, first, row, 1), there = exists(m, panel, position, feature);
    LLVMValueRef address = LLVMBuildSelect(g->e.builder, there, in_global(m, panel, position, feature),
                                           sw_gpu_global(g, panel->pointer_word), "");
    sw_dtype raw = panel->aligned || panel->dtype == SW_F32 ? SW_U32 : SW_U16;
    sw_access from = access_at(g, address, raw, panel->aligned ? VECTOR_WORDS : 1);
    return (piece){access_at(g, in_shared(g, panel, row, feature), raw, from.width),
                   sw_emit_load(&g->e, &from, there)};
}

void sw_stage_panel(const sw_gpu_matrices *m, const sw_gpu_panel *panel, LLVMValueRef first, int rows) {
    const sw_gpu_emitter *g = m->g;
    int threads = g->form->threads,
        count = rows * padded_features(panel) / (panel->aligned ? vector_of(panel) : 1);
    int at_once = (int)sw_min(COPIES_IN_FLIGHT, sw_ceil_div(count, threads));
    sw_open_loop loop = sw_emit_loop_start(&g->e, constant(g, 0), constant(g, count), false);
    piece pieces[COPIES_IN_FLIGHT];
    LLVMValueRef numbers[COPIES_IN_FLIGHT];
    for (int i = 0; i < at_once; i++) {
        numbers[i] = plus(g, sw_gpu_add_scaled(g, loop.index, g->thread, 1), (int64_t)i * threads);
        pieces[i] = fetch_piece(m, panel, first, rows, numbers[i]);
    }
    for (int i = 0; i < at_once; i++) {
        LLVMBasicBlockRef after = sw_emit_if(
            &g->e, count % (at_once * threads) ? sw_gpu_below(g, numbers[i], constant(g, count)) : NULL);
        sw_emit_store(&g->e, &pieces[i].to, pieces[i].bits);
        sw_emit_end_if(&g->e, after);
    }
    sw_emit_loop_end(&g->e, loop, constant(g, (int64_t)at_once * threads));
}

// A block of 16 by 16, as four matrices: down first, or else across first.
static void load_block(const sw_gpu_emitter *g, const sw_gpu_panel *panel, LLVMValueRef row, int feature,
                       bool down, bool transposed, LLVMValueRef *fragments) {
    row = with_digit(g, with_digit(g, row, 1, 8, 1), down ? 8 : 16, 2, 8);
    sw_gpu_load_matrices(g,
                         in_shared(g, panel, row, with_digit(g, constant(g, feature), down ? 16 : 8, 2, 8)),
                         transposed, fragments);
}

static void multiply_bf16(const sw_gpu_matrices *m, const sw_gpu_panel *own, const sw_gpu_panel *streamed,
                          LLVMValueRef *scores) {
    const sw_gpu_emitter *g = m->g;
    for (int feature = 0; feature < padded_features(own); feature += TENSOR_STEP) {
        LLVMValueRef a[4], b[4];
        load_block(g, own, warp_row(g, 0), feature, true, false, a);
        for (int row = 0; row < m->products->streamed; row += TENSOR_STEP) {
            load_block(g, streamed, constant(g, row), feature, false, false, b);
            sw_gpu_multiply(g, a, b, &scores[row / 2]);
            sw_gpu_multiply(g, a, b + 2, &scores[row / 2 + SW_FRAGMENT_VALUES]);
        }
    }
}

static LLVMValueRef load_floats(const sw_gpu_emitter *g, const sw_gpu_panel *panel, LLVMValueRef row,
                                LLVMValueRef feature, int width) {
    sw_access access = access_at(g, in_shared(g, panel, row, feature), SW_F32, width);
    return sw_emit_load(&g->e, &access, NULL);
}

static LLVMValueRef lane_of(const sw_gpu_emitter *g, LLVMValueRef vector, int lane) {
    return sw_emit_lanes(&g->e, vector, vector, lane, 1);
}

static void add_product(const sw_gpu_emitter *g, LLVMValueRef variable, LLVMValueRef a, LLVMValueRef b) {
    LLVMValueRef args[] = {a, b, sw_emit_read(&g->e, variable)};
    LLVMBuildStore(
        g->e.builder,
        sw_emit_intrinsic(&g->e, "llvm.fma", &(LLVMTypeRef){LLVMTypeOf(a)}, 1, args, SW_COUNT(args)),
        variable);
}

// Equal loads are merged afterwards.
static void multiply_f32(const sw_gpu_matrices *m, const sw_gpu_panel *own, const sw_gpu_panel *streamed,
                         LLVMValueRef *scores) {
    const sw_gpu_emitter *g = m->g;
    int count = m->products->streamed / 2;
    for (int i = 0; i < count; i++)
        scores[i] = sw_emit_variable(&g->e, scores[i]);
    sw_open_loop loop = sw_emit_loop_start(&g->e, constant(g, 0), constant(g, own->features), false);
    for (int i = 0; i < count; i++) {
        LLVMValueRef a = load_floats(g, own, sw_fragment_row(g, i), loop.index, VECTOR_WORDS);
        LLVMValueRef b = load_floats(g, streamed, sw_fragment_column(g, i), loop.index, VECTOR_WORDS);
        for (int lane = 0; lane < VECTOR_WORDS; lane++)
            add_product(g, scores[i], lane_of(g, a, lane), lane_of(g, b, lane));
    }
    sw_emit_loop_end(&g->e, loop, constant(g, VECTOR_WORDS));
    for (int i = 0; i < count; i++)
        scores[i] = sw_emit_read(&g->e, scores[i]);
}

void sw_multiply_panels(const sw_gpu_matrices *m, const sw_gpu_panel *own, const sw_gpu_panel *streamed,
                        LLVMValueRef *scores) {
    for (int i = 0; i < m->products->streamed / 2; i++)
        scores[i] = LLVMConstNull(sw_emit_type(&m->g->e, SW_F32, 1));
    (own->dtype == SW_BF16 ? multiply_bf16 : multiply_f32)(m, own, streamed, scores);
}

// Both have been rounded, so their low halves are zeros.
static LLVMValueRef paired(const sw_gpu_emitter *g, const LLVMValueRef *two) {
    LLVMBuilderRef b = g->e.builder;
    LLVMTypeRef word = sw_emit_type(&g->e, SW_U32, 1);
    return LLVMBuildOr(b, LLVMBuildLShr(b, LLVMBuildBitCast(b, two[0], word, ""), constant(g, 16), ""),
                       LLVMBuildBitCast(b, two[1], word, ""), "");
}

// Two fragments of sums are laid out as one left operand.
static void weigh_bf16(const sw_gpu_matrices *m, const LLVMValueRef *weights, const sw_gpu_panel *streamed,
                       const LLVMValueRef *variables) {
    const sw_gpu_emitter *g = m->g;
    LLVMValueRef sums[SW_MOST_FRAGMENT_VALUES], a[4], b[4];
    int count = sw_count_weighed_values(streamed);
    for (int i = 0; i < count; i++)
        sums[i] = sw_emit_read(&g->e, variables[i]);
    for (int row = 0; row < m->products->streamed; row += TENSOR_STEP) {
        for (int i = 0; i < SW_COUNT(a); i++)
            a[i] = paired(g, &weights[row / 2 + 2 * i]);
        for (int feature = 0; feature < padded_features(streamed); feature += TENSOR_STEP) {
            load_block(g, streamed, constant(g, row), feature, true, true, b);
            sw_gpu_multiply(g, a, b, &sums[feature / 2]);
            sw_gpu_multiply(g, a, b + 2, &sums[feature / 2 + SW_FRAGMENT_VALUES]);
        }
    }
    for (int i = 0; i < count; i++)
        LLVMBuildStore(g->e.builder, sums[i], variables[i]);
}

// A row's weights are spread over four lanes, which take turns to hand theirs round.
static void weigh_f32(const sw_gpu_matrices *m, const LLVMValueRef *weights, const sw_gpu_panel *streamed,
                      const LLVMValueRef *sums) {
    const sw_gpu_emitter *g = m->g;
    sw_open_loop turn = sw_emit_loop_start(&g->e, constant(g, 0), constant(g, QUAD), false);
    LLVMValueRef giver = with_digit(g, turn.index, QUAD, SW_WARP / QUAD, QUAD);
    for (int held = 0; held < m->products->streamed / QUAD; held++) {
        const LLVMValueRef *upper = &weights[held / 2 * SW_FRAGMENT_VALUES + held % 2];
        LLVMValueRef by_row[] = {sw_gpu_fetch(g, upper[0], giver), sw_gpu_fetch(g, upper[2], giver)};
        LLVMValueRef position =
            sw_gpu_add_scaled(g, constant(g, held / 2 * SW_FRAGMENT_COLUMNS + held % 2), turn.index, 2);
        for (int i = 0; i < sw_count_weighed_values(streamed); i += SW_FRAGMENT_VALUES) {
            LLVMValueRef pair = load_floats(g, streamed, position, sw_fragment_column(g, i), 2);
            for (int value = 0; value < SW_FRAGMENT_VALUES; value++)
                add_product(g, sums[i + value], by_row[value / 2], lane_of(g, pair, value % 2));
        }
    }
    sw_emit_loop_end(&g->e, turn, constant(g, 1));
}

void sw_weigh_panel(const sw_gpu_matrices *m, const LLVMValueRef *weights, const sw_gpu_panel *streamed,
                    const LLVMValueRef *sums) {
    (streamed->dtype == SW_BF16 ? weigh_bf16 : weigh_f32)(m, weights, streamed, sums);
}

void sw_write_result(const sw_gpu_matrices *m, const sw_gpu_panel *result, const LLVMValueRef *sums,
                     LLVMValueRef first) {
    const sw_gpu_emitter *g = m->g;
    int width = result->aligned ? 2 : 1;
    for (int i = 0; i < sw_ceil_div(result->features, SW_FRAGMENT_COLUMNS) * SW_FRAGMENT_VALUES; i += width) {
        LLVMValueRef row = sw_gpu_add_scaled(g, first, sw_fragment_row(g, i), 1),
                     feature = sw_fragment_column(g, i);
        LLVMValueRef value = sw_emit_splat(&g->e, sw_emit_read(&g->e, sums[i]), width);
        if (width > 1)
            value = LLVMBuildInsertElement(g->e.builder, value, sw_emit_read(&g->e, sums[i + 1]),
                                           constant(g, 1), "");
        LLVMBasicBlockRef after = sw_emit_if(&g->e, exists(m, result, row, feature));
        sw_access access = access_at(g, in_global(m, result, row, feature), result->dtype, width);
        sw_gpu_write(g, NULL, &access, value);
        sw_emit_end_if(&g->e, after);
    }
}
