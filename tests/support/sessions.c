#include "tests/support/sessions.h"

#include "base/numbers.h"
#include "base/random.h"
#include "formats/array.h"
#include "formats/onnx/onnx.h"
#include "formats/safetensors.h"
#include "formats/tree.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH = 7, STEPS = 6, MOST_OVERRIDES = 8 }; // the first two as in the cases' jobs

int test_rank, test_ranks;

int run_session_tests(const struct CMUnitTest *tests, size_t count) {
    char folder[] = "/tmp/swingle-test-XXXXXX";
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test_ranks);
    if (test_rank == 0 && !mkdtemp(folder))
        return 1;
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (chdir(folder) ||
        setenv("CMOCKA_TEST_ABORT", "1", 1)) // or the others would wait for a rank that failed
        return 1;
    int failures = _cmocka_run_group_tests("sessions", tests, count, NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 0)
        sw_status_free(sw_remove_tree(folder));
    MPI_Finalize();
    return failures;
}

void check_result(sw_result found, sw_result expected, const char *const *texts, const char *file, int line) {
    char first[1024];
    (void)snprintf(first, sizeof first, "%s", sw_last_error());
    if (expected)
        MPI_Bcast(first, sizeof first, MPI_CHAR, 0, MPI_COMM_WORLD);
    bool holds = found == expected && !strncmp(first, sw_last_error(), sizeof first - 1);
    for (; *texts; texts++)
        holds = holds && strstr(first, *texts);
    if (holds)
        return;
    print_error("rank %d has result %d: %s\n", test_rank, found, sw_last_error());
    _fail(file, line);
}

parity_case open_case(sw_arena *arena, const char *name) {
    parity_case c = {arena, .folder = sw_arena_format(arena, SW_SOURCE_DIR "/tests/cases/%s", name)};
    c.job = sw_path_join(arena, c.folder, "job.yaml");
    assert_ok(sw_array_read(arena, sw_path_join(arena, c.folder, "x.npy"), NULL, &c.x));
    assert_ok(sw_array_read(arena, sw_path_join(arena, c.folder, "target.npy"), NULL, &c.target));
    return c;
}

static void destroy_session(void *session) {
    sw_session_destroy(session);
}

sw_session *open_session(const parity_case *c, MPI_Comm comm, const char *overrides) {
    const char *words[MOST_OVERRIDES];
    int count = 0;
    for (char *rest = sw_arena_string(c->arena, overrides); rest && *rest;)
        words[count++] = strsep(&rest, " ");
    sw_session *session = NULL;
    assert_succeeds(sw_session_create(comm, c->job, words, count, &session));
    sw_arena_defer(c->arena, destroy_session, session);
    return session;
}

sw_samples rows_of(const sw_tensor *tensor, int64_t first, int64_t count) {
    static const sw_element_type types[] = {
        [SW_F32] = SW_FLOAT32, [SW_F64] = SW_FLOAT64, [SW_I64] = SW_INT64};
    const sw_shape *shape = &tensor->type.shape;
    size_t row_bytes = sw_type_bytes(&tensor->type) / (size_t)shape->dims[0];
    sw_samples rows = {count ? (char *)tensor->data + (size_t)first * row_bytes : NULL,
                       types[tensor->type.dtype], .axes = shape->rank};
    memcpy(rows.shape, shape->dims, sizeof rows.shape);
    rows.shape[0] = count;
    return rows;
}

static int64_t own_start(int64_t count, int turn, int rank) {
    int64_t start = 0;
    for (int earlier = 0; earlier < rank; earlier++)
        start += (int64_t)(sw_random_bits((uint64_t)turn, (uint64_t)earlier) % 3) * (count - start) / 2;
    return rank == test_ranks ? count : start;
}

sw_samples own_rows(const sw_tensor *tensor, int64_t first, int64_t count, int turn) {
    int64_t start = own_start(count, turn, test_rank);
    return rows_of(tensor, first + start, own_start(count, turn, test_rank + 1) - start);
}

static double train_together(const parity_case *c, sw_session *session, int64_t first, int64_t count,
                             int turn) {
    sw_samples x = own_rows(&c->x, first, count, turn), target = own_rows(&c->target, first, count, turn);
    double loss = NAN;
    assert_succeeds(sw_session_train(session, &x, 1, &target, &loss));
    return loss;
}

double take_case_step(const parity_case *c, sw_session *session, int step) {
    int64_t samples = c->x.type.shape.dims[0], first = step % sw_ceil_div(samples, BATCH) * BATCH;
    return train_together(c, session, first, sw_min(BATCH, samples - first), step);
}

static void expect_near(double found, double expected) {
    if (!(fabs(found - expected) <= 1e-4 * fabs(expected) + 1e-5))
        fail_msg("found %.8g, expected %.8g", found, expected);
}

// By the measure of tests/e2e/check.py.
static void expect_weights(const parity_case *c, const sw_tree *moved, const char *path) {
    sw_named_tensors found = {0}, expected = {0};
    assert_ok(sw_safetensors_read(c->arena, path, &found));
    assert_ok(
        sw_safetensors_read(c->arena, sw_path_join(c->arena, c->folder, "expected.safetensors"), &expected));
    for (const sw_named_tensor *want = expected.items; want < expected.items + expected.count; want++) {
        const sw_tensor *got = sw_find_tensor(&found, want->name);
        assert_true(got && sw_type_equal(&got->type, &want->tensor.type));
        double distance = 0, size = 0;
        for (int64_t i = 0; i < sw_shape_size(&got->type.shape); i++) {
            distance = hypot(distance, sw_tensor_real(got, i) - sw_tensor_real(&want->tensor, i));
            size = hypot(size, sw_tensor_real(&want->tensor, i));
        }
        assert_true(distance <= 1e-2 * sw_tree_get(moved, want->name)->real + 2e-6 * (1 + size));
    }
}

void expect_pytorch_result(sw_arena *arena, const char *name, const char *overrides) {
    parity_case c = open_case(arena, name);
    sw_tree *expected = NULL;
    assert_ok(sw_json_read(arena, sw_path_join(arena, c.folder, "expected.json"), &expected));
    sw_session *session = open_session(&c, MPI_COMM_WORLD, overrides);
    for (int step = 0; step < STEPS; step++)
        expect_near(take_case_step(&c, session, step),
                    sw_tree_get(expected, "loss")->children.items[step]->real);
    assert_int_equal(sw_session_steps(session), STEPS);
    assert_succeeds(sw_session_save_weights(session, "weights.safetensors"));
    expect_weights(&c, sw_tree_get(expected, "moved"), "weights.safetensors");
}

// Each rank asks both sessions about rows of its own. `width` is that of the model's output.
static void expect_same_predictions(const parity_case *c, sw_session *a, sw_session *b, int64_t width,
                                    int turn) {
    sw_samples x = own_rows(&c->x, 3, 5, turn);
    int64_t count = x.shape[0] * width;
    double *found = SW_NEW(c->arena, double, count);
    float *expected = SW_NEW(c->arena, float, count);
    assert_succeeds(sw_session_predict(
        a, &x, 1, &(sw_predictions){found, SW_FLOAT64, 2, .shape = {x.shape[0], width}}, 1));
    assert_succeeds(sw_session_predict(
        b, &x, 1, &(sw_predictions){expected, SW_FLOAT32, 2, .shape = {x.shape[0], width}}, 1));
    for (int64_t i = 0; i < count; i++) {
        assert_true(expected[i] != 0);
        expect_near(found[i], expected[i]);
    }
}

static int64_t output_width(sw_arena *arena, const char *name) {
    const char *path = sw_arena_format(arena, SW_SOURCE_DIR "/tests/cases/%s/model.onnx", name);
    sw_model *model = NULL;
    assert_ok(sw_onnx_open(arena, path, &model));
    sw_shape shape = model->outputs.items[0].type.shape;
    shape.dims[0] = 1;
    return sw_shape_size(&shape);
}

static void expect_same_evaluation(const parity_case *c, sw_session *shared, sw_session *lone,
                                   int64_t count) {
    sw_samples x = own_rows(&c->x, 0, count, 1), target = own_rows(&c->target, 0, count, 1),
               all_x = rows_of(&c->x, 0, count), all_targets = rows_of(&c->target, 0, count);
    double found[2], expected[2];
    assert_succeeds(sw_session_evaluate(shared, &x, 1, &target, &found[0], &found[1]));
    assert_succeeds(sw_session_evaluate(lone, &all_x, 1, &all_targets, &expected[0], &expected[1]));
    expect_near(found[0], expected[0]);
    expect_near(found[1], expected[1]);
}

void expect_lone_result(sw_arena *arena, const char *name, const char *overrides) {
    static const int64_t sizes[] = {2, 26, 7, 2};
    parity_case c = open_case(arena, name);
    sw_session *shared = open_session(&c, MPI_COMM_WORLD, overrides),
               *lone = open_session(&c, MPI_COMM_SELF, "devices.use=[cpu]");
    int64_t width = output_width(arena, name);
    for (int turn = 0; turn < SW_COUNT(sizes); turn++) {
        sw_samples x = rows_of(&c.x, 0, sizes[turn]), target = rows_of(&c.target, 0, sizes[turn]);
        double expected = NAN;
        expect_same_predictions(&c, shared, lone, width, turn % 2);
        assert_succeeds(sw_session_train(lone, &x, 1, &target, &expected));
        expect_near(train_together(&c, shared, 0, sizes[turn], turn), expected);
        expect_same_evaluation(&c, shared, lone, turn % 2 ? 11 : 1);
    }
}

void expect_state_to_carry_over(sw_arena *arena, const char *name, const char *saver, const char *loader) {
    static int folders;
    const char *folder = sw_arena_format(arena, "checkpoints %d", folders++);
    parity_case c = open_case(arena, name);
    sw_session *first = open_session(&c, MPI_COMM_WORLD, saver),
               *fresh = open_session(&c, MPI_COMM_WORLD, loader),
               *weighted = open_session(&c, MPI_COMM_WORLD, loader);
    int64_t width = output_width(arena, name);
    take_case_step(&c, first, 0);
    take_case_step(&c, first, 1);
    assert_succeeds(sw_session_save_checkpoint(first, folder));
    assert_succeeds(sw_session_save_weights(first, "two steps.safetensors"));
    assert_succeeds(sw_session_load_checkpoint(fresh, folder));
    assert_succeeds(sw_session_load_weights(weighted, "two steps.safetensors"));
    assert_int_equal(sw_session_steps(fresh), 2);
    expect_same_predictions(&c, fresh, first, width, 0);
    expect_same_predictions(&c, weighted, first, width, 0);

    double third = take_case_step(&c, first, 2), fourth = take_case_step(&c, first, 3);
    expect_near(take_case_step(&c, fresh, 2), third);
    expect_near(take_case_step(&c, fresh, 3), fourth); // which the optimizer's state decides too
    expect_near(take_case_step(&c, weighted, 2), third);

    assert_succeeds(sw_session_load_checkpoint(first, folder));
    assert_succeeds(sw_session_load_weights(weighted, "two steps.safetensors"));
    expect_same_predictions(&c, weighted, first, width, 1);
    expect_near(take_case_step(&c, weighted, 2), third);
    expect_near(take_case_step(&c, first, 2), third);
    expect_near(take_case_step(&c, first, 3), fourth);
}
