// Adds nodes and tensors to the GraphProto that a draft has open. A function that adds a node returns the
// name of its result.
#pragma once

#include "formats/onnx/rope.h"

typedef struct {
    sw_onnx_draft *draft;
    int names; // made up so far
} sw_node_writer;

// A list of inputs ends in NULL.
#define SW_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

// An attribute with the one of these that is set. A list has `is_list`.
typedef struct {
    const char *name; // NULL for no attribute
    sw_shape integers;
    bool is_list;
    float real;
} sw_setting;

const char *sw_emit(sw_node_writer *w, const char *op, const char *const *inputs);
const char *sw_emit_with(sw_node_writer *w, const char *op, const char *const *inputs, sw_setting setting);
const char *sw_emit_list(sw_node_writer *w, sw_shape values);
const char *sw_emit_scalar(sw_node_writer *w, sw_dtype dtype, double value);

// A parameter is an initializer. A buffer is a constant, or it would train in the next job.
const char *sw_emit_weight(sw_node_writer *w, int weight);

// Their first axis is the batch.
void sw_emit_input(sw_node_writer *w, const sw_port *port);
void sw_emit_output(sw_node_writer *w, const sw_port *port, const char *value);
