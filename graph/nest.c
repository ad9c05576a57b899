#include "graph/nest.h"

#include "base/numbers.h"

#include <stdlib.h>
#include <string.h>

sw_instr sw_instr_of(sw_instr_kind kind, sw_dtype dtype) {
    return (sw_instr){.kind = kind, .dtype = dtype, .args = {SW_NONE, SW_NONE, SW_NONE}};
}

sw_loops sw_loops_with_stride(const sw_nest *nest, const sw_affine *at) {
    sw_loops loops = 0;
    for (int loop = 0; loop < nest->loop_count; loop++)
        loops |= at->strides[loop] ? SW_LOOP(loop) : 0;
    return loops;
}

int64_t sw_count_points(const sw_nest *nest, sw_loops loops) {
    int64_t points = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        points *= loops & SW_LOOP(loop) ? nest->extents[loop] : 1;
    return points;
}

int64_t sw_literal_bits(const sw_instr *literal) {
    int64_t bits = literal->integer;
    float narrow = (float)literal->real;
    if (literal->dtype == SW_F64)
        memcpy(&bits, &literal->real, sizeof literal->real);
    else if (sw_dtype_is_float(literal->dtype))
        memcpy(&bits, &narrow, sizeof narrow);
    return bits;
}

// The access whose memory order the loops follow: the widest, and a store before a load.
static sw_affine leading_access(const sw_nest *nest) {
    sw_affine lead = {0};
    int64_t best = 0;
    for (int i = 0; i < nest->instrs.count; i++) {
        const sw_instr *instr = &nest->instrs.items[i];
        int64_t score = 2 * sw_count_points(nest, sw_loops_with_stride(nest, &instr->at)) + sw_is_sink(instr);
        if (instr->kind != SW_INSTR_INDEX && score > best) {
            best = score;
            lead = instr->at;
        }
    }
    return lead;
}

// A loop that the leading access ignores is farthest of all.
static uint64_t distance(const sw_affine *lead, int loop) {
    return (uint64_t)llabs(lead->strides[loop]) - 1;
}

static bool goes_before(const sw_affine *lead, sw_loops rows, int a, int b) {
    bool a_in_row = rows & SW_LOOP(a), b_in_row = rows & SW_LOOP(b);
    return a_in_row != b_in_row ? b_in_row : distance(lead, a) > distance(lead, b);
}

// New loop i is old loop order[i]. Loops that are left out vanish.
static void renumber(sw_nest *nest, sw_tiling *tiling, const int *order, int count) {
    sw_nest old = *nest;
    sw_tiling old_tiling[SW_MAX_LOOPS];
    memcpy(old_tiling, tiling, sizeof old_tiling);
    nest->loop_count = count;
    for (int loop = 0; loop < SW_MAX_LOOPS; loop++) {
        nest->extents[loop] = loop < count ? old.extents[order[loop]] : 0;
        tiling[loop] = loop < count ? old_tiling[order[loop]] : (sw_tiling){0};
    }
    for (int i = 0; i < nest->instrs.count; i++) {
        sw_instr *instr = &nest->instrs.items[i], before = *instr;
        instr->at = (sw_affine){.offset = before.at.offset};
        instr->loops = 0;
        for (int loop = 0; loop < count; loop++) {
            instr->at.strides[loop] = before.at.strides[order[loop]];
            instr->loops |= before.loops & SW_LOOP(order[loop]) ? SW_LOOP(loop) : 0;
        }
    }
}

static void sort_loops(sw_nest *nest, sw_loops rows, sw_tiling *tiling) {
    sw_affine lead = leading_access(nest);
    int order[SW_MAX_LOOPS] = {0};
    for (int loop = 0; loop < nest->loop_count; loop++) {
        int place = loop;
        for (; place > 0 && goes_before(&lead, rows, loop, order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = loop;
    }
    nest->parallel_count = nest->loop_count - __builtin_popcount(rows);
    renumber(nest, tiling, order, nest->loop_count);
}

static bool runs_on_into_next(const sw_nest *nest, const sw_tiling *tiling, int loop) {
    if (loop + 1 == nest->loop_count || loop + 1 == nest->parallel_count)
        return false;
    if (tiling[loop].axis != tiling[loop + 1].axis ||
        tiling[loop].step != tiling[loop + 1].step * nest->extents[loop + 1])
        return false;
    for (int i = 0; i < nest->instrs.count; i++) {
        const int64_t *strides = nest->instrs.items[i].at.strides;
        if (strides[loop] != strides[loop + 1] * nest->extents[loop + 1])
            return false;
    }
    return true;
}

static void join_loops(sw_nest *nest, sw_tiling *tiling) {
    int kept[SW_MAX_LOOPS] = {0}, count = 0, parallel = 0;
    for (int loop = 0; loop < nest->loop_count; loop++) {
        if (runs_on_into_next(nest, tiling, loop)) {
            nest->extents[loop + 1] *= nest->extents[loop];
            continue;
        }
        kept[count++] = loop;
        parallel += loop < nest->parallel_count;
    }
    nest->parallel_count = parallel;
    renumber(nest, tiling, kept, count);
}

static int find_densest_loop(const sw_nest *nest) {
    sw_affine lead = leading_access(nest);
    int last_parallel = nest->parallel_count - 1, last = nest->loop_count - 1;
    return last_parallel >= 0 && distance(&lead, last_parallel) < distance(&lead, last) ? last_parallel
                                                                                        : last;
}

static void trace_value(const sw_nest *nest, sw_instr *instr) {
    sw_loops loops = sw_loops_with_stride(nest, &instr->at);
    for (int a = 0; a < SW_MAX_ARGS; a++) {
        if (instr->args[a] == SW_NONE)
            continue;
        const sw_instr *arg = &nest->instrs.items[instr->args[a]];
        loops |= arg->loops;
        instr->sweep = (int)sw_max(instr->sweep, arg->sweep + (arg->kind == SW_INSTR_REDUCE));
    }
    if (!sw_is_sink(instr))
        instr->loops = instr->kind == SW_INSTR_REDUCE ? loops & ~sw_row_loops(nest) : loops;
}

// Every sink runs as late as it can, after all of its point's loads, so that it may overwrite an input.
static void assign_sweeps(sw_nest *nest) {
    sw_loops rows = sw_row_loops(nest);
    nest->sweep_count = 0;
    for (int i = 0; i < nest->instrs.count; i++) {
        sw_instr *instr = &nest->instrs.items[i];
        trace_value(nest, instr);
        if (instr->kind == SW_INSTR_REDUCE || (sw_is_sink(instr) && instr->loops & rows))
            nest->sweep_count = (int)sw_max(nest->sweep_count, instr->sweep + 1);
    }
    for (int i = 0; i < nest->instrs.count; i++) {
        sw_instr *instr = &nest->instrs.items[i];
        if (sw_is_sink(instr))
            instr->sweep = nest->sweep_count - (instr->loops & rows ? 1 : 0);
    }
}

void sw_nest_arrange(sw_nest *nest, sw_loops rows, sw_tiling *tiling) {
    sort_loops(nest, rows, tiling);
    join_loops(nest, tiling);
    nest->densest_loop = find_densest_loop(nest);
    assign_sweeps(nest);
}

int sw_op_cost(sw_opcode code) {
    switch (code) {
    case SW_OP_COPY:
    case SW_OP_DETACH:
        return 0;
    case SW_OP_DIV:
    case SW_OP_SQRT:
        return 6;
    case SW_OP_EXP:
    case SW_OP_LOG:
    case SW_OP_TANH:
    case SW_OP_ERF:
        return 16;
    case SW_OP_SIN:
    case SW_OP_COS:
    case SW_OP_POW:
    case SW_OP_REM:
    case SW_OP_RANDOM:
        return 48;
    default:
        return 1;
    }
}

static const sw_instr *store_to(const sw_nest *nest, int buffer) {
    for (int i = 0; i < nest->instrs.count; i++)
        if (nest->instrs.items[i].kind == SW_INSTR_STORE && nest->instrs.items[i].buffer == buffer)
            return &nest->instrs.items[i];
    return NULL;
}

bool sw_stage_reads(const sw_stage *stage, int buffer) {
    for (int i = 0; stage->call && i < stage->call->input_count; i++)
        if (stage->call->inputs[i].buffer == buffer)
            return true;
    for (int i = 0; stage->nest && i < stage->nest->instrs.count; i++)
        if (stage->nest->instrs.items[i].kind == SW_INSTR_LOAD &&
            stage->nest->instrs.items[i].buffer == buffer)
            return true;
    return false;
}

bool sw_stage_writes(const sw_stage *stage, int buffer) {
    for (int i = 0; stage->nest && i < stage->nest->instrs.count; i++)
        if (sw_is_sink(&stage->nest->instrs.items[i]) && stage->nest->instrs.items[i].buffer == buffer)
            return true;
    return stage->call && stage->call->result.buffer == buffer;
}

bool sw_stage_may_overwrite(const sw_kernel *kernel, const sw_stage *stage, int written, int read) {
    const sw_nest *nest = stage->nest;
    const sw_instr *store = nest ? store_to(nest, written) : NULL;
    if (!store || kernel->buffers.items[written].bytes != kernel->buffers.items[read].bytes)
        return false;
    for (int i = 0; i < nest->instrs.count; i++) {
        const sw_instr *load = &nest->instrs.items[i];
        if (load->kind != SW_INSTR_LOAD || load->buffer != read)
            continue;
        if (load->loops != store->loops || load->args[SW_ARG_SHIFT] != SW_NONE ||
            sw_dtype_size(load->dtype) != sw_dtype_size(store->dtype) ||
            memcmp(&load->at, &store->at, sizeof load->at) != 0)
            return false;
    }
    return true;
}

bool sw_kernel_may_overwrite(const sw_kernel *kernel, int written, int read) {
    bool writes = false;
    for (int i = 0; i < kernel->stages.count; i++) {
        const sw_stage *stage = &kernel->stages.items[i];
        if (sw_stage_may_overwrite(kernel, stage, written, read))
            writes = true;
        else if (sw_stage_reads(stage, read))
            return false;
    }
    return writes;
}
