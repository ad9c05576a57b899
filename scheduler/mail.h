// Carries the tensors that cross between a pipeline's stages. MPI sends one from where its kernel wrote it,
// and receives it where its readers read. Only a GPU's memory that MPI cannot take goes through a pinned
// twin.
#pragma once

#include "comm/messages.h"
#include "scheduler/journal.h"

typedef struct sw_mail sw_mail;

// All of it outlives the mail.
typedef struct {
    sw_device *device;
    sw_stream *stream; // of the kernels
    const sw_group *group;
    sw_buffer *buffer; // in which every message lies
    size_t bytes;      // of that
    int letters;       // the most messages of one step
    bool direct;       // MPI takes the device's pointers
} sw_mail_route;

// The mail lasts as long as the arena. Not collective.
SW_NODISCARD sw_status sw_mail_create(sw_arena *arena, const sw_mail_route *route, sw_mail **mail);

// From here on it notes its letters in the journal. Either may be NULL.
void sw_mail_watch(sw_mail *mail, sw_journal *journal);

typedef struct {
    bool outgoing;
    int peer, tag;
    size_t offset, bytes; // in the route's buffer
} sw_letter;

// The message follows the stream's earlier work. Each of the route's letters serves one at a time.
SW_NODISCARD sw_status sw_mail_post(sw_mail *mail, int number, sw_letter letter);
// Advances the messages without waiting. Accepts NULL.
SW_NODISCARD sw_status sw_mail_poll(sw_mail *mail);
// Once it says so, the stream's later work sees what came, or may overwrite what went.
SW_NODISCARD sw_status sw_mail_has_ended(sw_mail *mail, int number, bool *ended);
