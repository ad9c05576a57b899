// Einsum, as matrix products of two operands at a time, the pair with the smallest result first.
#include "base/numbers.h"
#include "formats/onnx/layers.h"

#include <string.h>

// A label is an axis of the ellipsis, counted from its end, or a letter. They sort as ONNX sorts them.
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { FIRST_LETTER = SW_MAX_RANK, LABEL_COUNT = FIRST_LETTER + sizeof letters - 1, MOST_OPERANDS = 32 };

typedef uint64_t label_set;
#define LABEL(label) ((label_set)1 << (label))

typedef struct {
    sw_node *node;
    sw_shape labels; // of its axes
} term;

typedef struct {
    sw_graph *graph;
    term terms[MOST_OPERANDS];
    int count;
    sw_shape result; // its labels
    int64_t extents[LABEL_COUNT];
    int uses[LABEL_COUNT];
    int ellipsis; // the most axes that it stands for
} equation;

static label_set set_of(const sw_shape *labels) {
    label_set set = 0;
    for (int i = 0; i < labels->rank; i++)
        set |= LABEL(labels->dims[i]);
    return set;
}

static int place_of(const sw_shape *labels, int64_t label) {
    int place = 0;
    while (place < labels->rank && labels->dims[place] != label)
        place++;
    return place;
}

static sw_status add_label(sw_shape *labels, int64_t label) {
    SW_TRY(sw_onnx_check_rank(labels->rank + 1));
    labels->dims[labels->rank++] = label;
    return SW_OK;
}

// Reads the first `length` characters. An ellipsis stands for `hidden` axes.
static sw_status read_labels(const char *text, size_t length, int hidden, sw_shape *labels) {
    *labels = (sw_shape){0};
    const char *ellipsis = strstr(text, "...");
    for (const char *next = text; next < text + length; next += next == ellipsis ? 3 : 1) {
        const char *letter = strchr(letters, *next);
        if (letter)
            SW_TRY(add_label(labels, FIRST_LETTER + (letter - letters)));
        else if (next != ellipsis)
            return sw_error(SW_INVALID, "expected letters and at most one '...' in '%.*s'", (int)length,
                            text);
        for (int i = hidden; !letter && i > 0; i--)
            SW_TRY(add_label(labels, FIRST_LETTER - i));
    }
    return SW_OK;
}

static sw_status read_operand(equation *e, const char *text, size_t length, sw_node *node) {
    const sw_shape *shape = &node->type.shape;
    term *t = &e->terms[e->count++];
    t->node = node;
    SW_TRY(read_labels(text, length, 0, &t->labels));
    int hidden = shape->rank - t->labels.rank;
    SW_TRY(read_labels(text, length, hidden, &t->labels));
    if (t->labels.rank != shape->rank)
        return sw_error(SW_INVALID, "'%.*s' does not name the axes of %s", (int)length, text,
                        sw_type_text(&node->type).chars);
    e->ellipsis = (int)sw_max(e->ellipsis, hidden);
    for (int i = 0; i < shape->rank; i++) {
        int64_t label = t->labels.dims[i], *extent = &e->extents[label];
        if (!e->uses[label]++ || *extent == 1)
            *extent = shape->dims[i];
        if ((shape->dims[i] != *extent && shape->dims[i] != 1) ||
            shape->dims[i] != shape->dims[place_of(&t->labels, label)])
            return sw_error(SW_INVALID, "axis %d of %s differs in length from another with its label", i,
                            sw_type_text(&node->type).chars);
    }
    return SW_OK;
}

// Without an arrow, the result has the ellipsis and then the letters that appear once.
static sw_status read_result(equation *e, const char *text) {
    if (!*text) {
        for (int label = 0; label < LABEL_COUNT; label++)
            if (label < FIRST_LETTER ? e->uses[label] : e->uses[label] == 1)
                SW_TRY(add_label(&e->result, label));
        return SW_OK;
    }
    if (strncmp(text, "->", 2) != 0)
        return sw_error(SW_INVALID, "expected %d operands, and then '->' or the end", e->count);
    SW_TRY(read_labels(text + 2, strlen(text + 2), e->ellipsis, &e->result));
    for (int i = 0; i < e->result.rank; i++)
        if (!e->uses[e->result.dims[i]] || place_of(&e->result, e->result.dims[i]) != i)
            return sw_error(SW_INVALID, "expected the result's labels once each, and each in an operand");
    return SW_OK;
}

static sw_status read_equation(const sw_onnx_call *call, const char *given, equation *e) {
    char *text = sw_arena_string(call->graph->arena, given), *end = text;
    for (; *given; given++)
        if (*given != ' ')
            *end++ = *given;
    *end = 0;
    for (int i = 0; i < call->node->input_count; i++) {
        if (i && *text++ != ',')
            return sw_error(SW_INVALID, "expected %d operands", call->node->input_count);
        size_t length = strcspn(text, ",-");
        SW_TRY(read_operand(e, text, length, call->in[i]));
        text += length;
    }
    return read_result(e, text);
}

// Those of `labels` that are in the set, after `list`'s own. The caller knows that they fit.
static sw_shape followed_by(sw_shape list, const sw_shape *labels, label_set set) {
    for (int i = 0; i < labels->rank; i++)
        if (set & LABEL(labels->dims[i]))
            list.dims[list.rank++] = labels->dims[i];
    return list;
}

static sw_shape only(const sw_shape *labels, label_set set) {
    return followed_by((sw_shape){0}, labels, set);
}

static sw_shape shape_of(const equation *e, sw_shape labels) {
    for (int i = 0; i < labels.rank; i++)
        labels.dims[i] = e->extents[labels.dims[i]];
    return labels;
}

static int64_t size_of(const equation *e, sw_shape labels) {
    sw_shape shape = shape_of(e, labels);
    return sw_shape_size(&shape);
}

static sw_node *arranged(const equation *e, const term *t, sw_shape labels) {
    for (int i = 0; i < labels.rank; i++)
        labels.dims[i] = place_of(&t->labels, labels.dims[i]);
    return sw_transpose(e->graph, t->node, labels);
}

static void sum_over(const equation *e, term *t, label_set set) {
    sw_axes summed = 0, dropped = 0;
    for (int i = 0; t->node && i < t->labels.rank; i++) {
        dropped |= set & LABEL(t->labels.dims[i]) ? SW_AXIS(i) : 0;
        summed |= t->node->type.shape.dims[i] != 1 ? dropped & SW_AXIS(i) : 0;
    }
    t->node = sw_onnx_squeeze(e->graph, sw_sum(e->graph, t->node, summed), dropped);
    t->labels = only(&t->labels, ~set);
}

// Two axes with one label become their diagonal, as the last axis.
static void take_diagonal(const equation *e, term *t, int first, int second) {
    sw_shape axes = sw_identity_order(t->labels.rank);
    label_set pair = LABEL(first) | LABEL(second);
    sw_shape order = followed_by(only(&axes, ~pair), &axes, pair);
    sw_shape merged = sw_shape_permuted(&t->node->type.shape, &order);
    int64_t extent = merged.dims[--merged.rank];
    merged.dims[merged.rank - 1] *= extent;
    sw_node *rows = sw_reshape(e->graph, sw_transpose(e->graph, t->node, order), merged);
    t->node = sw_onnx_stride(e->graph, rows, merged.rank - 1, 0, extent + 1, extent);
    t->labels = sw_shape_permuted(&t->labels, &order);
    t->labels.rank--;
}

// Leaves each label once, and with its whole extent: an axis that would broadcast is dropped.
static void simplify(const equation *e, term *t) {
    for (int i = 0; t->node && i < t->labels.rank; i++) {
        int first = place_of(&t->labels, t->labels.dims[i]);
        if (first < i) {
            take_diagonal(e, t, first, i);
            i = 0;
        }
    }
    label_set stretched = 0;
    for (int i = 0; t->node && i < t->labels.rank; i++)
        stretched |=
            t->node->type.shape.dims[i] != e->extents[t->labels.dims[i]] ? LABEL(t->labels.dims[i]) : 0;
    sum_over(e, t, stretched);
}

// The labels of the result and of all terms but those two.
static label_set needed_beside(const equation *e, int a, int b) {
    label_set needed = set_of(&e->result);
    for (int i = 0; i < e->count; i++)
        needed |= i == a || i == b ? 0 : set_of(&e->terms[i].labels);
    return needed;
}

// As [shared..., rows, columns].
static sw_node *as_matrices(const equation *e, const term *t, sw_shape shared, sw_shape rows,
                            sw_shape columns) {
    sw_shape shape = shape_of(e, shared);
    if (shape.rank > SW_MAX_RANK - 3)
        shape = SW_SHAPE(sw_shape_size(&shape));
    shape.dims[shape.rank++] = size_of(e, rows);
    shape.dims[shape.rank++] = size_of(e, columns);
    sw_shape order = followed_by(followed_by(shared, &rows, ~(label_set)0), &columns, ~(label_set)0);
    return sw_reshape(e->graph, arranged(e, t, order), shape);
}

static sw_status contract(const equation *e, const term *a, const term *b, label_set needed, term *product) {
    sw_graph *graph = e->graph;
    label_set both = set_of(&a->labels) & set_of(&b->labels);
    sw_shape shared = only(&a->labels, both & needed), summed = only(&a->labels, both & ~needed);
    sw_shape rows = only(&a->labels, ~both), columns = only(&b->labels, ~both);
    SW_TRY(sw_onnx_check_rank(shared.rank + rows.rank + columns.rank));
    sw_node *left = as_matrices(e, a, shared, rows, summed),
            *right = as_matrices(e, b, shared, summed, columns);
    if (!left || !right)
        return sw_graph_take_error(graph);
    // Without a sum or with nothing but one, a library would get a call for every few elements.
    sw_node *result = !summed.rank ? sw_mul(graph, left, right)
                      : !rows.rank && !columns.rank
                          ? sw_sum(graph, sw_mul(graph, left, sw_swap_last_axes(graph, right)),
                                   SW_AXIS(left->type.shape.rank - 1))
                          : sw_onnx_product(graph, left, right);
    product->labels = followed_by(followed_by(shared, &rows, ~both), &columns, ~both);
    product->node = sw_reshape(graph, result, shape_of(e, product->labels));
    return sw_graph_take_error(graph);
}

static double result_size(const equation *e, int a, int b) {
    label_set kept = (set_of(&e->terms[a].labels) | set_of(&e->terms[b].labels)) & needed_beside(e, a, b);
    double size = 1;
    for (int label = 0; label < LABEL_COUNT; label++)
        size *= kept & LABEL(label) ? (double)e->extents[label] : 1;
    return size;
}

// Where the result first has a label that `t` has and `other` lacks.
static int first_own_place(const equation *e, const term *t, const term *other) {
    sw_shape own = only(&e->result, set_of(&t->labels) & ~set_of(&other->labels));
    return own.rank ? place_of(&e->result, own.dims[0]) : SW_MAX_RANK;
}

// The left operand is the one that leaves the product in the result's order, as attention's pattern needs.
static sw_status contract_a_pair(equation *e) {
    int a = 0, b = 1;
    for (int j = 2; j < e->count; j++)
        for (int i = 0; i < j; i++)
            if (result_size(e, i, j) < result_size(e, a, b))
                a = i, b = j;
    term left = e->terms[a], right = e->terms[b];
    bool swaps = first_own_place(e, &right, &left) < first_own_place(e, &left, &right);
    SW_TRY(contract(e, swaps ? &right : &left, swaps ? &left : &right, needed_beside(e, a, b), &e->terms[a]));
    e->terms[b] = e->terms[--e->count];
    return SW_OK;
}

static sw_status lower_einsum(sw_onnx_call *call) {
    const sw_onnx_attribute *text = sw_onnx_find(call, "equation");
    if (!text || call->node->input_count > MOST_OPERANDS)
        return sw_error(SW_INVALID, "expected an equation and at most %d operands", MOST_OPERANDS);
    equation e = {.graph = call->graph};
    SW_TRY(sw_context(read_equation(call, text->text, &e), "equation '%s'", text->text));
    for (int i = 0; i < e.count; i++)
        simplify(&e, &e.terms[i]);
    for (int i = 0; i < e.count; i++)
        sum_over(&e, &e.terms[i], ~needed_beside(&e, i, i));
    SW_TRY(sw_graph_take_error(e.graph));
    while (e.count > 1)
        SW_TRY(contract_a_pair(&e));
    return sw_onnx_yield(call, arranged(&e, &e.terms[0], e.result));
}

const sw_onnx_op sw_onnx_einsum_ops[] = {
    {"Einsum", lower_einsum, 1, SW_VARIADIC, .attributes = "equation:string",
     .limits = "At most 32 operands."},
    {0},
};
