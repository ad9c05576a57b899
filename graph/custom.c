#include "graph/custom.h"

#include "base/numbers.h"
#include "graph/build.h"
#include "graph/interpreter_ops.h"
#include "graph/rules.h"

#include <string.h>

enum { PACKING = 4 }; // elements, so that each packed tensor starts on a multiple of 16 bytes

// The room that a tensor takes in a pack, if it is dealt into `rows` rows.
static int64_t room_for(const sw_type *type, int64_t rows) {
    return sw_round_up(sw_shape_size(&type->shape) / rows, PACKING);
}

static int64_t rows_of(const struct sw_custom_use *use) {
    return use->op->batched ? use->outputs[0].shape.dims[0] : 1;
}

// Of output `index`, or with the count of outputs, where the last ends: in elements, for each row.
static int64_t start_of(const struct sw_custom_use *use, int index) {
    int64_t start = 0;
    for (int i = 0; i < index; i++)
        start += room_for(&use->outputs[i], rows_of(use));
    return start;
}

// `value` is the op's node, which may hold a share of the rows that the op was built for.
static sw_type output_type(const sw_node *value, const struct sw_custom_use *use, int index) {
    sw_type type = use->outputs[index];
    if (use->op->batched)
        type.shape.dims[0] = value->type.shape.dims[0];
    return type;
}

static int64_t output_start(const sw_node *value, const struct sw_custom_use *use, int index) {
    return use->output_count == 1 ? 0 : value->type.shape.dims[0] * start_of(use, index);
}

static sw_node *unpack(sw_graph *graph, sw_node *pack, int64_t start, sw_shape shape) {
    sw_node *flat = pack ? sw_reshape(graph, pack, SW_SHAPE(sw_shape_size(&pack->type.shape))) : NULL;
    return sw_reshape(graph, sw_slice_axis(graph, flat, 0, start, sw_shape_size(&shape)), shape);
}

static bool has_gradient(const struct sw_custom_use *use, const sw_node *node, int input) {
    return input < use->input_count && sw_dtype_is_float(node->inputs[input]->type.dtype);
}

sw_status sw_infer_custom(const sw_node *node, sw_type *type) {
    if (!node->attrs->custom)
        return sw_error(SW_INVALID, "only a job's model.custom_ops can make this op");
    *type = (sw_type){node->attrs->dtype, node->attrs->shape};
    return sw_shape_check(&type->shape);
}

// Its operands are the op's, then its value and that value's gradient. It packs the inputs' gradients.
void sw_grad_custom(sw_graph *graph, sw_node *node, sw_node *dy, sw_node **dx) {
    const struct sw_custom_use *use = node->attrs->custom;
    if (!use->op->cpu.gradient) {
        sw_graph_fail(graph, sw_error(SW_INVALID,
                                      "custom op %s has no gradient, and weights before it train; name a "
                                      "function in model.custom_ops.%s.gradient, or list those weights in "
                                      "model.frozen",
                                      use->op->name, use->op->name));
        return;
    }
    sw_node **operands = SW_NEW(graph->arena, sw_node *, node->input_count + 2);
    int64_t *starts = SW_NEW(graph->arena, int64_t, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++) {
        operands[i] = node->inputs[i];
        starts[i + 1] = starts[i] + (has_gradient(use, node, i) ? room_for(&operands[i]->type, 1) : 0);
    }
    operands[node->input_count] = node;
    operands[node->input_count + 1] = dy;
    sw_attrs attrs = {.dtype = SW_F32, .shape = SW_SHAPE(starts[node->input_count]), .custom = use};
    sw_node *pack = sw_graph_add(graph, sw_op_of(SW_OP_CUSTOM_GRAD), operands, node->input_count + 2, &attrs);
    for (int i = 0; i < node->input_count; i++)
        dx[i] = has_gradient(use, node, i) ? unpack(graph, pack, starts[i], operands[i]->type.shape) : NULL;
}

sw_node *sw_expand_custom_result(sw_graph *graph, const sw_node *node) {
    sw_node *pack = node->inputs[0];
    int64_t start = output_start(pack, node->attrs->custom, (int)node->attrs->index);
    return sw_unary(graph, SW_OP_COPY, unpack(graph, pack, start, node->type.shape));
}

void sw_grad_custom_result(sw_graph *graph, sw_node *node, sw_node *dy, sw_node **dx) {
    const sw_node *pack = node->inputs[0];
    int64_t start = output_start(pack, node->attrs->custom, (int)node->attrs->index),
            size = sw_shape_size(&node->type.shape), rest = sw_shape_size(&pack->type.shape) - start - size;
    sw_node *padded = sw_pad(graph, sw_reshape(graph, dy, SW_SHAPE(size)), SW_SHAPE(start), SW_SHAPE(rest));
    dx[0] = sw_reshape(graph, padded, pack->type.shape);
}

static bool has_rows(const sw_type *type, const sw_type *first) {
    return type->shape.rank > 0 && first->shape.rank > 0 && type->shape.dims[0] == first->shape.dims[0];
}

static sw_status check_parameter(const struct sw_custom_use *use, const char *kind, int number,
                                 const sw_type *type, bool is_batched) {
    SW_TRY(sw_shape_check(&type->shape));
    if (!sw_shape_size(&type->shape))
        return sw_error(SW_INVALID, "%s %d is %s, and a custom op takes no empty tensor", kind, number,
                        sw_type_text(type).chars);
    if (is_batched && !has_rows(type, &use->outputs[0]))
        return sw_error(SW_INVALID,
                        "%s %d is %s and output 0 is %s, but the batched inputs and all outputs share their "
                        "first axis; correct `batched` or `outputs` in model.custom_ops.%s",
                        kind, number, sw_type_text(type).chars, sw_type_text(&use->outputs[0]).chars,
                        use->op->name);
    return SW_OK;
}

static sw_status check_use(const struct sw_custom_use *use, const sw_nodes *operands) {
    const sw_custom_op *op = use->op;
    if (use->input_count > SW_MOST_CUSTOM_INPUTS - 1 || op->batched >> use->input_count)
        return sw_error(SW_INVALID,
                        "it has %d inputs, expected fewer than %d and all that model.custom_ops.%s.batched "
                        "lists, which counts from 0",
                        use->input_count, SW_MOST_CUSTOM_INPUTS, op->name);
    for (int i = 0; i < use->output_count; i++) {
        SW_TRY(check_parameter(use, "output", i, &use->outputs[i], op->batched));
        if (use->output_count > 1 && use->outputs[i].dtype != SW_F32)
            return sw_error(SW_INVALID, "output %d is %s, and an op with several outputs gives float32 only",
                            i, sw_custom_dtype_name(use->outputs[i].dtype));
    }
    for (int i = 0; i < operands->count; i++)
        SW_TRY(check_parameter(use, "input", i, &operands->items[i]->type, sw_custom_is_batched(use, i)));
    return SW_OK;
}

bool sw_custom_is_batched(const struct sw_custom_use *use, int input) {
    return input < use->input_count && (use->op->batched >> input & 1);
}

void sw_build_custom(sw_graph *graph, const sw_custom_op *op, const sw_nodes *operands, const sw_type *types,
                     int count, sw_node **results) {
    struct sw_custom_use *use = SW_NEW(graph->arena, struct sw_custom_use, 1);
    *use = (struct sw_custom_use){op, operands->count - op->attributes.count, count,
                                  sw_arena_copy(graph->arena, types, (size_t)count * sizeof *types)};
    sw_status status = check_use(use, operands);
    if (status) {
        sw_graph_fail(graph, status);
        return;
    }
    sw_attrs attrs = {.dtype = types[0].dtype, .custom = use};
    attrs.shape = count == 1 ? types[0].shape : SW_SHAPE(rows_of(use), start_of(use, count));
    sw_node *value = sw_graph_add(graph, sw_op_of(SW_OP_CUSTOM), operands->items, operands->count, &attrs);
    for (int i = 0; i < count; i++) {
        attrs.shape = types[i].shape;
        attrs.index = i;
        results[i] = count == 1 ? value : sw_apply(graph, SW_OP_CUSTOM_RESULT, value, NULL, &attrs);
    }
}

static void add_outputs(sw_arena *arena, struct sw_custom_call *call, const sw_node *node, int operand) {
    const struct sw_custom_use *use = node->attrs->custom;
    const sw_node *value = operand < 0 ? node : node->inputs[operand];
    for (int i = 0; i < use->output_count; i++)
        SW_PUSH(arena, &call->parameters,
                (sw_custom_parameter){operand, (size_t)output_start(value, use, i) * sizeof(float),
                                      output_type(value, use, i)});
}

struct sw_custom_call *sw_custom_call_of(sw_arena *arena, const sw_node *node) {
    const struct sw_custom_use *use = node->attrs->custom;
    struct sw_custom_call *call = SW_NEW(arena, struct sw_custom_call, 1);
    *call = (struct sw_custom_call){use->op, .is_gradient = sw_is(node, SW_OP_CUSTOM_GRAD)};
    int operands = use->input_count + use->op->attributes.count;
    for (int i = 0; i < operands; i++)
        SW_PUSH(arena, &call->parameters, (sw_custom_parameter){i, 0, node->inputs[i]->type});
    add_outputs(arena, call, node, call->is_gradient ? operands : -1);
    if (!call->is_gradient)
        return call;
    add_outputs(arena, call, node, operands + 1);
    size_t offset = 0;
    for (int i = 0; i < use->input_count; i++) {
        if (!has_gradient(use, node, i))
            continue;
        SW_PUSH(arena, &call->parameters, (sw_custom_parameter){-1, offset, node->inputs[i]->type});
        offset += (size_t)room_for(&node->inputs[i]->type, 1) * sizeof(float);
    }
    return call;
}

const char *sw_custom_dtype_name(sw_dtype dtype) {
    static const char *const names[SW_DTYPE_COUNT] = {
        [SW_F32] = "float32", [SW_F64] = "float64", [SW_F16] = "float16", [SW_BF16] = "bfloat16",
        [SW_I8] = "int8",     [SW_I16] = "int16",   [SW_I32] = "int32",   [SW_I64] = "int64",
        [SW_U8] = "uint8",    [SW_U16] = "uint16",  [SW_U32] = "uint32",  [SW_U64] = "uint64",
        [SW_BOOL] = "bool"};
    return names[dtype];
}

sw_custom_arguments sw_custom_arguments_for(sw_arena *arena, const struct sw_custom_call *call) {
    int count = call->parameters.count;
    sw_custom_arguments arguments = {call, SW_NEW(arena, void *, count), SW_NEW(arena, int, count),
                                     SW_NEW(arena, int64_t *, count), SW_NEW(arena, const char *, count)};
    for (int i = 0; i < count; i++)
        arguments.shapes[i] = SW_NEW(arena, int64_t, SW_MAX_RANK);
    return arguments;
}

// The arrays are not const, so each call gets them afresh.
sw_status sw_call_custom(sw_custom_function *function, const char *name, const sw_custom_arguments *arguments,
                         void *stream) {
    int count = arguments->call->parameters.count;
    for (int i = 0; i < count; i++) {
        const sw_type *type = &arguments->call->parameters.items[i].type;
        arguments->ndims[i] = type->shape.rank;
        memcpy(arguments->shapes[i], type->shape.dims, sizeof type->shape.dims);
        arguments->dtypes[i] = sw_custom_dtype_name(type->dtype);
    }
    int code = function(count, arguments->params, arguments->ndims, arguments->shapes, arguments->dtypes,
                        stream, NULL);
    return code ? sw_error(SW_FAILED, "function %s of custom op %s returned %d, expected 0", name,
                           arguments->call->op->name, code)
                : SW_OK;
}

// The interpreter's operands may be unaligned or read-only, so the function gets copies.
sw_status sw_interpret_custom(sw_arena *scratch, const sw_node *node, const sw_tensor *in,
                              const sw_tensor *out) {
    const struct sw_custom_call *call = sw_custom_call_of(scratch, node);
    sw_custom_arguments arguments = sw_custom_arguments_for(scratch, call);
    for (int i = 0; i < call->parameters.count; i++) {
        const sw_custom_parameter *parameter = &call->parameters.items[i];
        size_t bytes = sw_type_bytes(&parameter->type);
        arguments.params[i] = (char *)out->data + parameter->offset;
        if (parameter->operand < 0)
            continue;
        SW_TRY(sw_arena_reserve(scratch, bytes, &arguments.params[i]));
        memcpy(arguments.params[i], (const char *)in[parameter->operand].data + parameter->offset, bytes);
    }
    const sw_custom_op *op = call->op;
    return call->is_gradient ? sw_call_custom(op->gradient, op->cpu.gradient, &arguments, NULL)
                             : sw_call_custom(op->function, op->cpu.function, &arguments, NULL);
}
