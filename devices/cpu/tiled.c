// Kernels with a tile domain. A thread takes a tile through all the stages, with the local buffers in its
// own scratch memory. A local buffer keeps the whole value's strides, and every tile starts at its origin.
//
// The tiles along a carried loop are a run. Where runs are too few for the threads, each is cut into legs.
// The first leg adds to the results, the others to copies, and a second phase adds the copies in order.
#include "base/numbers.h"
#include "devices/cpu/library_ops.h"
#include "devices/cpu/nest_runner.h"
#include "devices/cpu/product.h"
#include "devices/cpu/tail_streams.h"
#include "devices/cpu/tile_product.h"
#include "devices/cpu/tile_shape.h"

#include <string.h>

enum { LINE_FLOATS = 16, SHORTEST_SPARE_LEG = 8 };

// How far one of a nest's numbers moves for each step of a tiled loop.
typedef struct {
    int number, loop;
    int64_t stride;
} shift;

typedef struct {
    sw_stage form; // without its nest
    // Of a product.
    size_t kept;      // in a thread's scratch, or 0
    size_t copies;    // of a carried result, in shared scratch
    int64_t sum_size; // its elements, if it has copies
    // Of a nest.
    sw_nest_runner runner;
    SW_VEC(shift) shifts;
} stage;

typedef struct {
    sw_generated base;
    sw_target target;
    sw_shape domain, tile;
    int64_t runs, run_length, legs; // without a carried loop, each tile is a run
    int64_t keys, key_unit;         // of a causal attention; a tile's are a multiple of the second, or all
    sw_tail_streams tail;
    stage *stages;
    int stage_count, buffer_count;
    bool *is_local; // by buffer
    // In a thread's scratch: the buffers' addresses, one nest's numbers, the local buffers, the kept
    // operands, and a stage's own.
    size_t *local_starts; // by buffer
    size_t numbers_start, stage_start;
} tiled;

static size_t number_bytes(const sw_cpu_schedule *schedule) {
    const sw_nest *nest = &schedule->form.nest;
    return (size_t)sw_first_number_of(nest, nest->instrs.count) * sizeof(int64_t);
}

static void run_nest(const tiled *kernel, const sw_tile *t, const stage *s, void *partials) {
    const sw_cpu_schedule *schedule = &s->runner.schedule;
    int64_t *numbers = memcpy(t->scratch + kernel->numbers_start, schedule->numbers, number_bytes(schedule));
    int64_t starts[SW_MAX_LOOPS] = {0};
    for (int loop = 0; loop < schedule->form.nest.parallel_count; loop++) {
        sw_tile_span along = sw_span_along(t, s->form.tiling[loop], numbers[SW_NUMBER_EXTENTS + loop]);
        starts[loop] = along.start;
        numbers[SW_NUMBER_EXTENTS + loop] = along.count;
    }
    if (s->form.key_loop)
        numbers[SW_NUMBER_EXTENTS + s->form.key_loop - 1] = t->keys;
    for (int i = 0; i < s->shifts.count; i++)
        numbers[s->shifts.items[i].number] += starts[s->shifts.items[i].loop] * s->shifts.items[i].stride;
    s->runner.code((void *const *)t->buffers, numbers, 0, sw_count_strips(&schedule->form, numbers),
                   t->scratch + t->stage_start, partials);
}

static void go_to_tile(const tiled *kernel, int64_t number, sw_tile *t) {
    for (int axis = kernel->domain.rank - 1; axis >= 0; axis--) {
        int64_t extent = kernel->domain.dims[axis], size = kernel->tile.dims[axis],
                count = sw_ceil_div(extent, size);
        int64_t start = number % count * size;
        t->spans[axis] = (sw_tile_span){start, sw_min(size, extent - start)};
        number /= count;
    }
    sw_tile_span queries = t->spans[kernel->domain.rank - 1];
    if (kernel->keys)
        t->keys = sw_min(kernel->keys, sw_round_up(queries.start + queries.count, kernel->key_unit));
}

static bool run_stages(const tiled *kernel, const sw_tile *t, int64_t part, const sw_cpu_frame *frame) {
    sw_streams streams = sw_streams_of_rows(&kernel->tail, t->buffers, t->spans[0].start, t->spans[0].count);
    bool ok = true;
    for (const stage *s = kernel->stages; s < kernel->stages + kernel->stage_count; s++) {
        if (s->form.call)
            ok &= sw_multiply_tile(t, &s->form, s->kept ? t->scratch + s->kept : NULL,
                                   streams.count ? &streams : NULL);
        else
            run_nest(kernel, t, s, sw_partials_of(&s->runner, part, frame));
    }
    return ok;
}

static float *sums_of(const stage *s, int64_t leg, const sw_cpu_frame *frame) {
    return leg ? (float *)((char *)frame->shared + s->copies) + (leg - 1) * s->sum_size
               : frame->buffers[s->form.call->result.buffer];
}

// Legs are numbered through all the runs.
static bool run_leg(const tiled *kernel, int64_t number, sw_tile *t, int64_t part,
                    const sw_cpu_frame *frame) {
    int64_t leg = number % kernel->legs, run_start = number / kernel->legs * kernel->run_length;
    for (const stage *s = kernel->stages; s < kernel->stages + kernel->stage_count; s++)
        if (s->sum_size)
            ((void **)frame->local)[s->form.call->result.buffer] = sums_of(s, leg, frame);
    int64_t first = sw_part_start(kernel->run_length, kernel->legs, leg);
    int64_t end = sw_part_start(kernel->run_length, kernel->legs, leg + 1);
    bool ok = true;
    for (int64_t i = first; i < end; i++) {
        go_to_tile(kernel, run_start + i, t);
        t->starts_sums = i == first;
        ok &= run_stages(kernel, t, part, frame);
    }
    return ok;
}

static bool run_tiles(const tiled *kernel, int64_t part, const sw_cpu_frame *frame) {
    char **buffers = frame->local;
    sw_tile t = {&kernel->target, buffers, kernel->is_local, frame->local, kernel->stage_start, .keys = 0};
    for (int i = 0; i < kernel->buffer_count; i++)
        buffers[i] = kernel->is_local[i] ? t.scratch + kernel->local_starts[i] : frame->buffers[i];
    for (const stage *s = kernel->stages; s < kernel->stages + kernel->stage_count; s++) {
        sw_clear_partials(&s->runner, part, frame);
        if (s->kept)
            sw_forget_operand(t.scratch + s->kept);
    }
    int64_t legs = kernel->runs * kernel->legs, parts = kernel->base.routine.parts[0];
    bool ok = true;
    for (int64_t leg = sw_part_start(legs, parts, part); leg < sw_part_start(legs, parts, part + 1); leg++)
        ok &= run_leg(kernel, leg, &t, part, frame);
    return ok;
}

static void add_up(const tiled *kernel, int64_t piece, int64_t pieces, const sw_cpu_frame *frame) {
    for (const stage *s = kernel->stages; s < kernel->stages + kernel->stage_count; s++) {
        sw_add_partials(&s->runner, piece, pieces, frame);
        int64_t first = sw_part_start(s->sum_size, pieces, piece);
        if (s->sum_size)
            sw_add_terms(sums_of(s, 0, frame) + first, sums_of(s, 1, frame) + first, s->sum_size,
                         kernel->legs - 1, sw_part_start(s->sum_size, pieces, piece + 1) - first);
    }
}

static bool run(const sw_cpu_routine *routine, int phase, int64_t part, const sw_cpu_frame *frame) {
    if (phase == 0)
        return run_tiles((const tiled *)routine, part, frame);
    add_up((const tiled *)routine, part, routine->parts[1], frame);
    return true;
}

static void plan_shifts(sw_arena *arena, const sw_kernel *kernel, const sw_nest *nest, stage *s) {
    for (int i = 0; i < nest->instrs.count; i++) {
        const sw_instr *instr = &nest->instrs.items[i];
        if ((instr->kind == SW_INSTR_LOAD || sw_is_sink(instr)) && kernel->buffers.items[instr->buffer].local)
            continue;
        bool has_lanes = instr->kind == SW_INSTR_SUM && sw_sums_across_lanes(nest, instr);
        for (int loop = 0; loop < nest->loop_count; loop++)
            if (s->form.tiling[loop].axis && instr->at.strides[loop])
                SW_PUSH(arena, &s->shifts,
                        (shift){sw_first_number_of(nest, i), loop,
                                instr->at.strides[loop] * (has_lanes ? s->runner.schedule.form.lanes : 1)});
    }
}

static void plan_scratch(sw_arena *arena, const sw_kernel *kernel, tiled *t) {
    size_t *used = &t->base.routine.local_bytes, numbers = 0, own = 0;
    sw_claim_scratch(used, (size_t)t->buffer_count * sizeof(void *));
    t->is_local = SW_NEW(arena, bool, t->buffer_count);
    t->local_starts = SW_NEW(arena, size_t, t->buffer_count);
    for (int i = 0; i < t->buffer_count; i++)
        t->is_local[i] = kernel->buffers.items[i].local;
    sw_place_locals(kernel, &t->tile, used, t->local_starts);
    for (stage *s = t->stages; s < t->stages + t->stage_count; s++) {
        size_t kept = s->form.call ? sw_kept_operand_bytes(kernel, &s->form, &t->target, &t->tile) : 0;
        size_t needed =
            s->form.call ? sw_product_scratch_bytes(&t->target) : s->runner.schedule.scratch_bytes;
        s->kept = kept ? sw_claim_scratch(used, kept) : 0;
        own = needed > own ? needed : own;
        if (!s->form.call && number_bytes(&s->runner.schedule) > numbers)
            numbers = number_bytes(&s->runner.schedule);
    }
    t->numbers_start = sw_claim_scratch(used, numbers);
    t->stage_start = sw_claim_scratch(used, own);
}

static int64_t work_of(const sw_kernel *kernel) {
    int64_t work = 0;
    for (int i = 0; i < kernel->stages.count; i++) {
        const sw_stage *s = &kernel->stages.items[i];
        const sw_shape *left = s->call ? &s->call->inputs[0].type.shape : NULL;
        work += left ? sw_shape_size(&s->call->result.type.shape) * left->dims[left->rank - 1]
                     : sw_nest_points(s->nest) * sw_nest_cost(s->nest);
    }
    return work;
}

static bool sums_in_f32(const sw_kernel *kernel) {
    for (const sw_stage *s = kernel->stages.items; s < kernel->stages.items + kernel->stages.count; s++)
        if (sw_is_carried(s) && s->call->result.type.dtype != SW_F32)
            return false;
    return true;
}

// Enough for the threads to get equal numbers. A lone run gets more while they are long, so that a thread
// that falls behind can be helped.
static int64_t count_legs(const tiled *t, int64_t parts) {
    int64_t threads = sw_min(parts, t->target.threads), legs = 1;
    while (legs < t->run_length && t->runs * legs % threads && t->runs * legs < SW_PARTS_A_THREAD * threads)
        legs++;
    while (t->runs == 1 && 2 * legs <= parts && 2 * legs * SHORTEST_SPARE_LEG <= t->run_length)
        legs *= 2;
    return legs;
}

static void deal_tiles(const sw_kernel *kernel, sw_cpu_choice choice, tiled *t) {
    sw_shape chosen = sw_choose_tile(kernel, &t->target, choice.tile_scale);
    t->tile = chosen;
    t->runs = t->run_length = 1;
    for (int axis = 0; axis < t->domain.rank; axis++) {
        bool carried = axis == t->domain.rank - 1 && sw_has_carried_loop(kernel);
        *(carried ? &t->run_length : &t->runs) *= sw_ceil_div(t->domain.dims[axis], chosen.dims[axis]);
    }
    int64_t parts = sw_parts_for_work(work_of(kernel), t->target.threads, choice);
    if (t->tail.count) // each part packs the right operand again
        parts = sw_min(parts, 2 * (int64_t)t->target.threads);
    t->legs = sums_in_f32(kernel) ? count_legs(t, parts) : 1;
    // Parts of unequal numbers of legs would leave a thread waiting, so each is a part unless they are many.
    int64_t legs = t->runs * t->legs;
    t->base.routine.parts[0] = parts > 1 && legs <= 4 * parts ? legs : sw_min(parts, legs);
}

static void plan_product(sw_arena *arena, const sw_kernel *kernel, tiled *t, stage *s) {
    const sw_library_call *call = s->form.call = sw_arena_copy(arena, s->form.call, sizeof *s->form.call);
    if (t->legs == 1 || !sw_is_carried(&s->form))
        return;
    size_t bytes = kernel->buffers.items[call->result.buffer].bytes;
    s->sum_size = (int64_t)(bytes / sizeof(float));
    s->copies = sw_claim_sums(&t->base.routine, (size_t)(t->legs - 1) * bytes, t->target.threads);
}

static sw_status plan_nest(sw_arena *arena, sw_code_cache *cache, const sw_kernel *kernel,
                           sw_cpu_choice choice, tiled *t, stage *s) {
    const sw_nest *nest = s->form.nest;
    SW_TRY(sw_nest_runner_create(arena, cache, kernel, &s->form, choice, &s->runner));
    sw_nest_runner_deal(&s->runner, t->base.routine.parts[0], t->target.threads, &t->base.routine);
    plan_shifts(arena, kernel, nest, s);
    if (s->form.key_loop) {
        t->keys = nest->extents[s->form.key_loop - 1];
        t->key_unit = sw_max(LINE_FLOATS, s->runner.schedule.form.lanes);
    }
    s->form.nest = NULL;
    return SW_OK;
}

sw_status sw_tiled_routine(sw_arena *arena, sw_code_cache *cache, const sw_kernel *kernel,
                           sw_cpu_choice choice, sw_cpu_routine **routine) {
    tiled *t = SW_NEW(arena, tiled, 1);
    *t = (tiled){.base.routine = {.phase_count = 1, .run = run},
                 .target = *sw_code_cache_target(cache),
                 .domain = kernel->tile_domain,
                 .tail = sw_find_tail_streams(kernel, sw_code_cache_target(cache)),
                 .stages = SW_NEW(arena, stage, kernel->stages.count),
                 .stage_count = kernel->stages.count,
                 .buffer_count = kernel->buffers.count};
    *routine = &t->base.routine;
    deal_tiles(kernel, choice, t);
    for (int i = 0; i < t->stage_count; i++) {
        t->stages[i].form = kernel->stages.items[i];
        if (t->stages[i].form.call)
            plan_product(arena, kernel, t, &t->stages[i]);
        else
            SW_TRY(plan_nest(arena, cache, kernel, choice, t, &t->stages[i]));
    }
    plan_scratch(arena, kernel, t);
    return SW_OK;
}
