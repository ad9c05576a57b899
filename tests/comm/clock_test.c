// ranks: 1 3
#include "base/clock.h"
#include "comm/clock.h"
#include "tests/support/check.h"

#include <math.h>

static sw_group *world;

// As if each rank's node had started an hour after the last one's.
static double skewed_now(void) {
    return sw_now() - 3600 * sw_group_rank(world);
}

static void one_clock_has_no_offset(void **state) {
    (void)state;
    double offset = 1;
    assert_ok(sw_clock_offset(world, sw_now, &offset));
    assert_true(offset == 0);
}

// Its error is at most half of one round, however slow the machine is.
static void an_offset_is_found(void **state) {
    (void)state;
    double offset = 1, start = sw_now();
    assert_ok(sw_clock_offset(world, skewed_now, &offset));
    double seconds = sw_now() - start;
    assert_ok(sw_all_max_f64(world, &seconds, 1));
    assert_true(fabs(offset - 3600 * sw_group_rank(world)) <= seconds / 4);
}

int main(void) {
    assert_ok(sw_comm_start(&world));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_clock_has_no_offset),
        cmocka_unit_test(an_offset_is_found),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (!failures) // else other ranks may be waiting for this one, and the launcher ends them
        sw_comm_stop(world);
    return failures;
}
