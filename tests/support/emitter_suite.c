#include "tests/support/emitter_suite.h"

#include "base/numbers.h"
#include "graph/build.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"

#include <float.h>
#include <math.h>

static sw_device *(*make_device)(sw_arena *arena);

static random_graph of_operands(sw_arena *arena, const sw_tensor *operands, int count, sw_node **nodes) {
    random_graph fed = {sw_graph_create(arena), SW_NEW(arena, sw_feed, count), count};
    for (int i = 0; i < count; i++) {
        fed.feeds[i] = (sw_feed){SW_SPACE_DATA, i, operands[i]};
        nodes[i] = sw_input(fed.graph, SW_SPACE_DATA, i, operands[i].type, NULL);
    }
    return fed;
}

typedef struct {
    sw_opcode op;
    double (*exact)(double);
    double low, high;
    double floor; // errors count relative to the result, or to this if it is larger
} function_case;

static double worst_error(sw_arena *arena, sw_device *device, const function_case *f) {
    enum { POINTS = 20001 };
    sw_tensor x = random_tensor(arena, (sw_type){SW_F32, SW_SHAPE(POINTS)}, f->low, f->high, 1);
    sw_node *input = NULL;
    random_graph fed = of_operands(arena, &x, 1, &input);
    sw_graph_add_output(fed.graph, "y", sw_unary(fed.graph, f->op, input));
    const sw_tensor *y = run_fused(device, fused_at(fed.graph, 2), &fed);
    double worst = 0;
    for (int i = 0; i < POINTS; i++) {
        double exact = f->exact(sw_tensor_real(&x, i));
        double error = fabs(sw_tensor_real(y, i) - exact) / fmax(fabs(exact), f->floor);
        worst = error <= worst ? worst : error;
    }
    return worst;
}

static void functions_are_within_four_epsilons(void **state) {
    static const function_case cases[] = {
        {SW_OP_EXP, exp, -86, 88.7, 0},     {SW_OP_EXP, exp, -1, 1, 0},
        {SW_OP_LOG, log, 0.5, 2, 0},        {SW_OP_LOG, log, 1, 1e38, 0},
        {SW_OP_LOG, log, 1e-37, 1e-33, 0},  {SW_OP_TANH, tanh, -12, 12, 0},
        {SW_OP_TANH, tanh, -1e-3, 1e-3, 0}, {SW_OP_ERF, erf, -6, 6, 0},
        {SW_OP_ERF, erf, -1e-3, 1e-3, 0},   {SW_OP_SIN, sin, -7, 7, 0},
        {SW_OP_COS, cos, -7, 7, 1e-6},      {SW_OP_SIN, sin, -1e6, 1e6, 1e-2},
    };
    sw_device *device = make_device(*state);
    for (int c = 0; c < SW_COUNT(cases); c++) {
        double error = worst_error(*state, device, &cases[c]);
        if (!(error <= 4 * FLT_EPSILON))
            fail_msg("%s from %g is off by %g", sw_op_of(cases[c].op)->name, cases[c].low, error);
    }
}

// Each value paired with each.
static void edge_operands(sw_arena *arena, sw_dtype dtype, sw_tensor *operands) {
    static const double reals[] = {0, 1, -1, 2, -3, 0.5, -2.5, 1.5, 200, -200, INFINITY, -INFINITY, NAN};
    static const double integers[] = {0, 1, -1, 2, -3, 7, 100, -100, 1e30, -1e30, 5, 64, 3};
    const double *values = sw_dtype_is_float(dtype) ? reals : integers;
    int64_t count = SW_COUNT(reals);
    for (int side = 0; side < 2; side++) {
        assert_ok(sw_tensor_create(arena, (sw_type){dtype, SW_SHAPE(count, count)}, &operands[side]));
        for (int64_t i = 0; i < count * count; i++)
            sw_tensor_set_real(&operands[side], i, values[side ? i % count : i / count]);
    }
}

static bool is_transcendental(sw_opcode op) {
    return (op >= SW_OP_EXP && op <= SW_OP_COS && op != SW_OP_SQRT) || op == SW_OP_POW;
}

// Ops that refuse the type are left out.
static void add_if_valid(sw_graph *graph, sw_node *node) {
    if (node)
        sw_graph_add_output(graph, node->op->name, node);
    sw_status_free(sw_graph_take_error(graph));
}

static random_graph every_op_in(sw_arena *arena, sw_dtype dtype, bool has_f16) {
    sw_tensor operands[2];
    sw_node *x[2];
    edge_operands(arena, dtype, operands);
    random_graph fed = of_operands(arena, operands, 2, x);
    for (sw_opcode op = SW_OP_NEG; op <= SW_OP_XOR; op++)
        if (op != SW_OP_POW && !(dtype == SW_F64 && is_transcendental(op)))
            add_if_valid(fed.graph, sw_apply(fed.graph, op, x[0], x[1], NULL));
    for (sw_opcode op = SW_OP_REDUCE_SUM; op <= SW_OP_REDUCE_MIN; op++)
        for (int axis = 0; axis < 2; axis++)
            add_if_valid(fed.graph, sw_reduce(fed.graph, op, x[0], SW_AXIS(axis)));
    for (sw_dtype to = 0; to < SW_DTYPE_COUNT; to++)
        if (to != SW_F16 || has_f16)
            add_if_valid(fed.graph, sw_cast(fed.graph, x[1], to));
    return fed;
}

static void every_op_agrees_in_every_type_at_the_edges(void **state) {
    sw_device *device = make_device(*state);
    bool has_f16 = device->target.kind == SW_TARGET_GPU || device->target.isa >= SW_ISA_AVX2;
    for (sw_dtype dtype = 0; dtype < SW_DTYPE_COUNT; dtype++) {
        random_graph fed = every_op_in(*state, dtype, has_f16);
        if (dtype != SW_F16 || has_f16)
            assert_true(runs_as_interpreted(device, fused_at(fed.graph, 2), &fed, 1e-6));
    }
}

// The optimizer sees these literals, and reasons about signs and NaNs.
static void magnitudes_meet_literals_at_the_edges(void **state) {
    sw_tensor operands[2];
    sw_node *x;
    edge_operands(*state, SW_F32, operands);
    random_graph fed = of_operands(*state, operands, 1, &x);
    sw_graph *graph = fed.graph;
    sw_node *magnitude = sw_unary(graph, SW_OP_ABS, x),
            *values[] = {magnitude, sw_unary(graph, SW_OP_NEG, magnitude)};
    for (int i = 0; i < SW_COUNT(values); i++)
        for (sw_opcode op = SW_OP_MAX; op <= SW_OP_LESS_EQUAL; op++)
            for (int literal = -1; literal <= 1; literal++) {
                add_if_valid(graph, sw_binary(graph, op, values[i], sw_fill_like(graph, x, literal)));
                add_if_valid(graph, sw_binary(graph, op, sw_fill_like(graph, x, literal), values[i]));
            }
    assert_true(runs_as_interpreted(make_device(*state), fused_at(graph, 2), &fed, 0));
}

static void pow_follows_c_for_signs_and_zeros(void **state) {
    static float bases[] = {2, -2, -2, -2, 0, 0, 0, 1, NAN, 9, INFINITY},
                 powers[] = {10, 3, 2, 0.5F, 0, 2, -1, NAN, 0, -0.5F, -1};
    sw_type type = {SW_F32, SW_SHAPE(SW_COUNT(bases))};
    sw_node *x[2];
    random_graph fed = of_operands(*state, (sw_tensor[]){{type, bases}, {type, powers}}, 2, x);
    sw_graph_add_output(fed.graph, "y", sw_binary(fed.graph, SW_OP_POW, x[0], x[1]));
    assert_true(runs_as_interpreted(make_device(*state), fused_at(fed.graph, 2), &fed, 1e-6));
}

static void long_sums_stay_accurate(void **state) {
    random_graph fed = with_feeds(parsed(*state, "%x = input : f32[3000,1000]\n"
                                                 "%square = mul %x %x\n"
                                                 "%all = reduce_sum %square axes=[0,1]\n"
                                                 "%columns = reduce_sum %square axes=[0]\n"
                                                 "output \"all\" %all\n"
                                                 "output \"columns\" %columns\n"));
    assert_true(runs_as_interpreted(make_device(*state), fused_at(fed.graph, 2), &fed, 1e-6));
}

int run_emitter_suite(const char *name, sw_device *(*device)(sw_arena *arena)) {
    const struct CMUnitTest tests[] = {
        arena_test(functions_are_within_four_epsilons),
        arena_test(every_op_agrees_in_every_type_at_the_edges),
        arena_test(magnitudes_meet_literals_at_the_edges),
        arena_test(pow_follows_c_for_signs_and_zeros),
        arena_test(long_sums_stay_accurate),
    };
    make_device = device;
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
