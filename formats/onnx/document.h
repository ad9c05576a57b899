// An ONNX file as plain values. Nothing here knows what an op means.
//
// All nodes are in one list, and each value has a name of its own. A function's nodes stand in place of each
// call, and a subgraph's follow the node that holds it.
#pragma once

#include "base/map.h"
#include "formats/file.h"
#include "graph/custom.h"
#include "graph/model.h"

enum { SW_ONNX_MAX_NODES = 250000 }; // with the functions inlined, and also with the loops unrolled

// A subgraph: the nodes from `first` up to `end`.
typedef struct {
    int first, end;
    char **inputs, **outputs;
    int input_count, output_count;
} sw_onnx_body;

typedef struct {
    const char *name;
    const char
        *kind; // "int", "ints", "float", "floats", "string", "strings", "tensor", "graph", "type" or "other"
    sw_tensor value;  // of numbers and tensors
    const char *text; // several are joined by commas
    const sw_onnx_body *body;
} sw_onnx_attribute;

typedef struct {
    const char *op;           // with its domain, unless that is ONNX's own
    const char *name;         // its own, or else its first output's; after "CALL/" in a function
    char **inputs, **outputs; // "" for an optional one that is left out
    int input_count, output_count;
    SW_VEC(sw_onnx_attribute) attributes;
    int64_t opset;           // of ONNX's own domain, where it stands
    int end;                 // the node that follows its subgraphs
    const char *traced_call; // the PyTorch call that it came from, as torch.fx prints it; or NULL
    bool was_training;       // PyTorch ran this layer in training mode, whatever the node itself says
} sw_onnx_node;

// A parameter or buffer of the PyTorch model. The file need not store it.
typedef struct {
    const char *name;
    const char *alias; // in traced calls
    bool is_parameter;
    bool is_mutated; // by the forward pass
} sw_onnx_listed;

typedef struct {
    const char *name;
    sw_tensor tensor;
    bool is_mapped;     // its data lies in a mapped file
    const char *mark;   // what PyTorch's exporter calls it, such as "PARAMETER" or "BUFFER"; "" if nothing
    bool is_persistent; // a buffer that is in the model's state_dict
    const sw_onnx_listed *listed;     // under its name; or NULL
    SW_VEC(const char *) folded_from; // the parameters that the exporter computed it from
} sw_onnx_initializer;

typedef SW_VEC(sw_onnx_initializer) sw_onnx_initializers;

typedef struct {
    sw_bytes file; // mapped
    bool is_from_pytorch;
    SW_VEC(sw_port) inputs; // without those that have an initializer
    SW_VEC(sw_port) outputs;
    sw_onnx_initializers initializers;
    SW_VEC(sw_onnx_node) nodes;
    SW_VEC(sw_onnx_listed) signature; // empty unless PyTorch's default exporter wrote the file
    SW_VEC(const char *) data_files;  // the paths of its external data, each once
    sw_map declared;                  // for custom ops, by a value's name: the sw_type that the file gives it
} sw_onnx_document;

// A function that is also one of the custom ops is not inlined.
SW_NODISCARD sw_status sw_onnx_read(sw_arena *arena, const char *path, const sw_custom_ops *custom_ops,
                                    sw_onnx_document *document);

SW_NODISCARD __attribute__((returns_nonnull)) sw_status sw_onnx_too_many_nodes(void);

// From the number of a TensorProto.DataType.
SW_NODISCARD sw_status sw_onnx_dtype(int64_t code, sw_dtype *dtype);
int sw_onnx_dtype_code(sw_dtype dtype);

// The type in which a graph computes values that the file has in `dtype`.
static inline sw_dtype sw_onnx_computed(sw_dtype dtype) {
    return sw_dtype_is_float(dtype) ? SW_F32 : dtype;
}
