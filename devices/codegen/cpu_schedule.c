#include "devices/codegen/cpu_schedule.h"

#include "base/numbers.h"

#include <string.h>
#include <xxhash.h>

enum {
    LONGEST_FIXED_LOOP = 4096,
    CHUNK_POINTS = 4096, // in a strip, roughly, when the vector loop is cut
    CACHE_LINE = 64,
    WORTH_CARRYING = 6, // cycles: a value that takes fewer is computed again
};

static bool has_kind(const sw_nest *nest, sw_instr_kind kind) {
    for (int i = 0; i < nest->instrs.count; i++)
        if (nest->instrs.items[i].kind == kind)
            return true;
    return false;
}

// The batch, if it is anywhere, is nearly always in the outermost loop.
static bool has_fixed_vector_loop(const sw_stage *stage) {
    const sw_nest *nest = stage->nest;
    return nest->densest_loop > 0 && nest->parallel_count > 0 && !stage->tiling[nest->densest_loop].axis &&
           nest->extents[nest->densest_loop] <= LONGEST_FIXED_LOOP;
}

static int choose_lanes(const sw_stage *stage, const sw_target *target, int registers) {
    const sw_nest *nest = stage->nest;
    int loop = nest->densest_loop;
    if (loop == SW_NONE || (loop >= nest->parallel_count && has_kind(nest, SW_INSTR_SCATTER)))
        return 1; // lanes of one row could add to the same element
    // Two registers at a time hide an addition's latency, and make whole cache lines of short vectors.
    bool chained = nest->parallel_count < nest->loop_count || has_kind(nest, SW_INSTR_SUM);
    int lanes = target->vector_bytes / (int)sizeof(float) * (registers ? registers : chained ? 2 : 1);
    while (has_fixed_vector_loop(stage) && lanes > nest->extents[loop])
        lanes /= 2;
    return lanes;
}

// Stops counting once the cost is high enough.
static int cost_to_repeat(const sw_cpu_form *form, int index, int budget) {
    const sw_instr *instr = &form->nest.instrs.items[index];
    if (!(instr->loops & SW_LOOP(form->nest.loop_count - 1)))
        return 0;
    int cost = instr->kind == SW_INSTR_APPLY ? sw_op_cost(instr->op) : 1;
    if (form->carries[index].row_buffer != SW_NONE)
        return 1;
    for (int a = 0; a < SW_MAX_ARGS && cost < budget; a++)
        if (instr->args[a] != SW_NONE)
            cost += cost_to_repeat(form, instr->args[a], budget - cost);
    return cost;
}

static void plan_value(sw_cpu_form *form, int index, int sweep, int *last_sweep, int *row_buffers) {
    const sw_instr *instr = &form->nest.instrs.items[index];
    sw_carry *carry = &form->carries[index];
    if (!(instr->loops & sw_row_loops(&form->nest)) || last_sweep[index] == sweep ||
        carry->row_buffer != SW_NONE)
        return;
    last_sweep[index] = sweep;
    if (carry->sweep == SW_NONE) {
        carry->sweep = sweep;
    } else if (cost_to_repeat(form, index, WORTH_CARRYING) >= WORTH_CARRYING) {
        carry->row_buffer = (*row_buffers)++;
        return;
    }
    for (int a = 0; a < SW_MAX_ARGS; a++)
        if (instr->args[a] != SW_NONE)
            plan_value(form, instr->args[a], sweep, last_sweep, row_buffers);
}

// Returns the number of row buffers.
static int plan_carries(sw_arena *arena, sw_cpu_form *form) {
    int count = form->nest.instrs.count, row_buffers = 0;
    int *last_sweep = SW_NEW(arena, int, count);
    form->carries = SW_NEW(arena, sw_carry, count);
    for (int i = 0; i < count; i++) {
        form->carries[i] = (sw_carry){SW_NONE, SW_NONE};
        last_sweep[i] = SW_NONE;
    }
    for (int sweep = 0; sweep < form->nest.sweep_count; sweep++) {
        for (int i = 0; i < count; i++) {
            const sw_instr *root = &form->nest.instrs.items[i];
            if (root->sweep != sweep || (root->kind != SW_INSTR_REDUCE && !sw_is_sink(root)))
                continue;
            for (int a = 0; a < SW_MAX_ARGS; a++)
                if (root->args[a] != SW_NONE)
                    plan_value(form, root->args[a], sweep, last_sweep, &row_buffers);
        }
    }
    return row_buffers;
}

// Moves an instruction's numbers out of the form.
static void extract_numbers(const sw_nest *form, const sw_tiling *tiling, sw_instr *instr, int64_t *numbers) {
    for (int loop = 0; loop < form->loop_count; loop++)
        instr->fixed &= !tiling[loop].axis || !instr->at.strides[loop]; // each tile moves the offset
    if (instr->fixed || instr->kind == SW_INSTR_APPLY || instr->kind == SW_INSTR_REDUCE)
        return;
    numbers[0] = instr->kind == SW_INSTR_LITERAL ? sw_literal_bits(instr) : instr->at.offset;
    instr->real = 0;
    instr->integer = 0;
    instr->at.offset = SW_AT_LAUNCH;
    for (int loop = 0; loop < form->loop_count; loop++) {
        int64_t *stride = &instr->at.strides[loop];
        numbers[1 + loop] = *stride;
        if (*stride != 0 && *stride != 1 && *stride != form->extents[form->densest_loop])
            *stride = SW_AT_LAUNCH;
    }
}

bool sw_sums_across_lanes(const sw_nest *nest, const sw_instr *sink) {
    int loop = nest->densest_loop;
    return loop != SW_NONE && sink->loops & SW_LOOP(loop) && !sink->at.strides[loop];
}

static void plan_sums(sw_arena *arena, const sw_kernel *kernel, const sw_nest *nest,
                      sw_cpu_schedule *schedule) {
    for (int i = 0; i < nest->instrs.count; i++) {
        const sw_instr *sink = &nest->instrs.items[i];
        if (sink->kind != SW_INSTR_SUM)
            continue;
        sw_partial_sums sums = {sink->buffer, schedule->partial_bytes,
                                (int64_t)(kernel->buffers.items[sink->buffer].bytes / sizeof(float)),
                                sw_sums_across_lanes(nest, sink) ? schedule->form.lanes : 1};
        SW_PUSH(arena, &schedule->sums, sums);
        schedule->numbers[sw_first_number_of(nest, i)] = (int64_t)(sums.offset / sizeof(float));
        schedule->partial_bytes +=
            (size_t)sw_round_up(sums.count * sums.lanes * (int64_t)sizeof(float), CACHE_LINE);
    }
}

int64_t sw_count_strips(const sw_cpu_form *form, const int64_t *numbers) {
    int64_t strips = 1;
    for (int loop = 0; loop < form->nest.parallel_count; loop++) {
        if (loop != form->nest.densest_loop)
            strips *= numbers[SW_NUMBER_EXTENTS + loop];
        else if (form->nest.extents[loop] == SW_AT_LAUNCH)
            strips *= sw_ceil_div(numbers[SW_NUMBER_EXTENTS + loop], numbers[SW_NUMBER_CHUNK]);
    }
    return strips;
}

static void plan_strips(const sw_nest *nest, int row_buffers, sw_cpu_schedule *schedule) {
    int64_t row_points = 1, lanes = schedule->form.lanes;
    for (int loop = nest->parallel_count; loop < nest->loop_count; loop++)
        row_points *= nest->extents[loop];
    int64_t chunk =
        sw_round_up(sw_ceil_div(CHUNK_POINTS, row_points), sw_max(lanes, CACHE_LINE / sizeof(float)));

    int64_t rows_at_once = nest->densest_loop < nest->parallel_count ? lanes : 1;
    int64_t row_bytes = sw_round_up(row_points * rows_at_once * (int64_t)sizeof(int64_t), CACHE_LINE);
    schedule->numbers[SW_NUMBER_CHUNK] = chunk;
    schedule->numbers[SW_NUMBER_ROW_BYTES] = row_bytes;
    schedule->scratch_bytes = (size_t)(row_buffers * row_bytes);
    schedule->strips = sw_count_strips(&schedule->form, schedule->numbers);
}

sw_cpu_schedule sw_schedule_for_cpu(sw_arena *arena, const sw_kernel *kernel, const sw_stage *stage,
                                    const sw_target *target, int registers) {
    const sw_nest *nest = stage->nest;
    sw_cpu_schedule schedule = {.form = {target->isa, choose_lanes(stage, target, registers), *nest, NULL,
                                         stage->key_loop && stage->key_loop - 1 == nest->densest_loop &&
                                             has_fixed_vector_loop(stage)}};
    sw_nest *form = &schedule.form.nest;
    form->instrs.items =
        sw_arena_copy(arena, nest->instrs.items, (size_t)nest->instrs.count * sizeof(sw_instr));
    schedule.numbers = SW_NEW(arena, int64_t, sw_first_number_of(nest, nest->instrs.count));
    for (int loop = 0; loop < nest->loop_count; loop++) {
        schedule.numbers[SW_NUMBER_EXTENTS + loop] = nest->extents[loop];
        if (loop != nest->densest_loop || !has_fixed_vector_loop(stage))
            form->extents[loop] = SW_AT_LAUNCH;
    }
    for (int i = 0; i < nest->instrs.count; i++)
        extract_numbers(form, stage->tiling, &form->instrs.items[i],
                        &schedule.numbers[sw_first_number_of(nest, i)]);
    plan_sums(arena, kernel, nest, &schedule);
    plan_strips(nest, plan_carries(arena, &schedule.form), &schedule);
    return schedule;
}

// The carries follow from the rest.
sw_code_key sw_cpu_form_key(const sw_cpu_form *form) {
    const sw_nest *nest = &form->nest;
    int64_t header[SW_MAX_LOOPS + 5] = {form->isa, form->lanes, nest->parallel_count, nest->densest_loop,
                                        form->stops_early};
    memcpy(&header[5], nest->extents, sizeof nest->extents);
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(nest->instrs.items, (size_t)nest->instrs.count * sizeof(sw_instr),
                              XXH3_64bits(header, sizeof header));
    return (sw_code_key){hash.low64, hash.high64};
}
