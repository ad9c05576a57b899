// What one rank does in one step, and when. Whoever does the work notes it in a journal that may be NULL,
// which costs nothing and changes nothing.
#pragma once

#include "comm/reducer.h"
#include "devices/device.h"
#include "scheduler/program.h"

typedef enum {
    SW_DEED_STEP,
    SW_DEED_LOAD, // samples
    // Runs of programs.
    SW_DEED_FORWARD,
    SW_DEED_BACKWARD,
    SW_DEED_BOTH, // of a program with no pause
    SW_DEED_NORM,
    SW_DEED_UPDATE,
    SW_DEED_ACTION, // a launch, a copy or a zero within a run
    // Waits for other ranks.
    SW_DEED_AWAIT, // a message between stages
    SW_DEED_SUM_GRADIENTS,
    SW_DEED_SUM_LOSS,
    SW_DEED_SUM_STATISTICS,
    SW_DEED_GATHER,
    SW_DEED_POLL, // MPI moves messages between two launches; a short one is not kept
    // A message is handed to MPI, or has come whole and is taken in.
    SW_DEED_LETTER, // between stages
    SW_DEED_HOP,    // of a bucket
    SW_DEED_COUNT
} sw_deed;

static inline bool sw_is_run(sw_deed deed) {
    return deed >= SW_DEED_FORWARD && deed <= SW_DEED_UPDATE;
}

typedef struct {
    double begin, end; // by sw_now
} sw_interval;

typedef struct {
    sw_deed deed;
    int index;    // a load's or a run's piece, a letter's or an await's message, or a hop's part
    size_t bytes; // of a sum, or of a run's stash
    const sw_action *action;
    sw_hop hop;
    sw_interval on_host;
    sw_interval on_gpu; // zeros unless the work went to a GPU's stream
    int marks[2];       // the journal's own
} sw_entry;

typedef struct sw_journal sw_journal;

// For a rank whose kernels go to that stream. The journal lasts as long as the arena, and the device longer.
sw_journal *sw_journal_create(sw_arena *arena, sw_device *device, sw_stream *stream);

// Forgets all entries, and begins that of a step. While it lists actions, a GPU replays no recording.
void sw_journal_open(sw_journal *journal, bool lists_actions);
// Waits for the stream. The entries are in the order of their beginning, and last until the next opening.
SW_NODISCARD sw_status sw_journal_close(sw_journal *journal, const sw_entry **entries, int *count);

// The rest accepts a NULL journal. Entries nest. `stream` is where the entry's work goes, or NULL.
bool sw_journal_lists_actions(const sw_journal *journal);
int sw_journal_begin(sw_journal *journal, const sw_entry *entry, const sw_stream *stream);
void sw_journal_end(sw_journal *journal, int number);

// SW_TRY(call), as an entry with those fields.
#define SW_TRY_NOTED(journal, stream, call, ...)                                                             \
    do {                                                                                                     \
        int sw_noted = (journal) ? sw_journal_begin((journal), &(sw_entry){__VA_ARGS__}, (stream)) : 0;      \
        SW_TRY(call);                                                                                        \
        sw_journal_end((journal), sw_noted);                                                                 \
    } while (0)
