// trace.json: some steps of all ranks, in the Trace Event Format that Perfetto reads.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "train/views/kernels.h"

// Plain data.
typedef struct {
    int64_t step;
    sw_interval time; // on the clock that all ranks share
    int label;        // where its text starts in the labels
    int piece, peer;  // or -1
    bool on_gpu, outgoing;
    size_t bytes;     // or 0
    uint64_t message; // 0, or a number that only its sender and its receiver give it
} sw_trace_span;

// One rank's spans, step after step. Start with sw_trace_in(arena).
typedef struct {
    sw_arena *arena;
    SW_VEC(sw_trace_span) spans;
    sw_text labels; // each is the start of an event's JSON, up to within its arguments, and a NUL
    sw_map label_of;
} sw_trace;

static inline sw_trace sw_trace_in(sw_arena *arena) {
    return (sw_trace){arena, .labels = sw_text_in(arena)};
}

typedef struct {
    int64_t step;
    const sw_entry *entries;
    int count;
    double clock_offset;
    const sw_rank_plan *own;
    int deal;
    sw_catalogue *catalogue;
} sw_traced_step;

void sw_trace_add_step(sw_trace *trace, const sw_traced_step *step);
// Something that the host did after that step, such as an evaluation.
void sw_trace_add_aside(sw_trace *trace, int64_t step, const char *name, sw_interval time);

// `traces` and `names` are by rank, and an idle rank has no spans; if none has any, nothing is written.
// Whatever error is left in the clocks, no message arrives before it leaves.
SW_NODISCARD sw_status sw_write_trace(const char *path, const sw_trace *traces, const char *const *names,
                                      int ranks);

// Any bytes as a JSON string, with its quotes.
const char *sw_json_text(sw_arena *arena, const char *text);
