// From a journal's entries to spans, which need no plan.
#include "train/views/trace.h"

#include "base/printable.h"
#include "base/random.h"

#include <inttypes.h>
#include <string.h>

const char *sw_json_text(sw_arena *arena, const char *text) {
    const char *json = "\"\"\n";
    sw_status_free(
        sw_json_format(arena, sw_tree_string(arena, sw_printable(arena, text)), SW_JSON_ONE_LINE, &json));
    return sw_arena_format(arena, "%.*s", (int)strlen(json) - 1, json);
}

static int add_label(sw_trace *trace, const char *name, const char *category, const char *arguments) {
    int label = (int)trace->labels.length;
    sw_text_add(&trace->labels, "\"name\":%s,\"cat\":\"%s\",\"args\":{%s", sw_json_text(trace->arena, name),
                category, arguments);
    sw_text_add_bytes(&trace->labels, "", 1);
    return label;
}

// `subject` stands for one label as long as the trace lasts. Its label is -1 until somebody sets it.
static int *label_for(sw_trace *trace, const void *subject) {
    uintptr_t address = (uintptr_t)subject;
    int *label = sw_map_get(&trace->label_of, &address, sizeof address);
    if (!label) {
        label = sw_arena_copy(trace->arena, &(int){-1}, sizeof *label);
        sw_map_put(trace->arena, &trace->label_of, &address, sizeof address, label);
    }
    return label;
}

// `name` is a literal.
static int label_of_name(sw_trace *trace, const char *name, const char *category) {
    int *label = label_for(trace, name);
    return *label = *label < 0 ? add_label(trace, name, category, "") : *label;
}

static int label_of_action(sw_trace *trace, const sw_known_action *known, bool is_launch) {
    sw_arena *arena = trace->arena;
    int *label = label_for(trace, known);
    if (*label >= 0)
        return *label;
    if (!is_launch)
        return *label = add_label(trace, known->text.name, "memory", "");
    const char *kind =
        sw_json_text(arena, sw_arena_format(arena, "%s%s", known->text.kind, known->text.operands));
    return *label = add_label(trace, known->text.name, "kernel",
                              sw_arena_format(arena, "\"role\":\"%s\",\"kind\":%s,\"flops\":%.0f,",
                                              known->text.role, kind, known->work.product_flops));
}

static int label_of_deed(sw_trace *trace, sw_deed deed) {
    static const char *const texts[SW_DEED_COUNT][2] = {
        [SW_DEED_LOAD] = {"load data", "data"},
        [SW_DEED_FORWARD] = {"forward", "run"},
        [SW_DEED_BACKWARD] = {"backward", "run"},
        [SW_DEED_BOTH] = {"forward and backward", "run"},
        [SW_DEED_NORM] = {"gradient norm", "run"},
        [SW_DEED_UPDATE] = {"update", "run"},
        [SW_DEED_SUM_GRADIENTS] = {"wait for the gradients' sums", "wait"},
        [SW_DEED_SUM_LOSS] = {"wait for the loss's sum", "wait"},
        [SW_DEED_SUM_STATISTICS] = {"wait for the statistics' sum", "wait"},
        [SW_DEED_GATHER] = {"wait for the weights", "wait"},
        [SW_DEED_POLL] = {"advance messages", "wait"}};
    return label_of_name(trace, texts[deed][0], texts[deed][1]);
}

static uint64_t number_message(const sw_trace_span *span, int rank, const uint64_t *facts, int count) {
    uint64_t number = span->outgoing ? sw_random_bits((uint64_t)rank, (uint64_t)span->peer)
                                     : sw_random_bits((uint64_t)span->peer, (uint64_t)rank);
    for (int i = 0; i < count; i++)
        number = sw_random_bits(number, facts[i]);
    return number | 1;
}

// Two ranks may number their pieces differently, but they pass the messages of one crossing in one order.
static uint64_t count_earlier(const sw_step *list, const sw_message *message) {
    uint64_t earlier = 0;
    for (const sw_message *m = list->messages.items; m < list->messages.items + list->messages.count; m++)
        earlier += m->peer == message->peer && m->crossing == message->crossing &&
                   m->gradient == message->gradient && m->piece < message->piece;
    return earlier;
}

static void describe_letter(sw_trace *trace, const sw_traced_step *step, const sw_entry *entry,
                            sw_trace_span *span) {
    static const char *const names[2][2][2] = {
        {{"receive activations", "receive gradients"}, {"send activations", "send gradients"}},
        {{"wait for activations", "wait for gradients"},
         {"wait for activations to leave", "wait for gradients to leave"}}};
    const sw_step *list = sw_step_of(step->own, step->deal);
    const sw_message *message = &list->messages.items[entry->index];
    bool waits = entry->deed == SW_DEED_AWAIT;
    span->label =
        label_of_name(trace, names[waits][message->outgoing][message->gradient], waits ? "wait" : "message");
    span->piece = message->piece;
    span->peer = message->peer;
    span->bytes = message->bytes;
    span->outgoing = message->outgoing;
    uint64_t facts[] = {(uint64_t)message->crossing, message->gradient, count_earlier(list, message)};
    span->message = waits ? 0 : number_message(span, step->own->rank, facts, SW_COUNT(facts));
}

// A circle has the ranks of its parts, in their order.
static int rank_in_circle(const sw_plan *plan, sw_stages parts, int position) {
    int rank = 0;
    while (!sw_runs_any_of(plan, rank, parts) || position--)
        rank++;
    return rank;
}

static void describe_hop(sw_trace *trace, const sw_traced_step *step, const sw_entry *entry,
                         sw_trace_span *span) {
    static const char *const names[2][2] = {{"receive gradient sums", "receive weights"},
                                            {"send gradient sums", "send weights"}};
    const sw_hop *hop = &entry->hop;
    const sw_segment *segment = step->own->parts[entry->index].layout->segments.items;
    while (hop->bucket >= segment->first_bucket + segment->bucket_count)
        segment++;
    span->label = label_of_name(trace, names[hop->outgoing][hop->gathers], "message");
    span->peer = rank_in_circle(step->own->plan, segment->parts, hop->peer);
    span->bytes = hop->bytes;
    span->outgoing = hop->outgoing;
    uint64_t facts[] = {segment->parts, (uint64_t)(hop->bucket - segment->first_bucket), (uint64_t)hop->round,
                        hop->gathers};
    span->message = number_message(span, step->own->rank, facts, SW_COUNT(facts));
}

static sw_trace_span describe(sw_trace *trace, const sw_traced_step *step, const sw_entry *entry) {
    sw_trace_span span = {step->step, .piece = -1, .peer = -1};
    if (entry->deed == SW_DEED_STEP) {
        span.label = add_label(trace, sw_arena_format(trace->arena, "step %" PRId64, step->step), "step", "");
    } else if (entry->deed == SW_DEED_ACTION) {
        const sw_known_action *known = sw_know_action(step->catalogue, entry);
        span.label = label_of_action(trace, known, entry->action->kind == SW_DO_LAUNCH);
        span.bytes = (size_t)known->work.bytes;
    } else if (entry->deed == SW_DEED_AWAIT || entry->deed == SW_DEED_LETTER) {
        describe_letter(trace, step, entry, &span);
    } else if (entry->deed == SW_DEED_HOP) {
        describe_hop(trace, step, entry, &span);
    } else {
        span.label = label_of_deed(trace, entry->deed);
        span.piece = entry->deed <= SW_DEED_BOTH ? entry->index : -1;
        span.bytes = sw_is_run(entry->deed) ? 0 : entry->bytes;
    }
    return span;
}

static void add_span(sw_trace *trace, sw_trace_span span, sw_interval time, double clock_offset) {
    span.time = (sw_interval){time.begin + clock_offset, time.end + clock_offset};
    SW_PUSH(trace->arena, &trace->spans, span);
}

// A run on a GPU shows twice: as the host launches it, and as the device does it.
void sw_trace_add_step(sw_trace *trace, const sw_traced_step *step) {
    for (const sw_entry *entry = step->entries; entry < step->entries + step->count; entry++) {
        sw_trace_span span = describe(trace, step, entry);
        if (!entry->on_gpu.end || entry->deed != SW_DEED_ACTION)
            add_span(trace, span, entry->on_host, step->clock_offset);
        span.on_gpu = true;
        if (entry->on_gpu.end)
            add_span(trace, span, entry->on_gpu, step->clock_offset);
    }
}

void sw_trace_add_aside(sw_trace *trace, int64_t step, const char *name, sw_interval time) {
    add_span(trace,
             (sw_trace_span){step, .label = add_label(trace, name, "run", ""), .piece = -1, .peer = -1}, time,
             0);
}
