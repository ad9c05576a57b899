// What an attention's masks prove of all of its matrices.
#include "graph/attention.h"
#include "graph/bounds.h"

#include <math.h>

// After softmax, a score this low has no weight beside any that a run in good health makes.
static const double masking_score = -1e30, healthy_score = -1e20;

// Of what is added to the scores in that part, or stands in for them.
static sw_bounds bounds_of_mask(sw_node *const *in, sw_triangle part) {
    sw_bounds keep = sw_find_bounds(in[SW_ATTENTION_KEEP], part), none = {INFINITY, -INFINITY};
    sw_bounds bias = keep.highest != 0 ? sw_find_bounds(in[SW_ATTENTION_BIAS], part) : none;
    sw_bounds fallback = keep.lowest == 0 ? sw_find_bounds(in[SW_ATTENTION_FALLBACK], part) : none;
    return (sw_bounds){fmin(bias.lowest, fallback.lowest), fmax(bias.highest, fallback.highest)};
}

static bool is_unmasked(sw_node *const *in, sw_triangle part) {
    sw_bounds added = bounds_of_mask(in, part);
    return added.lowest == 0 && added.highest == 0 && sw_find_bounds(in[SW_ATTENTION_KEEP], part).lowest != 0;
}

// A row that a finite score masks throughout weighs all of its keys, so each query must see its own.
static bool is_causal(sw_node *const *in) {
    double later = bounds_of_mask(in, SW_ABOVE_DIAGONAL).highest;
    return later == -INFINITY ||
           (later <= masking_score && bounds_of_mask(in, SW_ON_DIAGONAL).lowest > healthy_score);
}

int sw_find_attention_facts(const sw_node *node, double *scale) {
    sw_node *const *in = node->inputs;
    const sw_shape *scores = &in[SW_ATTENTION_BIAS]->type.shape;
    bool has_later = scores->dims[scores->rank - 1] > 1, causal = has_later && is_causal(in);
    sw_bounds factor = sw_find_bounds(in[SW_ATTENTION_SCALE], SW_UP_TO_DIAGONAL);
    sw_bounds later_factor = has_later ? sw_find_bounds(in[SW_ATTENTION_SCALE], SW_ABOVE_DIAGONAL) : factor;
    bool has_one_scale =
        fmin(factor.lowest, later_factor.lowest) == fmax(factor.highest, later_factor.highest);
    bool plain = has_one_scale && node->attrs->real == 0 && is_unmasked(in, SW_UP_TO_DIAGONAL) &&
                 (causal || !has_later || is_unmasked(in, SW_ABOVE_DIAGONAL));
    if (plain)
        *scale = factor.lowest;
    return (causal ? SW_CAUSAL_ATTENTION : 0) | (plain ? SW_PLAIN_ATTENTION : 0);
}
