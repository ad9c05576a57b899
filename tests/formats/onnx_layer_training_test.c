// What training needs of each layer: its gradients, a batch that splits, and kernels on both devices.
// gpu: stand-in
#include "base/numbers.h"
#include "base/random.h"
#include "graph/build.h"
#include "graph/shard.h"
#include "graph/verify.h"
#include "tests/support/check.h"
#include "tests/support/compiled.h"
#include "tests/support/gpu.h"
#include "tests/support/gradients.h"
#include "tests/support/onnx_writer.h"
#include "tests/support/scratch.h"

#include <math.h>
#include <string.h>

enum { BATCH = 3, MOST_WEIGHTS = 4 };

// "x" is [BATCH, 4, 3, 5], and the parameters are "a", "b", "c" and "d". Axis 0 of "y" is the batch.
typedef struct {
    const char *nodes;
    sw_shape weights[MOST_WEIGHTS];
} layer;

#define W(...)                                                                                               \
    {                                                                                                        \
        sizeof((int[]){__VA_ARGS__}) / sizeof(int), {                                                        \
            __VA_ARGS__                                                                                      \
        }                                                                                                    \
    }
#define LINE "Reshape x [0,4,15] > r;"
#define VOLUME "Reshape x [0,2,2,3,5] > r;"
#define STEPS "Reshape x [0,20,3] > s; Transpose s > r perm=[1,0,2];"
#define BATCH_FIRST "; Transpose t > y perm=[2,0,1,3]"
#define GRID(settings) "Slice x [0] [2] [3] > s; Mul s 2.5 > g; GridSample x g > y " settings
#define SEEN "ReduceMean x [1] > m; Slice m [0] [3] [3] > n; Greater n 0.1 > seen;"

// clang-format off
static const layer layers[] = {
    {.nodes = "ConvTranspose x a b > y group=2 strides=[2,3] pads=[1,0,0,2] output_padding=[1,2]", {W(4, 3, 3, 2), W(6)}},
    {.nodes = LINE "ConvTranspose r a > y dilations=[3] output_padding=[2] group=4", {W(4, 1, 2)}},
    {.nodes = VOLUME "ConvTranspose r a > y strides=[2,1,2] auto_pad=SAME_LOWER", {W(2, 1, 3, 2, 1)}},
    {.nodes = "ConvTranspose x a > y strides=[2,2] output_shape=[4,13]", {W(4, 1, 3, 3)}},
    {.nodes = "Concat x x > r axis=1; Conv r a > y group=8 dilations=[1,2] pads=[2,2,1,0]", {W(8, 1, 3, 3)}},
    {.nodes = "MaxPool x > m i kernel_shape=[2,2] strides=[2,2] ceil_mode=1; MaxUnpool m i > y kernel_shape=[2,2] strides=[2,2]"},
    {.nodes = "LpPool x > y kernel_shape=[2,2] strides=[2,2] pads=[1,0,0,0] ceil_mode=1 p=3"},
    {.nodes = "AveragePool x > y kernel_shape=[2,3] strides=[2,2] pads=[0,1,0,0] ceil_mode=1 count_include_pad=1"},
    {.nodes = "GlobalLpPool x > y"},
    {.nodes = "LRN x > y size=4 alpha=2.0"},
    {.nodes = "LpNormalization x > y axis=1 p=1"},
    {.nodes = "MeanVarianceNormalization x > y axes=[1,3]"},
    {.nodes = "Resize x _ [1.0,1,2,0.4] > y"},
    {.nodes = "Resize x _ [1.5,1.4] > y axes=[2,3]"},
    {.nodes = "Resize x _ [1.0,1,2,1.5] > y mode=linear"},
    {.nodes = "Resize x _ _ [2,3] > y axes=[2,3] mode=cubic antialias=1 exclude_outside=1"},
    {.nodes = "Resize x [0.2,1.3] _ [4] > y axes=[3] mode=linear coordinate_transformation_mode=tf_crop_and_resize"},
    {.nodes = "Pad x [0,0,2,-1,0,1,1,3] > y mode=reflect"},
    {.nodes = "Pad x [1,7,2,0] _ [2,3] > y mode=wrap"},
    {.nodes = "Pad x [0,0,2,1,0,0,0,3] > y mode=edge"},
    {.nodes = "CenterCropPad x [6,2] > y axes=[2,3]"},
    {.nodes = "Einsum x a b > y equation=...ij,jk,ki->...k", {W(5, 2), W(2, 3)}},
    {.nodes = "Slice x [0] [3] [3] > s; Einsum a s x > y equation=cd,bcii,bdij->bj", {W(4, 4)}},
    {.nodes = "DepthToSpace x > r blocksize=2 mode=CRD; SpaceToDepth r > y blocksize=2"},
    {.nodes = LINE "Col2Im r [5,6] [2,2] > y dilations=[2,1]"},
    {.nodes = GRID("")},
    {.nodes = GRID("mode=cubic padding_mode=border")},
    {.nodes = GRID("padding_mode=reflection align_corners=1")},
    {.nodes = "Reshape x [0,60] > f; MatMul f a > t; Reshape t [0,2,3] > u; Shape x > s; AffineGrid u s > y", {W(60, 6)}},
    {.nodes = "Slice x [0] [2] [1] > k; Mul k a > v; Attention x k v > y is_causal=1", {W(5)}},
    {.nodes = SEEN "Attention x x x seen > y"},
    {.nodes = SEEN "Log 0.0 > low; Where seen a low > bias; Attention x x x bias > y softcap=2.0", {W(3, 3)}},
    {.nodes = LINE "Mul x 2.0 > p; Reshape p [0,3,4,5] > past; Attention r r r _ past past > y q_num_heads=3 kv_num_heads=3 is_causal=1"},
    {.nodes = "Reshape [2,0,1] [1,3] > p; RotaryEmbedding x a b p > y interleaved=1 rotary_embedding_dim=4", {W(3, 2), W(3, 2)}},
    {.nodes = STEPS "RNN r a b > t direction=reverse" BATCH_FIRST, {W(1, 2, 3), W(1, 2, 2)}},
    {.nodes = STEPS "GRU r a b c [20,7,1]i32 > t linear_before_reset=1" BATCH_FIRST, {W(1, 6, 3), W(1, 6, 2), W(1, 12)}},
    {.nodes = "Reshape x [0,3,20] > r; GRU r a b > t y layout=1", {W(1, 6, 20), W(1, 6, 2)}},
    {.nodes = "Reshape x [0,4,15] > r; LSTM r a b c _ _ _ d > y layout=1 direction=bidirectional",
     {W(2, 8, 15), W(2, 8, 2), W(2, 16), W(2, 6)}},
    {.nodes = "Reshape x [0,6,5,2] > r; DFT r 7 1 > y inverse=1 onesided=1"},
    {.nodes = "Reshape x [0,60,1] > r; DFT r 150 > s onesided=1; Mul s 0.2 > y"},
    {.nodes = "Reshape x [0,60,1] > r; STFT r 7 a > y", {W(10)}},
};
// clang-format on

static onnx_file file_of(sw_arena *arena, const layer *l, sw_shape input) {
    onnx_file file = onnx_begin(arena, input);
    file.opset = 24;
    for (int i = 0; i < MOST_WEIGHTS && l->weights[i].rank; i++)
        onnx_floats(&file, (char[]){(char)('a' + i), 0}, l->weights[i],
                    SW_NEW(arena, float, sw_shape_size(&l->weights[i])));
    onnx_nodes(&file, l->nodes);
    return file;
}

static sw_graph *graph_of(sw_arena *arena, const layer *l) {
    onnx_file file = file_of(arena, l, SW_SHAPE(BATCH, 4, 3, 5));
    sw_model *model = NULL;
    assert_ok(onnx_open(&file, &model));
    sw_tensor x = {model->inputs.items[0].type, NULL};
    return build_model(arena, model, (sw_model_request){&x, .training = true}).graph;
}

static sw_tensor *interpreted(sw_arena *arena, const sw_graph *graph, const random_graph *fed) {
    sw_tensor *outputs = SW_NEW(arena, sw_tensor, graph->outputs.count);
    assert_ok(sw_interpret(arena, graph, fed->feeds, fed->feed_count, outputs));
    return outputs;
}

// Gives each element of the output a slope of its own.
static sw_graph *with_loss(sw_graph *graph) {
    sw_node **y = &graph->outputs.items[0].node;
    *y = sw_sum_all(graph, sw_mul(graph, *y, sw_input(graph, SW_SPACE_STATE, 0, (*y)->type, "slopes")));
    return graph;
}

static sw_graph *in_f64(const sw_graph *graph) {
    sw_rewrite rewrite = sw_rewrite_begin(graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        sw_node node = sw_rewrite_peek(&rewrite, graph->nodes.items[id]);
        sw_attrs attrs = *node.attrs;
        bool is_real = node.type.dtype == SW_F32;
        attrs.dtype = is_real && !sw_is(&node, SW_OP_CONSTANT) ? SW_F64 : attrs.dtype;
        sw_node *copy = sw_graph_add(rewrite.to, node.op, node.inputs, node.input_count, &attrs);
        rewrite.image[id] = is_real ? sw_cast(rewrite.to, copy, SW_F64) : copy;
    }
    sw_graph *result = NULL;
    assert_ok(sw_rewrite_end(&rewrite, &result));
    return result;
}

// The loss, with one input moved that far along a direction.
static double loss_at(const random_graph *fed, int input, const sw_tensor *direction, double distance) {
    sw_arena *arena = fed->graph->arena;
    random_graph moved = {fed->graph,
                          sw_arena_copy(arena, fed->feeds, (size_t)fed->feed_count * sizeof(sw_feed)),
                          fed->feed_count};
    const sw_tensor *from = &fed->feeds[input].tensor;
    assert_ok(sw_tensor_create(arena, from->type, &moved.feeds[input].tensor));
    for (int64_t i = 0; i < sw_shape_size(&from->type.shape); i++)
        sw_tensor_set_real(&moved.feeds[input].tensor, i,
                           sw_tensor_real(from, i) + distance * sw_tensor_real(direction, i));
    return sw_tensor_real(interpreted(arena, fed->graph, &moved), 0);
}

static void gradients_are_central_differences(void **state) {
    const double step = 1e-6;
    for (const layer *l = layers; l < layers + SW_COUNT(layers); l++) {
        // The gradients are those of the graph in f32, in the order of its inputs.
        sw_graph *graph = with_loss(graph_of(*state, l));
        random_graph wide = with_feeds(in_f64(graph)), fed = with_feeds(graph);
        for (int i = 0; i < fed.feed_count; i++)
            sw_convert(wide.feeds[i].tensor.data, SW_F64, fed.feeds[i].tensor.data, SW_F32,
                       sw_shape_size(&fed.feeds[i].tensor.type.shape));
        const sw_tensor *gradients = interpreted(*state, add_gradients(graph, false), &fed) + 1;
        assert_int_equal(graph->outputs.count, 1 + fed.feed_count);
        for (int i = 0; i < fed.feed_count; i++) {
            sw_tensor direction = random_tensor(*state, wide.feeds[i].tensor.type, -1, 1, 99);
            double expected = (loss_at(&wide, i, &direction, step) - loss_at(&wide, i, &direction, -step)) /
                              (2 * step),
                   found = 0;
            for (int64_t e = 0; e < sw_shape_size(&direction.type.shape); e++)
                found += sw_tensor_real(&gradients[i], e) * sw_tensor_real(&direction, e);
            if (!(fabs(found - expected) <= 1e-4 * (1 + fabs(expected))))
                fail_msg("%s: the slope for input %d is %g, expected %g", l->nodes, i, found, expected);
        }
    }
}

static sw_tensor later_samples(sw_tensor all) {
    all.data = (char *)all.data + sw_type_bytes(&all.type) / BATCH;
    all.type.shape.dims[0]--;
    return all;
}

static void a_share_of_the_batch_gives_its_samples(void **state) {
    for (const layer *l = layers; l < layers + SW_COUNT(layers); l++) {
        random_graph fed = with_feeds(graph_of(*state, l));
        sw_tensor expected = later_samples(*interpreted(*state, fed.graph, &fed));
        sw_graph *share = NULL;
        assert_ok(sw_context(sw_shard(fed.graph, (sw_share){BATCH, 1, BATCH - 1}, &share), "%s", l->nodes));
        fed.feeds[0].tensor = later_samples(fed.feeds[0].tensor);
        if (!tensors_agree(interpreted(*state, share, &fed), &expected, 0))
            fail_msg("%s", l->nodes);
    }
}

static void check_kernels(sw_arena *arena, sw_device *device) {
    for (const layer *l = layers; l < layers + SW_COUNT(layers); l++) {
        sw_graph *graph = graph_of(arena, l);
        random_graph fed = with_feeds(
            add_gradients(with_loss(after_pass(sw_pass_attention, graph, &device->target)), false));
        if (!runs_as_interpreted(device, fused_on(&device->target, fed.graph, 2), &fed,
                                 RANDOM_GRAPH_TOLERANCE))
            fail_msg("%s", l->nodes);
    }
}

static void a_cpu_runs_both_passes_as_interpreted(void **state) {
    check_kernels(*state, test_device(*state, (sw_cpu_options){0}));
}

static void a_gpu_runs_both_passes_as_interpreted(void **state) {
    check_kernels(*state, test_gpu_device(*state, (sw_cuda_options){0}));
}

static void attention_becomes_one_op(void **state) {
    static const layer forms[] = {
        {.nodes = "Slice x [0] [2] [1] > k; Attention x k k > y is_causal=1 scale=0.3"},
        {.nodes = SEEN "Attention x x x seen > y is_causal=1"},
        {.nodes = "Attention x x x a > y k v scores", {W(3, 3)}},
        {.nodes = "Einsum x x > s equation=bhid,bhjd->bhij; Softmax s > p; Einsum x p > y "
                  "equation=bhjd,bhij->bhid"},
    };
    for (int i = 0; i < SW_COUNT(forms); i++)
        assert_int_equal(
            count_ops(after_pass(sw_pass_attention, graph_of(*state, &forms[i]), &test_target), "attention"),
            1);
}

static int64_t draw(int bound, uint64_t *seed) {
    return (int64_t)(sw_random_bits(1, ++*seed) % (uint64_t)bound);
}

// Replaces about one whole number in eight.
static const char *with_odd_numbers(sw_arena *arena, const char *nodes, uint64_t *seed) {
    static const char *const odd[] = {
        "0", "1", "2", "7", "-1", "-3", "65536", "2147483647", "4611686018427387904"};
    sw_text text = sw_text_in(arena);
    while (*nodes) {
        int length = (int)strspn(nodes, "-.0123456789");
        bool changes = length && !memchr(nodes, '.', (size_t)length) && strchr(" ],;", nodes[length]) &&
                       draw(8, seed) == 0;
        const char *word = changes ? odd[draw(SW_COUNT(odd), seed)] : nodes;
        sw_text_add(&text, "%.*s", changes ? (int)strlen(word) : length ? length : 1, word);
        nodes += length ? length : 1;
    }
    return text.chars;
}

static void odd_settings_and_shapes_are_built_or_refused(void **state) {
    (void)state;
    for (uint64_t i = 0, seed = 0; i < seed_count(1000); i++) {
        sw_arena *arena = sw_arena_create();
        layer l = layers[i % SW_COUNT(layers)];
        l.nodes = with_odd_numbers(arena, l.nodes, &seed);
        sw_tensor x = {{SW_F32, SW_SHAPE(BATCH, 4, 3, 5)}, NULL};
        sw_shape *shape = draw(2, &seed) ? &x.type.shape : &l.weights[draw(MOST_WEIGHTS, &seed)];
        shape->dims[draw(SW_MAX_RANK, &seed)] = draw(3, &seed);
        shape->rank -= shape->rank > 1 && draw(8, &seed) == 0;
        onnx_file file = file_of(arena, &l, x.type.shape);
        sw_model *model = NULL;
        assert_ok(onnx_open(&file, &model));
        sw_forward forward;
        sw_status refusal = model->build(model, arena, &(sw_model_request){&x, .training = true}, &forward);
        if (refusal)
            assert_fails(refusal, SW_INVALID, "node '");
        else
            assert_ok(sw_graph_verify(forward.graph));
        sw_arena_destroy(arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(gradients_are_central_differences),
        scratch_test(a_share_of_the_batch_gives_its_samples),
        scratch_test(a_cpu_runs_both_passes_as_interpreted),
        scratch_test(a_gpu_runs_both_passes_as_interpreted),
        scratch_test(attention_becomes_one_op),
        scratch_test(odd_settings_and_shapes_are_built_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
