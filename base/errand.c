#include "base/errand.h"

static void *run(void *subject) {
    sw_errand *errand = subject;
    errand->outcome = errand->work(errand->context);
    errand->is_busy = false;
    return NULL;
}

void sw_errand_start(sw_errand *errand, sw_status (*work)(void *context), void *context) {
    errand->work = work;
    errand->context = context;
    errand->is_busy = true;
    errand->has_thread = !pthread_create(&errand->thread, NULL, run, errand);
    if (!errand->has_thread)
        run(errand);
}

sw_status sw_errand_finish(sw_errand *errand) {
    if (errand->has_thread)
        (void)pthread_join(errand->thread, NULL);
    sw_status outcome = errand->outcome;
    errand->has_thread = false;
    errand->outcome = SW_OK;
    return outcome;
}
