// A generated stage, ready to run. If it has sums, each part keeps its own, and a second phase adds them
// in the parts' order. Private to generated.c and tiled.c.
#pragma once

#include "devices/cpu/generated.h"

enum { SW_PARTS_A_THREAD = 4 }; // so that a thread that falls behind can be helped

typedef struct {
    sw_cpu_schedule schedule;
    sw_cpu_code *code;
    int64_t parts;
    size_t first_partial; // in the launch's shared scratch
} sw_nest_runner;

SW_NODISCARD sw_status sw_nest_runner_create(sw_arena *arena, sw_code_cache *cache, const sw_kernel *kernel,
                                             const sw_stage *stage, sw_cpu_choice choice,
                                             sw_nest_runner *runner);

// Adds shared scratch memory, whose offset it returns, and a second phase that can sum all of that.
size_t sw_claim_sums(sw_cpu_routine *routine, size_t bytes, int threads);

// Gives the stage its number of parts, and adds its scratch memory and second phase to the routine's.
void sw_nest_runner_deal(sw_nest_runner *runner, int64_t parts, int threads, sw_cpu_routine *routine);

// The part's partial sums, or NULL if the stage has none.
void *sw_partials_of(const sw_nest_runner *runner, int64_t part, const sw_cpu_frame *frame);
void sw_clear_partials(const sw_nest_runner *runner, int64_t part, const sw_cpu_frame *frame);
// One of the second phase's `pieces`.
void sw_add_partials(const sw_nest_runner *runner, int64_t piece, int64_t pieces, const sw_cpu_frame *frame);

// The loops' points, and about the cycles that a vector of them takes.
int64_t sw_nest_points(const sw_nest *nest);
int64_t sw_nest_cost(const sw_nest *nest);

// How many parts that much work, in points times cost, is worth.
int64_t sw_parts_for_work(int64_t work, int threads, sw_cpu_choice choice);

// For a kernel with a tile domain. The routine lives in `arena`, and the caller sets its destructor.
SW_NODISCARD sw_status sw_tiled_routine(sw_arena *arena, sw_code_cache *cache, const sw_kernel *kernel,
                                        sw_cpu_choice choice, sw_cpu_routine **routine);

// Both kinds of routine begin with this.
typedef struct {
    sw_cpu_routine routine;
    sw_arena *arena;
} sw_generated;
