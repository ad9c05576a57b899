#include "comm/watch.h"

#include "comm/heartbeat.h"
#include "comm/internal.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { TICKS_IN_LIMIT = 10, SLOWEST_STEP = 20 }; // a step may take that many times its usual length

struct sw_watch {
    const sw_group *world;
    double limit, tick; // seconds
    const char *remedy;
    sw_heartbeat heartbeat;
    clockid_t main_clock;
    pthread_t thread;
    sem_t ended;
    // From the main thread.
    atomic_ulong steps;
    _Atomic double patience; // seconds; 0 outside a step
    atomic_bool speaks;
};

// What the thread saw at its latest tick, and for how many seconds each thing has been so.
typedef struct {
    struct timespec processor_time;
    unsigned long mpi_crossings, steps;
    double silent, blocked, in_step, outside_mpi;
} sighting;

static _Noreturn void raise_alarm(const sw_watch *w, int rank, const char *host, const char *what,
                                  double seconds) {
    // The main thread may hold stdio's locks.
    (void)dprintf(STDERR_FILENO, "swingle: rank %d on %s %s for %.3g s, so the job ends; %s\n", rank, host,
                  what, seconds, w->remedy);
    _exit(SW_FAILED);
}

static void look(sw_watch *w, sighting *seen) {
    sighting now = {.mpi_crossings = sw_mpi_crossings, .steps = w->steps};
    clock_gettime(w->main_clock, &now.processor_time);
    bool used_mpi = now.mpi_crossings % 2 || now.mpi_crossings != seen->mpi_crossings;
    bool worked = now.processor_time.tv_sec != seen->processor_time.tv_sec ||
                  now.processor_time.tv_nsec != seen->processor_time.tv_nsec;
    now.silent = sw_heartbeat_is_missed(&w->heartbeat) ? seen->silent + w->tick : 0;
    now.blocked = used_mpi || worked ? 0 : seen->blocked + w->tick;
    now.in_step = now.steps == seen->steps ? seen->in_step + w->tick : 0;
    now.outside_mpi = used_mpi ? 0 : seen->outside_mpi + w->tick;
    *seen = now;
}

static void judge(const sw_watch *w, const sighting *seen) {
    const sw_group *world = w->world;
    double patience = w->patience;
    bool is_in_step = patience > 0 && seen->steps == w->steps;
    if (seen->silent >= w->limit)
        raise_alarm(w, w->heartbeat.watched, w->heartbeat.watched_host, "hangs: it has given no sign of life",
                    seen->silent);
    if (seen->blocked >= w->limit)
        raise_alarm(w, world->rank, world->host, "hangs: it has been blocked in a system call",
                    seen->blocked);
    if (is_in_step && fmin(seen->in_step, seen->outside_mpi) >= patience)
        raise_alarm(w, world->rank, world->host, "hangs: it has been computing one step", seen->in_step);
    if (is_in_step && w->speaks && seen->in_step >= 3 * patience)
        raise_alarm(w, world->rank, world->host, "has waited for the other ranks' messages", seen->in_step);
}

// False once the watch has ended.
static bool await_tick(sw_watch *w) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    long nanoseconds = time.tv_nsec + lround(1e9 * w->tick);
    time = (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (sem_clockwait(&w->ended, CLOCK_MONOTONIC, &time))
        if (errno != EINTR)
            return true;
    return false;
}

static void *keep_watch(void *subject) {
    sw_watch *w = subject;
    for (sighting seen = {0}; await_tick(w);) {
        sw_heartbeat_send(&w->heartbeat);
        look(w, &seen);
        judge(w, &seen);
    }
    return NULL;
}

static void stop_thread(sw_watch *w) {
    (void)sem_post(&w->ended);
    (void)pthread_join(w->thread, NULL);
}

sw_status sw_watch_begin(sw_arena *arena, const sw_group *world, double limit_seconds, const char *remedy,
                         sw_watch **watch, const char **obstacle) {
    *watch = NULL;
    *obstacle = NULL;
    SW_TRY(sw_all_max_f64(world, &limit_seconds, 1)); // no one has checked yet that the ranks have one job
    if (limit_seconds == 0)
        return SW_OK;
    sw_watch *w = SW_NEW(arena, sw_watch, 1);
    *w = (sw_watch){world, limit_seconds, fmin(1, limit_seconds / TICKS_IN_LIMIT), .remedy = remedy};
    SW_TRY(sw_heartbeat_connect(arena, world, &w->heartbeat, obstacle));
    (void)sem_init(&w->ended, 0, 0);
    int error = pthread_getcpuclockid(pthread_self(), &w->main_clock);
    error = error ? error : pthread_create(&w->thread, NULL, keep_watch, w);
    sw_status status =
        sw_agree(world, error ? sw_error(SW_FAILED, "cannot start a thread: %s", strerror(error)) : SW_OK);
    if (status && !error)
        stop_thread(w);
    *watch = status ? NULL : w;
    return status;
}

void sw_watch_step(sw_watch *watch, double usual_seconds, bool speaks) {
    if (!watch)
        return;
    watch->steps++;
    watch->speaks = speaks;
    watch->patience = usual_seconds > 0 ? fmax(watch->limit, SLOWEST_STEP * usual_seconds) : 0;
}

void sw_watch_end(sw_watch *watch) {
    if (!watch)
        return;
    sw_status_free(sw_sleeping_barrier(watch->world)); // or a rank that is done would seem silent
    stop_thread(watch);
}
