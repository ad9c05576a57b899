#include "train/data_order.h"

#include "base/numbers.h"
#include "base/random.h"

sw_order sw_order_create(int64_t size, uint64_t key) {
    // Four half-rounds mix large halves. Small ones have few distinct round functions, and need more.
    enum { LARGE = 1 << 12, FEW_ROUNDS = 2 };
    sw_order order = {.size = size, .low_bits = 2, .rounds = size < LARGE ? SW_ORDER_MAX_ROUNDS : FEW_ROUNDS};
    while ((int64_t)1 << 2 * (order.low_bits + 1) <= size)
        order.low_bits++;
    order.highs = (uint64_t)sw_max(4, sw_ceil_div(size, (int64_t)1 << order.low_bits));
    for (int i = 0; i < 2 * order.rounds; i++)
        order.keys[i / 2][i % 2] = sw_random_bits(key, (uint64_t)i);
    return order;
}

// 32 random bits.
static inline uint64_t round_function(uint64_t key, uint64_t half) {
    uint64_t bits = (half ^ key) * 0xBF58476D1CE4E5B9U;
    return ((bits ^ bits >> 32) * 0x94D049BB133111EBU) >> 32;
}

// One round for many entries, whose work is independent, so the processor overlaps it.
static void apply_round(const sw_order *order, int round, int64_t *entries, int count) {
    int low_bits = order->low_bits;
    uint64_t mask = ((uint64_t)1 << low_bits) - 1, highs = order->highs;
    uint64_t low_key = order->keys[round][0], high_key = order->keys[round][1];
    for (int i = 0; i < count; i++) {
        uint64_t high = (uint64_t)entries[i] >> low_bits;
        uint64_t low = ((uint64_t)entries[i] + round_function(low_key, high)) & mask;
        high += round_function(high_key, low) * highs >> 32;
        high -= high >= highs ? highs : 0;
        entries[i] = (int64_t)(high << low_bits | low);
    }
}

static void encipher(const sw_order *order, int64_t *entries, int count) {
    for (int round = 0; round < order->rounds; round++)
        apply_round(order, round, entries, count);
}

void sw_order_list(const sw_order *order, int64_t first, int count, int64_t *entries) {
    for (int i = 0; i < count; i++)
        entries[i] = first + i;
    encipher(order, entries, count);
    for (int i = 0; i < count; i++)
        while (entries[i] >= order->size)
            encipher(order, &entries[i], 1);
}

static int64_t stretch_start(const sw_holdout *holdout, int64_t stretch) {
    return (int64_t)((__uint128_t)stretch * (uint64_t)holdout->rows / (uint64_t)holdout->held);
}

int64_t sw_held_row(const sw_holdout *holdout, int64_t index) {
    int64_t start = stretch_start(holdout, index), length = stretch_start(holdout, index + 1) - start;
    return start + (int64_t)(sw_split_mix(holdout->key, (uint64_t)index) % (uint64_t)length);
}

// Stretch s has s * kept / held kept rows before it, rounded down.
int64_t sw_kept_row(const sw_holdout *holdout, int64_t index) {
    uint64_t kept = (uint64_t)(holdout->rows - holdout->held);
    int64_t stretch = (int64_t)(((__uint128_t)(index + 1) * (uint64_t)holdout->held - 1) / kept);
    return index + stretch + (index + stretch >= sw_held_row(holdout, stretch));
}
