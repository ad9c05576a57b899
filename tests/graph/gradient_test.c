// Every gradient rule in the op table against central differences, in f64.
#include "base/numbers.h"
#include "graph/autodiff.h"
#include "graph/build.h"
#include "graph/text.h"
#include "graph/verify.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

typedef enum { ANY, POSITIVE, ALL_ONES, ALL_ZEROS } value_range;

// The op on the last line is the one checked, with respect to every float input.
typedef struct {
    const char *text;
    value_range values;
    double step; // 0 for the usual one
} gradient_case;

#define X(shape) "%x = input : f64" shape "\n"
#define XY(x_shape, y_shape) X(x_shape) "%y = input : f64" y_shape "\n"
#define UNARY(op) X("[2,3]") "%z = " op " %x"
#define BINARY(op) XY("[2,3]", "[2,3]") "%z = " op " %x %y"
#define CHANNELS(name) "%" name " = input : f64[1,3,1]\n"
#define STATISTICS "%m = batch_mean %x count=8\n%v = batch_variance %x %m count=8\n"
#define AWKWARD " strides=[2,1] dilations=[1,2] before=[1,0] after=[2,1] groups=2"

// clang-format off
#define CASE(...) {.text = __VA_ARGS__}
static const gradient_case cases[] = {
    CASE(UNARY("copy")), CASE(UNARY("neg")), CASE(UNARY("exp")), CASE(UNARY("tanh")), CASE(UNARY("erf")),
    CASE(UNARY("sin")), CASE(UNARY("cos")), CASE(UNARY("relu")), CASE(UNARY("sigmoid")),
    CASE(UNARY("gelu")), CASE(UNARY("gelu_tanh")),
    CASE(UNARY("abs")), CASE(UNARY("abs"), .values = ALL_ZEROS),
    CASE(UNARY("log"), .values = POSITIVE), CASE(UNARY("sqrt"), .values = POSITIVE),
    CASE(X("[3]") "%narrow = cast %x dtype=f32\n%z = cast %narrow dtype=f64", .step = 64),
    CASE(UNARY("all_sum") " rank_group=replicas"),

    CASE(BINARY("add")), CASE(BINARY("sub")), CASE(BINARY("mul")), CASE(X("[3]") "%z = mul %x %x"),
    CASE(BINARY("div"), .values = POSITIVE), CASE(BINARY("pow"), .values = POSITIVE),
    CASE(X("[5]") "%p = fill real=3 : f64[5]\n%z = pow %x %p"),
    CASE(X("[5]") "%p = fill real=2 : f64[5]\n%z = pow %x %p", .values = ALL_ZEROS),
    CASE(BINARY("max")), CASE(BINARY("max"), .values = ALL_ONES),
    CASE(BINARY("min")), CASE(BINARY("min"), .values = ALL_ONES),
    CASE(XY("[3]", "[3]") "%c = constant : bool[3] data=[1,0,1]\n%z = select %c %x %y"),

    CASE(X("[2,3,2]") "%z = reduce_sum %x axes=[0,2]"),
    CASE(X("[2,3,2]") "%z = reduce_max %x axes=[1,2]"),
    CASE(X("[2,3,2]") "%z = reduce_min %x axes=[0]"),
    CASE(X("[3,2]") "%z = reduce_max %x axes=[1]", .values = ALL_ONES),
    CASE(X("[2,3]") "%z = reduce_min %x axes=[0]", .values = ALL_ONES),

    CASE(X("[2,6]") "%z = reshape %x : f64[3,2,2]"),
    CASE(X("[2,3,4]") "%z = transpose %x order=[1,2,0]"),
    CASE(X("[1,3,1]") "%z = broadcast %x : f64[2,3,4]"),
    CASE(X("[4,5]") "%z = slice %x starts=[1,2] : f64[2,3]"),
    CASE(X("[5,7]") "%z = slice %x starts=[0,1] steps=[2,3] : f64[3,2]"),
    CASE(X("[4,7]") "%z = slice %x starts=[3,5] steps=[-1,-2] : f64[4,3]"),
    CASE(X("[4,3]") "%z = slice %x starts=[2,0] steps=[-9,1] : f64[1,3]"),
    CASE(X("[4,3]") "%z = slice %x starts=[2,0] : f64[0,3]"),
    CASE(X("[2,3]") "%z = pad %x before=[1,0] after=[2,1]"),
    CASE(XY("[2,3]", "[2,1]") "%none = input : f64[2,0]\n%z = concat %x %y %none %x axis=1"),

    CASE(X("[2,3]") "%i = constant : i64[2,4] data=[0,0,-1,7,2,1,1,-9]\n%z = gather %x %i axis=1"),
    CASE(X("[3,2]") "%i = constant : i32[1,2] data=[2,0]\n%z = gather %x %i axis=0"),
    CASE(X("[2,3]") "%i = constant : i64[2,3] data=[0,0,-1,7,2,1]\n%z = scatter_add %x %i axis=1 count=4"),

    CASE(XY("[2,3]", "[3,4]") "%z = matmul %x %y"),
    CASE(XY("[2,1,2,3]", "[2,1,3,1]") "%z = matmul %x %y"),
    CASE(XY("[2,2,7]", "[3,2,3]") "%z = conv %x %y strides=[3] before=[1]"),
    CASE(XY("[1,4,4,4]", "[2,2,3,2]") "%z = conv %x %y" AWKWARD),
    CASE(XY("[1,2,3,2,3]", "[2,1,2,2,2]") "%z = conv %x %y groups=2 after=[0,1,0]"),
    CASE(XY("[1,2,3,3]", "[2,2,3,2]") "%z = conv_input_grad %x %y" AWKWARD " : f64[1,4,4,4]"),
    CASE(XY("[1,4,4,4]", "[1,2,3,3]") "%z = conv_weight_grad %x %y" AWKWARD " : f64[2,2,3,2]"),
    CASE(X("[2,2,4,5]") "%z = pool %x window=[3,2] strides=[2,1] before=[1,0] after=[1,1]"),
    CASE(X("[1,2,7]") "%z = pool %x window=[3] dilations=[2]"),
    CASE(X("[1,2,4,5]") "%z = pool %x mode=1 window=[3,2] strides=[2,1] before=[1,0] after=[1,1]"),
    CASE(X("[1,2,4,5]") "%z = pool %x mode=2 window=[3,2] strides=[2,1] before=[1,0] after=[1,1]"),

    CASE(X("[2,3,2]") "%z = softmax %x axes=[1]"), CASE(X("[2,3,2]") "%z = softmax %x axes=[0,2]"),
    CASE(X("[2,3,2]") "%z = log_softmax %x axes=[1,2]"),
    CASE(XY("[2,5]", "[2,5]") "%b = input : f64[2,5]\n%z = layer_norm %x %y %b axes=[1] real=1e-5"),
    CASE(XY("[2,2,3]", "[2,2,3]") "%z = layer_norm %x %y %y axes=[1,2] real=0.5"),
    CASE(X("[4,3,2]") "%z = batch_mean %x count=8"),
    CASE(X("[4,3,2]") STATISTICS),
    CASE(X("[4,3,2]") CHANNELS("s") CHANNELS("b") STATISTICS "%z = batch_norm %x %s %b %m %v real=1e-5"),
    CASE(X("[4,3,2]") CHANNELS("s") CHANNELS("b") CHANNELS("m") CHANNELS("v")
         "%z = batch_norm %x %s %b %m %v real=0.1", .values = POSITIVE),
    CASE(X("[16]") "%k = fill integer=5 : i64[16]\n%p = iota : i64[16]\n%z = dropout %x %k %p real=0.4"),
    CASE("%q = input : f64[2,3,2]\n%k = input : f64[2,2,4]\n%v = input : f64[2,4,3]\n"
         "%scale = input : f64[2,3,4]\n%bias = input : f64[2,3,4]\n%fallback = input : f64[2,3,4]\n"
         "%at = iota : i64[2,3,4]\n%key = fill integer=17 : i64[2,3,4]\n%keep = less %at %key\n"
         "%z = attention %q %k %v %scale %bias %keep %fallback %key %at real=0.3 count=1"),
    CASE(X("[3,4]") "%l = constant : i64[3,1] data=[3,-100,0]\n%z = cross_entropy %x %l axis=1 integer=-100"),
    CASE(X("[2,3,2]") "%l = constant : u8[2,1,2] data=[2,1,0,1]\n%z = cross_entropy %x %l axis=1 integer=1"),
};
// clang-format on

typedef struct {
    sw_arena *arena;
    sw_graph *graph;
    sw_nodes inputs;
    SW_VEC(sw_feed) feeds;
    sw_node *loss;
} experiment;

static sw_node *last_node(const sw_graph *graph) {
    return graph->nodes.items[graph->nodes.count - 1];
}

static sw_graph *parse(sw_arena *arena, const char *text) {
    sw_graph *graph = NULL;
    assert_ok(sw_context(sw_graph_parse(arena, text, &graph), "%s", text));
    return graph;
}

// The loss weighs each element of the result differently.
static experiment set_up(sw_arena *arena, const gradient_case *c) {
    static const double ranges[][2] = {
        [ANY] = {-2, 2}, [POSITIVE] = {0.5, 2}, [ALL_ONES] = {1, 1}, [ALL_ZEROS] = {0, 0}};
    experiment e = {.arena = arena, .graph = parse(arena, c->text)};
    for (int id = 0; id < e.graph->nodes.count; id++) {
        sw_node *node = e.graph->nodes.items[id];
        if (!sw_is(node, SW_OP_INPUT))
            continue;
        sw_tensor values = random_tensor(arena, node->type, ranges[c->values][0], ranges[c->values][1], id);
        SW_PUSH(arena, &e.inputs, node);
        SW_PUSH(arena, &e.feeds, (sw_feed){SW_SPACE_DATA, (int)node->attrs->index, values});
    }
    sw_node *result = last_node(e.graph);
    sw_tensor weights = random_tensor(arena, result->type, 0.5, 1.5, 99);
    e.loss = sw_sum_all(e.graph, sw_mul(e.graph, result, sw_constant(e.graph, &weights)));
    return e;
}

static sw_tensor evaluate(const experiment *e, sw_node *node) {
    sw_tensor value = {0};
    assert_ok(sw_evaluate(e->arena, e->graph, &node, 1, e->feeds.items, e->feeds.count, &value));
    return value;
}

static double loss_with(const experiment *e, double *element, double change) {
    double original = *element;
    *element += change;
    sw_tensor loss = evaluate(e, e->loss);
    *element = original;
    return sw_tensor_real(&loss, 0);
}

static sw_tensor differences(const experiment *e, const sw_tensor *input, double step) {
    sw_tensor slopes = random_tensor(e->arena, input->type, 0, 0, 0);
    double *elements = input->data;
    for (int64_t i = 0; i < sw_shape_size(&input->type.shape); i++) {
        double rise = loss_with(e, &elements[i], step) - loss_with(e, &elements[i], -step);
        sw_tensor_set_real(&slopes, i, rise / (2 * step));
    }
    return slopes;
}

static void check_case(sw_arena *arena, const gradient_case *c) {
    experiment e = set_up(arena, c);
    sw_node **gradients = SW_NEW(arena, sw_node *, e.inputs.count);
    assert_ok(sw_differentiate(e.graph, e.loss, e.inputs.items, e.inputs.count, gradients));
    assert_ok(sw_graph_verify(e.graph));
    for (int i = 0; i < e.inputs.count; i++) {
        sw_tensor rule =
            evaluate(&e, gradients[i] ? gradients[i] : sw_fill_like(e.graph, e.inputs.items[i], 0));
        sw_tensor measured = differences(&e, &e.feeds.items[i].tensor, c->step > 0 ? c->step : 1e-5);
        if (!tensors_agree(&rule, &measured, 1e-7))
            fail_msg("input %d of\n%s", i, c->text);
    }
}

static void rules_agree_with_finite_differences(void **state) {
    for (int i = 0; i < SW_COUNT(cases); i++)
        check_case(*state, &cases[i]);
}

static void every_rule_has_a_case(void **state) {
    bool checked[SW_OP_COUNT] = {[SW_OP_CUSTOM] = true, [SW_OP_CUSTOM_RESULT] = true}; // in custom_test.c
    for (int i = 0; i < SW_COUNT(cases); i++)
        checked[last_node(parse(*state, cases[i].text))->op->code] = true;
    for (int code = 0; code < SW_OP_COUNT; code++)
        if (sw_op_of(code)->gradient && !checked[code])
            fail_msg("%s has no case", sw_op_of(code)->name);
}

static void some_ops_pass_no_gradient(void **state) {
    const char *texts[] = {UNARY("detach"), UNARY("floor"), UNARY("ceil"), UNARY("round"),
                           X("[3]") "%whole = cast %x dtype=i32\n%z = cast %whole dtype=f64"};
    for (int i = 0; i < SW_COUNT(texts); i++) {
        experiment e = set_up(*state, &(gradient_case){.text = texts[i]});
        sw_node *gradient = e.loss;
        assert_ok(sw_differentiate(e.graph, e.loss, e.inputs.items, 1, &gradient));
        assert_null(gradient);
    }
}

static void relu_has_no_slope_at_zero(void **state) {
    experiment e = set_up(*state, &(gradient_case){.text = UNARY("relu"), .values = ALL_ZEROS});
    sw_node *gradient = NULL;
    assert_ok(sw_differentiate(e.graph, e.loss, e.inputs.items, 1, &gradient));
    sw_tensor slopes = evaluate(&e, gradient);
    assert_true(tensors_agree(&slopes, &e.feeds.items[0].tensor, 0));
}

static void gradients_keep_their_source_and_get_a_role(void **state) {
    sw_graph *graph = parse(*state, "%x = input : f32[2,3]\n"
                                    "%w = input space=weight : f32[3,4]\n"
                                    "%y = matmul %x %w source=7\n"
                                    "%z = tanh %y source=8");
    sw_node *gradient = NULL;
    assert_ok(sw_differentiate(graph, last_node(graph), &graph->nodes.items[1], 1, &gradient));
    assert_int_equal(gradient->origin.source, 7);
    assert_int_equal(gradient->origin.role, SW_WEIGHT_GRADIENT);
    assert_int_equal(gradient->inputs[1]->origin.source, 8);
    assert_int_equal(gradient->inputs[1]->origin.role, SW_INPUT_GRADIENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(rules_agree_with_finite_differences),
        arena_test(every_rule_has_a_case),
        arena_test(some_ops_pass_no_gradient),
        arena_test(relu_has_no_slope_at_zero),
        arena_test(gradients_keep_their_source_and_get_a_role),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
