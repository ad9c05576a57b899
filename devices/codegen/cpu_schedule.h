// How a nest runs on a CPU, in two halves: the form, which is all that the code depends on, and the
// numbers that each launch passes in. Needs no LLVM.
//
// Outer extents, offsets and literals are among the numbers, so batches of any size, and layers that
// differ only in such things, share one piece of code.
#pragma once

#include "devices/codegen/code_key.h"
#include "graph/nest.h"
#include "graph/target.h"

// Stands in the form for a number that the launch passes.
#define SW_AT_LAUNCH INT64_MIN

// A value that one sweep computes and keeps in a row buffer for later ones.
typedef struct {
    int sweep;
    int row_buffer; // or SW_NONE
} sw_carry;

typedef struct {
    sw_isa isa;
    int lanes; // along the nest's densest loop
    sw_nest nest;
    sw_carry *carries; // by instruction
    // Though the form has the vector loop's extent, the launch may end it sooner, after any whole step.
    bool stops_early;
} sw_cpu_form;

// Positions in the numbers. Each instruction has its offset or literal's bits, then its strides.
enum { SW_NUMBER_EXTENTS = 0, SW_NUMBER_CHUNK = SW_MAX_LOOPS, SW_NUMBER_ROW_BYTES, SW_NUMBER_INSTRS };

static inline int sw_first_number_of(const sw_nest *nest, int instr) {
    return SW_NUMBER_INSTRS + instr * (1 + nest->loop_count);
}

// One SW_INSTR_SUM's share of a part's partial sums: f32[count][lanes].
typedef struct {
    int buffer;
    size_t offset; // bytes
    int64_t count;
    int lanes;
} sw_partial_sums;

typedef struct {
    sw_cpu_form form;
    int64_t *numbers;
    // A strip is a point of the parallel loops, but for the vector loop: a strip covers all of that one
    // if its extent is in the form, and otherwise a chunk.
    int64_t strips;
    size_t scratch_bytes;
    SW_VEC(sw_partial_sums) sums;
    size_t partial_bytes;
} sw_cpu_schedule;

// Runs strips [begin, end), which is not empty. `partials` starts as zeros.
typedef void sw_cpu_code(void *const *buffers, const int64_t *numbers, int64_t begin, int64_t end,
                         void *scratch, void *partials);

// For a stage with a nest. `registers` are filled at each step: 1, 2 or 4, or 0 for the usual number.
sw_cpu_schedule sw_schedule_for_cpu(sw_arena *arena, const sw_kernel *kernel, const sw_stage *stage,
                                    const sw_target *target, int registers);

// For the extents in `numbers`.
int64_t sw_count_strips(const sw_cpu_form *form, const int64_t *numbers);

// Whether the sink's lanes all add to one element, so that its partial sums keep them apart.
bool sw_sums_across_lanes(const sw_nest *nest, const sw_instr *sink);

sw_code_key sw_cpu_form_key(const sw_cpu_form *form);
