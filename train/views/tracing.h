// Which steps the trace holds, and its way from the ranks to its file.
#pragma once

#include "train/report.h"
#include "train/views/trace.h"

typedef struct {
    const sw_setup *setup;
    int64_t first, last; // the steps to trace; zeros for none
    int64_t latest;      // of those, the last that has begun, or 0
    sw_trace own;        // zeros before the first, and once it is written
} sw_tracing;

// For a command whose first step follows `resumed`. Returns NULL, or a notice if the trace will lack some of
// its steps. The tracing lasts as long as the arena, and does not move.
const char *sw_tracing_begin(sw_arena *arena, const sw_setup *setup, const sw_rank_report *reports,
                             int64_t resumed, sw_tracing *tracing);

// The workers and rank 0 call it before each step. NULL unless the step is traced.
sw_trace *sw_tracing_step(sw_tracing *tracing, int64_t step);

// Collective over those ranks, if a trace is under way: rank 0 writes it, or sets *unwritten.
SW_NODISCARD sw_status sw_tracing_end(sw_tracing *tracing, const sw_group *everyone, const char *path,
                                      sw_status *unwritten);
