// ranks: 2
// gpu: stand-in
// A placement whose memory cannot be had does not end the search.
#include "comm/join.h"
#include "tests/support/sessions.h"
#include "train/tryout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void fill_device(sw_arena *arena, sw_worker *worker) {
    for (size_t bytes = 1 << 24; bytes;) {
        sw_status full = sw_allocate(arena, worker, NULL, bytes, &(sw_place){0});
        bytes /= full ? 2 : 1;
        sw_status_free(full);
    }
    worker->device->ran_out = false;
}

static void a_placement_that_one_rank_cannot_allocate_is_passed_over(void **state) {
    sw_arena *arena = sw_arena_create(), *filling = sw_arena_create();
    const char *overrides[] = {test_rank ? "devices.use=[cuda]" : "devices.use=[cpu]"};
    sw_group *world = NULL;
    sw_job job;
    sw_setup setup;
    sw_tryout *s = NULL;
    assert_ok(sw_group_join(MPI_COMM_WORLD, &world));
    assert_ok(sw_job_load(arena, open_case(*state, "surrogate").job, overrides, 1, &job));
    assert_ok(sw_read_job(arena, world, &job, &setup));
    assert_ok(sw_begin_tryout(arena, world, SW_TO_RUN, &setup, &s));
    sw_rank_choice ranks[] = {{.share = 1, .micro_batches = 1}, {.share = 1, .micro_batches = 1}};
    sw_placement placement = {.rank_count = 2, .ranks = ranks, .stage_count = 1};

    double seconds = 0;
    if (test_rank)
        fill_device(filling, s->worker);
    assert_ok(sw_time_placement(s, &placement, 1e-3, &seconds));
    assert_true(isinf(seconds) && !sw_holds_placement(s, &placement) && !s->worker->device->ran_out);
    assert_non_null(strstr(setup.notices.items[setup.notices.count - 1], "cannot allocate"));

    sw_arena_destroy(filling);
    assert_ok(sw_time_placement(s, &placement, 1e-3, &seconds));
    assert_true(isfinite(seconds) && setup.timed && sw_holds_placement(s, &placement));
    sw_arena_destroy(arena);
    sw_group_destroy(world);
}

int main(void) {
    const struct CMUnitTest tests[] = {arena_test(a_placement_that_one_rank_cannot_allocate_is_passed_over)};
    return setenv("STAND_IN_MEMORY", "16777216", 1) || run_session_tests(tests, SW_COUNT(tests));
}
