// Where everything that outlives one program lives. Planning it touches no weight.
//
// A part is a pipeline's stage, or the nodes before the first stage that run on the host. Its weights are one
// flat f32 array. That starts with the parameters that get a gradient, and the gradients are an array laid
// out like that beginning. Both are in segments, one for each set of parts that share parameters: nearly all
// are the part's own, and tied ones come after. Within a segment they are in the order that the backward pass
// completes them, but that a parameter group's vectors come last. A segment is cut into equal buckets, and
// each bucket into one equal slice for each rank of its parts. Padding stays zero.
//
// A weight is *brisk* if it is large and its gradient is one short product, so that moving it through memory
// costs a good share of its time. A lone rank has those first, and may update them in the backward pass.
#pragma once

#include "comm/reducer.h"
#include "devices/device.h"
#include "graph/model.h"
#include "graph/sample_terms.h"
#include "graph/stage.h"
#include "scheduler/program.h"
#include "train/job_learning.h"

enum {
    SW_REGION_WEIGHTS = SW_FIRST_CALLER_REGION,
    SW_REGION_GRADIENTS,
    SW_REGION_MOMENTS, // the optimizer's state, for the slices that this rank updates
    SW_REGION_SCALARS, // sw_scalars
    SW_REGION_RESULTS, // sw_sums; or the outputs of a plain forward pass
    // Of the piece that runs: see scheduler/step.h.
    SW_REGION_SLOT,  // its data, and what crosses to and from other parts
    SW_REGION_STASH, // what its forward run leaves for its backward run
    SW_REGION_COUNT
};

// All that differs from run to run, so that one program serves them all.
typedef struct {
    uint64_t key;                // of the step's random numbers
    int64_t first;               // the sample of the batch at which the micro-batch starts
    float loss_scale;            // 1 / the loss's denominator
    float clip;                  // multiplies the gradients
    float intake;                // SGD: the share of the gradient that enters the momentum
    float correction;            // Adam: 1 / the root of the second moment's bias correction
    float totals[SW_MAX_TOTALS]; // see graph/sample_terms.h
    struct {
        float step_size; // the learning rate; for Adam, over the first moment's bias correction
        float decay;     // AdamW: multiplies the parameters
    } groups[1 + SW_MAX_GROUPS];
} sw_scalars;

// A rank's terms of a step's sums over the replicas. All are f32, so they travel as one array.
typedef struct {
    float loss;
    float scores;        // evaluation: see sw_scores
    float squares;       // of the gradient
    float early_squares; // of the part of it that the backward pass has applied
    _Alignas(SW_BUFFER_ALIGNMENT) float statistics[];
} sw_sums;

typedef struct {
    int weight;
    double momentum;
    int64_t start; // in sw_sums.statistics
} sw_statistic;

typedef struct {
    sw_stages parts;
    int ranks; // of those parts
    int first_bucket, bucket_count;
} sw_segment;

enum { SW_ABSENT = -1 };

typedef struct {
    int64_t *starts;      // by weight: its first element, or SW_ABSENT
    int64_t weight_count; // elements, with padding, as are the other counts
    int64_t gradient_count;
    int64_t
        moving_count; // the first weights, which a step changes: those with gradients, and running statistics
    sw_ints trained;  // the weights that get a gradient, in order
    int brisk;        // of those
    int64_t early_count; // elements that the backward pass updates. The gradients' array starts after them.
    SW_VEC(sw_segment) segments; // in sw_segment_precedes's order
    SW_VEC(sw_span) buckets;
    SW_VEC(sw_statistic) statistics; // one for each of the whole training graph's running updates
    int64_t statistic_count;
} sw_layout;

// For a model that does not train.
sw_layout sw_lay_out_weights(sw_arena *arena, const sw_model *model);

// The graph is from sw_task_graph, and is differentiated in place. Fails when no parameter gets a
// gradient. If `brisk` is not NULL, the brisk weights come first and it counts them.
SW_NODISCARD sw_status sw_find_trained(sw_arena *arena, const sw_model *model, sw_graph *graph,
                                       sw_ints *trained, int *brisk);

// What the layouts of all parts follow from.
typedef struct {
    const sw_model *model;
    const sw_forward *forward; // for its updates
    sw_ints trained;
    const sw_stages *holders; // by weight: the parts
    const int *ranks;         // by part: how many
} sw_holdings;

sw_layout sw_lay_out_part(sw_arena *arena, const sw_holdings *holdings, int part);

// An order that all ranks agree on, with the sets of one part first.
static inline bool sw_segment_precedes(sw_stages a, sw_stages b) {
    return __builtin_popcountll(a) != __builtin_popcountll(b)
               ? __builtin_popcountll(a) < __builtin_popcountll(b)
               : a < b;
}

// By weight: the graph's node for it, or NULL. Lives in the graph's arena.
sw_node **sw_weight_nodes(const sw_graph *graph, const sw_model *model);

static inline sw_address sw_float_address(int region, int64_t element) {
    return (sw_address){region, (size_t)element * sizeof(float)};
}

static inline sw_address sw_gradient_address(const sw_layout *layout, int64_t element) {
    return sw_float_address(SW_REGION_GRADIENTS, element - layout->early_count);
}

static inline size_t sw_gradient_bytes(const sw_layout *layout) {
    return (size_t)(layout->gradient_count - layout->early_count) * sizeof(float);
}

static inline sw_address sw_statistic_address(const sw_statistic *statistic) {
    return (sw_address){SW_REGION_RESULTS, sizeof(sw_sums) + (size_t)statistic->start * sizeof(float)};
}

static inline size_t sw_sums_bytes(const sw_layout *layout) {
    return sizeof(sw_sums) + (size_t)layout->statistic_count * sizeof(float);
}
