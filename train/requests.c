#include "train/requests.h"

#include "base/clock.h"
#include "comm/messages.h"

#include <unistd.h>

enum { NAP_MICROSECONDS = 10000 };

static bool have_passed(double minutes, double since) {
    return minutes > 0 && sw_now() - since >= 60 * minutes;
}

unsigned sw_requests_of(void *requests) {
    const sw_requests *r = requests;
    return (*r->stop || r->heard_stop ? SW_ASKS_TO_STOP : 0) |
           (have_passed(r->job->train.max_minutes, r->started) ? SW_ASKS_TO_TIME_OUT : 0) |
           (have_passed(r->job->output.checkpoint_minutes, r->saved_at) ? SW_ASKS_TO_SAVE : 0) |
           (sw_is_writing(r->saver) ? SW_ASKS_TO_WAIT : 0);
}

static int count_idle(const sw_requests *r) {
    return r->plan->ranks - r->plan->workers;
}

static sw_status tell(sw_requests *r) {
    bool stop = *r->stop, had_told = r->has_told;
    r->has_told = true;
    return had_told ? SW_OK : sw_send(r->everyone, r->reporter, &stop, sizeof stop);
}

static sw_status listen_to_idle_ranks(sw_requests *r) {
    while (r->heard < count_idle(r)) {
        int sender = -1;
        SW_TRY(sw_find_sender(r->everyone, &sender));
        if (sender < 0)
            break;
        bool stop = false;
        SW_TRY(sw_receive(r->everyone, sender, &stop, sizeof stop));
        r->heard++;
        r->heard_stop = r->heard_stop || stop;
    }
    return SW_OK;
}

sw_status sw_pass_on_requests(sw_requests *r) {
    int rank = sw_group_rank(r->everyone);
    if (rank == r->reporter)
        return listen_to_idle_ranks(r);
    return sw_is_idle(r->plan, rank) && *r->stop ? tell(r) : SW_OK;
}

static sw_status dismiss_idle_ranks(sw_requests *r) {
    for (int rank = 0; rank < r->plan->ranks; rank++)
        if (sw_is_idle(r->plan, rank))
            SW_TRY(sw_send(r->everyone, rank, &(bool){true}, sizeof(bool)));
    for (; r->heard < count_idle(r); usleep(NAP_MICROSECONDS))
        SW_TRY(listen_to_idle_ranks(r));
    return SW_OK;
}

static sw_status await_dismissal(sw_requests *r) {
    for (int sender = -1; sender < 0; usleep(NAP_MICROSECONDS)) {
        SW_TRY(sw_pass_on_requests(r));
        SW_TRY(sw_find_sender(r->everyone, &sender));
    }
    SW_TRY(sw_receive(r->everyone, r->reporter, &(bool){false}, sizeof(bool)));
    return tell(r);
}

sw_status sw_end_requests(sw_requests *r) {
    int rank = sw_group_rank(r->everyone);
    return rank == r->reporter         ? dismiss_idle_ranks(r)
           : sw_is_idle(r->plan, rank) ? await_dismissal(r)
                                       : SW_OK;
}
