// ranks: 1 3
// gpu: stand-in
// Sessions on the stand-in's one GPU, which the ranks share, or which one of them has beside the others'
// CPUs.
#include "base/numbers.h"
#include "devices/cuda/driver.h"
#include "tests/support/sessions.h"

static void a_gpu_gives_the_same_result(void **state) {
    expect_pytorch_result(*state, "surrogate", "devices.use=[cuda] parallel.strategy=data");
    expect_lone_result(*state, "surrogate", test_ranks > 1 ? "parallel.ranks=[0,1,1]" : "devices.use=[cuda]");
}

static void state_reaches_the_gpu_and_its_host(void **state) {
    expect_state_to_carry_over(*state, "surrogate", "devices.use=[cpu] parallel.strategy=data",
                               "devices.use=[cuda] parallel.strategy=data parallel.host_update=true");
}

static void the_callers_context_stays_current(void **state) {
    parity_case c = open_case(*state, "surrogate");
    sw_session *session = open_session(&c, MPI_COMM_WORLD, "devices.use=[cuda] parallel.strategy=data");
    for (int step = 0; step < 2; step++) {
        sw_cu_context current = NULL;
        assert_ok(SW_CU(cuCtxSetCurrent, NULL));
        take_case_step(&c, session, step);
        assert_ok(SW_CU(cuCtxGetCurrent, &current));
        assert_null(current);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(a_gpu_gives_the_same_result),
        arena_test(state_reaches_the_gpu_and_its_host),
        arena_test(the_callers_context_stays_current),
    };
    return run_session_tests(tests, SW_COUNT(tests));
}
