// Bounds hold for every element of their triangle, and are tight for the masks that exporters write.
#include "base/numbers.h"
#include "base/random.h"
#include "graph/bounds.h"
#include "graph/build.h"
#include "graph/interpreter.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

#include <math.h>

#define GRID                                                                                                 \
    "%r = iota : i64[5,1]\n%row = broadcast %r : i64[5,7]\n"                                                 \
    "%c = constant : i64[1,7] data=[0,1,2,3,4,5,6]\n%column = broadcast %c : i64[5,7]\n"                     \
    "%seen = less_equal %column %row\n%zero = fill : f32[5,7]\n%low = fill real=-1e38 : f32[5,7]\n"          \
    "%i = input : i64[1,7]\n%p = cast %i : bool[1,7]\n%padding = broadcast %p : bool[5,7]\n"

static void expect_bounds(sw_arena *arena, const char *nodes, sw_triangle part, float lowest, float highest) {
    const sw_graph *graph = parsed(arena, sw_arena_format(arena, "%s%s\noutput %%y\n", GRID, nodes));
    sw_bounds found = sw_find_bounds(graph->outputs.items[0].node, part);
    if (found.lowest != lowest || found.highest != highest)
        fail_msg("%s: part %d is from %g to %g", nodes, part, found.lowest, found.highest);
}

static void masks_as_exporters_spell_them(void **state) {
    const char *const causal[] = {
        "%y = select %seen %zero %low",
        "%one = fill real=1 : f32[5,7]\n%m = cast %seen : f32[5,7]\n%n = sub %one %m\n%y = mul %n %low",
        "%t = transpose %seen order=[1,0]\n%u = reshape %t : bool[1,7,5]\n%v = transpose %u order=[0,2,1]\n"
        "%w = reshape %v : bool[5,7]\n%n = not %w\n%y = select %n %low %zero",
        "%d = sub %column %row\n%z = fill : i64[5,7]\n%l = less %z %d\n%y = select %l %low %zero"};
    for (int i = 0; i < SW_COUNT(causal); i++) {
        expect_bounds(*state, causal[i], SW_ABOVE_DIAGONAL, -1e38F, -1e38F);
        expect_bounds(*state, causal[i], SW_UP_TO_DIAGONAL, 0, 0);
    }
    const char *padded = "%b = and %seen %padding\n%y = select %b %zero %low";
    expect_bounds(*state, padded, SW_ABOVE_DIAGONAL, -1e38F, -1e38F);
    expect_bounds(*state, padded, SW_ON_DIAGONAL, -1e38F, 0);
    expect_bounds(*state, "%s = slice %seen starts=[1,0] : bool[4,7]\n%y = cast %s : f32[4,7]",
                  SW_ABOVE_DIAGONAL, 0, 1);
}

static uint64_t draws;

static int draw(int below) {
    return (int)(sw_random_bits(3, draws++) % (uint64_t)below);
}

static sw_node *random_leaf(sw_graph *g, sw_type type) {
    static const double values[] = {0, 1, -1, 2, 100, 0.5, -INFINITY, INFINITY, NAN};
    if (draw(2))
        return sw_cast(g, sw_coordinate(g, (sw_type){SW_I32, type.shape}, draw(2)), type.dtype);
    sw_tensor x;
    assert_ok(sw_tensor_create(g->arena, type, &x));
    for (int64_t i = 0, kinds = 1 + draw(SW_COUNT(values)); i < sw_shape_size(&type.shape); i++)
        sw_tensor_set_real(&x, i, values[draw((int)kinds)]);
    return draw(2) ? sw_constant(g, &x) : sw_fill(g, type, sw_tensor_real(&x, 0));
}

static sw_node *random_value(sw_graph *g, sw_type type, int depth) {
    static const sw_dtype dtypes[] = {SW_F32, SW_BF16, SW_I8, SW_U8, SW_I64};
    sw_type other = {dtypes[draw(SW_COUNT(dtypes))], type.shape};
    int64_t rows = type.shape.dims[0], columns = type.shape.dims[1];
    sw_type swapped = {type.dtype, SW_SHAPE(columns, rows)},
            larger = {type.dtype, SW_SHAPE(rows + 1, 2 * columns)};
    int choice = depth-- ? draw(9) : -1;
    if (choice < 0)
        return random_leaf(g, type);
    if (choice == 0)
        return sw_cast(g, random_value(g, other, depth), type.dtype);
    if (choice == 1)
        return draw(4) ? sw_swap_last_axes(g, random_value(g, swapped, depth))
                       : sw_reshape(g, random_value(g, swapped, depth), type.shape);
    if (choice == 2)
        return sw_slice(g, random_value(g, larger, depth), SW_SHAPE(draw(2), 0), SW_SHAPE(1, 1 + draw(2)),
                        type.shape);
    sw_type operands = type.dtype == SW_BOOL && choice > 5 ? other : type;
    sw_node *a = random_value(g, operands, depth), *b = random_value(g, operands, depth);
    if (choice == 3)
        return sw_select(g, random_value(g, (sw_type){SW_BOOL, type.shape}, depth), a, b);
    if (type.dtype != SW_BOOL)
        return sw_binary(g, SW_OP_ADD + draw(3), a, b);
    return choice > 5 ? sw_binary(g, SW_OP_EQUAL + draw(3), a, b)
                      : sw_binary(g, SW_OP_AND + draw(2), sw_unary(g, SW_OP_NOT, a), b);
}

static void expect_within_bounds(const sw_node *node, const sw_tensor *x, sw_triangle part) {
    sw_bounds b = sw_find_bounds(node, part);
    int64_t columns = x->type.shape.dims[1];
    for (int64_t i = 0; i < sw_shape_size(&x->type.shape); i++) {
        int64_t past = i % columns - i / columns;
        double value = sw_tensor_real(x, i);
        bool is_in_part = part == SW_ABOVE_DIAGONAL   ? past > 0
                          : part == SW_UP_TO_DIAGONAL ? past <= 0
                                                      : !past;
        bool holds =
            (b.lowest == -INFINITY && b.highest == INFINITY) || (b.lowest <= value && value <= b.highest);
        if (is_in_part && !holds)
            fail_msg("%g is not from %g to %g, after %llu draws", value, b.lowest, b.highest,
                     (unsigned long long)draws);
    }
}

static void random_values_lie_within_their_bounds(void **state) {
    (void)state;
    for (int i = 0; i < 20000; i++) {
        sw_arena *arena = sw_arena_create();
        sw_graph *g = sw_graph_create(arena);
        sw_shape shape = {2, {1 + draw(4)}};
        shape.dims[1] = 2 + draw(3);
        sw_node *node = random_value(g, (sw_type){i % 2 ? SW_F32 : SW_BOOL, shape}, 1 + i % 3);
        assert_ok(sw_graph_take_error(g));
        sw_tensor x;
        assert_ok(sw_evaluate(arena, g, &node, 1, NULL, 0, &x));
        for (sw_triangle part = SW_ABOVE_DIAGONAL; part <= SW_ON_DIAGONAL; part++)
            expect_within_bounds(node, &x, part);
        sw_arena_destroy(arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {arena_test(masks_as_exporters_spell_them),
                                       cmocka_unit_test(random_values_lie_within_their_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
