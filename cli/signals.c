#include "cli/signals.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static atomic_bool stop;
static _Atomic double first_interrupt;

// One Ctrl-C may arrive twice: from the terminal, and from a wrapper that passes it on.
bool sw_is_second_interrupt(void) {
    static const char notice[] = "\nswingle: note: stopping; Ctrl-C again ends the job at once\n";
    if (first_interrupt != 0)
        return sw_now() - first_interrupt >= 1;
    first_interrupt = sw_now();
    if (isatty(STDERR_FILENO))
        (void)!write(STDERR_FILENO, notice, sizeof notice - 1);
    return false;
}

static void on_signal(int number) {
    int error = errno;
    stop = true;
    if (number == SIGINT && sw_is_second_interrupt()) {
        (void)signal(SIGINT, SIG_DFL);
        (void)raise(SIGINT);
    }
    errno = error;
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
