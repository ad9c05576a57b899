#include "scheduler/shares.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

static long double remainder_of(const sw_share *share, double weight, long double total_weight) {
    return (long double)share->total * weight / total_weight - (long double)share->count;
}

static int largest_remainder(const sw_share *shares, const double *weights, int ranks, long double total) {
    int best = 0;
    for (int rank = 1; rank < ranks; rank++)
        if (remainder_of(&shares[rank], weights[rank], total) >
            remainder_of(&shares[best], weights[best], total))
            best = rank;
    return best;
}

static void count_by_weight(int64_t samples, const double *weights, int ranks, sw_share *shares) {
    long double total = 0;
    for (int rank = 0; rank < ranks; rank++)
        total += weights[rank];
    int64_t left = samples;
    for (int rank = 0; rank < ranks; rank++) {
        shares[rank] = (sw_share){.total = samples};
        shares[rank].count = (int64_t)remainder_of(&shares[rank], weights[rank], total);
        left -= shares[rank].count;
    }
    for (; left > 0; left--)
        shares[largest_remainder(shares, weights, ranks, total)].count++;
}

static void count_evenly(int64_t samples, int ranks, sw_share *shares) {
    for (int rank = 0; rank < ranks; rank++) {
        int64_t count = sw_part_start(samples, ranks, rank + 1) - sw_part_start(samples, ranks, rank);
        shares[rank] = (sw_share){.total = samples, .count = count};
    }
}

void sw_deal_batch(int64_t samples, const double *weights, int ranks, sw_share *shares) {
    if (weights)
        count_by_weight(samples, weights, ranks, shares);
    else
        count_evenly(samples, ranks, shares);
    for (int rank = 1; rank < ranks; rank++)
        shares[rank].first = shares[rank - 1].first + shares[rank - 1].count;
}

sw_share sw_micro_batch(sw_share share, int64_t parts, int64_t index) {
    int64_t start = sw_part_start(share.count, parts, index);
    return (sw_share){share.total, share.first + start, sw_part_start(share.count, parts, index + 1) - start};
}

// A rank's claim to one of the samples that a micro-batch has beyond the ranks' smaller pieces.
typedef struct {
    int rank;
    int64_t owed, given; // of those samples, over the batch
    double due;          // how far through the batch its next one belongs
} claim;

static int by_due(const void *left, const void *right) {
    const claim *a = left, *b = right;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    return a->rank - b->rank;
}

// Those that need a sample from every remaining micro-batch come first. Since the larger micro-batches are
// the earlier ones, there is always one for each of them.
static void rank_claims(claim *claims, int ranks, int64_t parts_left) {
    for (claim *c = claims; c < claims + ranks; c++) {
        int64_t left = c->owed - c->given;
        c->due = !left ? INFINITY : left == parts_left ? 0 : ((double)c->given + 0.5) / (double)c->owed;
    }
    qsort(claims, (size_t)ranks, sizeof *claims, by_due);
}

int64_t *sw_deal_micro_batches(sw_arena *arena, const sw_share *shares, int ranks, int64_t parts) {
    int64_t *starts = SW_NEW(arena, int64_t, parts * ranks + 1), owed = 0;
    claim *claims = SW_NEW(arena, claim, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        claims[rank] = (claim){.rank = rank, .owed = shares[rank].count % parts};
        owed += claims[rank].owed;
    }
    for (int64_t part = 0; part < parts; part++) {
        int64_t *ends = starts + part * ranks + 1;
        rank_claims(claims, ranks, parts - part);
        for (int i = 0; i < owed / parts + (part < owed % parts); i++) {
            claims[i].given++;
            ends[claims[i].rank] = 1;
        }
        for (int rank = 0; rank < ranks; rank++)
            ends[rank] += ends[rank - 1] + shares[rank].count / parts;
    }
    return starts;
}
