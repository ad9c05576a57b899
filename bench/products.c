// Times Swingle's register tiles against oneDNN's sgemm on one thread, and prints a Markdown table.
//
//     cmake --build build --target products && build/products
//
// The contenders take turns, and each keeps its least CPU time, so other work on the machine matters little.
#include "base/numbers.h"
#include "base/random.h"
#include "devices/cpu/register_tile.h"
#include "devices/topology.h"

#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST_ELEMENTS = 1024 * 4096, LEAST_TURNS = 5, TURN_FLOPS = 20000000, PROBLEM_FLOPS = 1000000000 };
enum { SGEMM, OURS, OURS_BF16, CONTENDERS };

typedef struct {
    int64_t m, k, n;
    const char *form; // N for a row-major operand, T for the transpose of one
    int64_t b_pitch;  // 0 if dense
    bool adds;
} problem;

// Batch, inputs and outputs. Each layer has a forward product and two gradients.
static const int64_t layers[][3] = {{128, 384, 1536},  {1024, 384, 1536}, {1024, 1536, 384}, {384, 2048, 768},
                                    {1024, 256, 4096}, {128, 784, 512},   {512, 64, 64},     {8192, 64, 64},
                                    {8192, 4, 64},     {8192, 64, 2},     {128, 512, 10},    {4, 1024, 1024}};

static const problem attention_tiles[] = {
    {48, 64, 256, "NT", 384, false}, {96, 64, 512, "NT", 1152, false}, {48, 32, 512, "NT", 384, false},
    {48, 512, 64, "NN", 384, false}, {96, 512, 64, "NN", 1152, false}, {48, 512, 32, "NN", 384, false},
    {512, 48, 64, "TN", 384, true},  {512, 96, 64, "TN", 1152, true},  {512, 48, 32, "TN", 384, true}};

typedef struct {
    const sw_register_tile *tile;
    sw_target target;
    float *a, *b, *c;
    uint16_t *narrow_a, *narrow_b;
    void *scratch;
} bench;

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static sw_block block_of(void *start, sw_dtype dtype, char form, int64_t pitch) {
    return form == 'N' ? (sw_block){start, dtype, pitch, 1} : (sw_block){start, dtype, 1, pitch};
}

static bool multiply(const bench *b, const problem *p, int contender) {
    int64_t a_pitch = p->form[0] == 'N' ? p->k : p->m;
    int64_t b_pitch = p->b_pitch ? p->b_pitch : p->form[1] == 'N' ? p->n : p->k;
    if (contender == SGEMM)
        return dnnl_sgemm(p->form[0], p->form[1], p->m, p->n, p->k, 1, b->a, a_pitch, b->b, b_pitch, p->adds,
                          b->c, p->n) == dnnl_success;
    sw_dtype dtype = contender == OURS ? SW_F32 : SW_BF16;
    sw_product product = {p->m,
                          p->n,
                          p->k,
                          block_of(dtype == SW_F32 ? (void *)b->a : b->narrow_a, dtype, p->form[0], a_pitch),
                          block_of(dtype == SW_F32 ? (void *)b->b : b->narrow_b, dtype, p->form[1], b_pitch),
                          block_of(b->c, SW_F32, 'N', p->n),
                          p->adds,
                          {0},
                          NULL};
    return sw_multiply_on(b->tile, &b->target, &product, b->scratch);
}

static bool compare(const bench *b, problem p) {
    int64_t flops = 2 * p.m * p.k * p.n, repeats = sw_ceil_div(TURN_FLOPS, flops);
    double rates[CONTENDERS] = {0};
    for (int64_t turn = 0; turn < sw_max(LEAST_TURNS, PROBLEM_FLOPS / (repeats * flops)); turn++)
        for (int contender = 0; contender < CONTENDERS; contender++) {
            double start = thread_seconds();
            for (int64_t i = 0; i < repeats; i++)
                if (!multiply(b, &p, contender))
                    return false;
            rates[contender] =
                fmax(rates[contender], 1e-9 * (double)(repeats * flops) / (thread_seconds() - start));
        }
    printf("| %" PRId64 " x %" PRId64 " x %" PRId64 " | %s | %.0f | %.0f | %.2f | %.0f |\n", p.m, p.k, p.n,
           p.form, rates[SGEMM], rates[OURS], rates[OURS] / rates[SGEMM], rates[OURS_BF16]);
    return true;
}

static bool compare_all(const bench *b) {
    bool ok = true;
    puts("| m x k x n | Form | sgemm, GFLOP/s | Swingle | Ratio | From bf16 |\n|---|---|--:|--:|--:|--:|");
    for (int i = 0; ok && i < SW_COUNT(layers); i++) {
        int64_t batch = layers[i][0], in = layers[i][1], out = layers[i][2];
        ok = compare(b, (problem){batch, in, out, "NN", 0, false}) &&
             compare(b, (problem){batch, out, in, "NT", 0, false}) &&
             compare(b, (problem){in, batch, out, "TN", 0, false});
    }
    for (int i = 0; ok && i < SW_COUNT(attention_tiles); i++)
        ok = compare(b, attention_tiles[i]);
    return ok;
}

int main(void) {
    static _Alignas(64) float wide[3][MOST_ELEMENTS];
    static _Alignas(64) uint16_t narrow[2][MOST_ELEMENTS];
    for (int i = 0; i < SW_COUNT(narrow); i++) {
        for (int j = 0; j < MOST_ELEMENTS; j++)
            wide[i][j] = sw_random_uniform((uint64_t)i, (uint64_t)j) - 0.5F;
        sw_convert(narrow[i], SW_BF16, wide[i], SW_F32, MOST_ELEMENTS);
    }
    const sw_register_tile *tile = sw_register_tile_for(sw_native_isa());
    // A target that leaves no product to oneDNN.
    sw_target target = {.isa = SW_ISA_SSE4, .cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE)};
    void *scratch = aligned_alloc(64, sw_product_scratch_bytes(&target));
    omp_set_num_threads(1);
    bool ok = scratch &&
              compare_all(&(bench){tile, target, wide[0], wide[1], wide[2], narrow[0], narrow[1], scratch});
    free(scratch);
    if (!ok)
        (void)fputs("products: out of memory\n", stderr);
    return ok ? 0 : SW_FAILED;
}
