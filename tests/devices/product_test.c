// sw_multiply against a plain loop. The operands are small whole numbers, so sums are exact in any order.
#include "base/numbers.h"
#include "base/random.h"
#include "devices/cpu/panels.h"
#include "devices/cpu/register_tile.h"
#include "devices/topology.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// AVX-512's tile, in instructions that every processor has.
#define NAMED(name) widest_##name
#define FEATURES "sse2"
#define LANES 16
#define VECTORS 4
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "devices/cpu/register_tile_template.h"

// And its transforms.
#define NAMED(name) widest_##name
#define FEATURES "sse2"
#define LANES 16
#include "devices/cpu/winograd_template.h"

enum { GUARD = 64, SMALLEST_CACHE = 256 << 10 };

static uint64_t draws;

static int64_t draw(int64_t below) {
    return (int64_t)(sw_random_bits(7, draws++) % (uint64_t)below);
}

#define ONE_OF(...) ((int64_t[]){__VA_ARGS__}[draw(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

// A block and its memory, in which all else is NaN: a sum that takes in a stray element shows it.
typedef struct {
    sw_block block;
    int64_t offset, size;
    float *values; // the memory's, widened
    void *memory;
} matrix;

static float *value_at(const matrix *x, int64_t row, int64_t column) {
    return &x->values[x->offset + row * x->block.row_stride + column * x->block.column_stride];
}

// The sanitizer catches a read past the end if the guard is 0.
static matrix random_matrix(int64_t rows, int64_t columns, bool transposed, sw_dtype dtype, int64_t guard) {
    int64_t pitch = (transposed ? rows : columns) + ONE_OF(0, 0, 3, 500);
    matrix x = {{NULL, dtype, transposed ? 1 : pitch, transposed ? pitch : 1}, .offset = guard + draw(3)};
    x.block.row_stride = rows == 1 ? draw(3) : x.block.row_stride;
    x.block.column_stride = columns == 1 ? draw(3) : x.block.column_stride;
    x.size = x.offset + sw_max(0, rows - 1) * x.block.row_stride +
             sw_max(0, columns - 1) * x.block.column_stride + 1 + guard;
    x.values = malloc((size_t)x.size * sizeof(float));
    x.memory = malloc((size_t)x.size * sw_dtype_size(dtype));
    assert_true(x.values && x.memory);
    for (int64_t i = 0; i < x.size; i++)
        x.values[i] = NAN;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            *value_at(&x, i, j) = (float)(draw(7) - 3);
    sw_convert(x.memory, dtype, x.values, SW_F32, x.size);
    x.block.start = (char *)x.memory + (size_t)x.offset * sw_dtype_size(dtype);
    return x;
}

static void free_matrix(matrix *x) {
    free(x->values);
    free(x->memory);
}

// Returns the bytes that c's memory should come to hold.
static void *plain_product(const sw_product *p, const matrix *a, const matrix *b, const matrix *c) {
    for (int64_t i = 0; i < p->m; i++)
        for (int64_t j = 0; j < p->n; j++) {
            float sum = p->adds ? *value_at(c, i, j) : 0;
            for (int64_t k = 0; k < p->k; k++)
                sum += *value_at(a, i, k) * *value_at(b, k, j);
            *value_at(c, i, j) = sum;
        }
    void *bytes = malloc((size_t)c->size * sw_dtype_size(p->c.dtype));
    sw_convert(bytes, p->c.dtype, c->values, SW_F32, c->size);
    return bytes;
}

static void expect_product(const sw_register_tile *tile, const sw_target *target, sw_product p,
                           const matrix *c, const void *expected) {
    size_t element = sw_dtype_size(p.c.dtype), bytes = (size_t)c->size * element;
    size_t scratch_bytes = sw_product_scratch_bytes(target);
    char *found = malloc(bytes), *scratch = aligned_alloc(64, scratch_bytes);
    memcpy(found, c->memory, bytes);
    memset(scratch, 0xff, scratch_bytes);
    p.c.start = found + (size_t)c->offset * element;
    bool right = sw_multiply_on(tile, target, &p, scratch) && memcmp(found, expected, bytes) == 0;
    free(found);
    free(scratch);
    if (!right)
        fail_msg("%" PRId64 " x %" PRId64 " x %" PRId64 " on tiles %d wide, after %" PRIu64 " draws", p.m,
                 p.k, p.n, tile->width, draws);
}

static void expect_packed_product(const sw_register_tile *tile, const sw_target *target, sw_product p,
                                  const matrix *c, const void *expected) {
    sw_target widest = {.isa = SW_ISA_AVX512};
    float *memory = malloc(sw_packed_bytes(&widest, p.k + 1, p.n + 1) * 8);
    p.packed = (sw_panels){memory, tile->width, p.k * tile->width + SW_LINE_FLOATS};
    sw_pack_panels(p.packed, p.b, p.k, p.n);
    p.b.start = NULL;
    expect_product(tile, target, p, c, expected);
    free(memory);
}

// Bit i of `transposed` and of `narrow` is for the i-th of a, b and c.
static void check_product(int64_t m, int64_t k, int64_t n, int64_t transposed, int64_t narrow) {
    matrix a = random_matrix(m, k, transposed & 1, narrow & 1 ? SW_BF16 : SW_F32, 0);
    matrix b = random_matrix(k, n, transposed & 2, narrow & 2 ? SW_BF16 : SW_F32, 0);
    matrix c = random_matrix(m, n, transposed & 4, narrow & 4 ? SW_BF16 : SW_F32, GUARD);
    sw_product p = {m, n, k, a.block, b.block, c.block, draw(2), {0}, NULL};
    void *expected = plain_product(&p, &a, &b, &c);
    sw_target target = {.isa = SW_ISA_SSE4, .cache_bytes = SMALLEST_CACHE};
    expect_product(&widest_tile, &target, p, &c, expected);
    for (sw_isa isa = SW_ISA_SSE4; isa <= sw_native_isa(); isa++)
        expect_product(sw_register_tile_for(isa), &target, p, &c, expected);
    if (p.c.column_stride == 1) {
        expect_packed_product(&widest_tile, &target, p, &c, expected);
        expect_packed_product(sw_register_tile_for(sw_native_isa()), &target, p, &c, expected);
    }
    // This offers products to oneDNN, which declines bf16 on most processors.
    target = (sw_target){.isa = SW_ISA_AVX512, .cache_bytes = 4 * SMALLEST_CACHE, .has_bf16 = true};
    expect_product(sw_register_tile_for(sw_native_isa()), &target, p, &c, expected);
    free(expected);
    free_matrix(&a), free_matrix(&b), free_matrix(&c);
}

static void the_stand_in_has_avx512s_shape(void **state) {
    (void)state;
    assert_int_equal(widest_tile.lanes, sw_register_tile_for(SW_ISA_AVX512)->lanes);
    assert_int_equal(widest_tile.width, sw_register_tile_for(SW_ISA_AVX512)->width);
}

static void every_edge_of_a_tile(void **state) {
    (void)state;
    for (int64_t m = 1; m <= SW_TILE_ROWS + 1; m++)
        for (int64_t n = 1; n <= widest_tile.width + 1; n++)
            check_product(m, 1 + draw(9), n, draw(4), 0);
}

static void random_products(void **state) {
    (void)state;
    for (int i = 0; i < 256; i++)
        check_product(ONE_OF(1, 2, 12, 17, 96, 97, 129), ONE_OF(1, 3, 4, 17, 129, 192, 193),
                      ONE_OF(1, 2, 10, 17, 64, 129), i % 8, i / 8 % 8);
}

// Several blocks of b or of a staged c, thin panels by the thousand, and nothing at all.
static void edges_of_blocks(void **state) {
    (void)state;
    const int64_t shapes[][3] = {{13, 385, 353}, {385, 5, 513}, {7, 1, 20011}, {2, 1100, 64}, {601, 2, 601},
                                 {32, 530, 139}, {5, 0, 9},     {0, 5, 9},     {5, 9, 0}};
    for (int i = 0; i < SW_COUNT(shapes); i++)
        for (int transposed = 0; transposed < 8; transposed++)
            check_product(shapes[i][0], shapes[i][1], shapes[i][2], transposed, transposed % 3 ? 0 : 7);
}

static void streams_are_used_up_and_change_nothing(void **state) {
    (void)state;
    enum { M = 12, K = 128, N = 256 };
    static const char ahead[3][sizeof(float[M][N])];
    matrix a = random_matrix(M, K, true, SW_F32, 0), b = random_matrix(K, N, false, SW_F32, 0);
    matrix c = random_matrix(M, N, false, SW_F32, GUARD);
    sw_product p = {M, N, K, a.block, b.block, c.block, false, {0}, NULL};
    void *expected = plain_product(&p, &a, &b, &c);
    sw_target target = {.isa = SW_ISA_SSE4, .cache_bytes = 4 * SMALLEST_CACHE};
    const sw_register_tile *tiles[] = {&widest_tile, sw_register_tile_for(SW_ISA_SSE4),
                                       sw_register_tile_for(sw_native_isa())};
    for (int i = 0; i < SW_COUNT(tiles); i++) {
        sw_streams streams = {{ahead[0], ahead[1], ahead[2]}, .count = 3, .left = 3, .bytes = sizeof *ahead};
        p.streams = &streams;
        expect_product(tiles[i], &target, p, &c, expected);
        assert_int_equal(streams.left, 0);
    }
    free(expected);
    free_matrix(&a), free_matrix(&b), free_matrix(&c);
}

static void narrow_results_round_as_casts_do(void **state) {
    (void)state;
    float one = 1, b[] = {257, 259, 257.5F, -259, 3.4e38F, INFINITY, NAN, 1.00390625F};
    uint16_t c[SW_COUNT(b)], expected[SW_COUNT(b)];
    sw_target target = {.isa = sw_native_isa()};
    sw_product p = {1,     SW_COUNT(b), 1,   {&one, SW_F32, 1, 1}, {b, SW_F32, 1, 1}, {c, SW_BF16, 1, 1},
                    false, {0},         NULL};
    void *scratch = aligned_alloc(64, sw_product_scratch_bytes(&target));
    assert_true(sw_multiply(&target, &p, scratch));
    free(scratch);
    sw_convert(expected, SW_BF16, b, SW_F32, SW_COUNT(b));
    assert_memory_equal(c, expected, sizeof c);
}

static void the_widest_transforms_agree_with_this_processors(void **state) {
    (void)state;
    enum { CHANNELS = 37, SIZE = 2 * SW_PLANES * CHANNELS };
    for (int kind = 0; kind < SW_TRANSFORM_COUNT; kind++) {
        float memory[2][SIZE], *spots[2][SW_PLANES];
        for (int i = 0; i < SIZE; i++)
            memory[0][i] = memory[1][i] = (float)draw(99);
        for (ptrdiff_t i = 0; i < 2; i++) {
            for (ptrdiff_t spot = 0; spot < SW_PLANES; spot++)
                spots[i][spot] = memory[i] + spot * CHANNELS;
            (i ? widest_transforms : sw_transforms_for(sw_native_isa()))[kind](spots[i], memory[i] + SIZE / 2,
                                                                               CHANNELS, CHANNELS);
        }
        assert_memory_equal(memory[0], memory[1], sizeof memory[0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stand_in_has_avx512s_shape),
        cmocka_unit_test(every_edge_of_a_tile),
        cmocka_unit_test(random_products),
        cmocka_unit_test(edges_of_blocks),
        cmocka_unit_test(streams_are_used_up_and_change_nothing),
        cmocka_unit_test(narrow_results_round_as_casts_do),
        cmocka_unit_test(the_widest_transforms_agree_with_this_processors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
