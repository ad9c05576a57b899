// One OpenMP region a launch. Every region asks for the whole team, since the runtime ends the threads
// that a smaller one leaves out, and none relies on getting it.
#include "devices/cpu/team.h"

#include "base/numbers.h"
#include "devices/cpu/pages.h"

#include <errno.h>
#include <omp.h>
#include <pmmintrin.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum { LINE_PAIR_BYTES = 128 }; // prefetchers fetch cache lines in pairs

typedef struct {
    cpu_set_t sets[SW_MAX_CORES * SW_MAX_CORE_CPUS / CPU_SETSIZE];
} cpu_mask;

// How many parts of one thread's range have been taken, in each phase.
typedef struct {
    _Alignas(LINE_PAIR_BYTES) _Atomic int64_t taken[SW_MAX_PHASES];
} cursor;

struct sw_team {
    sw_arena *arena;
    sw_core_share share;
    int size;
    int64_t seats; // its threads' seats start here
    cpu_mask first_binding;
    sw_pages cursors, shared, local;
    size_t local_stride;
};

// A seat is one thread number of one team. A system thread binds itself only when its seat changes: on
// its first launch, or when the runtime or another team has moved it.
static _Atomic int64_t next_seat = 1;
static _Thread_local int64_t current_seat;

static bool take_seat(const sw_team *team, int thread) {
    const sw_core_share *share = &team->share;
    if (share->cpu_count == 0 || current_seat == team->seats + thread)
        return true;
    current_seat = team->seats + thread;
    cpu_mask mask = {0};
    for (int i = 0; i < share->cpu_count; i++)
        if (!share->pinned || i == thread % share->cpu_count)
            CPU_SET_S((size_t)share->cpus[i], sizeof mask, mask.sets);
    return sched_setaffinity(0, sizeof mask, mask.sets) == 0;
}

static void leave_seat(const sw_team *team) {
    current_seat = 0;
    sched_setaffinity(0, sizeof team->first_binding, team->first_binding.sets);
}

static sw_status start_team(sw_team *team) {
    SW_TRY(sw_pages_map((size_t)team->size * sizeof(cursor), &team->cursors));
    if (sched_getaffinity(0, sizeof team->first_binding, team->first_binding.sets) != 0)
        return sw_error(SW_FAILED, "cannot read this thread's binding: %s", strerror(errno));
        // New threads inherit their maker's binding, so they start before it narrows.
#pragma omp parallel num_threads(team->size)
    if (omp_get_thread_num() > 0)
        take_seat(team, omp_get_thread_num());
    if (!take_seat(team, 0))
        return sw_error(SW_FAILED, "cannot bind to CPUs %s: %s",
                        sw_share_cpus_text(team->arena, &team->share), strerror(errno));
    return SW_OK;
}

sw_status sw_team_create(const sw_core_share *share, sw_team **result) {
    sw_arena *arena = sw_arena_create();
    sw_team *team = SW_NEW(arena, sw_team, 1);
    team->arena = arena;
    team->share = *share;
    team->size = share->workers ? (int)sw_min(share->workers, share->threads) : share->threads;
    team->seats = atomic_fetch_add(&next_seat, team->size);
    sw_status status = start_team(team);
    if (status)
        sw_team_destroy(team);
    else
        *result = team;
    return status;
}

void sw_team_destroy(sw_team *team) {
    if (!team)
        return;
    if (team->share.cpu_count) {
#pragma omp parallel num_threads(team->size)
        leave_seat(team);
    }
    sw_pages_unmap(&team->cursors);
    sw_pages_unmap(&team->shared);
    sw_pages_unmap(&team->local);
    sw_arena_destroy(team->arena);
}

sw_status sw_team_reserve(sw_team *team, const sw_cpu_routine *routine) {
    SW_TRY(sw_pages_grow(&team->shared, routine->shared_bytes));
    size_t stride = (size_t)sw_round_up((int64_t)routine->local_bytes, LINE_PAIR_BYTES);
    if (stride > team->local_stride) {
        SW_TRY(sw_pages_grow(&team->local, stride * (size_t)team->size));
        team->local_stride = stride;
    }
    return SW_OK;
}

size_t sw_team_scratch_bytes(const sw_team *team) {
    return team->shared.bytes + team->local.bytes;
}

// A thread starts with its own range of parts, which tends to cover the data that it touched in the
// kernel before, and then takes what is left of the others'.
static bool run_phase(const sw_team *team, const sw_cpu_routine *routine, int phase,
                      const sw_cpu_frame *frame, int threads) {
    cursor *cursors = (cursor *)team->cursors.start;
    bool ok = true;
    for (int turn = 0; turn < threads; turn++) {
        int owner = (frame->thread + turn) % threads;
        int64_t first = sw_part_start(routine->parts[phase], threads, owner);
        int64_t count = sw_part_start(routine->parts[phase], threads, owner + 1) - first;
        _Atomic int64_t *taken = &cursors[owner].taken[phase];
        while (atomic_load_explicit(taken, memory_order_relaxed) < count) {
            int64_t next = atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
            if (next < count)
                ok &= routine->run(routine, phase, first + next, frame);
        }
    }
    return ok;
}

static bool run_thread(const sw_team *team, const sw_cpu_routine *routine, void *const *buffers, int thread,
                       int threads) {
    take_seat(team, thread); // a thread that cannot move still computes the right answer
    sw_cpu_frame frame = {.buffers = buffers, .shared = team->shared.start, .thread = thread};
    if (team->local.start)
        frame.local = team->local.start + (size_t)thread * team->local_stride;
    unsigned control = _mm_getcsr();
    // Whatever traps and rounding a program that embeds the library has given the thread.
    _mm_setcsr(_MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    bool ok = true;
    for (int phase = 0; phase < routine->phase_count; phase++) {
        if (phase > 0 && threads > 1) {
#pragma omp barrier
        }
        ok &= run_phase(team, routine, phase, &frame, threads);
    }
    _mm_setcsr(control);
    return ok;
}

static bool has_parallel_phase(const sw_cpu_routine *routine) {
    for (int phase = 0; phase < routine->phase_count; phase++)
        if (routine->parts[phase] > 1)
            return true;
    return false;
}

bool sw_team_run(sw_team *team, const sw_cpu_routine *routine, void *const *buffers) {
    int threads = has_parallel_phase(routine) ? team->size : 1;
    cursor *cursors = (cursor *)team->cursors.start;
    for (int thread = 0; thread < threads; thread++)
        for (int phase = 0; phase < routine->phase_count; phase++)
            atomic_store_explicit(&cursors[thread].taken[phase], 0, memory_order_relaxed);
    if (threads == 1)
        return run_thread(team, routine, buffers, 0, 1);
    atomic_bool ok = true;
#pragma omp parallel num_threads(threads)
    if (!run_thread(team, routine, buffers, omp_get_thread_num(), omp_get_num_threads()))
        ok = false;
    return ok;
}
