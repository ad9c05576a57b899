#include "cli/signals.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <signal.h>
#include <stdbool.h>

static atomic_bool stop;
static _Atomic double first_interrupt;

// One Ctrl-C may arrive twice: from the terminal, and from a wrapper that passes it on.
static void on_signal(int number) {
    stop = true;
    if (number != SIGINT)
        return;
    if (first_interrupt == 0)
        first_interrupt = sw_now();
    if (sw_now() - first_interrupt >= 1) {
        (void)signal(SIGINT, SIG_DFL);
        (void)raise(SIGINT);
    }
}

void sw_catch_stop_signals(void) {
    static const int numbers[] = {SIGUSR1, SIGTERM, SIGINT};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (int i = 0; i < SW_COUNT(numbers); i++)
        (void)sigaction(numbers[i], &action, NULL);
}

const atomic_bool *sw_stop_flag(void) {
    return &stop;
}
