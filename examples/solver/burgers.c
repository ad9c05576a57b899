// Solves Burgers' equation on a ring whose cells the ranks share out. As it runs, it trains a surrogate to
// take LEAP of its steps at once, and then it lets the surrogate advance a wave that it has never seen.
//
//     mpirun -n 3 burgers job.yaml surrogate.safetensors [KEY=VALUE...]
#include <swingle.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    CELLS = 256,
    LEAP = 8,
    HALO = LEAP, // a step reads one neighbour, so a leap depends on no cell farther away
    WINDOW = 2 * HALO + 1,
    WAVES = 300,
    LEAPS_A_WAVE = 10,
};
static const double courant = 0.3, diffusion = 0.2; // in units of a cell and a step
static const double change_scale = 10;              // which brings the targets near 1

// A rank's cells, between copies of its neighbours' nearest.
typedef struct {
    int first, count;
    double cells[HALO + CELLS + HALO];
} field;

static int rank, ranks;

static void check(sw_result result) {
    if (result == SW_SUCCESS)
        return;
    (void)fprintf(stderr, "burgers: %s\n", sw_last_error());
    MPI_Abort(MPI_COMM_WORLD, 1);
}

// The solver

static double scatter(int number) {
    return fmod(number * number * 0.6180339887 + number * 0.7548776662, 1);
}

// A few sines, whose heights and phases the number decides.
static field make_wave(int number) {
    const double turn = 2 * acos(-1);
    field u = {.first = CELLS * rank / ranks};
    u.count = CELLS * (rank + 1) / ranks - u.first;
    for (int i = 0; i < u.count; i++)
        for (int mode = 1; mode <= 6; mode++) {
            int draw = 12 * number + 2 * mode;
            u.cells[HALO + i] +=
                0.3 * scatter(draw) * sin(turn * (mode * (u.first + i + 0.5) / CELLS + scatter(draw + 1)));
        }
    return u;
}

static void exchange_halos(field *u) {
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    MPI_Sendrecv(u->cells + HALO, HALO, MPI_DOUBLE, left, 0, u->cells + HALO + u->count, HALO, MPI_DOUBLE,
                 right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(u->cells + u->count, HALO, MPI_DOUBLE, right, 1, u->cells, HALO, MPI_DOUBLE, left, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// Each step uses up a cell of the halo on either side.
static void leap_by_solver(field *u) {
    exchange_halos(u);
    for (int step = 1; step <= LEAP; step++) {
        field old = *u;
        for (int i = step; i < 2 * HALO + u->count - step; i++) {
            double left = old.cells[i - 1], right = old.cells[i + 1];
            u->cells[i] +=
                diffusion * (left - 2 * old.cells[i] + right) - courant * (right * right - left * left) / 4;
        }
    }
}

// The surrogate

// One sample for each of this rank's cells.
static sw_samples cut_windows(field *u, double windows[CELLS][WINDOW]) {
    exchange_halos(u);
    for (int i = 0; i < u->count; i++)
        memcpy(windows[i], u->cells + i, sizeof windows[i]);
    return (sw_samples){.data = windows, .type = SW_FLOAT64, .axes = 2, .shape = {u->count, WINDOW}};
}

static double leap_and_learn(sw_session *surrogate, field *u) {
    double windows[CELLS][WINDOW] = {0}, changes[CELLS], loss = 0;
    sw_samples input = cut_windows(u, windows);
    leap_by_solver(u);
    for (int i = 0; i < u->count; i++)
        changes[i] = change_scale * (u->cells[HALO + i] - windows[i][HALO]);
    sw_samples target = {.data = changes, .type = SW_FLOAT64, .axes = 1, .shape = {u->count}};
    check(sw_session_train(surrogate, &input, 1, &target, &loss));
    return loss;
}

static void leap_by_surrogate(sw_session *surrogate, field *u) {
    double windows[CELLS][WINDOW], changes[CELLS];
    sw_samples input = cut_windows(u, windows);
    sw_predictions output = {.data = changes, .type = SW_FLOAT64, .axes = 1, .shape = {u->count}};
    check(sw_session_predict(surrogate, &input, 1, &output, 1));
    for (int i = 0; i < u->count; i++)
        u->cells[HALO + i] += changes[i] / change_scale;
}

static double distance(const field *a, const field *b) {
    double squares = 0;
    for (int i = HALO; i < HALO + a->count; i++)
        squares += pow(a->cells[i] - b->cells[i], 2);
    MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sqrt(squares);
}

// How far the surrogate strays on a new wave, as a share of how far that wave moves.
static double try_surrogate(sw_session *surrogate) {
    field start = make_wave(0), solved = start, guessed = start;
    for (int leap = 0; leap < LEAPS_A_WAVE; leap++) {
        leap_by_solver(&solved);
        leap_by_surrogate(surrogate, &guessed);
    }
    return distance(&guessed, &solved) / distance(&start, &solved);
}

static void simulate(sw_session *surrogate) {
    for (int wave = 1; wave <= WAVES; wave++) {
        field u = make_wave(wave);
        double loss = 0;
        for (int leap = 0; leap < LEAPS_A_WAVE; leap++)
            loss += leap_and_learn(surrogate, &u) / LEAPS_A_WAVE;
        if (wave > 1 && wave % (WAVES / 5))
            continue;
        double error = try_surrogate(surrogate);
        if (rank == 0)
            printf("wave %3d  loss %.2e  error on a new wave %.4f\n", wave, loss, error);
    }
}

int main(int argc, char **argv) {
    int threading = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 3 || ranks > CELLS / HALO) {
        (void)fprintf(stderr, "usage: burgers JOB WEIGHTS [KEY=VALUE...], on at most %d ranks\n",
                      CELLS / HALO);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    sw_session *surrogate = NULL;
    check(sw_session_create(MPI_COMM_WORLD, argv[1], (const char *const *)argv + 3, argc - 3, &surrogate));
    simulate(surrogate);
    check(sw_session_save_weights(surrogate, argv[2]));
    if (rank == 0)
        (void)fputs(sw_session_notes(surrogate), stderr);
    sw_session_destroy(surrogate);
    MPI_Finalize();
    return 0;
}
