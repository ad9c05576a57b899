// The table of ONNX ops, and what their lowerings share. Each ops_*.c file holds one family's rows.
#pragma once

#include "formats/onnx/document.h"
#include "formats/onnx/fold.h"

typedef struct sw_onnx_op sw_onnx_op;

// A tensor, or what exists only during the import: a sequence of them, or an optional that is empty. An
// optional that is not is its element.
typedef struct sw_onnx_value {
    sw_node *node;
    const sw_nodes *sequence;
    bool is_none;
    // It is none of those if its shape depends on data that the request lacks. That is an error, with this
    // message, only once an output needs it.
    const char *why_unknown;
    // For lowerings that recognise what an exporter writes: the node that made it, if any, and from what.
    const sw_onnx_node *maker;
    const struct sw_onnx_value *operands;
} sw_onnx_value;

// The operands from which that op made the value. NULL if it did not, or for NULL.
const sw_onnx_value *sw_onnx_made_by(const sw_onnx_value *value, const char *op);

enum { SW_ONNX_MAX_OPERANDS = 9 };    // of an op with a fixed number of inputs
enum { SW_ONNX_MAX_LIST = 1 << 16 };  // elements of a setting, and tensors in a sequence
enum { SW_ONNX_FIRST_STATISTIC = 3 }; // among BatchNormalization's inputs

// One node's lowering.
typedef struct {
    const sw_onnx_node *node;
    const sw_onnx_op *op;
    int64_t opset;
    bool is_from_pytorch;
    sw_graph *graph;
    sw_folder *folder;
    sw_node **in;                             // NULL where left out; at least SW_ONNX_MAX_OPERANDS entries
    const sw_onnx_value *values;              // the same, also of those that are no tensors
    sw_tensor settings[SW_ONNX_MAX_OPERANDS]; // the values of those inputs that are settings
    sw_node **out; // an entry for each of the node's outputs; one left NULL is an error if it is read
    sw_onnx_value *results; // each stands for its entry of `out`, if that is left NULL
    struct sw_onnx_importer *importer;
    struct sw_onnx_statistics *statistics;
} sw_onnx_call;

// A batch's statistic, for a running one to follow.
typedef struct {
    sw_node *node;
    int weight;
    double momentum;
} sw_onnx_statistic;

struct sw_onnx_statistics {
    SW_VEC(sw_onnx_statistic) list;
};

struct sw_onnx_op {
    const char *name;
    // Failures of the builder are left in the graph, so a node that a lowering built may be NULL.
    sw_status (*lower)(sw_onnx_call *call);
    int required, optional; // inputs; `optional` may be SW_VARIADIC
    const char *attributes; // all that `lower` honours, as "name:kind" words
    uint32_t settings;      // bit i: input i is no operand but a constant, such as a shape
    sw_opcode code;         // for a lowering that serves several rows
    sw_node *(*function)(sw_graph *graph, sw_node *x); // likewise
    bool takes_sequence;                               // as its first input
    // For a node with an unknown input. Returns its result if that does not need the input after all, or
    // NULL.
    sw_node *(*lower_unknown)(sw_onnx_call *call);
    bool takes_any;     // kind of value, as every input
    int since, until;   // the opsets that define the op as `lower` does; 0 for 11, and for the newest
    const char *limits; // for docs/ops.md: where it falls short of ONNX's definition, in Markdown
};

#define SW_INPUT(index) (1u << (index))
// The settings of an op whose only operand is its first input.
#define SW_LATER_INPUTS (~SW_INPUT(0))

static inline bool sw_onnx_is_setting(const sw_onnx_op *op, int input) {
    return input < SW_ONNX_MAX_OPERANDS && (op->settings & SW_INPUT(input));
}

typedef struct {
    const char *title;
    const sw_onnx_op *ops; // ends with a row that has no name
} sw_onnx_family;

extern const sw_onnx_family sw_onnx_families[]; // ends with one that has no title

const sw_onnx_op *sw_onnx_op_named(const char *name); // NULL if there is none

// Lowers the body's nodes. There is a value for each of its inputs, and room for each of its outputs.
SW_NODISCARD sw_status sw_onnx_run_body(sw_onnx_call *call, const sw_onnx_body *body,
                                        const sw_onnx_value *inputs, sw_onnx_value *outputs);

// Makes `node` the first output.
static inline sw_status sw_onnx_yield(sw_onnx_call *call, sw_node *node) {
    call->out[0] = node;
    return SW_OK;
}

const sw_onnx_attribute *sw_onnx_find(const sw_onnx_call *call, const char *name); // NULL if absent
int64_t sw_onnx_int(const sw_onnx_call *call, const char *name, int64_t fallback);
double sw_onnx_float(const sw_onnx_call *call, const char *name, double fallback);
// The index of a string attribute among `choices`, which end with NULL. The first is the default.
SW_NODISCARD sw_status sw_onnx_choice(const sw_onnx_call *call, const char *name, const char *const *choices,
                                      int *choice);

enum { SW_NO_INPUT = -1 };

// A list of integers of any width: the setting at `input` or else, as older opsets have it, the attribute.
// NULL if there is neither.
SW_NODISCARD sw_status sw_onnx_list(const sw_onnx_call *call, int input, const char *name,
                                    const sw_tensor **list);
// The same for a list with at most an entry an axis. Leaves `list` alone if there is neither.
SW_NODISCARD sw_status sw_onnx_short_list(const sw_onnx_call *call, int input, const char *name,
                                          sw_shape *list);
// Checks that a setting, if it is given, has one element.
SW_NODISCARD sw_status sw_onnx_check_scalar(const sw_onnx_call *call, int input);

// Checks an axis, and counts a negative one from the end.
SW_NODISCARD sw_status sw_onnx_axis(int64_t given, int rank, int *axis);
// The same for a list, in place. An axis may appear once.
SW_NODISCARD sw_status sw_onnx_axes(sw_shape *list, int rank, sw_axes *axes);
// Refuses an entry that is below `least`, or too large for arithmetic on extents.
SW_NODISCARD sw_status sw_onnx_check_range(const char *name, int64_t value, int64_t least);

SW_NODISCARD sw_status sw_onnx_check_length(const char *name, int64_t found, int expected);
SW_NODISCARD sw_status sw_onnx_check_rank(int rank);
SW_NODISCARD sw_status sw_onnx_check_float(const sw_node *x);

// These follow the builder's convention for NULL.
sw_node *sw_onnx_unsqueeze(sw_graph *graph, sw_node *x, int axis);
sw_node *sw_onnx_squeeze(sw_graph *graph, sw_node *x, sw_axes axes);
sw_node *sw_onnx_scalar(sw_graph *graph, const sw_node *like, double value); // of like's element type
// [C] as [C, 1...], which broadcasts along axis 1 of a tensor of that rank.
sw_node *sw_onnx_per_channel(sw_graph *graph, sw_node *values, int64_t channels, int rank);
// Casts integers of mixed widths to i64, in place.
void sw_onnx_widen(sw_graph *graph, sw_node **nodes, int count);
bool sw_onnx_is_zero(const sw_node *node); // by construction

// The product of the extents from axis `first` up to `end`.
int64_t sw_onnx_extent(const sw_shape *shape, int first, int end);
sw_shape sw_onnx_filled(int rank, int64_t value);
