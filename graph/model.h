// A model is a function from its inputs' types to a graph, and a list of weights that load on demand.
#pragma once

#include "graph/graph.h"

enum { SW_FREE_EXTENT = -1 };

typedef struct {
    const char *name;
    sw_type type; // an extent that the data decides is SW_FREE_EXTENT; a rank of -1 is unknown
} sw_port;

typedef struct {
    const char *name;
    sw_shape shape;     // weights are f32
    bool trains;        // a parameter that is not frozen
    bool is_statistic;  // a buffer that batch norm reads or updates
    bool is_frozen;     // a parameter that the job keeps as it is
    bool is_shared;     // several of the model's nodes read it
    bool is_persistent; // a buffer that PyTorch's state_dict has
    int group;          // of the optimizer: see sw_optimizer_of_group
} sw_weight;

// Whether a run's weights.safetensors has it. Other buffers stay in the model.
static inline bool sw_is_saved(const sw_weight *weight) {
    return weight->trains || weight->is_frozen || weight->is_statistic || weight->is_persistent;
}

typedef enum { SW_NORM_AS_EXPORTED, SW_NORM_TRAIN, SW_NORM_LOCAL, SW_NORM_FROZEN } sw_norm_mode;

typedef struct {
    // One for each of the model's inputs. Data may be NULL; where it is not, and a shape depends on that
    // input, the model reads it as a constant.
    const sw_tensor *inputs;
    bool training; // false: no dropout, and batch norm uses its running statistics
    sw_norm_mode batch_norm;
} sw_model_request;

// After a step, weights[weight] moves to (1 - momentum) * itself + momentum * the batch's statistic.
typedef struct {
    int output; // of the graph: a batch_mean node, or a batch_variance node, which is biased
    int weight;
    double momentum;
} sw_running_update;

typedef struct {
    sw_graph *graph; // its first outputs are the model's, in order
    SW_VEC(sw_running_update) updates;
} sw_forward;

typedef struct sw_model sw_model;
struct sw_model {
    const char *name; // the file, or the built-in model's name
    SW_VEC(sw_port) inputs;
    SW_VEC(sw_port) outputs;
    SW_VEC(sw_weight) weights;
    SW_VEC(const char *) data_files; // beside its own, that hold its tensors

    // Builds the graph in `arena`. Each input and weight has at most one input node.
    sw_status (*build)(const sw_model *model, sw_arena *arena, const sw_model_request *request,
                       sw_forward *forward);
    // Writes a weight's starting values. Only built-in models use the seed.
    sw_status (*load_weight)(const sw_model *model, int weight, uint64_t seed, float *values);
    const struct sw_saved_weights *saved; // for formats/saved_weights.c
};
