// Branches and loops. They leave no trace in the graph: a branch is chosen, and a loop unrolled, at import.
#include "formats/onnx/ops.h"

#include <inttypes.h>

static sw_status find_body(const sw_onnx_call *call, const char *name, int inputs, int outputs,
                           const sw_onnx_body **body) {
    const sw_onnx_attribute *attribute = sw_onnx_find(call, name);
    if (!attribute)
        return sw_error(SW_INVALID, "the attribute %s is missing, and the op needs it", name);
    *body = attribute->body;
    if ((*body)->input_count == inputs && (*body)->output_count == outputs)
        return SW_OK;
    return sw_error(SW_INVALID, "its %s has %d inputs and %d outputs, expected %d and %d", name,
                    (*body)->input_count, (*body)->output_count, inputs, outputs);
}

static sw_status decide(sw_onnx_call *call, sw_node *node, const char *what, int64_t *number) {
    if (!node || sw_shape_size(&node->type.shape) != 1)
        return sw_error(SW_INVALID, "its %s is not one number, expected a tensor of one element", what);
    sw_tensor value;
    SW_TRY(sw_context(sw_fold_decision(call->folder, node, &value), "its %s", what));
    *number = sw_tensor_integer(&value, 0);
    return SW_OK;
}

static sw_onnx_value *new_values(const sw_onnx_call *call, int count) {
    return SW_NEW(call->graph->arena, sw_onnx_value, count);
}

static sw_status lower_if(sw_onnx_call *call) {
    int64_t holds = 0;
    const sw_onnx_body *body = NULL;
    SW_TRY(decide(call, call->in[0], "condition", &holds));
    SW_TRY(find_body(call, holds ? "then_branch" : "else_branch", 0, call->node->output_count, &body));
    return sw_onnx_run_body(call, body, NULL, call->results);
}

// A body, and the tensors that its turns have given for each of its last outputs.
typedef struct {
    sw_onnx_call *call;
    const sw_onnx_body *body;
    sw_onnx_value *inputs, *outputs;
    int kept_count;
    sw_nodes *kept;
} loop;

// The first `carried` of the node's outputs are not kept from each turn. The body has `own` more before them.
static sw_status begin_loop(sw_onnx_call *call, int inputs, int own, int carried, loop *l) {
    int outputs = own + call->node->output_count;
    *l = (loop){.call = call, .inputs = new_values(call, inputs), .outputs = new_values(call, outputs)};
    if (carried < 0 || carried > call->node->output_count)
        return sw_error(SW_INVALID, "carries %d values, expected 0 to its %d outputs", carried,
                        call->node->output_count);
    l->kept_count = call->node->output_count - carried;
    l->kept = SW_NEW(call->graph->arena, sw_nodes, l->kept_count);
    return find_body(call, "body", inputs, outputs, &l->body);
}

static sw_status take_turn(const loop *l) {
    SW_TRY(sw_graph_take_error(l->call->graph));
    SW_TRY(sw_onnx_run_body(l->call, l->body, l->inputs, l->outputs));
    for (int i = 0, first = l->body->output_count - l->kept_count; i < l->kept_count; i++) {
        if (!l->outputs[first + i].node)
            return sw_error(SW_INVALID, "its body's output '%s' is no tensor, expected one",
                            l->body->outputs[first + i]);
        SW_PUSH(l->call->graph->arena, &l->kept[i], l->outputs[first + i].node);
    }
    return SW_OK;
}

// Entry i of a list that, if it is given, has `count` entries; else 0.
static sw_status entry(const sw_onnx_call *call, const char *name, int count, int i, int64_t *value) {
    const sw_onnx_attribute *list = sw_onnx_find(call, name);
    if (list)
        SW_TRY(sw_onnx_check_length(name, sw_shape_size(&list->value.type.shape), count));
    *value = list ? sw_tensor_integer(&list->value, i) : 0;
    return SW_OK;
}

// Of a loop of no turns, the body has run once all the same, for the types.
static sw_status stack_kept(const loop *l, int64_t turns) {
    sw_onnx_call *call = l->call;
    for (int i = 0; i < l->kept_count; i++) {
        const sw_nodes *kept = &l->kept[i];
        int64_t given = 0, is_backward = 0;
        int axis = 0;
        SW_TRY(entry(call, "scan_output_axes", l->kept_count, i, &given));
        SW_TRY(entry(call, "scan_output_directions", l->kept_count, i, &is_backward));
        sw_node **parts = SW_NEW(call->graph->arena, sw_node *, kept->count);
        for (int turn = 0; turn < kept->count; turn++) {
            SW_TRY(sw_onnx_axis(given, kept->items[turn]->type.shape.rank + 1, &axis));
            parts[is_backward ? kept->count - 1 - turn : turn] =
                sw_onnx_unsqueeze(call->graph, kept->items[turn], axis);
        }
        sw_node *stacked = sw_concat(call->graph, parts, kept->count, axis);
        call->out[call->node->output_count - l->kept_count + i] =
            sw_slice_axis(call->graph, stacked, axis, 0, turns);
    }
    return SW_OK;
}

static sw_status lower_loop(sw_onnx_call *call) {
    enum { TURN, CONDITION, FIRST_CARRIED };
    sw_graph *graph = call->graph;
    int carried = call->node->input_count > FIRST_CARRIED ? call->node->input_count - FIRST_CARRIED : 0;
    int64_t most = INT64_MAX, goes_on = true, turns = 0;
    loop l = {0};
    SW_TRY(begin_loop(call, FIRST_CARRIED + carried, 1, carried, &l));
    if (call->in[TURN])
        SW_TRY(decide(call, call->in[TURN], "trip count", &most));
    if (call->in[CONDITION])
        SW_TRY(decide(call, call->in[CONDITION], "condition", &goes_on));
    for (int i = 0; i < carried; i++)
        l.inputs[FIRST_CARRIED + i] = call->results[i] = call->values[FIRST_CARRIED + i];
    l.inputs[TURN].node = sw_fill_integer(graph, (sw_type){.dtype = SW_I64}, 0);
    l.inputs[CONDITION].node = sw_fill_integer(graph, (sw_type){.dtype = SW_BOOL}, true);
    while (goes_on && turns < most) {
        SW_TRY(take_turn(&l));
        if (call->in[CONDITION])
            SW_TRY(decide(call, l.outputs[0].node, "condition", &goes_on));
        l.inputs[TURN].node = sw_fill_integer(graph, (sw_type){.dtype = SW_I64}, ++turns);
        for (int i = 0; i < carried; i++)
            l.inputs[FIRST_CARRIED + i] = call->results[i] = l.outputs[1 + i];
    }
    if (turns == 0 && l.kept_count > 0)
        SW_TRY(take_turn(&l));
    return stack_kept(&l, turns);
}

// The element of scanned input i for that turn, and the number of turns.
static sw_status scan_element(sw_onnx_call *call, int count, int i, int64_t turn, sw_node **element,
                              int64_t *turns) {
    sw_graph *graph = call->graph;
    sw_node *x = call->in[call->node->input_count - count + i];
    int64_t given = 0, is_backward = 0;
    int axis;
    SW_TRY(entry(call, "scan_input_axes", count, i, &given));
    SW_TRY(entry(call, "scan_input_directions", count, i, &is_backward));
    SW_TRY(sw_onnx_axis(given, x->type.shape.rank, &axis));
    if (i > 0 && x->type.shape.dims[axis] != *turns)
        return sw_error(SW_INVALID, "scans axes of %" PRId64 " and %" PRId64 " elements, expected one length",
                        *turns, x->type.shape.dims[axis]);
    *turns = x->type.shape.dims[axis];
    x = *turns ? sw_slice_axis(graph, x, axis, is_backward ? *turns - 1 - turn : turn, 1)
               : sw_fill(graph, (sw_type){x->type.dtype, sw_shape_reduced(&x->type.shape, SW_AXIS(axis))}, 0);
    *element = sw_onnx_squeeze(graph, x, SW_AXIS(axis));
    return SW_OK;
}

static sw_status lower_scan(sw_onnx_call *call) {
    int64_t scanned = sw_onnx_int(call, "num_scan_inputs", 0), turns = 1;
    if (scanned < 1 || scanned > call->node->input_count)
        return sw_error(SW_INVALID, "num_scan_inputs is %" PRId64 ", expected 1 to %d", scanned,
                        call->node->input_count);
    int carried = call->node->input_count - (int)scanned;
    loop l = {0};
    SW_TRY(begin_loop(call, call->node->input_count, 0, carried, &l));
    for (int i = 0; i < carried; i++)
        l.inputs[i] = call->results[i] = call->values[i];
    for (int64_t turn = 0; turn < turns; turn++) {
        for (int i = 0; i < scanned; i++)
            SW_TRY(scan_element(call, (int)scanned, i, turn, &l.inputs[carried + i].node, &turns));
        SW_TRY(take_turn(&l));
        for (int i = 0; i < carried && turns > 0; i++)
            l.inputs[i] = call->results[i] = l.outputs[i];
    }
    return stack_kept(&l, turns);
}

// A tensor among the later inputs goes whole into each turn.
static sw_status lower_sequence_map(sw_onnx_call *call) {
    const sw_nodes *first = call->values[0].sequence;
    if (!first)
        return sw_error(SW_INVALID, "its first input is no sequence, expected one");
    loop l = {0};
    SW_TRY(begin_loop(call, call->node->input_count, 0, 0, &l));
    for (int turn = 0; turn < first->count; turn++) {
        for (int i = 0; i < call->node->input_count; i++) {
            const sw_nodes *sequence = call->values[i].sequence;
            if (sequence)
                SW_TRY(sw_onnx_check_length(call->node->inputs[i], sequence->count, first->count));
            l.inputs[i].node = sequence ? sequence->items[turn] : call->in[i];
        }
        SW_TRY(take_turn(&l));
    }
    for (int i = 0; i < l.kept_count; i++)
        call->results[i].sequence = &l.kept[i];
    return SW_OK;
}

#define SCAN_LISTS                                                                                           \
    "scan_input_axes:ints scan_input_directions:ints scan_output_axes:ints scan_output_directions:ints"

const sw_onnx_op sw_onnx_control_ops[] = {
    {"If", lower_if, 1, .attributes = "else_branch:graph then_branch:graph", .since = 1,
     .limits = "Its condition must be [known at import](#what-folds)."},
    {"Loop", lower_loop, 0, SW_VARIADIC, "body:graph", .takes_any = true, .since = 1,
     .limits = "Unrolled. Its trip count and conditions must be [known at import](#what-folds)."},
    {"Scan", lower_scan, 1, SW_VARIADIC, "body:graph num_scan_inputs:int " SCAN_LISTS, .since = 9,
     .limits = "Unrolled."},
    {"SequenceMap", lower_sequence_map, 1, SW_VARIADIC, "body:graph", .takes_any = true,
     .limits = "Unrolled."},
    {0},
};
