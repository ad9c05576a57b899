#include "cli/child.h"

#include "base/clock.h"
#include "cli/launcher.h"
#include "cli/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// A launcher that is still starting its ranks drops a signal, so it is sent again, ever less often.
static const double first_pause_seconds = 2;

typedef struct {
    pid_t child;
    int request;             // the signal that asks it to stop
    double halted, asked_at; // by sw_now, or 0
} supervision;

// What nohup has set stays.
static sigset_t awaited_signals(void) {
    struct sigaction hangup;
    sigset_t signals;
    sigemptyset(&signals);
    for (const int *number = (const int[]){SIGINT, SIGTERM, SIGUSR1, SIGTSTP, SIGCHLD, 0}; *number; number++)
        sigaddset(&signals, *number);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

static sw_status redirect(const char *log) {
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input < 0 || dup2(input, STDIN_FILENO) < 0)
        return sw_error(SW_FAILED, "/dev/null: cannot read the file: %s", strerror(errno));
    int output = log ? open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
    if (log && (output < 0 || dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0))
        return sw_error(SW_FAILED, "%s: cannot write the file: %s", log, strerror(errno));
    return SW_OK;
}

// In a process group of its own it gets no Ctrl-C from the terminal, on which mpirun would kill the ranks. It
// tells of a failure through a pipe, which closes by itself once the program starts.
static _Noreturn void start(sw_arena *arena, sw_names words, const char *log, const sigset_t *mask,
                            int report) {
    (void)prctl(PR_SET_PDEATHSIG, SIGTERM);
    (void)setpgid(0, 0);
    (void)signal(SIGTTOU, SIG_IGN);
    (void)sigprocmask(SIG_SETMASK, mask, NULL);
    sw_status status = redirect(log);
    status = status ? status : sw_become(arena, words);
    _exit(write(report, sw_status_message(status), strlen(sw_status_message(status))) < 0 ? 126 : 127);
}

static void heed(supervision *s, int number) {
    if (number == SIGTSTP) {
        (void)kill(s->child, SIGTSTP);
        (void)raise(SIGSTOP);
        (void)kill(s->child, SIGCONT);
    } else if (number == SIGINT && sw_is_second_interrupt()) {
        s->request = SIGTERM;
        (void)kill(s->child, SIGTERM);
    }
    if (number > 0 && number != SIGTSTP && number != SIGCHLD && s->halted == 0)
        s->halted = sw_now();
}

// To mpirun a second SIGTERM means "kill".
static void ask_to_stop(supervision *s) {
    double pause = first_pause_seconds + s->asked_at - s->halted;
    if (s->halted == 0 || (s->asked_at != 0 && (s->request != SIGUSR1 || sw_now() < s->asked_at + pause)))
        return;
    s->asked_at = sw_now();
    (void)kill(s->child, s->request);
}

static sw_status await(supervision *s, const sigset_t *signals, int report, sw_child_outcome *outcome) {
    char failure[1024];
    int state = 0;
    ssize_t length = TEMP_FAILURE_RETRY(read(report, failure, sizeof failure));
    for (pid_t ended; (ended = waitpid(s->child, &state, WNOHANG)) != s->child;) {
        if (ended < 0)
            return sw_error(SW_FAILED, "cannot wait for the launcher: %s", strerror(errno));
        if (*sw_stop_flag()) // before this call, or on another thread
            heed(s, SIGUSR1);
        ask_to_stop(s);
        heed(s, sigtimedwait(signals, NULL, &(struct timespec){1, 0}));
    }
    *outcome =
        (sw_child_outcome){WIFEXITED(state) ? WEXITSTATUS(state) : 128 + WTERMSIG(state), s->halted != 0};
    return length > 0 ? sw_error(SW_FAILED, "%.*s", (int)length, failure) : SW_OK;
}

sw_status sw_run_child(sw_arena *arena, sw_names words, const char *log, sw_child_outcome *outcome) {
    int report[2];
    if (fflush(NULL), pipe2(report, O_CLOEXEC))
        return sw_error(SW_FAILED, "cannot start %s: %s", words.items[0], strerror(errno));
    sigset_t signals = awaited_signals(), earlier;
    (void)signal(SIGCHLD, SIG_DFL); // or its status could be lost
    (void)sigprocmask(SIG_BLOCK, &signals, &earlier);
    supervision s = {fork(), .request = log ? SIGTERM : SIGUSR1};
    if (s.child == 0)
        start(arena, words, log, &earlier, report[1]);
    sw_status status =
        s.child < 0 ? sw_error(SW_FAILED, "cannot start %s: %s", words.items[0], strerror(errno)) : SW_OK;
    (void)close(report[1]);
    status = status ? status : await(&s, &signals, report[0], outcome);
    (void)close(report[0]);
    (void)sigprocmask(SIG_SETMASK, &earlier, NULL);
    return status;
}
