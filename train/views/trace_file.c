// Writes a step at a time, so the text of no more than one is in memory.
#include "formats/file.h"
#include "train/views/trace.h"

#include <inttypes.h>
#include <math.h>

enum { HOST_THREAD, GPU_THREAD };

// One rank's spans of the step that is being written.
typedef struct {
    const sw_trace_span *first, *end;
    double shift;   // added to their times
    double reached; // by the steps before
} lane;

typedef struct {
    int from, to;
    const sw_trace_span *sent, *received;
} flow;

typedef struct {
    const sw_trace *traces;
    const char *const *names;
    int ranks;
    int64_t first_step, last_step;
    double origin;
    lane *lanes;
    int64_t flows_written;
    sw_arena *part; // of the latest part
    sw_text text;
    SW_VEC(flow) flows;
} writer;

// In eighths of a microsecond, which binary numbers add without rounding: for any reader, a span that ends
// with its parent does not outlast it.
static double microseconds(const writer *w, double time) {
    return round((time - w->origin) * 8e6) / 8;
}

// Each event follows a comma, and each rank is a thread of its own number too: Perfetto takes that for the
// process's main one, and wants no two alike.
static void begin_event(writer *w, const char *phase, int rank, int thread) {
    sw_text_add(&w->text, ",\n{\"ph\":\"%s\",\"pid\":%d,\"tid\":%d,", phase, rank, thread * w->ranks + rank);
}

static void add_name(writer *w, int rank, int thread, const char *what, const char *name) {
    begin_event(w, "M", rank, thread);
    sw_text_add(&w->text, "\"ts\":0,\"name\":\"%s\",\"args\":{\"name\":%s}}", what,
                sw_json_text(w->part, name));
}

static void add_heading(writer *w) {
    for (int rank = 0; rank < w->ranks; rank++) {
        const sw_trace *trace = &w->traces[rank];
        bool has_gpu = false;
        for (int i = 0; i < trace->spans.count; i++)
            has_gpu |= trace->spans.items[i].on_gpu;
        add_name(w, rank, HOST_THREAD, "process_name", w->names[rank]);
        add_name(w, rank, HOST_THREAD, "thread_name", "host");
        if (has_gpu)
            add_name(w, rank, GPU_THREAD, "thread_name", "GPU");
    }
    const char *events = w->text.chars + 1; // past the first comma
    w->text = sw_text_in(w->part);
    sw_text_add(&w->text,
                "{\"otherData\":{\"first_step\":%" PRId64 ",\"last_step\":%" PRId64 "},\"traceEvents\":[%s",
                w->first_step, w->last_step, events);
}

static void select_step(writer *w, int64_t step) {
    for (int rank = 0; rank < w->ranks; rank++) {
        lane *own = &w->lanes[rank];
        const sw_trace *trace = &w->traces[rank];
        if (!trace->spans.count)
            continue;
        own->first = own->end = own->end ? own->end : trace->spans.items;
        while (own->end < trace->spans.items + trace->spans.count && own->end->step == step)
            own->end++;
        own->shift = own->first < own->end ? fmax(0, own->reached - own->first->time.begin) : 0;
    }
}

static void match_messages(writer *w) {
    sw_map sent = {0};
    for (const lane *own = w->lanes; own < w->lanes + w->ranks; own++)
        for (const sw_trace_span *span = own->first; span != own->end; span++)
            if (span->message && span->outgoing)
                sw_map_put(w->part, &sent, &span->message, sizeof span->message, (void *)span);
    for (int rank = 0; rank < w->ranks; rank++)
        for (const sw_trace_span *span = w->lanes[rank].first; span != w->lanes[rank].end; span++) {
            const sw_trace_span *start = sw_map_get(&sent, &span->message, sizeof span->message);
            if (start && !span->outgoing)
                SW_PUSH(w->part, &w->flows, (flow){span->peer, rank, start, span});
        }
}

// Moves each rank later by the least that lets its messages arrive after they leave. The true times are a
// solution, so this ends within as many rounds as there are ranks, as Bellman and Ford's algorithm does.
static void settle_clocks(const writer *w) {
    bool moved = true;
    for (int round = 0; moved && round < w->ranks; round++) {
        moved = false;
        for (int i = 0; i < w->flows.count; i++) {
            const flow *f = &w->flows.items[i];
            double least = w->lanes[f->from].shift + (f->sent->time.begin - f->received->time.begin);
            moved |= least > w->lanes[f->to].shift;
            w->lanes[f->to].shift = fmax(least, w->lanes[f->to].shift);
        }
    }
}

static void add_times(writer *w, double begin, double end) {
    sw_text_add(&w->text, "\"ts\":%.3f,\"dur\":%.3f,", microseconds(w, begin),
                microseconds(w, end) - microseconds(w, begin));
}

static void add_span(writer *w, int rank, const sw_trace_span *span) {
    lane *own = &w->lanes[rank];
    own->reached = fmax(own->reached, span->time.end + own->shift);
    begin_event(w, "X", rank, span->on_gpu ? GPU_THREAD : HOST_THREAD);
    add_times(w, span->time.begin + own->shift, span->time.end + own->shift);
    sw_text_add(&w->text, "%s\"step\":%" PRId64, w->traces[rank].labels.chars + span->label, span->step);
    if (span->piece >= 0)
        sw_text_add(&w->text, ",\"micro_batch\":%d", span->piece);
    if (span->peer >= 0)
        sw_text_add(&w->text, ",\"%s\":%d", span->outgoing ? "to" : "from", span->peer);
    if (span->bytes)
        sw_text_add(&w->text, ",\"bytes\":%zu", span->bytes);
    sw_text_add(&w->text, "}}");
}

// A viewer shows no process without a span.
static void add_idle_spans(writer *w, double begin, double end) {
    for (int rank = 0; rank < w->ranks; rank++)
        if (!w->traces[rank].spans.count) {
            begin_event(w, "X", rank, HOST_THREAD);
            add_times(w, begin, end);
            sw_text_add(&w->text, "\"name\":\"idle\",\"cat\":\"wait\"}");
        }
}

static void add_flow_end(writer *w, const char *phase, int rank, const sw_trace_span *span) {
    begin_event(w, phase, rank, HOST_THREAD);
    sw_text_add(&w->text,
                "\"ts\":%.3f,\"name\":\"message\",\"cat\":\"message\",\"id\":%" PRId64 ",\"bp\":\"e\"}",
                microseconds(w, span->time.begin + w->lanes[rank].shift), w->flows_written);
}

static void add_step(writer *w, int64_t step) {
    select_step(w, step);
    match_messages(w);
    settle_clocks(w);
    for (int rank = 0; rank < w->ranks; rank++)
        for (const sw_trace_span *span = w->lanes[rank].first; span != w->lanes[rank].end; span++)
            add_span(w, rank, span);
    for (int i = 0; i < w->flows.count; i++) {
        w->flows_written++;
        add_flow_end(w, "s", w->flows.items[i].from, w->flows.items[i].sent);
        add_flow_end(w, "f", w->flows.items[i].to, w->flows.items[i].received);
    }
}

static void add_ending(writer *w) {
    double end = w->origin;
    for (int rank = 0; rank < w->ranks; rank++)
        end = fmax(end, w->lanes[rank].reached);
    add_idle_spans(w, w->origin, end);
    sw_text_add(&w->text, "\n]}\n");
}

static sw_status next_part(void *context, int index, sw_bytes *part) {
    writer *w = context;
    sw_arena_destroy(w->part);
    w->part = sw_arena_create();
    w->text = sw_text_in(w->part);
    w->flows.count = w->flows.capacity = 0;
    if (index == 0)
        add_heading(w);
    else if (w->first_step + index - 1 <= w->last_step)
        add_step(w, w->first_step + index - 1);
    else
        add_ending(w);
    *part = (sw_bytes){(const unsigned char *)w->text.chars, w->text.length};
    return SW_OK;
}

sw_status sw_write_trace(const char *path, const sw_trace *traces, const char *const *names, int ranks) {
    sw_arena *arena = sw_arena_create();
    writer w = {traces, names, ranks, .origin = INFINITY, .lanes = SW_NEW(arena, lane, ranks)};
    for (const sw_trace *trace = traces; trace < traces + ranks; trace++)
        if (trace->spans.count) {
            w.origin = fmin(w.origin, trace->spans.items[0].time.begin);
            w.first_step = trace->spans.items[0].step;
            w.last_step = trace->spans.items[trace->spans.count - 1].step;
        }
    sw_status status = sw_write_file_from(path, next_part, &w, (int)(w.last_step - w.first_step) + 3);
    sw_arena_destroy(w.part);
    sw_arena_destroy(arena);
    return status;
}
