// ranks: 1 3
// What a session makes of bad input, and what it leaves of its caller's process.
#include "base/numbers.h"
#include "tests/support/sessions.h"

#include <fenv.h>
#include <math.h>
#include <omp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xmmintrin.h>

static bool is_last_rank(void) {
    return test_rank == test_ranks - 1;
}

static sw_result create_with(const char *job, const char *override) {
    sw_session *session = (sw_session *)&session;
    sw_result result = sw_session_create(MPI_COMM_WORLD, job, &override, 1, &session);
    assert_null(session);
    return result;
}

static void bad_jobs_are_refused(void **state) {
    const char *job = open_case(*state, "mlp").job;
    sw_session *session = NULL;
    assert_refused(create_with("absent.yaml", "train.seed=1"), SW_ERROR_INVALID,
                   "sw_session_create: absent.yaml");
    assert_refused(create_with(NULL, "train.seed=1"), SW_ERROR_INVALID, "model.file is missing");
    assert_refused(create_with(job, is_last_rank() ? "optimizer.rl=1" : "train.seed=1"), SW_ERROR_INVALID,
                   "did you mean 'optimizer.lr'");
    assert_refused(create_with(job, NULL), SW_ERROR_INVALID, "override 0 is NULL");
    assert_refused(create_with(job, "data.shuffle=true"), SW_ERROR_INVALID, "does not read this section");
    assert_refused(create_with(job, "parallel.rebalance=true"), SW_ERROR_INVALID, "keeps the shares");
    assert_refused(sw_session_create(MPI_COMM_WORLD, job,
                                     (const char *[]){"optimizer.schedule=cosine", "train.epochs=1"}, 2,
                                     &session),
                   SW_ERROR_INVALID, "needs train.steps");
    assert_refused(sw_session_create(MPI_COMM_NULL, job, NULL, 0, &session), SW_ERROR_INVALID,
                   "communicator is null");
    assert_refused(sw_session_create(MPI_COMM_WORLD, job, NULL, 0, is_last_rank() ? NULL : &session),
                   SW_ERROR_INVALID, "last argument is NULL");
    assert_refused(sw_session_train(NULL, NULL, 0, NULL, NULL), SW_ERROR_INVALID, "the session is NULL");
    if (test_ranks > 1)
        assert_refused(create_with(job, is_last_rank() ? "train.seed=2" : "train.seed=1"), SW_ERROR_INVALID,
                       "another job than rank 0");
    sw_session_destroy(NULL);
}

// Every rank has two sound samples, but the last has these.
static sw_result train_with(const parity_case *c, sw_session *session, sw_samples x, sw_samples target) {
    x = is_last_rank() ? x : rows_of(&c->x, 0, 2);
    target = is_last_rank() ? target : rows_of(&c->target, 0, 2);
    return sw_session_train(session, &x, 1, &target, NULL);
}

static void refuse_bad_batches(const parity_case *c, sw_session *session) {
    const sw_samples x = rows_of(&c->x, 0, 2), target = rows_of(&c->target, 0, 2);
    sw_samples narrow = x, named = x, typeless = x, flat = x, empty = x, negative = x, labels = target,
               spoiled = x;
    narrow.shape[1] = 36;
    named.name = "y";
    typeless.type = 0;
    flat.axes = 0;
    empty.data = NULL;
    negative.shape[0] = -2;
    labels.data = (int64_t[]){0, 99};
    spoiled.data = (float[2 * 37]){NAN};
    assert_refused(train_with(c, session, narrow, target), SW_ERROR_INVALID, "input 'x'", "36]", "37]");
    assert_refused(train_with(c, session, named, target), SW_ERROR_INVALID, "no input 'y', only 'x'");
    assert_refused(train_with(c, session, typeless, target), SW_ERROR_INVALID, "its type is 0");
    assert_refused(train_with(c, session, flat, target), SW_ERROR_INVALID, "it has 0 axes");
    assert_refused(train_with(c, session, empty, target), SW_ERROR_INVALID, "its data is NULL");
    assert_refused(train_with(c, session, negative, target), SW_ERROR_INVALID, "input 'x'");
    assert_refused(train_with(c, session, rows_of(&c->x, 0, 3), target), SW_ERROR_INVALID,
                   "the target has 2 samples, but input 'x' has 3");
    assert_refused(train_with(c, session, x, labels), SW_ERROR_INVALID, "the label 99",
                   test_ranks > 1 ? "rank 2 on" : "sample 1");
    assert_refused(train_with(c, session, spoiled, target), SW_ERROR_NOT_FINITE, "not finite");
    assert_refused(sw_session_train(session, &x, 1, NULL, NULL), SW_ERROR_INVALID, "the target is NULL");
    assert_refused(sw_session_train(session, &x, 2, &target, NULL), SW_ERROR_INVALID, "found 2 input arrays");
    assert_refused(sw_session_train(session, NULL, 0, NULL, NULL), SW_ERROR_INVALID, "no rank has a sample");
    if (test_ranks > 1)
        assert_int_equal(is_last_rank() ? sw_session_evaluate(session, &x, 1, &target, NULL, NULL)
                                        : sw_session_train(session, &x, 1, &target, NULL),
                         SW_ERROR_INVALID);
}

static void a_bad_batch_changes_nothing(void **state) {
    parity_case c = open_case(*state, "mlp");
    const char *plan = test_ranks > 1 ? "parallel.ranks=[0,0,idle]" : "";
    sw_session *session = open_session(&c, MPI_COMM_WORLD, plan),
               *spared = open_session(&c, MPI_COMM_WORLD, plan);
    for (int step = 0; step < 3; step++) {
        refuse_bad_batches(&c, session);
        assert_int_equal(sw_session_steps(session), step);
        assert_true(fabs(take_case_step(&c, session, step) - take_case_step(&c, spared, step)) < 1e-6);
    }
}

static void bad_predictions_and_files_are_refused(void **state) {
    parity_case c = open_case(*state, "gpt");
    sw_session *session = open_session(&c, MPI_COMM_WORLD, "");
    float room[19];
    sw_samples x = rows_of(&c.x, 0, is_last_rank()), beyond = x;
    sw_predictions output = {room, SW_FLOAT32, 2, .shape = {1, 19}}, unknown = output;
    beyond.data = (int64_t[19]){1 << 20};
    unknown.name = "z";
    assert_refused(sw_session_predict(session, &beyond, 1, &output, 1), SW_ERROR_INVALID,
                   "looks it up in a table");
    assert_refused(sw_session_predict(session, &x, 1, &unknown, 1), SW_ERROR_INVALID, "no output 'z'");
    assert_refused(sw_session_predict(session, &x, 1, &output, 1), SW_ERROR_INVALID, "its array is [1,19]");
    assert_refused(sw_session_load_weights(session, "absent.safetensors"), SW_ERROR_INVALID,
                   "absent.safetensors");
    assert_refused(sw_session_save_weights(session, is_last_rank() ? NULL : "w"), SW_ERROR_INVALID,
                   "path is empty");
    assert_refused(sw_session_save_weights(session, "absent/w"), SW_ERROR_FAILED, "absent/w");
}

enum { THREADS = 2 };

typedef struct {
    struct {
        cpu_set_t binding;
        unsigned control;
    } threads[THREADS];
    int most_threads, rounding, traps;
    void (*handlers[NSIG])(int);
    MPI_Errhandler on_error;
    off_t printed;
} manners;

static void observe(manners *found, FILE *output) {
    struct stat about;
    memset(found, 0, sizeof *found);
#pragma omp parallel num_threads(THREADS)
    {
        sched_getaffinity(0, sizeof(cpu_set_t), &found->threads[omp_get_thread_num()].binding);
        found->threads[omp_get_thread_num()].control = _mm_getcsr();
    }
    found->most_threads = omp_get_max_threads();
    found->rounding = fegetround();
    found->traps = fegetexcept();
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        found->handlers[number] = action.sa_handler;
    }
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &found->on_error);
    (void)fflush(NULL);
    found->printed = fstat(fileno(output), &about) ? -1 : about.st_size;
}

// Gives a step's loss, or NaN if a call fails.
static double use_a_session(const parity_case *c, manners *meanwhile, FILE *output) {
    const char *overrides[] = {"devices.threads=2", "parallel.strategy=data"};
    sw_samples x = rows_of(&c->x, 0, 26), target = rows_of(&c->target, 0, 26), spoiled = x;
    spoiled.data = (float[26 * 37]){INFINITY, -INFINITY};
    sw_session *session = NULL;
    double loss = NAN;
    bool failed = sw_session_create_fortran(MPI_Comm_c2f(MPI_COMM_WORLD), c->job, overrides, 2, &session) ||
                  sw_session_train(session, &spoiled, 1, &target, NULL) != SW_ERROR_NOT_FINITE ||
                  sw_session_train(session, &x, 1, &target, &loss) ||
                  sw_session_predict(session, &x, 1, NULL, 0);
    observe(meanwhile, output);
    sw_session_destroy(session);
    return failed ? NAN : loss;
}

static void the_callers_process_stays_as_it_was(void **state) {
    parity_case c = open_case(*state, "mlp");
    manners before, meanwhile, after;
    FILE *output = tmpfile();
    int streams[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    (void)fflush(NULL);
    dup2(fileno(output), STDOUT_FILENO);
    dup2(fileno(output), STDERR_FILENO);
    omp_set_num_threads(3);
#pragma omp parallel num_threads(THREADS)
    {
        fesetround(FE_UPWARD);
        feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    }
    observe(&before, output);
    double loss = use_a_session(&c, &meanwhile, output);
    observe(&after, output);
#pragma omp parallel num_threads(THREADS)
    fesetenv(FE_DFL_ENV);
    for (int i = 0; i < 2; i++) {
        dup2(streams[i], STDOUT_FILENO + i);
        close(streams[i]);
    }
    assert_memory_equal(&meanwhile, &before, sizeof before);
    assert_memory_equal(&after, &before, sizeof before);
    assert_true(loss == use_a_session(&c, &meanwhile, output));
    (void)fclose(output);
}

static void the_version_is_the_headers(void **state) {
    assert_string_equal(sw_version(), sw_arena_format(*state, "%d.%d.%d", SW_VERSION_MAJOR, SW_VERSION_MINOR,
                                                      SW_VERSION_PATCH));
}

int main(void) {
    sw_session *session = NULL;
    if (sw_session_create(MPI_COMM_WORLD, NULL, NULL, 0, &session) != SW_ERROR_INVALID ||
        !strstr(sw_last_error(), "call MPI_Init first"))
        return 1;
    // The first test is the first to load LLVM and oneDNN.
    const struct CMUnitTest tests[] = {
        arena_test(the_callers_process_stays_as_it_was), arena_test(bad_jobs_are_refused),
        arena_test(a_bad_batch_changes_nothing),         arena_test(bad_predictions_and_files_are_refused),
        arena_test(the_version_is_the_headers),
    };
    return run_session_tests(tests, SW_COUNT(tests));
}
