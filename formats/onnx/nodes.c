#include "formats/onnx/nodes.h"

#include "formats/onnx/attribute.h"
#include "formats/onnx/custom.h"
#include "formats/onnx/notes.h"
#include "formats/onnx/port.h"
#include "formats/onnx/scope.h"

#include <string.h>

enum { GRAPH_INITIALIZER_FIELD = 5 };
enum { MAX_DEPTH = 64, MAX_INLINED_MIB = 256 };

typedef struct {
    sw_onnx_store *store;
    const sw_custom_ops *custom_ops;
    sw_map functions; // by function_key
    int depth, calls;
    size_t inlined_bytes; // of the functions, attributes and names that calls have copied
} reader;

// Where a node stands.
typedef struct place place;
struct place {
    sw_scope scope;
    int64_t opset;
    const SwPb__Function *function; // NULL outside of any
    const place *caller;
    sw_map arguments; // by name: the call's attributes and the function's defaults
};

typedef struct {
    SwPb__Attribute *proto;
    const place *where; // it was written, which decides the names that a graph sees
} argument;

static sw_status read_nodes(reader *r, place *at, SwPb__Node *const *protos, size_t count);

static bool is_standard(const char *domain) {
    return !domain[0] || strcmp(domain, "ai.onnx") == 0;
}

static int64_t standard_opset(SwPb__Opset *const *imports, size_t count, int64_t fallback) {
    for (size_t i = 0; i < count; i++)
        if (is_standard(imports[i]->domain))
            fallback = imports[i]->version;
    return fallback;
}

static char *full_name(sw_arena *arena, const char *domain, char *name) {
    return is_standard(domain) ? name : sw_arena_format(arena, "%s.%s", domain, name);
}

static const char *function_key(sw_arena *arena, const char *op, const char *overload) {
    return overload[0] ? sw_arena_format(arena, "%s:%s", op, overload) : op;
}

static const char *prefix_of(const place *at) {
    return at->scope.prefix ? at->scope.prefix : "";
}

static sw_status in_node(sw_status status, const sw_onnx_node *node) {
    return sw_context(status, "node '%s' (%s)", node->name, node->op);
}

// Counts bytes against the limit, if they are a function's.
static sw_status spend(reader *r, const place *at, size_t bytes) {
    r->inlined_bytes += at->function ? bytes : 0;
    if (r->inlined_bytes > (size_t)MAX_INLINED_MIB << 20)
        return sw_error(SW_INVALID, "its functions expand to more than %d MiB, expected less",
                        MAX_INLINED_MIB);
    return r->store->document->nodes.count + r->calls > SW_ONNX_MAX_NODES ? sw_onnx_too_many_nodes() : SW_OK;
}

static sw_status find_all(const sw_scope *scope, char *const *names, size_t count, char ***unique) {
    *unique = SW_NEW(scope->arena, char *, count);
    for (size_t i = 0; i < count; i++)
        if (!((*unique)[i] = sw_scope_find(scope, names[i])))
            return sw_error(SW_INVALID,
                            "reads '%s', which no input, initializer or earlier node defines; expected "
                            "nodes in order and without cycles, so export the model again",
                            names[i]);
    return SW_OK;
}

static sw_status find_output(const sw_scope *scope, char *name, char **unique) {
    *unique = sw_scope_find(scope, name);
    if (*unique && **unique)
        return SW_OK;
    return sw_error(SW_INVALID, "no node makes the output '%s'; export the model again", name);
}

static sw_status define_new(reader *r, place *at, char *name, char **unique) {
    *unique = sw_scope_new_name(&at->scope, name);
    SW_TRY(spend(r, at, strlen(*unique)));
    return sw_scope_define(&at->scope, name, *unique);
}

// Only custom ops need these, so a type that Swingle lacks is no error.
static void declare_types(reader *r, const place *at, SwPb__ValueInfo *const *infos, size_t count) {
    sw_arena *arena = r->store->arena;
    for (size_t i = 0; i < count && r->custom_ops->count; i++) {
        const char *unique = sw_map_get_name(&at->scope.visible, infos[i]->name);
        sw_port port;
        sw_status status = sw_onnx_read_port(infos[i], &port);
        if (unique && !status)
            sw_map_put_name(arena, &r->store->document->declared, unique,
                            sw_arena_copy(arena, &port.type, sizeof port.type));
        sw_status_free(status);
    }
}

static sw_status read_graph(reader *r, place *at, const SwPb__Graph *graph) {
    SW_TRY(read_nodes(r, at, graph->node, graph->n_node));
    declare_types(r, at, graph->value_info, graph->n_value_info);
    declare_types(r, at, graph->output, graph->n_output);
    return SW_OK;
}

// A node that the file does not have, with one output and at most one input.
static sw_onnx_node *add_own_node(reader *r, const place *at, const char *op, char *input, char *output) {
    sw_onnx_document *document = r->store->document;
    char **names = sw_arena_copy(r->store->arena, (char *[]){input, output}, 2 * sizeof(char *));
    sw_onnx_node node = {
        op, output, names, names + 1, input != NULL, 1, .opset = at->opset, .end = document->nodes.count + 1};
    SW_PUSH(r->store->arena, &document->nodes, node);
    return &document->nodes.items[node.end - 1];
}

sw_status sw_onnx_decode_graph(sw_onnx_store *store, sw_bytes message, const SwPb__Graph **graph,
                               sw_onnx_initializers *initializers) {
    sw_spans messages;
    SW_TRY(sw_wire_take(store->arena, &message, GRAPH_INITIALIZER_FIELD, &messages));
    if (!(*graph = sw_wire_decode(store->arena, &sw_pb__graph__descriptor, message)))
        return sw_wire_malformed();
    if ((*graph)->n_sparse_initializer > 0)
        return sw_error(SW_INVALID,
                        "sparse initializers are not supported; export the model with dense ones");
    for (int i = 0; i < messages.count; i++) {
        sw_onnx_initializer initializer = {.name = ""};
        SW_TRY(sw_onnx_read_tensor(store, messages.items[i], &initializer));
        SW_PUSH(store->arena, initializers, initializer);
    }
    return SW_OK;
}

// A subgraph's initializers become Constant nodes.
static sw_status enter_body(reader *r, place *inside, const SwPb__Graph *graph,
                            const sw_onnx_initializers *initializers, sw_onnx_body *body) {
    sw_arena *arena = r->store->arena;
    for (int i = 0; i < initializers->count; i++) {
        char *unique;
        SW_TRY(define_new(r, inside, (char *)initializers->items[i].name, &unique));
        sw_onnx_node *node = add_own_node(r, inside, "Constant", NULL, unique);
        SW_PUSH(arena, &node->attributes,
                (sw_onnx_attribute){"value", "tensor", .value = initializers->items[i].tensor});
    }
    body->inputs = SW_NEW(arena, char *, graph->n_input);
    for (size_t i = 0; i < graph->n_input; i++)
        if (!sw_map_get_name(&inside->scope.visible, graph->input[i]->name))
            SW_TRY(define_new(r, inside, graph->input[i]->name, &body->inputs[body->input_count++]));
    return SW_OK;
}

static sw_status read_body(reader *r, argument given, sw_onnx_body *body) {
    sw_arena *arena = r->store->arena;
    const SwPb__Graph *graph = NULL;
    sw_onnx_initializers initializers = {0};
    SW_TRY(sw_onnx_decode_graph(r->store, (sw_bytes){given.proto->g.data, given.proto->g.len}, &graph,
                                &initializers));
    place inside = *given.where;
    inside.scope =
        (sw_scope){arena, inside.scope.taken, prefix_of(given.where), .outer = &given.where->scope};
    body->first = r->store->document->nodes.count;
    SW_TRY(enter_body(r, &inside, graph, &initializers, body));
    SW_TRY(read_graph(r, &inside, graph));
    body->end = r->store->document->nodes.count;
    body->outputs = SW_NEW(arena, char *, graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++)
        SW_TRY(find_output(&inside.scope, graph->output[i]->name, &body->outputs[body->output_count++]));
    return SW_OK;
}

// What an attribute stands for. That has no proto if it refers to one that the call leaves out.
static argument resolve(const place *at, SwPb__Attribute *proto) {
    if (!proto->ref_attr_name[0])
        return (argument){proto, at};
    const argument *given = sw_map_get_name(&at->arguments, proto->ref_attr_name);
    return given ? *given : (argument){0};
}

static sw_status add_attribute(reader *r, const place *at, SwPb__Attribute *proto, sw_onnx_node *node) {
    argument given = resolve(at, proto);
    if (!given.proto)
        return SW_OK;
    if (given.proto != proto)
        SW_TRY(spend(r, at, protobuf_c_message_get_packed_size(&given.proto->base)));
    sw_onnx_attribute attribute;
    SW_TRY(in_node(sw_onnx_read_attribute(r->store, given.proto, &attribute), node));
    attribute.name = proto->name;
    if (strcmp(attribute.kind, "graph") == 0) {
        sw_onnx_body *body = SW_NEW(r->store->arena, sw_onnx_body, 1);
        SW_TRY(read_body(r, given, body));
        attribute.body = body;
    }
    SW_PUSH(r->store->arena, &node->attributes, attribute);
    return SW_OK;
}

static sw_status add_node(reader *r, const place *at, const SwPb__Node *proto, sw_onnx_node *node) {
    sw_onnx_document *document = r->store->document;
    int index = document->nodes.count;
    SW_PUSH(r->store->arena, &document->nodes, *node);
    for (size_t i = 0; i < proto->n_attribute; i++)
        SW_TRY(add_attribute(r, at, proto->attribute[i], node));
    node->end = document->nodes.count;
    document->nodes.items[index] = *node;
    return SW_OK;
}

static void bind_arguments(place *inside, const place *at, SwPb__Attribute *const *protos, size_t count) {
    sw_arena *arena = inside->scope.arena;
    for (size_t i = 0; i < count; i++) {
        argument given = resolve(at, protos[i]);
        if (given.proto)
            sw_map_put_name(arena, &inside->arguments, protos[i]->name,
                            sw_arena_copy(arena, &given, sizeof given));
    }
}

static sw_status enter_function(place *inside, const SwPb__Node *proto, const sw_onnx_node *call) {
    const SwPb__Function *function = inside->function;
    for (const place *outer = inside->caller; outer; outer = outer->caller)
        if (outer->function == function)
            return sw_error(SW_INVALID, "the function calls itself, expected no recursion");
    if (proto->n_input > function->n_input || proto->n_output > function->n_output)
        return sw_error(SW_INVALID, "has %zu inputs and %zu outputs, and its function only %zu and %zu",
                        proto->n_input, proto->n_output, function->n_input, function->n_output);
    for (size_t i = 0; i < function->n_input; i++)
        SW_TRY(
            sw_scope_define(&inside->scope, function->input[i], i < proto->n_input ? call->inputs[i] : ""));
    for (int i = 0; i < call->output_count; i++)
        if (call->outputs[i][0])
            sw_map_put_name(inside->scope.arena, &inside->scope.promised, function->output[i],
                            call->outputs[i]);
    bind_arguments(inside, inside, function->attribute_proto, function->n_attribute_proto);
    bind_arguments(inside, inside->caller, proto->attribute, proto->n_attribute);
    return SW_OK;
}

// An output that is also an input, or another output, needs a node to give it the caller's name.
static sw_status leave_function(reader *r, const place *inside, const sw_onnx_node *call) {
    for (int i = 0; i < call->output_count; i++) {
        char *made = call->outputs[i];
        if (made[0])
            SW_TRY(find_output(&inside->scope, inside->function->output[i], &made));
        if (made != call->outputs[i])
            add_own_node(r, inside, "Identity", made, call->outputs[i]);
    }
    return SW_OK;
}

static sw_status inline_call(reader *r, const place *at, const SwPb__Function *function,
                             const SwPb__Node *proto, const sw_onnx_node *call) {
    sw_arena *arena = r->store->arena;
    place inside = {{arena, at->scope.taken, .prefix = sw_arena_format(arena, "%s/", call->name)},
                    standard_opset(function->opset_import, function->n_opset_import, at->opset),
                    function,
                    .caller = at};
    r->calls++;
    SW_TRY(spend(r, &inside, protobuf_c_message_get_packed_size(&function->base)));
    SW_TRY(in_node(enter_function(&inside, proto, call), call));
    SW_TRY(read_nodes(r, &inside, function->node, function->n_node));
    declare_types(r, &inside, function->value_info, function->n_value_info);
    return in_node(leave_function(r, &inside, call), call);
}

static const SwPb__Function *called_function(const reader *r, const SwPb__Node *proto,
                                             const sw_onnx_node *node) {
    for (int i = 0; i < r->custom_ops->count; i++)
        if (sw_onnx_is_custom(&r->custom_ops->items[i], node))
            return NULL;
    return sw_map_get_name(&r->functions, function_key(r->store->arena, node->op, proto->overload));
}

static sw_status read_node(reader *r, place *at, const SwPb__Node *proto) {
    sw_arena *arena = r->store->arena;
    const char *name = proto->name[0] || proto->n_output == 0 ? proto->name : proto->output[0];
    sw_onnx_node node = {
        .op = full_name(arena, proto->domain, proto->op_type),
        .name = at->function ? sw_arena_format(arena, "%s%s", at->scope.prefix, name) : name,
        .outputs = SW_NEW(arena, char *, proto->n_output),
        .input_count = (int)proto->n_input,
        .output_count = (int)proto->n_output,
        .opset = at->opset,
        .traced_call = sw_onnx_traced_call(proto),
    };
    SW_TRY(spend(r, at, strlen(node.name) * (proto->n_output + 1)));
    SW_TRY(in_node(find_all(&at->scope, proto->input, proto->n_input, &node.inputs), &node));
    for (int i = 0; i < node.output_count; i++)
        node.outputs[i] = sw_scope_new_name(&at->scope, proto->output[i]);
    const SwPb__Function *function = called_function(r, proto, &node);
    SW_TRY(function ? inline_call(r, at, function, proto, &node) : add_node(r, at, proto, &node));
    for (int i = 0; i < node.output_count; i++)
        SW_TRY(in_node(sw_scope_define(&at->scope, proto->output[i], node.outputs[i]), &node));
    return SW_OK;
}

static sw_status read_nodes(reader *r, place *at, SwPb__Node *const *protos, size_t count) {
    if (r->depth++ > MAX_DEPTH)
        return sw_error(SW_INVALID, "its functions and subgraphs nest more than %d deep, expected less",
                        MAX_DEPTH);
    for (size_t i = 0; i < count; i++)
        SW_TRY(read_node(r, at, protos[i]));
    r->depth--;
    return SW_OK;
}

// No other scope may take a name of the main graph's, also of a later node.
static sw_status enter_graph(sw_scope *scope, const sw_onnx_document *document, const SwPb__Graph *graph) {
    for (int i = 0; i < document->inputs.count; i++)
        SW_TRY(
            sw_scope_define(scope, document->inputs.items[i].name, (char *)document->inputs.items[i].name));
    for (int i = 0; i < document->initializers.count; i++) {
        char *name = (char *)document->initializers.items[i].name;
        SW_TRY(sw_scope_define(scope, name, name));
        sw_map_put_name(scope->arena, scope->taken, name, name);
    }
    for (size_t i = 0; i < graph->n_input; i++)
        sw_map_put_name(scope->arena, scope->taken, graph->input[i]->name, scope);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            sw_map_put_name(scope->arena, scope->taken, graph->node[i]->output[j], scope);
    return SW_OK;
}

sw_status sw_onnx_read_nodes(sw_onnx_store *store, const SwPb__Model *model, const SwPb__Graph *graph,
                             const sw_custom_ops *custom_ops) {
    sw_arena *arena = store->arena;
    reader r = {store, .custom_ops = custom_ops};
    for (size_t i = 0; i < model->n_functions; i++) {
        SwPb__Function *function = model->functions[i];
        const char *op = full_name(arena, function->domain, function->name);
        sw_map_put_name(arena, &r.functions, function_key(arena, op, function->overload), function);
    }
    sw_map taken = {0};
    place top = {{arena, .taken = &taken},
                 .opset = standard_opset(model->opset_import, model->n_opset_import, 0)};
    SW_TRY(enter_graph(&top.scope, store->document, graph));
    SW_TRY(read_graph(&r, &top, graph));
    for (size_t i = 0; i < graph->n_output; i++)
        SW_TRY(find_output(&top.scope, graph->output[i]->name, &(char *){0}));
    return graph->n_output ? SW_OK : sw_error(SW_INVALID, "the model has no outputs, expected at least 1");
}
