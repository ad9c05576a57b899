// tests/e2e/views_test.py decodes the events.
#include "formats/file.h"
#include "formats/tensorboard.h"
#include "tests/support/scratch.h"

static sw_bytes after_steps(sw_arena *arena, int64_t resumed, int64_t last) {
    sw_event_file *file = NULL;
    assert_ok(sw_event_file_open(arena, "events", resumed, &file));
    for (int64_t step = resumed + 1; step <= last; step++)
        assert_ok(sw_event_file_add(file, step, &(sw_scalar){"loss", 0.5}, 1));
    sw_bytes bytes;
    assert_ok(sw_map_file(arena, "events", &bytes));
    return (sw_bytes){sw_arena_copy(arena, bytes.data, bytes.size), bytes.size};
}

static void resuming_keeps_the_earlier_steps_alone(void **state) {
    sw_bytes three = after_steps(*state, 0, 3), five = after_steps(*state, 3, 5),
             again = after_steps(*state, 3, 3);
    assert_true(five.size > three.size && again.size == three.size);
    assert_memory_equal(five.data, three.data, three.size);
    assert_memory_equal(again.data, three.data, three.size);
}

static void a_record_that_is_cut_off_or_damaged_goes(void **state) {
    sw_bytes two = after_steps(*state, 0, 2), three = after_steps(*state, 2, 3);
    for (size_t at = two.size; at < three.size; at++) {
        save_bytes("events", three.data, at);
        assert_int_equal(after_steps(*state, 3, 3).size, two.size);
        unsigned char *flipped = sw_arena_copy(*state, three.data, three.size);
        flipped[at] ^= 1;
        save_bytes("events", flipped, three.size);
        assert_int_equal(after_steps(*state, 3, 3).size, two.size);
    }
}

static void a_folder_that_is_gone_is_named(void **state) {
    sw_event_file *file = NULL;
    assert_fails(sw_event_file_open(*state, "gone/events", 0, &file), SW_FAILED, "gone/events: cannot write");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(resuming_keeps_the_earlier_steps_alone),
        scratch_test(a_record_that_is_cut_off_or_damaged_goes),
        scratch_test(a_folder_that_is_gone_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
