// Intervals, except that whole numbers stay linear in the row and the column for as long as they can: a
// comparison of the two is then decided at the triangle's corners.
#include "graph/bounds.h"

#include "base/numbers.h"
#include "graph/view.h"

#include <math.h>

enum { MOST_VISITS = 512, CORNERS = 4, LARGEST_EXACT = 1 << 24 };

// A function of the row and the column.
typedef struct {
    bool known;
    double per_row, per_column, offset;
} line;

// Which of a node's elements: a coordinate that is not known takes all its values.
typedef struct {
    line axes[SW_MAX_RANK];
} coordinates;

typedef struct {
    sw_bounds bounds;
    line line;
} value;

typedef struct {
    sw_triangle part;
    int64_t rows, columns;
    double corners[CORNERS][2];
    int visits;
} search;

static const sw_bounds anything = {-INFINITY, INFINITY};

static value value_of(search *s, const sw_node *node, const coordinates *at);

static line level(double offset) {
    return (line){true, .offset = offset};
}

// a + factor b
static line combined(line a, double factor, line b) {
    return (line){a.known && b.known, a.per_row + factor * b.per_row, a.per_column + factor * b.per_column,
                  a.offset + factor * b.offset};
}

static double height_of(line l, double row, double column) {
    return l.per_row * row + l.per_column * column + l.offset;
}

static bool is_point(value x) {
    return x.bounds.lowest == x.bounds.highest;
}

static bool is_anything(value x) {
    return x.bounds.lowest == -INFINITY && x.bounds.highest == INFINITY;
}

static value between(double lowest, double highest) {
    if (!(lowest <= highest))
        return (value){.bounds = anything};
    bool is_whole = lowest == highest && lowest == floor(lowest) && fabs(lowest) <= LARGEST_EXACT;
    return (value){{lowest, highest}, is_whole ? level(lowest) : (line){0}};
}

static sw_bounds widened(sw_bounds b, double x) {
    return isnan(x) ? anything : (sw_bounds){fmin(b.lowest, x), fmax(b.highest, x)};
}

static value along(const search *s, line l) {
    sw_bounds b = {INFINITY, -INFINITY};
    for (int i = 0; i < CORNERS; i++)
        b = widened(b, height_of(l, s->corners[i][0], s->corners[i][1]));
    return l.known && fmax(-b.lowest, b.highest) <= LARGEST_EXACT ? (value){b, l}
                                                                  : (value){.bounds = anything};
}

static line position_of(const sw_shape *shape, const coordinates *at) {
    sw_shape strides = sw_row_major_strides(shape);
    line position = level(0);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            position = combined(position, (double)strides.dims[axis], at->axes[axis]);
    return position;
}

// As a range that an importer has folded is.
static bool counts_by_one(const sw_tensor *x) {
    int64_t size = sw_shape_size(&x->type.shape), i = 1;
    double first = sw_tensor_real(x, 0);
    while (i < size && sw_tensor_real(x, i) == first + (double)i)
        i++;
    return size > 1 && i == size && first == floor(first);
}

static value constant_of(const search *s, const sw_node *node, const coordinates *at) {
    sw_tensor x = {node->type, (void *)node->attrs->data};
    line position = position_of(&x.type.shape, at);
    if (position.known && counts_by_one(&x))
        return along(s, combined(level(sw_tensor_real(&x, 0)), 1, position));
    sw_bounds b = {INFINITY, -INFINITY};
    for (int64_t i = 0; !position.known && i < sw_shape_size(&x.type.shape); i++)
        b = widened(b, sw_tensor_real(&x, i));
    for (int64_t row = 0; position.known && row < s->rows; row++) {
        int64_t first = s->part == SW_UP_TO_DIAGONAL ? 0 : row + (s->part == SW_ABOVE_DIAGONAL);
        int64_t end = s->part == SW_ABOVE_DIAGONAL ? s->columns : sw_min(row + 1, s->columns);
        for (int64_t column = first; column < end; column++)
            b = widened(b, sw_tensor_real(&x, (int64_t)height_of(position, (double)row, (double)column)));
    }
    return between(b.lowest, b.highest);
}

static coordinates through_reshape(const sw_node *node, const coordinates *at) {
    coordinates inner = {0};
    for (sw_axis_group g = {0}; sw_next_axis_group(&node->inputs[0]->type.shape, &node->type.shape, &g);)
        if (g.from_end - g.from_begin == 1 && g.to_end - g.to_begin == 1)
            inner.axes[g.from_begin] = at->axes[g.to_begin];
    return inner;
}

static value view_of(search *s, const sw_node *node, const coordinates *at) {
    const sw_attrs *attrs = node->attrs;
    coordinates inner = sw_is(node, SW_OP_RESHAPE) ? through_reshape(node, at) : *at;
    for (int axis = 0; axis < node->type.shape.rank; axis++) {
        line own = node->type.shape.dims[axis] > 1 ? at->axes[axis] : level(0);
        if (sw_is(node, SW_OP_TRANSPOSE))
            inner.axes[attrs->order.dims[axis]] = own;
        else if (sw_is(node, SW_OP_SLICE))
            inner.axes[axis] =
                combined(level((double)attrs->starts.dims[axis]), (double)attrs->steps.dims[axis], own);
    }
    return value_of(s, node->inputs[0], &inner);
}

static value either(value a, value b) {
    return between(fmin(a.bounds.lowest, b.bounds.lowest), fmax(a.bounds.highest, b.bounds.highest));
}

static value compared(const search *s, sw_opcode code, value a, value b) {
    if (is_anything(a) || is_anything(b))
        return between(0, 1);
    if (a.line.known && b.line.known)
        a = along(s, combined(a.line, -1, b.line)), b = between(0, 0);
    sw_bounds x = a.bounds, y = b.bounds;
    if (code == SW_OP_LESS)
        return between(x.highest < y.lowest, x.lowest < y.highest);
    if (code == SW_OP_LESS_EQUAL)
        return between(x.highest <= y.lowest, x.lowest <= y.highest);
    return between(is_point(a) && is_point(b) && x.lowest == y.lowest,
                   x.lowest <= y.highest && y.lowest <= x.highest);
}

static value negated(value x) {
    return (value){{-x.bounds.highest, -x.bounds.lowest}, combined(level(0), -1, x.line)};
}

static value sum_of(const search *s, value a, value b) {
    if (a.line.known && b.line.known)
        return along(s, combined(a.line, 1, b.line));
    if (isnan(a.bounds.lowest + b.bounds.highest) || isnan(a.bounds.highest + b.bounds.lowest))
        return (value){.bounds = anything};
    return between(a.bounds.lowest + b.bounds.lowest, a.bounds.highest + b.bounds.highest);
}

static value product_of(value a, value b) {
    sw_bounds x = a.bounds, y = b.bounds, found = {INFINITY, -INFINITY};
    const double ends[] = {x.lowest * y.lowest, x.lowest * y.highest, x.highest * y.lowest,
                           x.highest * y.highest};
    for (int i = 0; i < SW_COUNT(ends); i++)
        found = widened(found, isfinite(ends[i]) || (is_point(a) && is_point(b)) ? ends[i] : NAN);
    return between(found.lowest, found.highest);
}

static value selected(search *s, const sw_node *node, const coordinates *at, value condition) {
    if (is_point(condition))
        return value_of(s, node->inputs[condition.bounds.lowest != 0 ? 1 : 2], at);
    value if_true = value_of(s, node->inputs[1], at);
    return either(if_true, value_of(s, node->inputs[2], at));
}

static value unary_of(search *s, const sw_node *node, const coordinates *at) {
    value x = value_of(s, node->inputs[0], at);
    if (sw_is(node, SW_OP_SELECT))
        return selected(s, node, at, x);
    if (sw_is(node, SW_OP_NEG))
        return negated(x);
    if (node->type.dtype != SW_BOOL)
        return sw_is(node, SW_OP_NOT) ? (value){.bounds = anything} : x;
    value is_zero = compared(s, SW_OP_EQUAL, x, between(0, 0));
    return sw_is(node, SW_OP_NOT) ? is_zero : compared(s, SW_OP_EQUAL, is_zero, between(0, 0));
}

static value binary_of(search *s, const sw_node *node, const coordinates *at) {
    value a = value_of(s, node->inputs[0], at), b = value_of(s, node->inputs[1], at);
    sw_bounds x = a.bounds, y = b.bounds;
    switch (node->op->code) {
    case SW_OP_ADD:
        return sum_of(s, a, b);
    case SW_OP_SUB:
        return sum_of(s, a, negated(b));
    case SW_OP_MUL:
        return product_of(a, b);
    case SW_OP_AND:
        return between(fmin(x.lowest, y.lowest), fmin(x.highest, y.highest));
    case SW_OP_OR:
        return between(fmax(x.lowest, y.lowest), fmax(x.highest, y.highest));
    default:
        return compared(s, node->op->code, a, b);
    }
}

// Before it is rounded to its type.
static value exact_value_of(search *s, const sw_node *node, const coordinates *at) {
    switch (node->op->code) {
    case SW_OP_FILL: {
        double fill = sw_dtype_is_float(node->type.dtype) ? node->attrs->real : (double)node->attrs->integer;
        return between(fill, fill);
    }
    case SW_OP_IOTA:
        return along(s, position_of(&node->type.shape, at));
    case SW_OP_CONSTANT:
        return constant_of(s, node, at);
    case SW_OP_RESHAPE:
    case SW_OP_TRANSPOSE:
    case SW_OP_BROADCAST:
    case SW_OP_SLICE:
        return view_of(s, node, at);
    case SW_OP_COPY:
    case SW_OP_DETACH:
    case SW_OP_CAST:
    case SW_OP_NEG:
    case SW_OP_NOT:
    case SW_OP_SELECT:
        return unary_of(s, node, at);
    case SW_OP_AND:
    case SW_OP_OR:
        return node->type.dtype == SW_BOOL ? binary_of(s, node, at) : (value){.bounds = anything};
    case SW_OP_ADD:
    case SW_OP_SUB:
    case SW_OP_MUL:
    case SW_OP_EQUAL:
    case SW_OP_LESS:
    case SW_OP_LESS_EQUAL:
        return binary_of(s, node, at);
    default:
        return (value){.bounds = anything};
    }
}

static double held_as(sw_dtype dtype, double x) {
    int64_t storage = 0;
    sw_tensor held = {{.dtype = dtype}, &storage};
    sw_tensor_set_real(&held, 0, x);
    return sw_tensor_real(&held, 0);
}

// Rounding keeps the order of floats. An integer that leaves its type's range may come to be anything.
static value value_of(search *s, const sw_node *node, const coordinates *at) {
    sw_dtype dtype = node->type.dtype;
    value x = ++s->visits > MOST_VISITS ? (value){.bounds = anything} : exact_value_of(s, node, at);
    if (dtype == SW_BOOL)
        return is_point(x) ? between(x.bounds.lowest != 0, x.bounds.lowest != 0) : between(0, 1);
    sw_bounds held = {held_as(dtype, x.bounds.lowest), held_as(dtype, x.bounds.highest)};
    if (sw_dtype_is_float(dtype))
        return x.line.known && sw_dtype_size(dtype) >= sizeof(float) ? x : between(held.lowest, held.highest);
    bool fits = held.lowest == x.bounds.lowest && held.highest == x.bounds.highest &&
                fmax(-held.lowest, held.highest) <= LARGEST_EXACT;
    return fits ? x : (value){.bounds = anything};
}

static search search_of(sw_triangle part, int64_t rows, int64_t columns) {
    double last_row = (double)(rows - 1), last_column = (double)(columns - 1);
    double end = fmin(last_row, last_column), row = fmin(last_row, last_column - 1);
    if (part == SW_ABOVE_DIAGONAL)
        return (search){
            part, rows, columns, {{0, 1}, {0, last_column}, {row, row + 1}, {row, last_column}}, 0};
    if (part == SW_UP_TO_DIAGONAL)
        return (search){part, rows, columns, {{0, 0}, {end, end}, {last_row, 0}, {last_row, end}}, 0};
    return (search){part, rows, columns, {{0, 0}, {end, end}}, 0};
}

sw_bounds sw_find_bounds(const sw_node *node, sw_triangle part) {
    int last = node->type.shape.rank - 1;
    search s = search_of(part, node->type.shape.dims[last - 1], node->type.shape.dims[last]);
    coordinates at = {0};
    at.axes[last - 1] = (line){true, .per_row = 1};
    at.axes[last] = (line){true, .per_column = 1};
    return value_of(&s, node, &at).bounds;
}
