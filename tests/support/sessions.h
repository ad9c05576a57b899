// Tests of include/swingle.h on any number of ranks. The oracles are the parity cases' PyTorch results, and a
// second session that one rank runs alone.
#pragma once

#include "graph/type.h"
#include "include/swingle.h"
#include "tests/support/check.h"

extern int test_rank, test_ranks;

// Starts MPI, runs the tests in a directory that the ranks share, and gives the exit status.
int run_session_tests(const struct CMUnitTest *tests, size_t count);

#define assert_succeeds(call)                                                                                \
    check_result((call), SW_SUCCESS, (const char *const[]){NULL}, __FILE__, __LINE__)
// It gives that result, and on every rank one message, which contains each of the texts.
#define assert_refused(call, result, ...)                                                                    \
    check_result((call), (result), (const char *const[]){__VA_ARGS__, NULL}, __FILE__, __LINE__)
void check_result(sw_result found, sw_result expected, const char *const *texts, const char *file, int line);

// One of tests/cases, with one input.
typedef struct {
    sw_arena *arena;
    const char *folder, *job;
    sw_tensor x, target;
} parity_case;

parity_case open_case(sw_arena *arena, const char *name);

// `overrides` are apart by spaces. The session ends with the arena.
sw_session *open_session(const parity_case *c, MPI_Comm comm, const char *overrides);

sw_samples rows_of(const sw_tensor *tensor, int64_t first, int64_t count);

// This rank's rows of a batch. The ranks' counts are unequal, often 0, and change with `turn`.
sw_samples own_rows(const sw_tensor *tensor, int64_t first, int64_t count, int turn);

// Step `step`, from 0, of the case's job. Gives its loss.
double take_case_step(const parity_case *c, sw_session *session, int step);

// All of the case's steps have PyTorch's losses, and the saved weights are PyTorch's.
void expect_pytorch_result(sw_arena *arena, const char *name, const char *overrides);

// Through batches of many sizes, a session on all ranks trains, evaluates and predicts as one alone does.
void expect_lone_result(sw_arena *arena, const char *name, const char *overrides);

// A session that loads another's checkpoint or weights, before or after it has a plan, goes on as that one
// does.
void expect_state_to_carry_over(sw_arena *arena, const char *name, const char *saver, const char *loader);
