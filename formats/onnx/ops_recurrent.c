// RNN, GRU and LSTM, unrolled over the sequence. The inputs' share of every step's gates is one product.
#include "base/numbers.h"
#include "formats/onnx/layers.h"

#include <inttypes.h>
#include <string.h>

enum { INPUTS, INPUT_WEIGHTS, STATE_WEIGHTS, BIASES, LENGTHS, FIRST_STATES, PEEPHOLES = FIRST_STATES + 2 };
enum { HIDDEN, CELL, STATE_COUNT };
enum { FORWARD, REVERSE, BOTH };
enum { MOST_ACTIVATIONS = 3, LONGEST_SEQUENCE = 4096 };

// One of the activations' ops, as a node that the file might have had.
typedef struct {
    sw_onnx_node node;
    sw_onnx_attribute attributes[2];
    const sw_onnx_op *op;
} activation;

// One direction of a layer. Weights have the gates side by side in their last axis.
typedef struct {
    const sw_onnx_call *call;
    sw_graph *graph;
    int64_t width;
    sw_node *weights, *bias; // of the hidden state; the bias is NULL unless the cell has to add it
    sw_node *peepholes;
    const activation *activations;
} cell;

typedef struct {
    int gates, states, activation_count;
    const char *activations; // the default, for both directions
    // Moves the states, which are [batch, width], on by a step.
    void (*advance)(const cell *c, sw_node *inputs, sw_node **states);
} cell_kind;

static sw_node *activate(const cell *c, int which, sw_node *x) {
    if (sw_onnx_find(c->call, "clip")) {
        double limit = sw_onnx_float(c->call, "clip", 0);
        x = sw_onnx_clamp(c->graph, x, -limit, limit);
    }
    sw_node *in[SW_ONNX_MAX_OPERANDS] = {x}, *y = NULL;
    sw_onnx_call inner = *c->call;
    inner.node = &c->activations[which].node;
    inner.op = c->activations[which].op;
    inner.in = in;
    inner.out = &y;
    sw_status status = x ? inner.op->lower(&inner) : SW_OK;
    return status ? sw_graph_fail(c->graph, status) : y;
}

static sw_node *gates_of(const cell *c, sw_node *all, int first, int count) {
    return all ? sw_slice_axis(c->graph, all, all->type.shape.rank - 1, first * c->width, count * c->width)
               : NULL;
}

static sw_node *gate(const cell *c, sw_node *all, int which) {
    return gates_of(c, all, which, 1);
}

// from + share * (to - from)
static sw_node *blend(sw_graph *graph, sw_node *from, sw_node *to, sw_node *share) {
    return sw_add(graph, from, sw_mul(graph, share, sw_sub(graph, to, from)));
}

static void advance_rnn(const cell *c, sw_node *inputs, sw_node **states) {
    states[HIDDEN] =
        activate(c, 0, sw_add(c->graph, inputs, sw_matmul(c->graph, states[HIDDEN], c->weights)));
}

static bool resets_after_product(const sw_onnx_call *call) {
    return sw_onnx_int(call, "linear_before_reset", 0);
}

static void advance_gru(const cell *c, sw_node *inputs, sw_node **states) {
    enum { UPDATE, RESET, CANDIDATE };
    sw_graph *graph = c->graph;
    bool is_late = resets_after_product(c->call);
    sw_node *recalled = sw_matmul(graph, states[HIDDEN], gates_of(c, c->weights, 0, is_late ? 3 : 2));
    recalled = c->bias ? sw_add(graph, recalled, c->bias) : recalled;
    sw_node *shares[2];
    for (int i = UPDATE; i <= RESET; i++) {
        sw_node *own = gate(c, inputs, i);
        shares[i] = activate(c, 0, sw_add(graph, own, gate(c, recalled, i)));
    }
    sw_node *memory = sw_mul(graph, shares[RESET], is_late ? gate(c, recalled, CANDIDATE) : states[HIDDEN]);
    memory = is_late ? memory : sw_matmul(graph, memory, gate(c, c->weights, CANDIDATE));
    sw_node *candidate = activate(c, 1, sw_add(graph, gate(c, inputs, CANDIDATE), memory));
    states[HIDDEN] = blend(graph, candidate, states[HIDDEN], shares[UPDATE]);
}

static sw_node *lstm_gate(const cell *c, sw_node *sums, int which, sw_node *memory) {
    sw_node *x = gate(c, sums, which);
    return activate(
        c, 0, c->peepholes ? sw_add(c->graph, x, sw_mul(c->graph, memory, gate(c, c->peepholes, which))) : x);
}

static void advance_lstm(const cell *c, sw_node *inputs, sw_node **states) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    sw_graph *graph = c->graph;
    sw_node *sums = sw_add(graph, inputs, sw_matmul(graph, states[HIDDEN], c->weights));
    sw_node *admitted = lstm_gate(c, sums, INPUT, states[CELL]);
    sw_node *candidate = activate(c, 1, gate(c, sums, CANDIDATE));
    if (sw_onnx_int(c->call, "input_forget", 0)) {
        states[CELL] = blend(graph, states[CELL], candidate, admitted);
    } else {
        sw_node *kept = sw_mul(graph, lstm_gate(c, sums, FORGET, states[CELL]), states[CELL]);
        states[CELL] = sw_add(graph, kept, sw_mul(graph, admitted, candidate));
    }
    sw_node *shown = lstm_gate(c, sums, OUTPUT, states[CELL]);
    states[HIDDEN] = sw_mul(graph, shown, activate(c, 2, states[CELL]));
}

// Hands the next value of activation_alpha or activation_beta to an activation that takes one.
static void pass_parameter(const sw_onnx_call *call, const char *name, int64_t *used, activation *to) {
    const sw_onnx_attribute *list =
        sw_onnx_find(call, sw_arena_format(call->graph->arena, "activation_%s", name));
    if (!list || *used == sw_shape_size(&list->value.type.shape) || !to->op->attributes ||
        !strstr(to->op->attributes, name))
        return;
    sw_tensor value = {{.dtype = SW_F32}, (float *)list->value.data + (*used)++};
    to->attributes[to->node.attributes.count++] =
        (sw_onnx_attribute){.name = name, .kind = "float", .value = value};
}

static sw_status read_activations(const sw_onnx_call *call, const cell_kind *kind, int count,
                                  activation *found) {
    static const char *const known[] = {"Elu",      "HardSigmoid", "LeakyRelu", "Relu",           "Sigmoid",
                                        "Softplus", "Softsign",    "Tanh",      "ThresholdedRelu"};
    const sw_onnx_attribute *given = sw_onnx_find(call, "activations");
    char *names = sw_arena_string(call->graph->arena, given ? given->text : kind->activations);
    int64_t alphas = 0, betas = 0;
    for (activation *next = found; next < found + count; next++) {
        const char *name = names ? strsep(&names, ",") : "";
        for (int i = 0; i < SW_COUNT(known); i++)
            next->op = strcasecmp(name, known[i]) == 0 ? sw_onnx_op_named(known[i]) : next->op;
        if (!next->op)
            return sw_error(SW_INVALID,
                            "the activation '%s' is not supported, expected %d such as Tanh, Sigmoid or Relu",
                            name, count);
        next->node =
            (sw_onnx_node){.input_count = 1, .output_count = 1, .attributes.items = next->attributes};
        pass_parameter(call, "alpha", &alphas, next);
        pass_parameter(call, "beta", &betas, next);
    }
    return SW_OK;
}

typedef struct {
    const sw_onnx_call *call;
    const cell_kind *kind;
    int64_t steps, batch, width, directions;
    bool is_batch_first;
    activation activations[2 * MOST_ACTIVATIONS];
} layer;

// Between the layout that the node asks for and the one with the batch second.
static sw_node *swap_if_batch_first(const layer *l, sw_node *x) {
    return l->is_batch_first ? sw_transpose(l->call->graph, x, SW_SHAPE(1, 0, 2)) : x;
}

// Drops the first axis. NULL for NULL.
static sw_node *entry(sw_graph *graph, sw_node *x, int64_t index) {
    return sw_onnx_squeeze(graph, sw_slice_axis(graph, x, 0, index, 1), SW_AXIS(0));
}

static cell cell_of(const layer *l, int direction, sw_node **inputs) {
    const sw_onnx_call *call = l->call;
    sw_graph *graph = call->graph;
    cell c = {call, graph, l->width,
              .activations = &l->activations[(ptrdiff_t)direction * l->kind->activation_count]};
    c.weights = sw_swap_last_axes(graph, entry(graph, call->in[STATE_WEIGHTS], direction));
    c.peepholes = entry(graph, call->in[PEEPHOLES], direction);
    sw_node *weights = sw_swap_last_axes(graph, entry(graph, call->in[INPUT_WEIGHTS], direction));
    *inputs = sw_matmul(graph, swap_if_batch_first(l, call->in[INPUTS]), weights);
    if (!call->in[BIASES])
        return c;
    sw_node *biases = entry(graph, call->in[BIASES], direction);
    sw_node *first = gates_of(&c, biases, 0, l->kind->gates),
            *second = gates_of(&c, biases, l->kind->gates, l->kind->gates);
    c.bias = resets_after_product(call) ? second : NULL;
    *inputs = sw_add(graph, *inputs, c.bias ? first : sw_add(graph, first, second));
    return c;
}

// Past a sample's length its states stand still and its output is zero. Returns the output.
static sw_node *take_step(const layer *l, const cell *c, sw_node *inputs, int64_t step, sw_node **states) {
    sw_graph *graph = c->graph;
    sw_node *before[] = {states[HIDDEN], states[CELL]},
            *lengths = sw_onnx_along(graph, l->call->in[LENGTHS], 0, 2);
    l->kind->advance(c, entry(graph, inputs, step), states);
    sw_node *output = states[HIDDEN];
    if (!lengths)
        return output;
    sw_node *is_live = sw_binary(graph, SW_OP_LESS, sw_fill_like(graph, lengths, (double)step), lengths);
    for (int i = HIDDEN; i < STATE_COUNT && i < l->kind->states; i++)
        states[i] = sw_select(graph, is_live, states[i], before[i]);
    return sw_select(graph, is_live, output, sw_fill_like(graph, output, 0));
}

// Returns the outputs, as [steps, 1, batch, width], and leaves the last states as [1, batch, width].
static sw_node *unroll(const layer *l, int direction, bool is_reversed, sw_node **states) {
    sw_graph *graph = l->call->graph;
    sw_node *inputs, **outputs = SW_NEW(graph->arena, sw_node *, l->steps);
    cell c = cell_of(l, direction, &inputs);
    for (int i = HIDDEN; i < STATE_COUNT; i++) {
        sw_node *first = l->call->in[FIRST_STATES + i];
        states[i] = first ? entry(graph, swap_if_batch_first(l, first), direction)
                          : sw_fill(graph, (sw_type){SW_F32, SW_SHAPE(l->batch, l->width)}, 0);
    }
    for (int64_t i = 0; i < l->steps; i++) {
        int64_t step = is_reversed ? l->steps - 1 - i : i;
        outputs[step] = sw_onnx_unsqueeze(graph, take_step(l, &c, inputs, step, states), 0);
    }
    for (int i = HIDDEN; i < STATE_COUNT; i++)
        states[i] = sw_onnx_unsqueeze(graph, states[i], 0);
    return sw_onnx_unsqueeze(graph, sw_concat(graph, outputs, (int)l->steps, 0), 1);
}

static sw_status measure(const sw_onnx_call *call, layer *l) {
    SW_TRY(sw_onnx_check_float(call->in[INPUTS]));
    SW_TRY(sw_onnx_check_axes(call, INPUTS, 3, 3, "[steps, batch, features]"));
    SW_TRY(sw_onnx_check_axes(call, STATE_WEIGHTS, 3, 3, "[directions, gates' widths, width]"));
    const int64_t *dims = call->in[INPUTS]->type.shape.dims;
    l->steps = dims[l->is_batch_first];
    l->batch = dims[!l->is_batch_first];
    l->width = sw_onnx_int(call, "hidden_size", call->in[STATE_WEIGHTS]->type.shape.dims[2]);
    SW_TRY(sw_onnx_check_range("hidden_size", l->width, 1));
    if (l->steps < 1 || l->steps > LONGEST_SEQUENCE)
        return sw_error(SW_INVALID,
                        "its sequences have %" PRId64 " steps, expected 1 to %d; cut them into shorter ones",
                        l->steps, LONGEST_SEQUENCE);
    int64_t gates = l->kind->gates * l->width;
    sw_shape state = l->is_batch_first ? SW_SHAPE(l->batch, l->directions, l->width)
                                       : SW_SHAPE(l->directions, l->batch, l->width);
    SW_TRY(sw_onnx_check_shape(call, INPUT_WEIGHTS, SW_SHAPE(l->directions, gates, dims[2])));
    SW_TRY(sw_onnx_check_shape(call, STATE_WEIGHTS, SW_SHAPE(l->directions, gates, l->width)));
    SW_TRY(sw_onnx_check_shape(call, BIASES, SW_SHAPE(l->directions, 2 * gates)));
    SW_TRY(sw_onnx_check_shape(call, LENGTHS, SW_SHAPE(l->batch)));
    SW_TRY(sw_onnx_check_shape(call, FIRST_STATES + HIDDEN, state));
    SW_TRY(sw_onnx_check_shape(call, FIRST_STATES + CELL, state));
    return sw_onnx_check_shape(call, PEEPHOLES, SW_SHAPE(l->directions, 3 * l->width));
}

static sw_status lower_layer(sw_onnx_call *call, const cell_kind *kind) {
    sw_graph *graph = call->graph;
    int direction;
    SW_TRY(sw_onnx_choice(call, "direction",
                          (const char *const[]){"forward", "reverse", "bidirectional", NULL}, &direction));
    int count = direction == BOTH ? 2 : 1;
    layer l = {call, kind, .directions = count, .is_batch_first = sw_onnx_int(call, "layout", 0)};
    SW_TRY(measure(call, &l));
    SW_TRY(read_activations(call, kind, count * kind->activation_count, l.activations));
    sw_node *outputs[2], *last[2][STATE_COUNT] = {0};
    for (int i = 0; i < count; i++)
        outputs[i] = unroll(&l, i, i || direction == REVERSE, last[i]);
    for (int i = HIDDEN; i < STATE_COUNT && i < kind->states && 1 + i < call->node->output_count; i++)
        call->out[1 + i] =
            swap_if_batch_first(&l, sw_concat(graph, (sw_node *[]){last[0][i], last[1][i]}, count, 0));
    sw_node *y = sw_concat(graph, outputs, count, 1);
    return sw_onnx_yield(call, l.is_batch_first ? sw_transpose(graph, y, SW_SHAPE(2, 0, 1, 3)) : y);
}

static sw_status lower_rnn(sw_onnx_call *call) {
    return lower_layer(call, &(cell_kind){1, 1, 1, "Tanh,Tanh", advance_rnn});
}

static sw_status lower_gru(sw_onnx_call *call) {
    return lower_layer(call, &(cell_kind){3, 1, 2, "Sigmoid,Tanh,Sigmoid,Tanh", advance_gru});
}

static sw_status lower_lstm(sw_onnx_call *call) {
    return lower_layer(call, &(cell_kind){4, 2, 3, "Sigmoid,Tanh,Tanh,Sigmoid,Tanh,Tanh", advance_lstm});
}

#define RECURRENT                                                                                            \
    "activation_alpha:floats activation_beta:floats activations:strings clip:float direction:string "        \
    "hidden_size:int layout:int"
#define LIMITS "Unrolled, for at most 4,096 steps. No `Affine` or `ScaledTanh` activation."

const sw_onnx_op sw_onnx_recurrent_ops[] = {
    {"GRU", lower_gru, 3, 3, RECURRENT " linear_before_reset:int", .since = 7, .limits = LIMITS},
    {"LSTM", lower_lstm, 3, 5, RECURRENT " input_forget:int", .since = 7, .limits = LIMITS},
    {"RNN", lower_rnn, 3, 3, RECURRENT, .since = 7, .limits = LIMITS},
    {0},
};
