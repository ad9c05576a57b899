// Each op against values worked out by hand or, for those with nine digits, by PyTorch in f64.
#include "base/numbers.h"
#include "base/random.h"
#include "graph/build.h"
#include "graph/text.h"
#include "tests/support/check.h"
#include "tests/support/random_graph.h"

#define VALUE(name, type, ...) "%" name " = constant : " type " data=[" #__VA_ARGS__ "]\n"
#define A(type, ...) VALUE("a", type, __VA_ARGS__)
#define B(type, ...) VALUE("b", type, __VA_ARGS__)
#define GIVES(op, type, ...) "%result = " op "\n" VALUE("expected", type, __VA_ARGS__)
#define SAMPLES A("f64[4]", -1.5, 0, 0.5, 2)
#define COUNTING(name, shape) "%i" name " = iota : i32" shape "\n%" name " = cast %i" name " dtype=f64\n"

// clang-format off
static const char *const floats[] = {
    SAMPLES GIVES("neg %a", "f64[4]", 1.5, 0, -0.5, -2),
    SAMPLES GIVES("abs %a", "f64[4]", 1.5, 0, 0.5, 2),
    SAMPLES GIVES("exp %a", "f64[4]", 0.22313016, 1, 1.64872127, 7.3890561),
    SAMPLES GIVES("log %a", "f64[4]", nan, -inf, -0.693147181, 0.693147181),
    SAMPLES GIVES("sqrt %a", "f64[4]", nan, 0, 0.707106781, 1.41421356),
    SAMPLES GIVES("tanh %a", "f64[4]", -0.905148254, 0, 0.462117157, 0.96402758),
    SAMPLES GIVES("erf %a", "f64[4]", -0.966105146, 0, 0.520499878, 0.995322265),
    SAMPLES GIVES("sin %a", "f64[4]", -0.997494987, 0, 0.479425539, 0.909297427),
    SAMPLES GIVES("cos %a", "f64[4]", 0.0707372017, 1, 0.877582562, -0.416146837),
    SAMPLES GIVES("floor %a", "f64[4]", -2, 0, 0, 2),
    SAMPLES GIVES("ceil %a", "f64[4]", -1, 0, 1, 2),
    SAMPLES GIVES("round %a", "f64[4]", -2, 0, 0, 2),
    SAMPLES B("f64[4]", 2, 0, -1, 10) GIVES("pow %a %b", "f64[4]", 2.25, 1, 2, 1024),
    SAMPLES B("f64[4]", 2, 0, -1, 0) GIVES("div %a %b", "f64[4]", -0.75, nan, -0.5, inf),
    SAMPLES B("f64[4]", 2, 0, -1, 0) GIVES("sub %a %b", "f64[4]", -3.5, 0, 1.5, 2),
    A("f32[3]", nan, 1, 3) B("f32[3]", 1, nan, 2) GIVES("max %a %b", "f32[3]", nan, nan, 3),
    A("f32[3]", nan, 1, 3) B("f32[3]", 1, nan, 2) GIVES("min %a %b", "f32[3]", nan, nan, 2),
    A("f32[4]", nan, 1, 2, 3) B("f32[4]", nan, 2, 2, 2) GIVES("equal %a %b", "bool[4]", 0, 0, 1, 0),
    A("f32[4]", nan, 1, 2, 3) B("f32[4]", nan, 2, 2, 2) GIVES("less %a %b", "bool[4]", 0, 1, 0, 0),
    A("f32[4]", nan, 1, 2, 3) B("f32[4]", nan, 2, 2, 2) GIVES("less_equal %a %b", "bool[4]", 0, 1, 1, 0),
    A("bool[2]", 1, 0) B("f16[2]", 3, 4) "%c = neg %b\n" GIVES("select %a %b %c", "f16[2]", 3, -4),
    A("bf16[2]", 256, 256) B("bf16[2]", 1, 3) "%c = add %a %b\n" GIVES("sub %c %a", "bf16[2]", 0, 4),
    A("f32[4]", -1.9, 300, nan, -inf) GIVES("cast %a dtype=i8", "i8[4]", -1, 127, 0, -128),
    GIVES("fill real=0.1 : f32[2]", "f32[2]", 0.1, 0.1),
};

static const char *const integers[] = {
    A("i32[4]", 7, -7, 7, 7) B("i32[4]", 2, 2, -2, 0) GIVES("div %a %b", "i32[4]", 3, -3, -3, 0),
    A("i32[4]", 7, -7, 7, 7) B("i32[4]", 2, 2, -2, 0) GIVES("rem %a %b", "i32[4]", 1, -1, 1, 0),
    A("i64[1]", -9223372036854775808) B("i64[1]", -1) GIVES("div %a %b", "i64[1]", -9223372036854775808),
    A("i64[1]", 9007199254740993) B("i64[1]", 2) GIVES("add %a %b", "i64[1]", 9007199254740995),
    A("u64[1]", 18446744073709551615) B("u64[1]", 2) GIVES("div %a %b", "u64[1]", 9223372036854775807),
    A("u64[1]", 18446744073709551615) B("u64[1]", 2) GIVES("less %a %b", "bool[1]", 0),
    A("i8[2]", 100, -128) GIVES("mul %a %a", "i8[2]", 16, 0),
    A("i16[2]", -3, 4) GIVES("abs %a", "i16[2]", 3, 4),
    A("u8[2]", 0, 5) GIVES("not %a", "u8[2]", 255, 250),
    A("bool[2]", 0, 1) GIVES("not %a", "bool[2]", 1, 0),
    A("u16[1]", 12) B("u16[1]", 10) GIVES("and %a %b", "u16[1]", 8),
    A("u32[1]", 12) B("u32[1]", 10) GIVES("or %a %b", "u32[1]", 14),
    A("bool[3]", 0, 1, 1) B("bool[3]", 0, 0, 1) GIVES("xor %a %b", "bool[3]", 0, 1, 0),
    A("i32[3]", 256, -1, 0) GIVES("cast %a dtype=u8", "u8[3]", 0, 255, 0),
    A("i32[3]", 256, -1, 0) GIVES("cast %a dtype=bool", "bool[3]", 1, 1, 0),
    GIVES("iota : i64[2,2]", "i64[2,2]", 0, 1, 2, 3),
};

static const char *const movement[] = {
    COUNTING("a", "[2,2,2]") GIVES("reduce_sum %a axes=[0,2]", "f64[1,2,1]", 10, 18),
    A("f32[3]", 1e8, 1, -1e8) GIVES("reduce_sum %a axes=[0]", "f32[1]", 1),
    A("f32[2,2]", -3, -2, nan, 1) GIVES("reduce_max %a axes=[1]", "f32[2,1]", -2, nan),
    A("i8[2,2]", 3, -2, 4, 1) GIVES("reduce_min %a axes=[0]", "i8[1,2]", 3, -2),
    A("bool[2,2]", 0, 0, 0, 1) GIVES("reduce_max %a axes=[1]", "bool[2,1]", 0, 1),
    COUNTING("a", "[1,2,3]") GIVES("transpose %a order=[2,0,1]", "f64[3,1,2]", 0, 3, 1, 4, 2, 5),
    COUNTING("a", "[2,1]") GIVES("broadcast %a shape=[2,3]", "f64[2,3]", 0, 0, 0, 1, 1, 1),
    COUNTING("a", "[3,5]") GIVES("slice %a starts=[1,4] steps=[1,-3] shape=[2,2]", "f64[2,2]", 9, 6, 14, 11),
    A("i8[1,2]", 1, 2) GIVES("pad %a before=[1,0] after=[0,1]", "i8[2,3]", 0, 0, 0, 1, 2, 0),
    A("i8[2,1]", 1, 2) B("i8[2,2]", 3, 4, 5, 6) GIVES("concat %a %b axis=1", "i8[2,3]", 1, 3, 4, 2, 5, 6),
    COUNTING("a", "[2,3]") B("i64[2,2]", -1, 9, 1, -9) GIVES("gather %a %b axis=1", "f64[2,2]", 2, 2, 4, 3),
    A("f32[4]", 1, 2, 4, 8) B("i32[4]", 0, -1, 0, 9) GIVES("scatter_add %a %b count=3", "f32[3]", 5, 0, 10),
    A("f32[4]", 1, -2, 4, -8) B("i32[4]", 0, -1, 0, 9) GIVES("scatter_add %a %b count=3 mode=2", "f32[3]", 4, 0, 0),
};

static const char *const empty[] = {
    A("f32[2,0]", ) GIVES("exp %a", "f32[2,0]", ),
    A("f32[2,0]", ) GIVES("softmax %a axes=[1]", "f32[2,0]", ),
    A("f32[2,0]", ) GIVES("reduce_sum %a axes=[1]", "f32[2,1]", 0, 0),
    A("f32[0]", ) GIVES("reduce_max %a axes=[0]", "f32[1]", -inf),
    A("i8[0]", ) GIVES("reduce_min %a axes=[0]", "i8[1]", 127),
    A("f32[0]", ) GIVES("pad %a after=[2]", "f32[2]", 0, 0),
    A("f32[0]", ) B("f32[1]", 7) GIVES("concat %a %b %a", "f32[1]", 7),
    A("f32[2,0]", ) B("f32[0,1]", ) GIVES("matmul %a %b", "f32[2,1]", 0, 0),
    A("f32[0,1,2]", ) GIVES("conv_weight_grad %a %a shape=[1,1,1]", "f32[1,1,1]", 0),
};

static const char *const windows[] = {
    COUNTING("a", "[2,1,2]") COUNTING("b", "[2,2,2]") GIVES("matmul %a %b", "f64[2,1,2]", 2, 3, 26, 31),
    COUNTING("a", "[1,2,4,4]") COUNTING("b", "[2,1,2,2]")
    GIVES("conv %a %b strides=[2,1] dilations=[1,2] before=[1,0] after=[0,1] groups=2", "f64[1,2,2,3]",
          6, 11, 4, 52, 58, 20, 222, 235, 108, 516, 538, 244),
    A("f32[1,1,2]", 1, 10) B("f32[1,1,3]", 1, 2, 3)
    GIVES("conv_input_grad %a %b strides=[2] shape=[1,1,5]", "f32[1,1,5]", 1, 2, 13, 20, 30),
    A("f32[1,1,3]", 1, 2, 3) B("f32[1,1,2]", 1, 10) GIVES("conv_weight_grad %a %b shape=[1,1,2]", "f32[1,1,2]", 21, 32),
    A("f32[1,1,4]", -2, -4, nan, 8) GIVES("pool %a window=[2] before=[1]", "f32[1,1,4]", -2, -2, nan, nan),
    A("f32[1,1,4]", 2, 4, 6, 8) GIVES("pool %a mode=1 window=[2] strides=[2] before=[1]", "f32[1,1,2]", 2, 5),
    A("f32[1,1,4]", 2, 4, 6, 8) GIVES("pool %a mode=2 window=[2] strides=[2] before=[1]", "f32[1,1,2]", 1, 5),
    A("f32[1,1,4]", 1, 5, 5, 5) B("f32[1,1,3]", 1, 2, 4) GIVES("pool_grad %a %b window=[2]", "f32[1,1,4]", 0, 3, 4, 0),
};

static const char *const compounds[] = {
    A("f32[3]", -1, 2, nan) GIVES("relu %a", "f32[3]", 0, 2, nan),
    SAMPLES GIVES("sigmoid %a", "f64[4]", 0.182425524, 0.5, 0.622459331, 0.880797078),
    A("f32[2]", -1000, 1000) GIVES("sigmoid %a", "f32[2]", 0, 1),
    SAMPLES GIVES("gelu %a", "f64[4]", -0.100210802, 0, 0.345731231, 1.95449974),
    SAMPLES GIVES("gelu_tanh %a", "f64[4]", -0.100428423, 0, 0.34571401, 1.95459769),
    A("f64[2,2]", 0, 1.09861229, 1000, -inf) GIVES("softmax %a axes=[1]", "f64[2,2]", 0.25, 0.75, 1, 0),
    A("f64[2]", 1000, 1000) GIVES("log_softmax %a axes=[0]", "f64[2]", -0.693147181, -0.693147181),
    A("f64[2]", 1, 7) B("f64[2]", 10, 20) GIVES("layer_norm %a %b %a axes=[0] real=16", "f64[2]", -5, 19),
    COUNTING("a", "[2,2,2]") GIVES("batch_mean %a count=4", "f64[1,2,1]", 2.5, 4.5),
    COUNTING("a", "[2,2,2]") "%m = batch_mean %a count=4\n" GIVES("batch_variance %a %m count=4", "f64[1,2,1]", 4.25, 4.25),
    A("f64[2,1]", 1, 7) B("f64[1,1]", 3) VALUE("s", "f64[1,1]", 10) VALUE("v", "f64[1,1]", 24)
    GIVES("batch_norm %a %s %b %b %v real=1", "f64[2,1]", -1, 11),
    A("f64[3,2]", 0, 1.09861229, 5, 5, 1000, 0) B("i64[3,1]", 0, -100, 1)
    GIVES("cross_entropy %a %b axis=1 integer=-100", "f64[3,1]", 1.38629436, 0, 1000),
};
// clang-format on

// In each text the last two nodes are equal.
static void check_all(sw_arena *arena, const char *const *texts, int count) {
    for (int i = 0; i < count; i++) {
        sw_graph *graph = NULL;
        sw_tensor values[2];
        assert_ok(sw_context(sw_graph_parse(arena, texts[i], &graph), "%s", texts[i]));
        assert_ok(sw_evaluate(arena, graph, graph->nodes.items + graph->nodes.count - 2, 2, NULL, 0, values));
        if (!tensors_agree(&values[0], &values[1], 5e-9))
            fail_msg("%s", texts[i]);
    }
}

static void ops_give_known_values(void **state) {
    check_all(*state, floats, SW_COUNT(floats));
    check_all(*state, integers, SW_COUNT(integers));
    check_all(*state, movement, SW_COUNT(movement));
    check_all(*state, empty, SW_COUNT(empty));
    check_all(*state, windows, SW_COUNT(windows));
    check_all(*state, compounds, SW_COUNT(compounds));
}

static void dropout_follows_the_key_the_source_and_the_position(void **state) {
    int64_t key = 42;
    sw_graph *graph = sw_graph_create(*state);
    graph->origin.source = 3;
    sw_node *dropped = sw_dropout(graph, sw_fill(graph, (sw_type){SW_F32, SW_SHAPE(8, 8)}, 3), 0.25);
    sw_tensor value;
    assert_ok(sw_evaluate(*state, graph, &dropped, 1, &(sw_feed){SW_SPACE_KEY, 0, {{.dtype = SW_I64}, &key}},
                          1, &value));
    for (int i = 0; i < 64; i++)
        assert_true(sw_tensor_real(&value, i) ==
                    (sw_random_uniform(key ^ (int64_t)3 << 32, i) < 0.25 ? 0 : 4));
}

static void only_the_needed_inputs_need_feeds(void **state) {
    sw_graph *graph = sw_graph_create(*state);
    sw_type type = {SW_F32, SW_SHAPE(2)};
    sw_node *x = sw_input(graph, SW_SPACE_DATA, 0, type, "pixels");
    sw_node *constant = sw_shift(graph, sw_fill(graph, type, 1), 2), *sum = sw_add(graph, x, constant);
    sw_tensor value;
    assert_ok(sw_evaluate(*state, graph, &constant, 1, NULL, 0, &value));
    assert_true(sw_tensor_real(&value, 1) == 3);
    sw_feed feed = {SW_SPACE_WEIGHT, 0, value};
    assert_fails(sw_evaluate(*state, graph, &sum, 1, &feed, 1, &value), SW_INVALID, "pixels", "no feed");
    feed.space = SW_SPACE_DATA;
    feed.tensor.type.dtype = SW_I32;
    assert_fails(sw_evaluate(*state, graph, &sum, 1, &feed, 1, &value), SW_INVALID, "pixels", "i32[2]");
}

static void a_deep_graph_with_shared_values_is_walked_once(void **state) {
    enum { DEPTH = 50000 };
    sw_graph *graph = sw_graph_create(*state);
    sw_node *one = sw_fill(graph, (sw_type){.dtype = SW_I64}, 1), *x = one;
    for (int i = 1; i < DEPTH; i++)
        x = sw_binary(graph, SW_OP_MAX, x, sw_add(graph, x, one));
    sw_tensor value;
    assert_ok(sw_evaluate(*state, graph, &x, 1, NULL, 0, &value));
    assert_int_equal(sw_tensor_integer(&value, 0), DEPTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(ops_give_known_values),
        arena_test(dropout_follows_the_key_the_source_and_the_position),
        arena_test(only_the_needed_inputs_need_feeds),
        arena_test(a_deep_graph_with_shared_values_is_walked_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
