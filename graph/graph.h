// The IR: a list of nodes in an order that respects their inputs. A node is one op and the one value
// it makes. Shapes are static. Passes build a new graph in the same arena and leave the old one whole.
#pragma once

#include "graph/type.h"

typedef struct sw_op sw_op;

// What feeds an input node; attrs.index counts within the space.
typedef enum {
    SW_SPACE_DATA,   // the model's inputs in its order, then the target; axis 0 is the batch
    SW_SPACE_WEIGHT, // a parameter or buffer, by its index in the model
    SW_SPACE_KEY,    // the i64 scalar that keys this step's random numbers
    SW_SPACE_STATE,  // anything else that outlives a step, such as gradients and optimizer state
    SW_SPACE_FIRST,  // the i64 scalar that says where a share starts in its batch; see graph/shard.h
} sw_space;

// Every op's settings in one flat record; graph/ops.h says which op reads which. The rest stay zero.
typedef struct {
    sw_dtype dtype;
    sw_shape shape;
    sw_shape order;
    sw_shape starts, steps;
    sw_shape before, after;
    sw_shape window, strides, dilations;
    int64_t axes; // sw_axes
    int64_t axis;
    int64_t space; // sw_space
    int64_t index;
    int64_t groups;
    int64_t count;
    int64_t mode;
    int64_t rank_group; // sw_rank_group
    int64_t integer;
    double real;
    const void *data;                   // borrowed; outlives the graph
    const struct sw_custom_use *custom; // likewise; see graph/custom.h
} sw_attrs;

// The ranks that a sum runs over.
typedef enum { SW_THIS_RANK, SW_REPLICAS } sw_rank_group;

typedef enum { SW_FORWARD, SW_INPUT_GRADIENT, SW_WEIGHT_GRADIENT, SW_UPDATE } sw_role;

// Where a node came from. Every pass keeps it.
typedef struct {
    int source;       // the model's node
    const char *name; // for people only: may be NULL, need not be unique, and outlives the graph
    sw_role role;
} sw_origin;

typedef struct sw_node {
    const sw_op *op;
    int id; // position in the graph
    int input_count;
    struct sw_node **inputs;
    const sw_attrs *attrs; // never NULL
    sw_type type;
    sw_origin origin;
    // Set by fusion; they never change a value.
    int cluster;     // nodes that may share a kernel, from 1; 0 for none
    int kernel;      // the launch that computes it, from 1; 0 for leaves and views, which cost none
    int stage;       // within a kernel that has several, from 1
    sw_shape tiling; // for each axis of its stage's domain, then a matmul's sum: see sw_tiling's axis
    sw_shape layout; // its axes in memory, outermost first; rank 0 for row-major
} sw_node;

typedef SW_VEC(sw_node *) sw_nodes;

typedef struct {
    const char *name;
    sw_node *node;
    bool internal; // a later graph reads it where it lies, or a message carries it from there
} sw_output;

typedef struct {
    sw_arena *arena;
    sw_nodes nodes;
    SW_VEC(sw_output) outputs;
    sw_origin origin; // given to the nodes built next
    int cluster;      // likewise, to those that can be in one
    sw_status error;  // the first failure while building; the arena frees it unless it is taken
} sw_graph;

sw_graph *sw_graph_create(sw_arena *arena);

// Appends a node after inferring its type. On failure it records the error in the graph and returns
// NULL. A NULL input gives NULL, so a whole expression needs one check, by sw_graph_take_error.
sw_node *sw_graph_add(sw_graph *graph, const sw_op *op, sw_node *const *inputs, int input_count,
                      const sw_attrs *attrs);

// Records a failure of the caller's own, unless there is one already. Returns NULL.
sw_node *sw_graph_fail(sw_graph *graph, sw_status status);
SW_NODISCARD sw_status sw_graph_take_error(sw_graph *graph);

void sw_graph_add_output(sw_graph *graph, const char *name, sw_node *node);
// With the name and the mark of `output`.
void sw_graph_add_output_like(sw_graph *graph, const sw_output *output, sw_node *node);

// Copies nodes from one graph to a new one while a pass replaces some of them.
typedef struct {
    const sw_graph *from;
    sw_graph *to;
    sw_node **image; // by old id: the node that stands for it in `to`
} sw_rewrite;

sw_rewrite sw_rewrite_begin(const sw_graph *from);
// The node as it would be in `to`: its inputs are the images. Not appended. Sets to->origin and to->cluster.
sw_node sw_rewrite_peek(sw_rewrite *rewrite, const sw_node *node);
// Appends a copy that keeps the node's origin and marks, and makes it the image.
sw_node *sw_rewrite_copy(sw_rewrite *rewrite, const sw_node *node);
// Carries the outputs over, drops what they do not need, and reports any failure on the way.
SW_NODISCARD sw_status sw_rewrite_end(sw_rewrite *rewrite, sw_graph **result);

// Appends a copy of `node`, with its origin and marks, that reads `inputs`.
sw_node *sw_graph_add_like(sw_graph *graph, const sw_node *node, sw_node *const *inputs);

// Drops, in place, the nodes that no output needs, and renumbers the rest.
void sw_graph_prune(sw_graph *graph);

// By node id: the nodes that read it, once for each use.
sw_nodes *sw_graph_users(const sw_graph *graph, sw_arena *arena);
