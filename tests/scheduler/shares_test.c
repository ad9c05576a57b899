#include "base/random.h"
#include "scheduler/shares.h"
#include "tests/support/check.h"

#include <math.h>

enum { MOST_RANKS = 9 };

static void assert_dealt(int64_t samples, const double *weights, int ranks, const int64_t *counts) {
    sw_share shares[MOST_RANKS];
    sw_deal_batch(samples, weights, ranks, shares);
    for (int rank = 0; rank < ranks; rank++)
        assert_int_equal(shares[rank].count, counts[rank]);
}

static void even_shares_put_the_longer_first(void **state) {
    (void)state;
    assert_dealt(7, NULL, 3, (int64_t[]){3, 2, 2});
    assert_dealt(2, NULL, 4, (int64_t[]){1, 1, 0, 0});
}

static void weights_that_add_up_to_the_batch_are_its_counts(void **state) {
    (void)state;
    assert_dealt(7, (double[]){1, 0, 6}, 3, (int64_t[]){1, 0, 6});
}

static void left_over_samples_go_to_the_largest_remainders(void **state) {
    (void)state;
    assert_dealt(5, (double[]){1, 2, 4}, 3, (int64_t[]){1, 1, 3});
    assert_dealt(1, (double[]){0, 1, 1}, 3, (int64_t[]){0, 1, 0});
    assert_dealt(4, (double[]){1e308, 1e-308, 1e308}, 3, (int64_t[]){2, 0, 2});
}

static void shares_tile_the_batch_within_one_sample_of_their_quota(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        int ranks = 1 + (int)(sw_random_bits(seed, 0) % MOST_RANKS);
        int64_t samples = 1 + (int64_t)(sw_random_bits(seed, 1) % 100), next = 0;
        double weights[MOST_RANKS], total = 0;
        for (int rank = 0; rank < ranks; rank++) {
            weights[rank] = 0.1 * (double)(sw_random_bits(seed, 2 + rank) % 4 + (rank == ranks - 1));
            total += weights[rank];
        }
        sw_share shares[MOST_RANKS];
        sw_deal_batch(samples, weights, ranks, shares);
        for (int rank = 0; rank < ranks; rank++) {
            assert_int_equal(shares[rank].total, samples);
            assert_int_equal(shares[rank].first, next);
            assert_true(fabs((double)shares[rank].count - (double)samples * weights[rank] / total) < 1);
            next += shares[rank].count;
        }
        assert_int_equal(next, samples);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(even_shares_put_the_longer_first),
        cmocka_unit_test(weights_that_add_up_to_the_batch_are_its_counts),
        cmocka_unit_test(left_over_samples_go_to_the_largest_remainders),
        cmocka_unit_test(shares_tile_the_batch_within_one_sample_of_their_quota),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
