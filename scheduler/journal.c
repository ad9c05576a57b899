// The host's work is timed by its clock. A GPU's lies between two events, whose times are read only when the
// step is over, so noting it never waits for the device.
#include "scheduler/journal.h"

#include "base/clock.h"

static const double shortest_poll_seconds = 5e-6;

struct sw_journal {
    sw_arena *arena;
    sw_device *device;
    sw_stream *stream; // NULL if the device works on the host's thread
    bool lists_actions;
    SW_VEC(sw_entry) entries;
    SW_VEC(sw_event *) events; // kept from step to step; the first marks the step's beginning
    int marks;                 // recorded in this step
    double first_mark_time;
    sw_status failure; // of an event
};

static void destroy_events(void *resource) {
    const sw_journal *journal = resource;
    for (int i = 0; i < journal->events.count; i++)
        journal->device->api->destroy_event(journal->events.items[i]);
    sw_status_free(journal->failure);
}

sw_journal *sw_journal_create(sw_arena *arena, sw_device *device, sw_stream *stream) {
    sw_journal *journal = SW_NEW(arena, sw_journal, 1);
    *journal = (sw_journal){arena, device, .stream = device->api->await ? stream : NULL};
    sw_arena_defer(arena, destroy_events, journal);
    return journal;
}

static sw_status record_event(sw_journal *journal) {
    if (journal->marks == journal->events.count) {
        sw_event *event = NULL;
        SW_TRY(journal->device->api->create_event(journal->device, &event));
        SW_PUSH(journal->arena, &journal->events, event);
    }
    return journal->device->api->record(journal->stream, journal->events.items[journal->marks]);
}

static int mark(sw_journal *journal) {
    if (!journal->failure)
        journal->failure = record_event(journal);
    return journal->marks++;
}

// The stream is idle between steps, so it reaches this mark at once, which ties its clock to the host's.
static void tie_clocks(sw_journal *journal) {
    (void)mark(journal);
    if (!journal->failure)
        journal->failure = journal->device->api->await(journal->events.items[0]);
    journal->first_mark_time = sw_now();
}

void sw_journal_open(sw_journal *journal, bool lists_actions) {
    journal->lists_actions = lists_actions;
    journal->entries.count = journal->marks = 0;
    if (journal->stream)
        tie_clocks(journal);
    (void)sw_journal_begin(journal, &(sw_entry){.deed = SW_DEED_STEP}, NULL);
}

static sw_status time_of(const sw_journal *journal, int mark_number, double *time) {
    SW_TRY(journal->device->api->elapsed(journal->events.items[0], journal->events.items[mark_number], time));
    *time += journal->first_mark_time;
    return SW_OK;
}

sw_status sw_journal_close(sw_journal *journal, const sw_entry **entries, int *count) {
    sw_journal_end(journal, 0);
    sw_status failure = journal->failure;
    journal->failure = SW_OK;
    SW_TRY(failure);
    *entries = journal->entries.items;
    *count = journal->entries.count;
    for (sw_entry *entry = journal->entries.items; entry < journal->entries.items + *count; entry++)
        if (entry->marks[0]) {
            SW_TRY(time_of(journal, entry->marks[0], &entry->on_gpu.begin));
            SW_TRY(time_of(journal, entry->marks[1], &entry->on_gpu.end));
        }
    return SW_OK;
}

bool sw_journal_lists_actions(const sw_journal *journal) {
    return journal && journal->lists_actions;
}

int sw_journal_begin(sw_journal *journal, const sw_entry *entry, const sw_stream *stream) {
    if (!journal)
        return 0;
    SW_PUSH(journal->arena, &journal->entries, *entry);
    sw_entry *added = &journal->entries.items[journal->entries.count - 1];
    added->on_host.begin = sw_now();
    if (stream && stream == journal->stream)
        added->marks[0] = mark(journal);
    return journal->entries.count - 1;
}

void sw_journal_end(sw_journal *journal, int number) {
    if (!journal)
        return;
    sw_entry *entry = &journal->entries.items[number];
    if (entry->marks[0])
        entry->marks[1] = mark(journal);
    entry->on_host.end = sw_now();
    if (entry->deed == SW_DEED_POLL && number == journal->entries.count - 1 &&
        entry->on_host.end - entry->on_host.begin < shortest_poll_seconds)
        journal->entries.count--;
}
