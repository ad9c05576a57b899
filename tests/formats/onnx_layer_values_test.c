// The layers' settings that Debian's node tests leave out, against values that follow from the definitions.
#include "tests/support/check.h"
#include "tests/support/models.h"
#include "tests/support/onnx_rows.h"
#include "tests/support/random_graph.h"
#include "tests/support/scratch.h"

#include <complex.h>
#include <math.h>

// x is 1 -2 3 0 5 -6.
#define ROW "Reshape x [1,1,6] > r;"
#define PLANE "Reshape x [1,1,2,3] > r;"
#define PAIR "Reshape [1.0,2] [1,1,2] > p;"

// clang-format off
static void transposed_convolutions(void **state) {
    assert_rows(22,
        {PAIR "ConvTranspose p p [10.0] > y strides=[3] output_padding=[1]", "f32[1,1,6] 11 12 10 12 14 10"},
        {PAIR "ConvTranspose p p > y dilations=[3] output_padding=[2] pads=[1,1]", "f32[1,1,5] 2 0 2 4 0"},
        {PAIR "ConvTranspose p p > y output_shape=[2]", "f32[1,1,2] 4 4"},
        {PAIR "ConvTranspose p p > y auto_pad=SAME_UPPER", "f32[1,1,2] 1 4"},
        {"Reshape [1.0,2] [1,2,1] > a; Reshape [1.0,2,3,4] [2,2,1] > w; ConvTranspose a w > y group=2", "f32[1,4,1] 1 2 6 8"});
}

static void pools(void **state) {
    assert_rows(22,
        {"Reshape x [2,1,3] > r; MaxPool r > a y kernel_shape=[2] pads=[1,1]", "i64[2,1,4] 0 0 2 2 3 4 4 5"},
        {ROW "Mul r 0.0 > z; MaxPool z > a y kernel_shape=[2] dilations=[2] pads=[1,1]", "i64[1,1,6] 1 0 1 2 3 4"},
        {PLANE "MaxPool r > a y kernel_shape=[2,2] storage_order=1", "i64[1,1,1,2] 3 3"},
        {"Reshape [-3,-1,-2] [1,1,3] > r; MaxPool r > y kernel_shape=[2] pads=[1,1]", "i64[1,1,4] -3 -1 -1 -2"},
        {ROW "MaxPool r > a i kernel_shape=[3]; MaxUnpool a i > y kernel_shape=[3]", "f32[1,1,6] 0 0 3 0 5 0"},
        {PAIR "Reshape [1,4] [1,1,2] > i; MaxUnpool p i [1,1,5] > y kernel_shape=[2] strides=[2]", "f32[1,1,5] 0 1 0 0 2"},
        {ROW "LpPool r > y kernel_shape=[4] strides=[4] ceil_mode=1 p=1", "f32[1,1,2] 6 11"},
        {"Reshape [3.0,-4,0,0] [1,2,2] > r; GlobalLpPool r > y", "f32[1,2,1] 5 0"});
}

static void normalisations(void **state) {
    assert_rows(22,
        {"Reshape [3.0,-4,0,0] [2,2] > r; LpNormalization r > y", "f32[2,2] 0.6 -0.8 0 0"},
        {"LRN x > y size=2 alpha=2.0 beta=1.0", "f32[2,3] 0.166667 -0.142857 0.3 0 0.080645 -0.162162"},
        {"MeanVarianceNormalization x > y axes=[0]", "f32[2,3] 1 -1 1 -1 1 -1"});
}

static void resizing_and_padding(void **state) {
    assert_rows(20,
        {"Resize x _ [1.0,0.7] > y", "f32[2,2] 1 3 0 -6"},
        {"Resize [1,2] _ _ [5] > y coordinate_transformation_mode=asymmetric nearest_mode=floor", "i64[5] 1 1 1 2 2"},
        {"Resize [0,10] _ _ [4] > y mode=linear coordinate_transformation_mode=align_corners", "i64[4] 0 3 7 10"},
        {"Resize [0.0,8,16] _ [1.5] > y mode=linear coordinate_transformation_mode=align_corners", "f32[4] 0 5.333333 10.666667 16"},
        {"Resize [0.0,8,16] _ [1.5] > y mode=linear coordinate_transformation_mode=half_pixel_symmetric", "f32[4] 0 5.333333 10.666667 16"},
        {"Resize [8.0,0,0,16] _ [0.5] > y mode=linear antialias=1", "f32[2] 4 8"},
        {"Resize [7.0,0,0,14] _ [0.5] > y mode=linear antialias=1 exclude_outside=1", "f32[2] 3 6"},
        {"Resize x _ _ [1,9] > y keep_aspect_ratio_policy=not_larger", "f32[1,2] 1 3"},
        {"Pad [1,2,3] [5,4] > y mode=reflect", "i64[12] 2 1 2 3 2 1 2 3 2 1 2 3"},
        {"Pad [1,2,3] [1,2] > y mode=wrap", "i64[6] 3 1 2 3 1 2"},
        {"Pad [1,2,3] [4,0] > y mode=wrap", "i64[7] 3 1 2 3 1 2 3"},
        {"Pad [1,2,3] [2,-1] > y mode=edge", "i64[4] 1 1 1 2"},
        {"CenterCropPad x [3,2] > y", "f32[3,2] 1 -2 0 5 0 0"});
}

static void products(void **state) {
    assert_rows(20,
        {"Einsum x x > y equation=ij,kj", "f32[2,2] 14 -28 -28 61"},
        {"Einsum x > y equation=bA", "f32[3,2] 1 0 -2 5 3 -6"},
        {"Einsum [1.0,2] x [1.0,1,0] > y equation=i,ij,j->", "f32[] 9"},
        {"Reshape [1,2,3,4] [2,2] > m; Einsum m > y equation=ii", "i64[] 5"},
        {"Reshape [1.0,2] [2,1] > c; Einsum c x > y equation=...i,...i->...", "f32[2] 2 -2"},
        {"Einsum [1,2] [3,4,5] > y equation=i,j->ji", "i64[3,2] 3 6 4 8 5 10"},
        {"Reshape [1,2,3,4] [2,2] > m; MatMul m [16777217,1] > y", "i64[2] 16777219 50331655"});
}

// With equal scores, a query takes the mean of the values that it sees.
#define HEAD "Reshape [1.0,2,6] [1,1,3,1] > v; Mul v 0.0 > q;"

static void attention(void **state) {
    assert_rows(25,
        {HEAD "Attention q v v > y is_causal=1", "f32[1,1,3,1] 1 1.5 3"},
        {HEAD "Attention q v v _ v v > y is_causal=1", "f32[1,1,3,1] 2.5 2.4 3"},
        {HEAD "Attention q v v _ v v > a y", "f32[1,1,6,1] 1 2 6 1 2 6"},
        {HEAD "Attention q v v _ _ _ [2] > y is_causal=1", "f32[1,1,3,1] 0 1 1.5"},
        {HEAD "Attention q v v > y left_window_size=0 right_window_size=1", "f32[1,1,3,1] 1.5 4 6"},
        {HEAD "Log [1.0,3] > m; Attention q v v m > y", "f32[1,1,3,1] 1.75 1.75 1.75"},
        {"Reshape [2.0] [1,1,1,1] > q; Attention q q q > a b c y scale=0.5 softcap=2.0 qk_matmul_output_mode=1", "f32[1,1,1,1] 1.523188"},
        {"Reshape [1.0,2] [1,1,2] > v; Reshape [0.0,0,0,0] [1,1,4] > q; Attention q v v > y q_num_heads=4 kv_num_heads=2", "f32[1,1,4] 1 1 2 2"},
        {"Reshape x [1,1,1,6] > r; Reshape [0.0,1] [1,1,2] > c; Reshape [1.0,0] [1,1,2] > s;"
         "RotaryEmbedding r c s > y rotary_embedding_dim=4", "f32[1,1,1,6] -3 -2 1 0 5 -6"},
        {"Reshape x [1,1,1,6] > r; Reshape [0.0,1] [1,1,2] > c; Reshape [1.0,0] [1,1,2] > s;"
         "RotaryEmbedding r c s > y rotary_embedding_dim=4 interleaved=1", "f32[1,1,1,6] 2 1 3 0 5 -6"});
}

static void blocks_and_grids(void **state) {
    assert_rows(20,
        {"Reshape x [1,2,3] > r; Col2Im r [3] [2] > y pads=[1,0]", "f32[1,1,3] -2 8 -6"},
        {ROW "Reshape [-1.4,1.2,3] [1,3,1] > g; GridSample r g > y padding_mode=reflection align_corners=1", "f32[1,1,3] -2 -0.5 1"},
        {"Reshape x [1,2,3] > t; AffineGrid t [1,1,1,2] > y", "f32[1,1,2,2] 2.5 -6 3.5 -6"});
}

// Two samples of three steps, and weights of 1, so that a state is the sum so far.
#define SUMS "Reshape x [2,3,1] > s; Reshape [1.0] [1,1,1] > w;"

static void recurrent_layers(void **state) {
    assert_rows(22,
        {SUMS "RNN s w w > y layout=1 activations=[Relu] clip=4.0", "f32[2,3,1,1] 1 0 3 0 4 0"},
        {SUMS "RNN s w w _ [3,2]i32 > y layout=1 direction=reverse activations=[LeakyRelu] activation_alpha=[1.0]", "f32[2,3,1,1] 2 1 3 5 5 0"},
        {SUMS "RNN s w w _ [1,2]i32 > a y layout=1 activations=[Relu]", "f32[2,1,1] 1 5"},
        {"Reshape [0.5,0.5] [2,1,1] > s; Reshape [1.0,0,8,4] [1,4,1] > w; Mul w 0.0 > r;"
         "LSTM s w r > a b y input_forget=1 activations=[Relu,Relu,Relu]", "f32[1,1,1] 1.5"});
}

static void bad_layers_are_named(void **state) {
    check_rows(assert_refuses, 23,
        {ROW "ConvTranspose r r > y pads=[6,6]", "its result's extent has the value -1"},
        {ROW "Reshape x [2,1,3] > w; ConvTranspose r w > y", "expected [N, C, ...] and [C, O / groups, ...]"},
        {ROW "LpPool r > y kernel_shape=[2] p=0", "p has the value 0"},
        {"Resize x > y", "neither scales nor sizes"},
        {"Resize x _ [1.0,-2] > y", "cannot resize 3 elements to -6"},
        {"Resize x _ _ [2,2000000000] > y", "needs a table"},
        {"Resize x _ _ [2,2] > y coordinate_transformation_mode=tf_crop_and_resize", "roi has 0 entries"},
        {"Pad x [0,-2,0,-2] > y", "crops more than the 3 elements"},
        {"Einsum x x > y equation=ij,jk", "differs in length"},
        {"Einsum x > y equation=i", "'i' does not name the axes of f32[2,3]"},
        {"Einsum x > y equation=ij,jk", "expected 1 operands"},
        {"Einsum x > y equation=ij->ik", "each in an operand"},
        {"Einsum x > y equation=i.j", "expected letters"},
        {ROW "Attention r r r > y q_num_heads=4", "q_num_heads is 4, expected a divisor"},
        {ROW "Attention r r r > y q_num_heads=3 kv_num_heads=2", "has 2 heads"},
        {PLANE "DepthToSpace r > y blocksize=2", "do not divide f32[1,1,2,3]"},
        {PLANE "GridSample r r > y", "expected [1,1,2,2]"},
        {SUMS "LSTM s w w > y", "'w' is f32[1,1,1], expected [1,4,1]"},
        {SUMS "RNN s w w > y activations=[Affine]", "'Affine' is not supported"},
        {"DFT x > y", "a last axis of 1"},
        {"Reshape x [1,6,1] > r; DFT r 8198 > y", "prime factor 4099"});
    assert_refuses(*state, 11, PAIR "Reshape [1,3] [1,1,2] > i; MaxUnpool p i [1,1,5] > y kernel_shape=[2] strides=[2]", "ambiguous");
}
// clang-format on

// These are folded into matrices, the last one with a prime side.
static void long_transforms_follow_the_definition(void **state) {
    static const int64_t lengths[] = {130, 210, 262};
    for (int n = 0; n < SW_COUNT(lengths); n++) {
        int64_t length = lengths[n], samples = length - 3;
        sw_tensor x = random_tensor(*state, (sw_type){SW_F32, SW_SHAPE(1, samples, 2)}, -1, 1, 1);
        const sw_model *model = model_of(*state, sw_arena_format(*state, "DFT x %d > y", (int)length), 20);
        const sw_graph *graph = build_model(*state, model, (sw_model_request){.inputs = &x}).graph;
        const sw_tensor *y = run_model(*state, model, graph, &x, model);
        for (int64_t bin = 0; bin < length; bin += 1 + length / 100) {
            double complex sum = 0;
            for (int64_t i = 0; i < samples; i++)
                sum += (sw_tensor_real(&x, 2 * i) + I * sw_tensor_real(&x, 2 * i + 1)) *
                       cexp(-2 * M_PI * I * (double)(i * bin) / (double)length);
            assert_true(cabs(sum - sw_tensor_real(y, 2 * bin) - I * sw_tensor_real(y, 2 * bin + 1)) < 1e-4);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(transposed_convolutions),
        scratch_test(pools),
        scratch_test(normalisations),
        scratch_test(resizing_and_padding),
        scratch_test(products),
        scratch_test(attention),
        scratch_test(blocks_and_grids),
        scratch_test(recurrent_layers),
        scratch_test(bad_layers_are_named),
        scratch_test(long_transforms_follow_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
