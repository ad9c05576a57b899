#include "train/views/tracing.h"

#include "comm/messages.h"

#include <inttypes.h>

// About 100 MB of text. A launch may bring another span with it, and a micro-batch several.
enum { MOST_SPANS = 1000000, SPANS_A_LAUNCH = 2, SPANS_A_PIECE = 16 };

static int64_t most_steps(const sw_plan *plan, const sw_rank_report *reports) {
    int64_t spans = 1;
    for (int rank = 0; rank < plan->ranks; rank++)
        spans += SPANS_A_LAUNCH * reports[rank].launches + SPANS_A_PIECE * (reports[rank].micro_batches + 1);
    return sw_max(1, MOST_SPANS / spans);
}

static void forget_spans(void *resource) {
    sw_tracing *tracing = resource;
    sw_arena_destroy(tracing->own.arena);
    tracing->own = (sw_trace){0};
}

const char *sw_tracing_begin(sw_arena *arena, const sw_setup *setup, const sw_rank_report *reports,
                             int64_t resumed, sw_tracing *tracing) {
    const sw_job_output *output = &setup->task.job->output;
    int64_t steps = sw_data_total_steps(setup->task.data),
            from = output->trace_from ? output->trace_from : resumed + 1;
    int64_t first = sw_max(from, resumed + 1), wanted = sw_min(from + output->trace_steps - 1, steps);
    *tracing = (sw_tracing){.setup = setup};
    if (!output->trace || resumed == steps)
        return NULL;
    if (first > wanted)
        return sw_arena_format(arena,
                               "no step is traced: output.trace_from is %" PRId64
                               ", and this command takes steps %" PRId64 " to %" PRId64,
                               from, resumed + 1, steps);
    tracing->first = first;
    tracing->last = sw_min(wanted, first + most_steps(&setup->plan, reports) - 1);
    sw_arena_defer(arena, forget_spans, tracing);
    if (tracing->last - first + 1 == steps - resumed)
        return NULL;
    return sw_arena_format(
        arena, "trace.json will hold steps %" PRId64 " to %" PRId64 "%s", first, tracing->last,
        tracing->last < wanted ? ", as more would make it too large to view"
                               : "; output.trace_from and output.trace_steps choose others");
}

sw_trace *sw_tracing_step(sw_tracing *tracing, int64_t step) {
    if (step < tracing->first || step > tracing->last)
        return NULL;
    if (step == tracing->first)
        tracing->own = sw_trace_in(sw_arena_create());
    tracing->latest = step;
    return &tracing->own;
}

typedef struct {
    size_t spans, label_bytes;
} sizes;

static sw_status send_trace(const sw_group *everyone, const sw_trace *trace) {
    sizes size = {(size_t)trace->spans.count, trace->labels.length};
    SW_TRY(sw_send(everyone, 0, &size, sizeof size));
    SW_TRY(sw_send(everyone, 0, trace->spans.items, size.spans * sizeof(sw_trace_span)));
    return sw_send(everyone, 0, trace->labels.chars, size.label_bytes);
}

static sw_status receive_trace(sw_arena *arena, const sw_group *everyone, int rank, sw_trace *trace) {
    sizes size = {0};
    SW_TRY(sw_receive(everyone, rank, &size, sizeof size));
    trace->spans.items = SW_NEW(arena, sw_trace_span, size.spans);
    trace->spans.count = (int)size.spans;
    trace->labels.chars = SW_NEW(arena, char, size.label_bytes);
    SW_TRY(sw_receive(everyone, rank, trace->spans.items, size.spans * sizeof(sw_trace_span)));
    return sw_receive(everyone, rank, trace->labels.chars, size.label_bytes);
}

static const char *name_rank(sw_arena *arena, const sw_setup *setup, int rank) {
    const sw_member *member = &setup->cluster.ranks[rank];
    sw_text name = sw_text_in(arena);
    sw_text_add(&name, "rank %d: %s", rank, sw_is_idle(&setup->plan, rank) ? "idle" : member->name);
    if (setup->plan.placement.stage_count > 1 && !sw_is_idle(&setup->plan, rank))
        sw_text_add(&name, ", stage %d", setup->plan.placement.ranks[rank].stage);
    if (setup->cluster.node_count > 1)
        sw_text_add(&name, ", node %d", member->node);
    return name.chars;
}

static sw_status gather_and_write(const sw_tracing *tracing, const sw_group *everyone, const char *path,
                                  sw_status *unwritten) {
    sw_arena *arena = tracing->own.arena;
    const sw_plan *plan = &tracing->setup->plan;
    sw_trace *traces = SW_NEW(arena, sw_trace, plan->ranks);
    const char **names = SW_NEW(arena, const char *, plan->ranks);
    traces[0] = tracing->own;
    for (int rank = 0; rank < plan->ranks; rank++) {
        names[rank] = name_rank(arena, tracing->setup, rank);
        if (rank && !sw_is_idle(plan, rank))
            SW_TRY(receive_trace(arena, everyone, rank, &traces[rank]));
    }
    *unwritten = sw_write_trace(path, traces, names, plan->ranks);
    return SW_OK;
}

sw_status sw_tracing_end(sw_tracing *tracing, const sw_group *everyone, const char *path,
                         sw_status *unwritten) {
    if (!tracing->own.arena)
        return SW_OK;
    sw_status status = sw_group_rank(everyone) ? send_trace(everyone, &tracing->own)
                                               : gather_and_write(tracing, everyone, path, unwritten);
    forget_spans(tracing);
    return status;
}
