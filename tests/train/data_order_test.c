#include "base/arena.h"
#include "base/numbers.h"
#include "tests/support/check.h"
#include "train/data_order.h"

#include <math.h>
#include <stdbool.h>

static void every_size_gives_a_permutation(void **state) {
    const int sizes[] = {1, 2, 3, 7, 16, 17, 63, 64, 65, 1000, 4095, 4096, 4097, 60000};
    for (int i = 0; i < SW_COUNT(sizes); i++) {
        sw_order order = sw_order_create(sizes[i], (uint64_t)i);
        int64_t *entries = SW_NEW(*state, int64_t, sizes[i]);
        bool *seen = SW_NEW(*state, bool, sizes[i]);
        sw_order_list(&order, 0, sizes[i], entries);
        for (int position = 0; position < sizes[i]; position++) {
            assert_in_range(entries[position], 0, sizes[i] - 1);
            assert_false(seen[entries[position]]);
            seen[entries[position]] = true;
        }
    }
    int64_t size = ((int64_t)1 << 48) - 5, last = 0;
    sw_order order = sw_order_create(size, 1);
    sw_order_list(&order, size - 1, 1, &last);
    assert_in_range(last, 0, size - 1);
}

// Pearson's statistic lies within five standard deviations of its mean.
static void assert_uniform(const int *counts, int cells, int draws) {
    double expected = (double)draws / cells, statistic = 0;
    for (int cell = 0; cell < cells; cell++)
        statistic += (counts[cell] - expected) * (counts[cell] - expected) / expected;
    assert_true(statistic < cells - 1 + 5 * sqrt(2.0 * (cells - 1)));
}

static void small_orders_are_equally_likely(void **state) {
    enum { SIZE = 5, ORDERS = 120, DRAWS = 24000 };
    int *counts = SW_NEW(*state, int, ORDERS);
    for (uint64_t key = 0; key < DRAWS; key++) {
        sw_order order = sw_order_create(SIZE, key);
        int64_t entries[SIZE], rank = 0;
        sw_order_list(&order, 0, SIZE, entries);
        for (int i = 0; i < SIZE; i++) {
            rank *= SIZE - i;
            for (int j = i + 1; j < SIZE; j++)
                rank += entries[j] < entries[i];
        }
        counts[rank]++;
    }
    assert_uniform(counts, ORDERS, DRAWS);
}

// In a file sorted by class, a sample's class says nothing of the next one's.
static void neighbours_are_unrelated(void **state) {
    enum { SIZE = 60000, CLASSES = 10 };
    int64_t *entries = SW_NEW(*state, int64_t, SIZE);
    for (uint64_t key = 0; key < 8; key++) {
        int by_block[CLASSES * CLASSES] = {0}, by_remainder[CLASSES * CLASSES] = {0};
        sw_order order = sw_order_create(SIZE, key);
        sw_order_list(&order, 0, SIZE, entries);
        for (int i = 1; i < SIZE; i++) {
            by_block[entries[i - 1] * CLASSES / SIZE * CLASSES + entries[i] * CLASSES / SIZE]++;
            by_remainder[entries[i - 1] % CLASSES * CLASSES + entries[i] % CLASSES]++;
        }
        assert_uniform(by_block, CLASSES * CLASSES, SIZE - 1);
        assert_uniform(by_remainder, CLASSES * CLASSES, SIZE - 1);
    }
}

static void each_row_is_held_out_or_kept(void **state) {
    (void)state;
    for (int64_t rows = 2; rows < 60; rows++)
        for (int64_t held = 1; held < rows; held++) {
            sw_holdout holdout = {rows, held, (uint64_t)(rows * held)};
            for (int64_t row = 0, seen = 0; row < rows; row++)
                if (seen < held && sw_held_row(&holdout, seen) == row)
                    seen++;
                else
                    assert_true(row - seen < rows - held && sw_kept_row(&holdout, row - seen) == row);
        }
    sw_holdout large = {(int64_t)1 << 47, (int64_t)1 << 46, 1};
    assert_int_equal(sw_held_row(&large, large.held - 1) + sw_kept_row(&large, large.held - 1),
                     2 * large.rows - 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(every_size_gives_a_permutation), arena_test(small_orders_are_equally_likely),
        arena_test(neighbours_are_unrelated), arena_test(each_row_is_held_out_or_kept)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
