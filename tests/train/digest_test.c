// ranks: 3
// Each rank has its own folder, as if on its own node.
#include "base/numbers.h"
#include "tests/support/scratch.h"
#include "train/digest.h"

#include <fcntl.h>
#include <unistd.h>

static sw_group *world;
static bool is_odd_one; // rank 2

static const char *const names[] = {"model.onnx", "model.data", "x0.npy", "x1.npy", "test.bin", "test_y.npy"};

static const sw_task *task_with_files(sw_arena *arena) {
    sw_job *job = SW_NEW(arena, sw_job, 1);
    sw_task *task = SW_NEW(arena, sw_task, 1);
    *task = (sw_task){.job = job, .model = SW_NEW(arena, sw_model, 1)};
    job->model.file = names[0];
    SW_PUSH(arena, &task->model->data_files, names[1]);
    SW_PUSH(arena, &job->data.inputs, (sw_job_source){.files = {(const char **)&names[2], 2, 2}});
    SW_PUSH(arena, &job->data.eval.tokens.files, names[4]);
    SW_PUSH(arena, &job->data.eval.target.files, names[5]);
    for (int i = 0; i < SW_COUNT(names); i++)
        save_text(names[i], "same");
    return task;
}

static void a_difference_names_the_rank_and_the_file(void **state) {
    const sw_task *task = task_with_files(*state);
    for (int i = 0; i < SW_COUNT(names); i++) {
        assert_ok(sw_check_same_inputs(*state, world, task));
        save_text(names[i], is_odd_one ? "sane" : "same");
        assert_fails(sw_check_same_inputs(*state, world, task), SW_INVALID, "rank 2", names[i], "content");
        save_text(names[i], "same");
    }
    save_text(names[2], is_odd_one ? "longer" : "same");
    assert_fails(sw_check_same_inputs(*state, world, task), SW_INVALID, "6 bytes, not 4");
    assert_true(!is_odd_one || !unlink(names[2]));
    assert_fails(sw_check_same_inputs(*state, world, task), SW_INVALID, "rank 2", "cannot read");
}

// A sparse file of zeros, which on the odd rank has ones in that range.
static void save_large(const char *path, off_t size, off_t start, size_t count, const char *ones) {
    int file = open(path, O_WRONLY | O_TRUNC);
    assert_true(file >= 0 && !ftruncate(file, size));
    assert_true(!is_odd_one || pwrite(file, ones, count, start) == (ssize_t)count);
    assert_int_equal(close(file), 0);
}

static void a_large_file_is_sampled_throughout(void **state) {
    const sw_task *task = task_with_files(*state);
    const off_t size = 2L * SW_WHOLLY_HASHED_BYTES;
    const size_t stretch = 1 << 20;
    char *ones = SW_NEW(*state, char, stretch);
    for (size_t i = 0; i < stretch; i++)
        ones[i] = 1;
    const off_t changes[][2] = {{1000, 1}, {size - 1, 1}, {size / 3, (off_t)stretch}};
    for (int i = 0; i < SW_COUNT(changes); i++) {
        save_large(names[1], size, changes[i][0], (size_t)changes[i][1], ones);
        assert_fails(sw_check_same_inputs(*state, world, task), SW_INVALID, names[1]);
    }
    save_large(names[1], size, 0, 0, ones);
    assert_ok(sw_check_same_inputs(*state, world, task));
}

int main(void) {
    assert_ok(sw_comm_start(&world));
    is_odd_one = sw_group_rank(world) == 2;
    const struct CMUnitTest tests[] = {
        scratch_test(a_difference_names_the_rank_and_the_file),
        scratch_test(a_large_file_is_sampled_throughout),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (!failures) // else other ranks may be waiting for this one, and the launcher ends them
        sw_comm_stop(world);
    return failures;
}
