// Writes a step at a time, so the text of no more than one is in memory.
//
// Times are counted in ticks of an eighth of a microsecond, which binary numbers add without rounding, and no
// two ends of one thread's spans share a tick. So no reader can mistake which span holds which, or to which
// an arrow leads.
#include "formats/file.h"
#include "train/views/trace.h"

#include <inttypes.h>
#include <math.h>

enum { HOST_THREAD, GPU_THREAD, THREADS };
enum { TICKS_A_MICROSECOND = 8 };

typedef struct {
    int64_t begin, end;
} ticks;

// One rank's spans of the step that is being written.
typedef struct {
    const sw_trace_span *spans;
    int count;
    ticks *times;    // by span
    int64_t shift;   // added to those
    int64_t reached; // the first tick after the steps before
} lane;

typedef struct {
    int from, to;
    int64_t sent, received; // before the shifts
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

static double microseconds(int64_t tick) {
    return (double)tick / TICKS_A_MICROSECOND;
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

static int thread_of(const sw_trace_span *span) {
    return span->on_gpu ? GPU_THREAD : HOST_THREAD;
}

static int64_t next_tick(const writer *w, int64_t *latest, double time) {
    return *latest = sw_max(*latest + 1, llround((time - w->origin) * 1e6 * TICKS_A_MICROSECOND));
}

static void count_ticks(const writer *w, lane *own, int thread) {
    int *open = SW_NEW(w->part, int, own->count), depth = 0;
    int64_t latest = -1;
    for (int i = 0; i <= own->count; i++) {
        if (i < own->count && thread_of(&own->spans[i]) != thread)
            continue;
        double begin = i < own->count ? own->spans[i].time.begin : INFINITY;
        for (; depth && own->spans[open[depth - 1]].time.end <= begin; depth--)
            own->times[open[depth - 1]].end = next_tick(w, &latest, own->spans[open[depth - 1]].time.end);
        if (i < own->count) {
            own->times[i].begin = next_tick(w, &latest, begin);
            open[depth++] = i;
        }
    }
}

static void select_step(const writer *w, lane *own, const sw_trace *trace, int64_t step) {
    own->spans = own->spans ? own->spans + own->count : trace->spans.items;
    own->count = 0;
    while (own->spans + own->count < trace->spans.items + trace->spans.count &&
           own->spans[own->count].step == step)
        own->count++;
    own->times = SW_NEW(w->part, ticks, own->count);
    for (int thread = 0; thread < THREADS; thread++)
        count_ticks(w, own, thread);
    own->shift = 0;
    for (int i = 0; i < own->count; i++)
        own->shift = sw_max(own->shift, own->reached - own->times[i].begin);
}

static void match_messages(writer *w) {
    sw_map sent = {0};
    for (const lane *own = w->lanes; own < w->lanes + w->ranks; own++)
        for (int i = 0; i < own->count; i++)
            if (own->spans[i].message && own->spans[i].outgoing)
                sw_map_put(w->part, &sent, &own->spans[i].message, sizeof(uint64_t), &own->times[i]);
    for (int rank = 0; rank < w->ranks; rank++) {
        const lane *own = &w->lanes[rank];
        for (int i = 0; i < own->count; i++) {
            const ticks *start = sw_map_get(&sent, &own->spans[i].message, sizeof(uint64_t));
            if (start && !own->spans[i].outgoing)
                SW_PUSH(w->part, &w->flows,
                        (flow){own->spans[i].peer, rank, start->begin, own->times[i].begin});
        }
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
            int64_t least = w->lanes[f->from].shift + f->sent + 1 - f->received;
            moved |= least > w->lanes[f->to].shift;
            w->lanes[f->to].shift = sw_max(least, w->lanes[f->to].shift);
        }
    }
}

static void begin_span(writer *w, int rank, int thread, ticks time) {
    begin_event(w, "X", rank, thread);
    sw_text_add(&w->text, "\"ts\":%.3f,\"dur\":%.3f,", microseconds(time.begin),
                microseconds(time.end - time.begin));
}

static void add_span(writer *w, int rank, int index) {
    lane *own = &w->lanes[rank];
    const sw_trace_span *span = &own->spans[index];
    ticks time = {own->times[index].begin + own->shift, own->times[index].end + own->shift};
    own->reached = sw_max(own->reached, time.end + 1);
    begin_span(w, rank, thread_of(span), time);
    sw_text_add(&w->text, "%s\"step\":%" PRId64, w->traces[rank].labels.chars + span->label, span->step);
    if (span->piece >= 0)
        sw_text_add(&w->text, ",\"micro_batch\":%d", span->piece);
    if (span->peer >= 0)
        sw_text_add(&w->text, ",\"%s\":%d", span->outgoing ? "to" : "from", span->peer);
    if (span->bytes)
        sw_text_add(&w->text, ",\"bytes\":%zu", span->bytes);
    sw_text_add(&w->text, "}}");
}

static void add_flow_end(writer *w, const char *phase, int rank, int64_t tick) {
    begin_event(w, phase, rank, HOST_THREAD);
    sw_text_add(&w->text,
                "\"ts\":%.3f,\"name\":\"message\",\"cat\":\"message\",\"id\":%" PRId64 ",\"bp\":\"e\"}",
                microseconds(tick + w->lanes[rank].shift), w->flows_written);
}

static void add_step(writer *w, int64_t step) {
    for (int rank = 0; rank < w->ranks; rank++)
        if (w->traces[rank].spans.count)
            select_step(w, &w->lanes[rank], &w->traces[rank], step);
    match_messages(w);
    settle_clocks(w);
    for (int rank = 0; rank < w->ranks; rank++)
        for (int i = 0; i < w->lanes[rank].count; i++)
            add_span(w, rank, i);
    for (int i = 0; i < w->flows.count; i++) {
        w->flows_written++;
        add_flow_end(w, "s", w->flows.items[i].from, w->flows.items[i].sent);
        add_flow_end(w, "f", w->flows.items[i].to, w->flows.items[i].received);
    }
}

// An idle rank gets one span, since a viewer shows no process that has none.
static void add_ending(writer *w) {
    ticks whole = {0};
    for (int rank = 0; rank < w->ranks; rank++)
        whole.end = sw_max(whole.end, w->lanes[rank].reached);
    for (int rank = 0; rank < w->ranks; rank++)
        if (!w->traces[rank].spans.count) {
            begin_span(w, rank, HOST_THREAD, whole);
            sw_text_add(&w->text, "\"name\":\"idle\",\"cat\":\"wait\"}");
        }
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
    int parts = (int)(w.last_step - w.first_step) + 3;
    sw_status status = w.first_step ? sw_write_file_from(path, next_part, &w, parts) : SW_OK;
    sw_arena_destroy(w.part);
    sw_arena_destroy(arena);
    return status;
}
