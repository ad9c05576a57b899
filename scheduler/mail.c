#include "scheduler/mail.h"

typedef struct {
    sw_letter letter;
    sw_transfer *transfer;
    sw_event *event; // on a GPU: the device is done with the memory, and later that it has what came
    bool started, done;
} envelope;

struct sw_mail {
    sw_mail_route route;
    const sw_device_api *api;
    envelope *envelopes;
    int *open; // those not yet done, in the order of their posting
    int open_count;
    sw_journal *journal;
    // On a GPU.
    sw_stream *own_stream;
    char *twin; // NULL for a direct route
};

static void close_mail(void *resource) {
    const sw_mail *mail = resource;
    mail->api->release_pinned(mail->route.device, mail->twin);
    for (int i = 0; i < mail->route.letters; i++)
        mail->api->destroy_event(mail->envelopes[i].event);
    mail->api->destroy_stream(mail->own_stream);
}

sw_status sw_mail_create(sw_arena *arena, const sw_mail_route *route, sw_mail **result) {
    sw_mail *mail = *result = SW_NEW(arena, sw_mail, 1);
    *mail = (sw_mail){*route, route->device->api, SW_NEW(arena, envelope, route->letters),
                      .open = SW_NEW(arena, int, route->letters)};
    for (int i = 0; i < route->letters; i++)
        mail->envelopes[i].transfer = sw_transfer_create(arena, route->group, route->bytes);
    if (!mail->api->allocate_pinned)
        return SW_OK;
    sw_arena_defer(arena, close_mail, mail);
    for (int i = 0; i < route->letters; i++)
        SW_TRY(mail->api->create_event(route->device, &mail->envelopes[i].event));
    SW_TRY(mail->api->create_stream(route->device, &mail->own_stream));
    return route->direct ? SW_OK
                         : mail->api->allocate_pinned(route->device, route->bytes, (void **)&mail->twin);
}

void sw_mail_watch(sw_mail *mail, sw_journal *journal) {
    if (mail)
        mail->journal = journal;
}

static sw_place place_of(const sw_mail *mail, const envelope *e) {
    return (sw_place){mail->route.buffer, e->letter.offset};
}

static void *for_mpi(const sw_mail *mail, const envelope *e) {
    if (mail->twin)
        return mail->twin + e->letter.offset;
    return (e->event ? mail->api->device_address : mail->api->host_address)(mail->route.device,
                                                                            place_of(mail, e));
}

static sw_status follow_kernels(const sw_mail *mail, const envelope *e) {
    if (!e->event)
        return mail->api->synchronize(mail->route.stream);
    SW_TRY(mail->api->record(mail->route.stream, e->event));
    if (!mail->twin || !e->letter.outgoing)
        return SW_OK;
    SW_TRY(mail->api->wait(mail->own_stream, e->event));
    SW_TRY(mail->api->download(mail->own_stream, for_mpi(mail, e), place_of(mail, e), e->letter.bytes));
    return mail->api->record(mail->own_stream, e->event);
}

sw_status sw_mail_post(sw_mail *mail, int number, sw_letter letter) {
    envelope *e = &mail->envelopes[number];
    *e = (envelope){letter, e->transfer, .event = e->event};
    SW_TRY(follow_kernels(mail, e));
    mail->open[mail->open_count++] = number;
    SW_TRY_NOTED(mail->journal, NULL, sw_mail_poll(mail), .deed = SW_DEED_POLL);
    return SW_OK;
}

static sw_status start_if_ready(const sw_mail *mail, envelope *e) {
    e->started = true;
    if (e->event)
        SW_TRY(mail->api->reached(e->event, &e->started));
    if (!e->started)
        return SW_OK;
    const sw_letter *letter = &e->letter;
    sw_journal *journal = letter->outgoing ? mail->journal : NULL;
    SW_TRY_NOTED(journal, NULL,
                 sw_transfer_start(e->transfer, letter->outgoing, letter->peer, letter->tag, for_mpi(mail, e),
                                   letter->bytes),
                 SW_DEED_LETTER, .index = (int)(e - mail->envelopes));
    return SW_OK;
}

static sw_status take_in(const sw_mail *mail, const envelope *e) {
    if (!mail->twin)
        return SW_OK;
    SW_TRY(mail->api->upload(mail->own_stream, place_of(mail, e), for_mpi(mail, e), e->letter.bytes));
    return mail->api->record(mail->own_stream, e->event);
}

static sw_status finish_if_done(const sw_mail *mail, envelope *e) {
    SW_TRY(sw_transfer_test(e->transfer, &e->done));
    if (e->done && !e->letter.outgoing)
        SW_TRY_NOTED(mail->journal, NULL, take_in(mail, e), SW_DEED_LETTER,
                     .index = (int)(e - mail->envelopes));
    return SW_OK;
}

// Messages reach MPI in the order of their posting, which is the order that it matches them in.
sw_status sw_mail_poll(sw_mail *mail) {
    if (!mail)
        return SW_OK;
    int kept = 0;
    bool blocked = false;
    for (int i = 0; i < mail->open_count; i++) {
        envelope *e = &mail->envelopes[mail->open[i]];
        if (!e->started && !blocked)
            SW_TRY(start_if_ready(mail, e));
        blocked |= !e->started;
        if (e->started)
            SW_TRY(finish_if_done(mail, e));
        if (!e->done)
            mail->open[kept++] = mail->open[i];
    }
    mail->open_count = kept;
    return SW_OK;
}

sw_status sw_mail_has_ended(sw_mail *mail, int number, bool *ended) {
    const envelope *e = &mail->envelopes[number];
    SW_TRY(sw_mail_poll(mail));
    *ended = e->done;
    return e->done && mail->twin ? mail->api->wait(mail->route.stream, e->event) : SW_OK;
}
