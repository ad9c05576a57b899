// The state of one GPU pass's emission.
#pragma once

#include "devices/codegen/emitter.h"
#include "devices/codegen/gpu_form.h"

typedef struct {
    sw_emitter e;
    sw_arena *arena;
    const sw_gpu_form *form;
    LLVMValueRef function;
    LLVMValueRef thread, block; // i32
    LLVMValueRef shared;        // the block's memory
} sw_gpu_emitter;

// gpu_loops.c. Adds the function to the emitter's module.
void sw_emit_gpu_kernel(const sw_emitter *e, sw_arena *arena, const sw_gpu_form *form);

// gpu_hooks.c: all that names the hardware. Whole warps, or for a barrier whole blocks, reach them together.
void sw_gpu_begin_kernel(sw_gpu_emitter *g); // fills in the emitter from `function` on
LLVMValueRef sw_gpu_parameter(const sw_gpu_emitter *g, int word, sw_dtype dtype);
LLVMValueRef sw_gpu_global(const sw_gpu_emitter *g, int pointer_word);
LLVMValueRef sw_gpu_shared(const sw_gpu_emitter *g, int start);
void sw_gpu_barrier(const sw_gpu_emitter *g);
// A scalar of any type: from the lane whose number differs in `bits`, or from the lane `lane`.
LLVMValueRef sw_gpu_swap(const sw_gpu_emitter *g, LLVMValueRef value, int bits);
LLVMValueRef sw_gpu_fetch(const sw_gpu_emitter *g, LLVMValueRef value, LLVMValueRef lane);
void sw_gpu_atomic_add(const sw_gpu_emitter *g, const sw_access *scalar, LLVMValueRef value);
// Four 8x8 matrices of 16-bit values from shared memory, as fragments. Each lane names one row.
void sw_gpu_load_matrices(const sw_gpu_emitter *g, LLVMValueRef row, bool transposed,
                          LLVMValueRef fragments[4]);
// sums[16, 8] += a[16, 16] b[16, 8], on bf16 fragments.
void sw_gpu_multiply(const sw_gpu_emitter *g, const LLVMValueRef a[4], const LLVMValueRef b[2],
                     LLVMValueRef sums[4]);

// gpu_indices.c: arithmetic in the first operand's type. Nothing is negative and nothing overflows.
LLVMValueRef sw_gpu_constant(LLVMValueRef like, int64_t value);
LLVMValueRef sw_gpu_add_scaled(const sw_gpu_emitter *g, LLVMValueRef sum, LLVMValueRef term, int64_t factor);
LLVMValueRef sw_gpu_digit_of(const sw_gpu_emitter *g, LLVMValueRef number, int64_t step,
                             int64_t extent); // 0: no limit
LLVMValueRef sw_gpu_below(const sw_gpu_emitter *g, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef sw_gpu_least(const sw_gpu_emitter *g, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef sw_gpu_both(const sw_gpu_emitter *g, LLVMValueRef a, LLVMValueRef b); // NULL is true

// gpu_body.c: a nest's instructions at one point, or one vector of points. A thread past the end of a loop
// repeats the last point, so that its loads are safe, and is not `valid`.
typedef struct sw_gpu_point sw_gpu_point;
struct sw_gpu_point {
    const sw_gpu_emitter *g;
    const sw_gpu_stage *stage;
    const sw_gpu_point *outer; // whose values hold here too
    LLVMValueRef indices[SW_MAX_LOOPS];
    LLVMValueRef valid;   // NULL for always
    LLVMValueRef *values; // by instruction, once computed
};

sw_gpu_point sw_gpu_first_point(const sw_gpu_emitter *g, const sw_gpu_stage *stage);
sw_gpu_point sw_gpu_point_within(const sw_gpu_point *outer);
int sw_gpu_width(const sw_gpu_stage *stage, int instr);
LLVMValueRef sw_gpu_value(sw_gpu_point *point, int instr); // computed when it is first needed
// Of a load or a sink. With a width of 1, only the first lane's.
sw_access sw_gpu_access(sw_gpu_point *point, int index, int width);

// gpu_memory.c. The guard may be NULL.
LLVMValueRef sw_gpu_read(const sw_gpu_emitter *g, const sw_access *access, LLVMValueRef guard);
// Combines for SW_INSTR_SCATTER and SW_INSTR_ATOMIC, and stores for any other sink, or for NULL.
void sw_gpu_write(const sw_gpu_emitter *g, const sw_instr *sink, const sw_access *access, LLVMValueRef value);

// gpu_totals.c. Each lane's total over the threads whose numbers differ only in `bits`; they all get it.
LLVMValueRef sw_gpu_total(const sw_gpu_emitter *g, const sw_instr *reduction, LLVMValueRef value,
                          unsigned bits);

// gpu_scores.c
void sw_emit_gpu_products(const sw_gpu_emitter *g);
