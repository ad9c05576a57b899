#include "cli/child.h"

#include "base/numbers.h"
#include "cli/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const int halting_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
static volatile sig_atomic_t child, was_halted;

// What the terminal sends has reached the child too, and mpirun takes a second Ctrl-C to mean "kill".
static void pass_on(int number, siginfo_t *about, void *context) {
    (void)context;
    int error = errno;
    was_halted = true;
    if (child > 0 && about->si_code != SI_KERNEL)
        (void)kill(child, number);
    errno = error;
}

static sw_status redirect(const char *log) {
    int output = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (output < 0 || input < 0 || dup2(input, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return sw_error(SW_FAILED, "%s: cannot write the file: %s", log, strerror(errno));
    return SW_OK;
}

// Tells of a failure through a pipe, which closes by itself once the program starts.
static _Noreturn void start(sw_arena *arena, sw_names words, const char *log, int report) {
    (void)prctl(PR_SET_PDEATHSIG, SIGTERM);
    sw_status status = log ? redirect(log) : SW_OK;
    status = status ? status : sw_become(arena, words);
    _exit(write(report, sw_status_message(status), strlen(sw_status_message(status))) < 0 ? 126 : 127);
}

static sw_status await(int report, sw_child_outcome *outcome) {
    char failure[1024];
    int state = 0;
    ssize_t length = TEMP_FAILURE_RETRY(read(report, failure, sizeof failure));
    if (TEMP_FAILURE_RETRY(waitpid(child, &state, 0)) < 0)
        return sw_error(SW_FAILED, "cannot wait for the launcher: %s", strerror(errno));
    *outcome = (sw_child_outcome){WIFEXITED(state) ? WEXITSTATUS(state) : 128 + WTERMSIG(state), was_halted};
    return length > 0 ? sw_error(SW_FAILED, "%.*s", (int)length, failure) : SW_OK;
}

sw_status sw_run_child(sw_arena *arena, sw_names words, const char *log, sw_child_outcome *outcome) {
    int report[2];
    if (fflush(NULL), pipe2(report, O_CLOEXEC))
        return sw_error(SW_FAILED, "cannot start %s: %s", words.items[0], strerror(errno));
    struct sigaction earlier[SW_COUNT(halting_signals)],
        action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO};
    was_halted = false;
    for (int i = 0; i < SW_COUNT(halting_signals); i++)
        (void)sigaction(halting_signals[i], &action, &earlier[i]);
    child = fork();
    if (child == 0)
        start(arena, words, log, report[1]);
    sw_status status =
        child < 0 ? sw_error(SW_FAILED, "cannot start %s: %s", words.items[0], strerror(errno)) : SW_OK;
    (void)close(report[1]);
    status = status ? status : await(report[0], outcome);
    (void)close(report[0]);
    child = 0;
    for (int i = 0; i < SW_COUNT(halting_signals); i++)
        (void)sigaction(halting_signals[i], &earlier[i], NULL);
    return status;
}
