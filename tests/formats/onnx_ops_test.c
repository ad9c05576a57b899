// Each lowering on a small input, against values that follow from the op's definition.
#include "base/numbers.h"
#include "formats/onnx/ops.h"
#include "tests/support/check.h"
#include "tests/support/models.h"
#include "tests/support/onnx_rows.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const sw_tensor x = {{SW_F32, {2, {2, 3}}}, row_elements};

static const sw_graph *graph_of(sw_arena *arena, const char *nodes, bool training) {
    return build_model(arena, model_of(arena, nodes, 20), (sw_model_request){&x, .training = training}).graph;
}

// x as one sample with one channel, in a row and in a plane, and as two channels.
#define ROW "Reshape x [1,1,6] > r;"
#define PLANE "Reshape x [1,1,2,3] > r;"
#define CHANNELS "Reshape x [1,2,3] > r;"

// clang-format off
static void arithmetic(void **state) {
    assert_rows(20,
        {"Greater x 1.0 > y", "bool[2,3] 0 0 1 0 1 0"},
        {"GreaterOrEqual x [1.0,6,-6] > y", "bool[2,3] 1 0 1 0 0 1"},
        {"Mean x 1.0 x > y", "f32[2,3] 1 -1 2.333333 0.333333 3.666667 -3.666667"},
        {"Sign x > y", "f32[2,3] 1 -1 1 0 1 -1"},
        {"Mod [7,-7,7,-6] [3,3,-3,3] > y", "i64[4] 1 2 -2 0"},
        {"Mod [7,-7,7] [3,3,-3] > y fmod=1", "i64[3] 1 -1 1"},
        {"Pow x 3 > y", "f32[2,3] 1 -8 27 0 125 -216"},
        {"Pow [4.0,16] -0.5 > y", "f32[2] 0.5 0.25"},
        {"Pow [4.0,16] 1.5 > y", "f32[2] 8 64"},
        {"Pow 2.0 x > y", "f32[2,3] 2 0.25 8 1 32 0.015625"},
        {"Clip x _ 2.0 > y", "f32[2,3] 1 -2 2 0 2 -6"},
        {"Clip x -1.0 2.0 > y", "f32[2,3] 1 -1 2 0 2 -1"},
        {"Div 0.0 x > a; IsNaN a > y", "bool[2,3] 0 0 0 1 0 0"},
        {"Div x 0.0 > a; IsInf a > y detect_positive=0", "bool[2,3] 0 1 0 0 0 1"},
        {"Cast x > y to=11", "f32[2,3] 1 -2 3 0 5 -6"},
        {"Add [1,2]i32 [3,4] > y", "i64[2] 4 6"});
}

static void activations(void **state) {
    assert_rows(24,
        {"LeakyRelu x > y alpha=0.5", "f32[2,3] 1 -1 3 0 5 -3"},
        {"PRelu x [1.0,2,3] > y", "f32[2,3] 1 -4 3 0 5 -18"},
        {"ThresholdedRelu x > y", "f32[2,3] 0 0 3 0 5 0"},
        {"Elu [-1.0,200] > y alpha=2.0", "f32[2] -1.264241 200"},
        {"Celu [-1.0,2] > y alpha=2.0", "f32[2] -0.786939 2"},
        {"Selu [-1.0,2] > y", "f32[2] -1.111331 2.101402"},
        {"Softplus [-200.0,0,1,200] > y", "f32[4] 0 0.693147 1.313262 200"},
        {"Softsign [-1.0,3] > y", "f32[2] -0.5 0.75"},
        {"Mish [1.0,0] > y", "f32[2] 0.865098 0"},
        {"Swish [1.0,0] > y", "f32[2] 0.731059 0"},
        {"HardSigmoid x > y", "f32[2,3] 0.7 0.1 1 0.5 1 0"},
        {"HardSwish x > y", "f32[2,3] 0.666667 -0.333333 3 0 5 0"},
        {"LogSoftmax [0.0,1] > y", "f32[2] -1.313262 -0.313262"});
}

static void shapes(void **state) {
    assert_rows(20,
        {"Shape x > s start=-1; Concat [-1]i32 [1] s > t axis=0; Reshape x t > y", "f32[2,1,3] 1 -2 3 0 5 -6"},
        {"Reshape x [0,-1,1] > a; Squeeze a > y", "f32[2,3] 1 -2 3 0 5 -6"},
        {"Unsqueeze x [-1,0]i32 > a; Flatten a > y axis=2", "f32[2,3] 1 -2 3 0 5 -6"},
        {"Transpose x > y", "f32[3,2] 1 0 -2 5 3 -6"},
        {"Expand [1,2] [2,1] > y", "i64[2,2] 1 2 1 2"},
        {"Tile [1,2] [2] > y", "i64[4] 1 2 1 2"},
        {"Slice x [-1] [-9000000000000000000] [1] [-2] > y", "f32[2,2] 3 1 -6 0"},
        {"Slice x [1,1] [9,9000000000000000000] > y", "f32[1,2] 5 -6"},
        {"Slice x [2] [1] > y", "f32[0,3]"},
        {"Pad x [0,1,0,-2] 7.0 > y", "f32[2,2] 7 1 7 0"},
        {"Pad x [-4,2] _ [1] > y", "f32[2,1] 0 0"},
        {"Size x > y", "i64[] 6"},
        {"ConstantOfShape [1,2] > y", "f32[1,2] 0 0"},
        {"Range 7 0 -3 > y", "i64[3] 7 4 1"},
        {"Range 1.0 2.0 0.4 > y", "f32[3] 1 1.4 1.8"});
}

static void lists_and_indices(void **state) {
    assert_rows(20,
        {"Split x > a y axis=1 num_outputs=2", "f32[2,1] 3 -6"},
        {"Split x [1,2] > a y axis=-1", "f32[2,2] -2 3 5 -6"},
        {"SplitToSequence x > s axis=1 keepdims=0; SequenceAt s -1 > y", "f32[2] 3 -6"},
        {"SplitToSequence x 2 > s axis=1; SequenceLength s > y", "i64[] 2"},
        {"SequenceConstruct [1,2] [3,4] > s; ConcatFromSequence s > y axis=1 new_axis=1", "i64[2,2] 1 3 2 4"},
        {"Gather x -1 > y axis=1", "f32[2] 3 -6"},
        {"Gather x [2,-3]i32 > y axis=1", "f32[2,2] 3 1 -6 0"},
        {"Reshape [1,0] [1,2] > i; GatherElements x i > y", "f32[1,2] 0 -2"},
        {"Reshape [1,-1,0,1] [2,2] > i; GatherND x i > y", "f32[2] -6 -2"},
        {"Reshape [0,-1,1,1] [2,2] > i; GatherND x i > y", "f32[2] 3 5"},
        {"Reshape [0,1] [2,1] > i; GatherND x i > y", "f32[2,3] 1 -2 3 0 5 -6"},
        {"Reshape [2,1] [2,1] > i; GatherND x i > y batch_dims=1", "f32[2] 3 5"},
        {"Trilu x 1 > y", "f32[2,3] 0 -2 3 0 0 -6"},
        {"Trilu x > y upper=0", "f32[2,3] 1 0 0 0 5 0"});
}

static void reductions(void **state) {
    assert_rows(20,
        {"ReduceSum x > y", "f32[1,1] 1"},
        {"ReduceSum x > y noop_with_empty_axes=1", "f32[2,3] 1 -2 3 0 5 -6"},
        {"ReduceMin x [0] > y keepdims=0", "f32[3] 0 -2 -6"},
        {"ReduceProd [2.0,3,4,5,-1] > y", "f32[1] -120"},
        {"ReduceL1 x [-1] > y", "f32[2,1] 6 11"},
        {"ReduceL2 [3.0,4] > y", "f32[1] 5"},
        {"ReduceLogSum x > y", "f32[1,1] 0"},
        {"ReduceLogSumExp [1000.0,1001] > y", "f32[1] 1001.313262"},
        {"ArgMax x > y axis=1 keepdims=0", "i64[2] 2 1"},
        {"ArgMin [1,0,0,2] > y select_last_index=1", "i64[1] 2"},
        {"CumSum x 1 > y", "f32[2,3] 1 -1 2 0 5 -1"},
        {"CumSum [1,2,3,4,5] 0 > y exclusive=1 reverse=1", "i64[5] 14 12 9 5 0"});
}

static void layers(void **state) {
    assert_rows(23,
        {"Gemm x x [1.0,2] > y transB=1 alpha=0.5 beta=2.0", "f32[2,2] 9 -10 -12 34.5"},
        {ROW "Reshape [1.0,2] [1,1,2] > w; Conv r w [10.0] > y dilations=[2]", "f32[1,1,4] 17 8 23 -2"},
        {ROW "Reshape [1.0,2] [1,1,2] > w; Conv r w > y auto_pad=SAME_LOWER", "f32[1,1,6] 2 -3 4 3 10 -7"},
        {CHANNELS "Reshape [1.0,2] [2,1,1] > w; Conv r w > y group=2 strides=[2]", "f32[1,2,2] 1 3 0 -12"},
        {PLANE "MaxPool r > y kernel_shape=[2,2] strides=[2,2] ceil_mode=1", "f32[1,1,1,2] 5 3"},
        {ROW "AveragePool r > y kernel_shape=[3] strides=[3] pads=[1,1]", "f32[1,1,2] -0.5 2.666667"},
        {ROW "AveragePool r > y kernel_shape=[3] strides=[3] pads=[1,1] ceil_mode=1 count_include_pad=1",
         "f32[1,1,3] -0.333333 2.666667 -3"},
        {CHANNELS "GlobalMaxPool r > y", "f32[1,2,1] 3 5"},
        {"LayerNormalization [1.0,5] [1.0,2] > y epsilon=0.0", "f32[2] -1 2"},
        {"LayerNormalization [1.0,5] [1.0,2] > a b y epsilon=0.0", "f32[1] 0.5"},
        {"RMSNormalization [1.0,7] [5.0,10] > y epsilon=0.0", "f32[2] 1 14"},
        {"Reshape [1.0,5,2,0] [1,2,2] > r; InstanceNormalization r [1.0,2] [0.0,1] > y epsilon=0.0",
         "f32[1,2,2] -1 1 3 -1"},
        {"Reshape [1.0,5,2,0] [1,4] > r; GroupNormalization r [1.0,2,3,4] [0.0,0,0,1] > y num_groups=2 epsilon=0.0",
         "f32[1,4] -1 2 3 -3"});
}

static void older_opsets(void **state) {
    assert_rows(11,
        {"Unsqueeze x > a axes=[0]; ReduceMax a > y axes=[2] keepdims=0", "f32[1,2] 3 5"},
        {"Split x > y a axis=1 split=[1,2]", "f32[2,1] 1 0"},
        {"ConstantOfShape [1,2,2] > a; Softmax a > y", "f32[1,2,2] 0.25 0.25 0.25 0.25"});
}

static void bad_nodes_are_named(void **state) {
    static const char *const rows[][2] = {
        {"Softmax x > y axis=2", "axis 2 is out of range"},
        {"Transpose x > y perm=[0,0]", "listed twice"},
        {"Reshape x [7,-1] > y", "cannot reshape [2,3] to [7,-1]"},
        {"Reshape x [2.0,3] > y", "expected a list of integers"},
        {"Unsqueeze x [0,1,2,3,4,5,6] > y", "9 axes"},
        {"Slice x [0] [1] [0] [0] > y", "step along axis 0 is 0"},
        {"Split x [1,1] > y a axis=1", "do not add up to 3"},
        {"Gather x 2 > y", "index 2 is out of range"},
        {"Add x [1.0,2] > y", "do not broadcast"},
        {"MatMul x x > y", "f32[2,3]"},
        {"Range 0 5 0 > y", "steps of 0"},
        {"Pad x [0,1,0,1] > y mode=mirror", "mode 'mirror' is not supported, expected 'constant'"},
        {"SequenceAt x 0 > y", "'x' is a tensor, expected a sequence"},
        {ROW "MaxPool r > y kernel_shape=[2] strides=[0]", "strides has the value 0"},
        {CHANNELS "BatchNormalization r [1.0,1] [0.0,0] [0.0,0] [1.0,1] > a i; Neg i > y", "'i' is an optional output"},
    };
    for (int i = 0; i < SW_COUNT(rows); i++)
        assert_refuses(*state, 20, rows[i][0], rows[i][1]);
}
// clang-format on

static void only_pytorch_squeezes_a_wider_axis(void **state) {
    assert_gives(*state, 20, ROW "Squeeze r [0,2] > y", "f32[1,6] 1 -2 3 0 5 -6");
    onnx_file file = onnx_begin(*state, x.type.shape);
    file.producer = "another";
    onnx_nodes(&file, "Squeeze x [0] > y");
    sw_model *model = NULL;
    assert_ok(onnx_open(&file, &model));
    assert_fails(model->build(model, *state, &(sw_model_request){.inputs = &x}, &(sw_forward){0}), SW_INVALID,
                 "node 'y'", "cannot squeeze axis 0");
}

static void large_patterns_are_not_stored(void **state) {
    const sw_graph *graph =
        graph_of(*state,
                 "Expand 1.0 [100000,100000] > a; Trilu a > b; Range 0.0 100000.0 1.0 > c;"
                 "Add b c > y",
                 false);
    assert_int_equal(count_ops(graph, "constant"), 0);
}

static void dropout_needs_training_and_its_switch(void **state) {
    const char *on = "Cast 1 > on to=9; Dropout x 0.25 on > y";
    const sw_node *y = graph_of(*state, on, true)->outputs.items[0].node;
    assert_true(sw_is(y, SW_OP_DROPOUT) && y->attrs->real == 0.25);
    assert_int_equal(graph_of(*state, on, false)->nodes.count, 1);
    assert_int_equal(graph_of(*state, "Cast 0 > off to=9; Dropout x 0.25 off > y", true)->nodes.count, 1);
    assert_int_equal(graph_of(*state, "Dropout x 0.25 > y", true)->nodes.count, 1);
}

static void an_input_decides_a_shape_only_when_it_has_data(void **state) {
    onnx_file file = onnx_begin(*state, x.type.shape);
    onnx_input(&file, "extents", ONNX_I64, SW_SHAPE(2));
    onnx_nodes(&file, "Reshape x extents > y");
    sw_model *model = NULL;
    assert_ok(onnx_open(&file, &model));
    sw_tensor inputs[] = {{x.type, NULL}, {{SW_I32, SW_SHAPE(2)}, (int32_t[]){6, 1}}};
    sw_model_request request = {.inputs = inputs};
    const sw_node *y = build_model(*state, model, request).graph->outputs.items[0].node;
    assert_string_equal(sw_type_text(&y->type).chars, "f32[6,1]");
    inputs[1].data = NULL;
    assert_fails(model->build(model, *state, &request, &(sw_forward){0}), SW_INVALID, "node 'y'",
                 "model's input 'extents'");
}

static void a_buffer_folds_as_an_exponent_and_a_parameter_does_not(void **state) {
    for (int trains = 0; trains < 2; trains++) {
        onnx_file file = onnx_begin(*state, x.type.shape);
        onnx_floats(&file, "p", SW_SHAPE(1), (float[]){2});
        onnx_mark(&file, "p", trains ? "PARAMETER" : "BUFFER");
        onnx_nodes(&file, "Pow x p > y");
        sw_model *model = NULL;
        assert_ok(onnx_open(&file, &model));
        assert_int_equal(count_ops(build_model(*state, model, (sw_model_request){.inputs = &x}).graph, "pow"),
                         trains);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(arithmetic),
        scratch_test(activations),
        scratch_test(shapes),
        scratch_test(lists_and_indices),
        scratch_test(reductions),
        scratch_test(layers),
        scratch_test(older_opsets),
        scratch_test(bad_nodes_are_named),
        scratch_test(only_pytorch_squeezes_a_wider_axis),
        scratch_test(large_patterns_are_not_stored),
        scratch_test(dropout_needs_training_and_its_switch),
        scratch_test(an_input_decides_a_shape_only_when_it_has_data),
        scratch_test(a_buffer_folds_as_an_exponent_and_a_parameter_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
