// The form of every generated stage of a kernel, on any device: a domain of loops and a list of scalar
// instructions.
//
// The parallel loops' points are independent. At each one the kernel makes one or more sweeps over the
// row loops. A reduction ends with its sweep, and later sweeps read its result. Views exist only as the
// index maps of loads. How loops map to threads and lanes is the schedule's business, not the form's.
#pragma once

#include "graph/kernel.h"

enum { SW_NONE = -1 };

// A set of loops: bit i is loop i.
typedef uint32_t sw_loops;
#define SW_LOOP(loop) ((sw_loops)1 << (loop))

// offset + the sum of each loop's index times its stride.
typedef struct {
    int64_t offset;
    int64_t strides[SW_MAX_LOOPS];
} sw_affine;

typedef enum {
    SW_INSTR_LITERAL, // real or integer
    SW_INSTR_INDEX,   // the value of `at`
    SW_INSTR_LOAD,    // buffer[at + shift], or 0 where the guard is false
    SW_INSTR_APPLY,   // an elementwise op of the arguments
    SW_INSTR_REDUCE,  // a reduce op of argument 0 over the row loops
    // Sinks, which write argument 0.
    SW_INSTR_STORE,   // buffer[at]
    SW_INSTR_SCATTER, // buffer[at + shift] takes it in by `op`; only points of one row may meet
    SW_INSTR_SUM,     // buffer[at] is the f32 sum over all the points that meet there, in a fixed order
    SW_INSTR_ATOMIC,  // buffer[at + shift] += in f32, from any points and in any order; for GPUs only
} sw_instr_kind;

enum { SW_ARG_VALUE, SW_ARG_SHIFT, SW_ARG_GUARD, SW_MAX_ARGS };

// Has no padding, so that its bytes can be a key.
typedef struct {
    sw_instr_kind kind;
    sw_opcode op;
    sw_dtype dtype;
    int args[SW_MAX_ARGS]; // earlier instructions, or SW_NONE
    int buffer;
    int fixed;      // its numbers belong in the code rather than among the launch's arguments
    sw_loops loops; // that a value varies along, or that a sink runs along
    int sweep;      // in which a reduction or a sink runs, or from which a value can be computed
    sw_affine at;
    double real;
    int64_t integer;
} sw_instr;

struct sw_nest {
    int loop_count;     // none has extent 1
    int parallel_count; // the first ones; the rest are row loops. Each kind is in memory order.
    int densest_loop;   // along which memory is closest: the last of one kind, or SW_NONE with no loops
    int sweep_count;    // sinks that are not in the rows run after the last
    int64_t extents[SW_MAX_LOOPS];
    SW_VEC(sw_instr) instrs;
};

static inline sw_loops sw_row_loops(const sw_nest *nest) {
    return SW_LOOP(nest->loop_count) - SW_LOOP(nest->parallel_count);
}

static inline bool sw_is_sink(const sw_instr *instr) {
    return instr->kind >= SW_INSTR_STORE;
}

// Of the loops in the set.
int64_t sw_count_points(const sw_nest *nest, sw_loops loops);
sw_loops sw_loops_with_stride(const sw_nest *nest, const sw_affine *at);

// As a register of its type holds the literal, in the low bits.
int64_t sw_literal_bits(const sw_instr *literal);

// An instruction with no arguments and every other field zero.
sw_instr sw_instr_of(sw_instr_kind kind, sw_dtype dtype);

// Puts a draft's loops in order, joins those that run as one, and fills in `loops` and `sweep`.
// In the draft, loops come in any order, `rows` marks the row loops, and only sinks have `loops` set.
// `tiling` has an entry for each loop, and follows them.
void sw_nest_arrange(sw_nest *nest, sw_loops rows, sw_tiling *tiling);

// About the cycles that one vector of an elementwise op takes. An addition is 1.
int sw_op_cost(sw_opcode code);

bool sw_stage_reads(const sw_stage *stage, int buffer);
bool sw_stage_writes(const sw_stage *stage, int buffer);

// Whether the stage, or the kernel, is still right when buffer `written` is the same memory as `read`.
bool sw_stage_may_overwrite(const sw_kernel *kernel, const sw_stage *stage, int written, int read);
bool sw_kernel_may_overwrite(const sw_kernel *kernel, int written, int read);
