// The order of an epoch's samples: a permutation that is computed, not stored, so any rank finds any
// position of any epoch at once. The samples that are held out are computed too.
#pragma once

#include <stdint.h>

enum { SW_ORDER_MAX_ROUNDS = 12 };

// A Feistel network over pairs (high, low), after Black and Rogaway, "Ciphers with arbitrary finite domains".
// Its domain is only about the root of `size` too large, and a result past the end goes through again.
typedef struct {
    int64_t size;
    int low_bits;
    uint64_t highs; // how many values the high part takes
    int rounds;
    uint64_t keys[SW_ORDER_MAX_ROUNDS][2];
} sw_order;

// A permutation of [0, size), for a size from 1 to 2^48.
sw_order sw_order_create(int64_t size, uint64_t key);

// Its entries [first, first + count).
void sw_order_list(const sw_order *order, int64_t first, int count, int64_t *entries);

// The rows are cut into `held` even stretches, and the key picks one row of each. Zero holds out none.
typedef struct {
    int64_t rows, held; // the second is the smaller
    uint64_t key;
} sw_holdout;

// The rows that are held out and those that are kept, each rising with the index.
int64_t sw_held_row(const sw_holdout *holdout, int64_t index);
int64_t sw_kept_row(const sw_holdout *holdout, int64_t index);

// The finaliser of SplitMix64 at a position of a keyed stream: random bits for the price of two products.
static inline uint64_t sw_split_mix(uint64_t key, uint64_t position) {
    uint64_t bits = key + position * 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}
