#include "devices/cpu/nest_runner.h"

#include "base/numbers.h"
#include "devices/cpu/library_ops.h"

#include <string.h>

enum {
    LEAST_PART_WORK = 1 << 16, // a few microseconds, or forking would cost more
    COLUMN_BLOCK = 256,
};

sw_status sw_nest_runner_create(sw_arena *arena, sw_code_cache *cache, const sw_kernel *kernel,
                                const sw_stage *stage, sw_cpu_choice choice, sw_nest_runner *runner) {
    runner->schedule =
        sw_schedule_for_cpu(arena, kernel, stage, sw_code_cache_target(cache), choice.registers);
    return sw_cpu_code_for(cache, &runner->schedule.form, &runner->code);
}

size_t sw_claim_sums(sw_cpu_routine *routine, size_t bytes, int threads) {
    size_t start = sw_claim_scratch(&routine->shared_bytes, bytes);
    routine->phase_count = routine->shared_bytes ? 2 : 1;
    routine->parts[1] = sw_parts_for_work((int64_t)routine->shared_bytes, threads, (sw_cpu_choice){0});
    return start;
}

void sw_nest_runner_deal(sw_nest_runner *runner, int64_t parts, int threads, sw_cpu_routine *routine) {
    runner->parts = parts;
    runner->first_partial = sw_claim_sums(routine, (size_t)parts * runner->schedule.partial_bytes, threads);
}

void *sw_partials_of(const sw_nest_runner *runner, int64_t part, const sw_cpu_frame *frame) {
    size_t bytes = runner->schedule.partial_bytes;
    return bytes ? (char *)frame->shared + runner->first_partial + (size_t)part * bytes : NULL;
}

void sw_clear_partials(const sw_nest_runner *runner, int64_t part, const sw_cpu_frame *frame) {
    void *partials = sw_partials_of(runner, part, frame);
    if (partials)
        memset(partials, 0, runner->schedule.partial_bytes);
}

static void add_block(const sw_nest_runner *runner, const sw_partial_sums *sums, int64_t first, int64_t count,
                      const sw_cpu_frame *frame) {
    double totals[COLUMN_BLOCK] = {0};
    for (int64_t part = 0; part < runner->parts; part++) {
        const float *terms = (const float *)sw_partials_of(runner, part, frame) +
                             sums->offset / sizeof(float) + first * sums->lanes;
        for (int lane = 0; lane < sums->lanes; lane++)
#pragma omp simd
            for (int64_t i = 0; i < count; i++)
                totals[i] += terms[i * sums->lanes + lane];
    }
    float *result = (float *)frame->buffers[sums->buffer] + first;
    for (int64_t i = 0; i < count; i++)
        result[i] = (float)totals[i];
}

void sw_add_partials(const sw_nest_runner *runner, int64_t piece, int64_t pieces, const sw_cpu_frame *frame) {
    for (int s = 0; s < runner->schedule.sums.count; s++) {
        const sw_partial_sums *sums = &runner->schedule.sums.items[s];
        int64_t end = sw_part_start(sums->count, pieces, piece + 1);
        for (int64_t first = sw_part_start(sums->count, pieces, piece); first < end; first += COLUMN_BLOCK)
            add_block(runner, sums, first, sw_min(COLUMN_BLOCK, end - first), frame);
    }
}

int64_t sw_nest_points(const sw_nest *nest) {
    int64_t points = 1;
    for (int loop = 0; loop < nest->loop_count; loop++)
        points *= nest->extents[loop];
    return points;
}

int64_t sw_nest_cost(const sw_nest *nest) {
    int64_t cost = 0;
    for (int i = 0; i < nest->instrs.count; i++)
        cost += nest->instrs.items[i].kind == SW_INSTR_APPLY ? sw_op_cost(nest->instrs.items[i].op) : 1;
    return cost;
}

int64_t sw_parts_for_work(int64_t work, int threads, sw_cpu_choice choice) {
    int64_t most =
        threads > 1 ? (int64_t)threads * (choice.parts_a_thread ? choice.parts_a_thread : SW_PARTS_A_THREAD)
                    : 1;
    int64_t parts = sw_min(work / LEAST_PART_WORK, most);
    return sw_max(1, parts > threads ? parts - parts % threads : parts);
}
