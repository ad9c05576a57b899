// Library calls against the interpreter. The operands are small whole numbers, so products and convolutions
// are exact in any order and maxima often tie.
#include "tests/support/library_suite.h"

#include "base/numbers.h"
#include "base/random.h"
#include "graph/build.h"
#include "graph/interpreter.h"
#include "tests/support/check.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { RESULT = 2, UNTOUCHED = 12288 };

static library_subject subject;
static uint64_t draws;

static int64_t draw(int64_t below) {
    return (int64_t)(sw_random_bits(2024, draws++) % (uint64_t)below);
}

#define ONE_OF(...) ((int64_t[]){__VA_ARGS__}[draw(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

static int64_t position_of(const sw_strided *tensor, int64_t index) {
    int64_t position = tensor->offset;
    for (int axis = tensor->type.shape.rank - 1; axis >= 0; axis--) {
        position += index % tensor->type.shape.dims[axis] * tensor->strides.dims[axis];
        index /= tensor->type.shape.dims[axis];
    }
    return position;
}

// A call, and its buffers' contents on the host, as f32.
typedef struct {
    sw_arena *arena;
    sw_library_call call;
    sw_kernel kernel;
    float *memory[RESULT + 1];
} trial;

static const sw_strided *tensor_of(const trial *t, int buffer) {
    return buffer == RESULT ? &t->call.result : &t->call.inputs[buffer];
}

static int64_t buffer_size(const trial *t, int buffer) {
    const sw_strided *tensor = tensor_of(t, buffer);
    return position_of(tensor, sw_shape_size(&tensor->type.shape) - 1) + 64;
}

static float whole_number(void) {
    return (float)(draw(7) - 3);
}

static float fraction(void) {
    return sw_random_uniform(1, draws++) - 0.5F;
}

static float extreme(void) {
    const float values[] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY, -FLT_MAX, 1, INFINITY, NAN};
    return values[draw(SW_COUNT(values))];
}

// The first operand comes from `source`, and the second is finite.
static trial *begin_trial(const sw_library_call *call, float (*source)(void)) {
    sw_arena *arena = sw_arena_create();
    trial *t = SW_NEW(arena, trial, 1);
    *t = (trial){.arena = arena, .call = *call};
    SW_PUSH(arena, &t->kernel.stages, (sw_stage){.call = &t->call});
    for (int i = 0; i <= RESULT; i++) {
        sw_strided *tensor = i == RESULT ? &t->call.result : &t->call.inputs[i];
        tensor->buffer = i;
        tensor->offset = draw(3);
        int64_t size = buffer_size(t, i);
        t->memory[i] = SW_NEW(arena, float, size);
        for (int64_t j = 0; j < size; j++)
            t->memory[i][j] = i == RESULT                   ? UNTOUCHED
                              : i == 1 && source == extreme ? whole_number()
                                                            : source();
        SW_PUSH(arena, &t->kernel.buffers,
                (sw_kernel_buffer){i, (size_t)size * sw_dtype_size(tensor->type.dtype), i == RESULT, false,
                                   false});
    }
    return t;
}

// Returns the whole of the result's buffer.
static float *run_on_device(const trial *t, int threads, int workers) {
    sw_arena *arena = sw_arena_create();
    sw_device *device = subject.device(arena, threads, workers);
    sw_stream *stream = NULL;
    sw_executable *executable = NULL;
    sw_place places[RESULT + 1] = {0};
    const sw_kernel_buffer *buffers = t->kernel.buffers.items;
    const sw_device_api *api = device->api;
    assert_ok(api->create_stream(device, &stream));
    assert_ok(api->prepare(device, &t->kernel, &executable));
    for (int i = 0; i <= RESULT; i++) {
        assert_ok(api->allocate(device, buffers[i].bytes, &places[i].buffer));
        void *contents = SW_NEW(arena, char, buffers[i].bytes);
        sw_convert(contents, tensor_of(t, i)->type.dtype, t->memory[i], SW_F32, buffer_size(t, i));
        assert_ok(api->upload(stream, places[i], contents, buffers[i].bytes));
    }
    for (int launch = 0; launch < 2; launch++) // the second finds the scratch memory dirty
        assert_ok(api->launch(stream, executable, places));
    float *result = SW_NEW(t->arena, float, buffer_size(t, RESULT));
    void *contents = SW_NEW(arena, char, buffers[RESULT].bytes);
    assert_ok(api->download(stream, contents, places[RESULT], buffers[RESULT].bytes));
    assert_ok(api->synchronize(stream));
    sw_convert(result, SW_F32, contents, t->call.result.type.dtype, buffer_size(t, RESULT));
    for (int i = 0; i <= RESULT; i++)
        api->release(device, places[i].buffer);
    api->discard(executable);
    api->destroy_stream(stream);
    sw_arena_destroy(arena);
    return result;
}

static float *run_on_interpreter(const trial *t) {
    sw_graph *graph = sw_graph_create(t->arena);
    sw_node *operands[2] = {0};
    for (int i = 0; i < t->call.input_count; i++) {
        sw_tensor dense;
        assert_ok(sw_tensor_create(t->arena, t->call.inputs[i].type, &dense));
        for (int64_t j = 0, size = sw_shape_size(&dense.type.shape); j < size; j++)
            sw_tensor_set_real(&dense, j, t->memory[i][position_of(&t->call.inputs[i], j)]);
        operands[i] = sw_constant(graph, &dense);
    }
    sw_node *node = sw_apply(graph, t->call.code, operands[0], operands[1], &t->call.attrs);
    assert_ok(sw_graph_take_error(graph));
    sw_tensor dense;
    assert_ok(sw_evaluate(t->arena, graph, &node, 1, NULL, 0, &dense));
    assert_true(sw_type_equal(&dense.type, &t->call.result.type));
    if (subject.narrows_convolutions && t->call.code != SW_OP_MATMUL) {
        node = sw_cast(graph, node, t->call.inputs[0].type.dtype);
        assert_ok(sw_evaluate(t->arena, graph, &node, 1, NULL, 0, &dense));
    }
    float *result =
        sw_arena_copy(t->arena, t->memory[RESULT], (size_t)buffer_size(t, RESULT) * sizeof(float));
    for (int64_t j = 0, size = sw_shape_size(&dense.type.shape); j < size; j++)
        result[position_of(&t->call.result, j)] = (float)sw_tensor_real(&dense, j);
    return result;
}

static bool agree(float found, float expected, float tolerance) {
    return found == expected || (isnan(found) && isnan(expected)) || fabsf(found - expected) <= tolerance;
}

static void expect_interpreters_result(const sw_library_call *call, float (*source)(void)) {
    trial *t = begin_trial(call, source);
    bool divides =
        (call->code == SW_OP_POOL || call->code == SW_OP_POOL_GRAD) && call->attrs.mode != SW_POOL_MAX;
    const float *expected = run_on_interpreter(t);
    for (int threads = 1; threads <= subject.most_threads; threads++) {
        const float *found = run_on_device(t, threads, threads);
        for (int64_t i = 0, size = buffer_size(t, RESULT); i < size; i++)
            if (!agree(found[i], expected[i], divides ? 1e-5F : 0))
                fail_msg("%s of %s to %s on %d threads, after %" PRIu64 " draws: element %" PRId64
                         " is %g, not %g",
                         sw_op_of(call->code)->name, sw_type_text(&call->inputs[0].type).chars,
                         sw_type_text(&call->result.type).chars, threads, draws, i, found[i], expected[i]);
    }
    sw_arena_destroy(t->arena);
}

// The same bits, whichever threads take the parts and in whatever order.
static void expect_repeatable(const sw_library_call *call) {
    trial *t = begin_trial(call, fraction);
    const float *alone = run_on_device(t, subject.most_threads, 1);
    for (int workers = 2; workers <= sw_max(2, subject.most_threads); workers++)
        assert_memory_equal(run_on_device(t, subject.most_threads, workers), alone,
                            (size_t)buffer_size(t, RESULT) * sizeof(float));
    sw_arena_destroy(t->arena);
}

static void check_call(const sw_library_call *call) {
    expect_interpreters_result(call, whole_number);
    expect_repeatable(call);
}

static void check_in_f32(sw_library_call call) {
    check_call(&call);
}

// In f32, from bf16 to f32, or all in bf16.
static void check_in_some_type(sw_library_call call) {
    int64_t choice = draw(4);
    if (choice >= 2) {
        call.inputs[0].type.dtype = call.inputs[1].type.dtype = SW_BF16;
        call.attrs.mode = choice == 2 ? SW_WIDE_RESULT : 0;
        call.result.type.dtype = choice == 2 ? SW_F32 : SW_BF16;
    }
    check_call(&call);
}

typedef struct {
    bool transposed;
    int64_t gap;       // after each stored row
    sw_axes broadcast; // of the batch's axes
} storage;

static sw_strided matrices(sw_shape batch, int64_t rows, int64_t columns, storage how) {
    sw_strided x = {.type = {SW_F32, batch}, .strides.rank = batch.rank + 2};
    int64_t pitch = (how.transposed ? rows : columns) + how.gap,
            stride = pitch * (how.transposed ? columns : rows);
    x.type.shape.dims[x.type.shape.rank++] = rows;
    x.type.shape.dims[x.type.shape.rank++] = columns;
    x.strides.dims[batch.rank + how.transposed] = pitch;
    x.strides.dims[batch.rank + !how.transposed] = 1;
    for (int axis = batch.rank - 1; axis >= 0; axis--)
        if (!(how.broadcast & SW_AXIS(axis))) {
            x.strides.dims[axis] = stride;
            stride *= batch.dims[axis];
        }
    for (int axis = 0; axis < x.strides.rank; axis++)
        if (x.type.shape.dims[axis] == 1)
            x.strides.dims[axis] = draw(3);
    return x;
}

static void check_product(sw_shape batch, int64_t m, int64_t n, int64_t k, const storage how[3]) {
    sw_library_call call = {.code = SW_OP_MATMUL, .input_count = 2};
    call.inputs[0] = matrices(batch, m, k, how[0]);
    call.inputs[1] = matrices(batch, k, n, how[1]);
    call.result = matrices(batch, m, n, how[2]);
    check_in_some_type(call);
}

static void random_products(void **state) {
    (void)state;
    for (int i = 0; i < 150; i++) {
        sw_shape batch = {(int)draw(3), {0}};
        int64_t extents[3];
        storage how[3];
        for (int j = 0; j < 3; j++) {
            batch.dims[j] = 1 + draw(3);
            extents[j] = ONE_OF(1, 2, 17, 64, 129);
            how[j].transposed = draw(2);
            how[j].gap = ONE_OF(0, 0, 3);
            how[j].broadcast = j == RESULT ? 0 : (sw_axes)draw(4);
        }
        check_product(batch, extents[0], extents[1], extents[2], how);
    }
}

// Long sums, narrow results, packed panels and deep stacks.
static void products_that_are_cut_specially(void **state) {
    (void)state;
    const int64_t shapes[][4] = {{1, 17, 33, 4099}, {1, 64, 2, 8200}, {2, 3, 17, 2500},  {1, 4099, 2, 33},
                                 {1, 17, 512, 200}, {1, 410, 257, 9}, {1, 65, 290, 195}, {129, 5, 17, 129}};
    for (int i = 0; i < SW_COUNT(shapes); i++)
        for (int form = 0; form < 4; form++) {
            storage how[3] = {
                {.transposed = form == 1}, {.transposed = form == 2}, {.transposed = form == 3}};
            check_product(SW_SHAPE(shapes[i][0]), shapes[i][1], shapes[i][2], shapes[i][3], how);
        }
}

static sw_strided channels_last(sw_shape shape) {
    sw_strided x = {.type = {SW_F32, shape}, .strides = {shape.rank, {0, 1}}};
    int64_t stride = shape.dims[1];
    for (int axis = shape.rank - 1; axis >= 2; axis--) {
        x.strides.dims[axis] = stride;
        stride *= shape.dims[axis];
    }
    x.strides.dims[0] = stride;
    return x;
}

typedef struct {
    sw_attrs attrs;
    sw_shape x, w, y; // with their spatial extents alone filled in
} sliding;

// Every window covers some of x unless `loose`.
static sliding random_sliding(bool loose) {
    int axes = 1 + (int)draw(3);
    sw_shape spatial = {.rank = axes}, whole = {.rank = axes + 2};
    sliding s = {.x = whole, .w = whole, .y = whole};
    s.attrs.window = s.attrs.strides = s.attrs.dilations = s.attrs.before = s.attrs.after = spatial;
    for (int i = 0; i < axes; i++) {
        int64_t taps = s.attrs.window.dims[i] = s.w.dims[2 + i] = 1 + draw(3);
        int64_t span = (taps - 1) * (s.attrs.dilations.dims[i] = ONE_OF(1, 1, 2)) + 1;
        int64_t before = s.attrs.before.dims[i] = draw(taps + loose);
        int64_t after = s.attrs.after.dims[i] = draw(taps + loose);
        int64_t extent = axes == 1 ? ONE_OF(1, 17, 129) : 1 + draw(axes == 2 ? 17 : 5);
        s.x.dims[2 + i] = sw_max(extent, loose ? span - before - after : span);
        s.attrs.strides.dims[i] = ONE_OF(1, 1, 2, 3);
        s.y.dims[2 + i] = (s.x.dims[2 + i] + before + after - span) / s.attrs.strides.dims[i] + 1;
    }
    s.x.dims[0] = s.y.dims[0] = ONE_OF(1, 2, 5);
    return s;
}

static void check_convolution_by(void (*check)(sw_library_call), sliding s, int64_t groups, int64_t depth,
                                 int64_t filters) {
    s.attrs.groups = groups;
    s.x.dims[1] = groups * (s.w.dims[1] = depth);
    s.y.dims[1] = s.w.dims[0] = groups * filters;
    sw_strided x = channels_last(s.x), y = channels_last(s.y);
    sw_strided w = {.type = {SW_F32, s.w}, .strides = sw_row_major_strides(&s.w)};
    check((sw_library_call){SW_OP_CONV, s.attrs, 2, {x, w}, .result = y});
    s.attrs.shape = s.x;
    check((sw_library_call){SW_OP_CONV_INPUT_GRAD, s.attrs, 2, {y, w}, .result = x});
    s.attrs.shape = s.w;
    check((sw_library_call){SW_OP_CONV_WEIGHT_GRAD, s.attrs, 2, {x, y}, .result = w});
}

static void check_convolution(sliding s, int64_t groups, int64_t depth, int64_t filters) {
    check_convolution_by(check_in_some_type, s, groups, depth, filters);
}

static void random_convolutions(void **state) {
    (void)state;
    for (int i = 0; i < 50; i++) {
        sliding s = random_sliding(true);
        int64_t groups = ONE_OF(1, 1, 2, 17), depth = groups == 17 ? 1 : ONE_OF(1, 3, 16, 33);
        check_convolution(s, groups, depth, groups == 17 ? ONE_OF(1, 2) : ONE_OF(1, 17, 32));
    }
}

static void depthwise_convolutions(void **state) {
    (void)state;
    for (int i = 0; i < 20; i++)
        check_convolution(random_sliding(true), ONE_OF(8, 13), 1, 1);
    // Rows so long that a CPU cuts them.
    sliding s = {
        {.strides = SW_SHAPE(2), .dilations = SW_SHAPE(3), .before = SW_SHAPE(4), .after = SW_SHAPE(1)},
        SW_SHAPE(2, 0, 70),
        SW_SHAPE(0, 0, 3),
        SW_SHAPE(2, 0, 35)};
    check_convolution(s, 260, 1, 1);
}

static void convolutions_of_many_chunks(void **state) {
    (void)state;
    sw_shape ones = SW_SHAPE(1, 1);
    sliding s = {{.strides = ones, .dilations = ones, .before = ones, .after = ones},
                 SW_SHAPE(17, 0, 48, 48),
                 SW_SHAPE(0, 0, 3, 3),
                 SW_SHAPE(17, 0, 48, 48)};
    check_convolution(s, 1, 3, 8);
    s.x = s.y = SW_SHAPE(17, 0, 6, 6);
    check_convolution(s, 1, 33, 40);
}

// A CPU with more threads than samples unfolds the windows, once they are many.
static void convolutions_of_one_long_sample(void **state) {
    (void)state;
    for (int i = 0; i < 24; i++) {
        sliding s = random_sliding(true);
        s.x.dims[0] = s.y.dims[0] = s.y.dims[1] = 1;
        int last = s.x.rank - 1;
        int64_t windows = sw_ceil_div(200 * s.y.dims[last], sw_shape_size(&s.y));
        s.y.dims[last] += windows;
        s.x.dims[last] += windows * s.attrs.strides.dims[last - 2];
        check_convolution_by(check_in_f32, s, 1, ONE_OF(1, 5, 18), ONE_OF(1, 7, 67));
    }
}

// Those that a CPU computes in Winograd's way: odd sides and channels, any padding, and weights past the
// cache.
static void dense_three_by_three_convolutions(void **state) {
    (void)state;
    const int64_t shapes[][5] = {// samples, height, width, channels in and out
                                 {5, 9, 11, 16, 16},
                                 {1, 21, 34, 17, 35},
                                 {17, 6, 6, 40, 19},
                                 {3, 13, 14, 18, 147},
                                 {4, 10, 10, 200, 83}};
    for (int i = 0; i < SW_COUNT(shapes); i++) {
        const int64_t *shape = shapes[i];
        sw_shape ones = SW_SHAPE(1, 1), before = SW_SHAPE(i % 4, draw(3)), after = SW_SHAPE(draw(3), draw(4));
        sliding s = {{.strides = ones, .dilations = ones, .before = before, .after = after},
                     SW_SHAPE(shape[0], 0, shape[1], shape[2]),
                     SW_SHAPE(0, 0, 3, 3),
                     SW_SHAPE(shape[0], 0, shape[1] + before.dims[0] + after.dims[0] - 2,
                              shape[2] + before.dims[1] + after.dims[1] - 2)};
        check_convolution_by(check_in_f32, s, 1, shape[3], shape[4]);
    }
}

static void random_poolings(void **state) {
    (void)state;
    for (int i = 0; i < 60; i++) {
        sliding s = random_sliding(i % 2);
        s.attrs.mode = i % 3;
        s.x.dims[1] = s.y.dims[1] = ONE_OF(1, 3, 17, 64, 129);
        sw_strided x = channels_last(s.x), y = channels_last(s.y);
        sw_library_call calls[] = {{SW_OP_POOL, s.attrs, 1, {x}, .result = y},
                                   {SW_OP_POOL_GRAD, s.attrs, 2, {x, y}, .result = x}};
        for (int j = 0; j < SW_COUNT(calls); j++) {
            check_call(&calls[j]);
            if (s.attrs.mode == SW_POOL_MAX)
                expect_interpreters_result(&calls[j], extreme);
        }
    }
}

static void other_types_are_refused(void **state) {
    sw_device *device = subject.device(*state, 1, 1);
    sw_executable *executable = NULL;
    sw_strided x = {.type = {SW_F64, SW_SHAPE(2, 2)}, .strides = SW_SHAPE(2, 1)};
    sw_stage stage = {.call = &(sw_library_call){SW_OP_MATMUL, {0}, 2, {x, x}, .result = x}};
    sw_kernel kernel = {.stages = {&stage, 1, 1}};
    assert_fails(device->api->prepare(device, &kernel, &executable), SW_INVALID, "matmul", "f64[2,2]", "f32");
}

int run_library_suite(const char *name, library_subject tested) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_products),
        cmocka_unit_test(products_that_are_cut_specially),
        cmocka_unit_test(random_convolutions),
        cmocka_unit_test(depthwise_convolutions),
        cmocka_unit_test(convolutions_of_many_chunks),
        cmocka_unit_test(convolutions_of_one_long_sample),
        cmocka_unit_test(dense_three_by_three_convolutions),
        cmocka_unit_test(random_poolings),
        arena_test(other_types_are_refused),
    };
    subject = tested;
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}
