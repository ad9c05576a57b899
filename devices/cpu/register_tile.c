// Each tile's sums fill three quarters of the registers: 12 of 16, or 24 of 32.
#include "devices/cpu/register_tile.h"

#include <immintrin.h>

#define NAMED(name) sse4_##name
#define FEATURES "sse4.1"
#define LANES 4
#define VECTORS 2
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#include "devices/cpu/register_tile_template.h"

#define NAMED(name) avx2_##name
#define FEATURES "avx2,fma"
#define LANES 8
#define VECTORS 2
#define MULTIPLY_ADD _mm256_fmadd_ps
#include "devices/cpu/register_tile_template.h"

#define NAMED(name) avx512_##name
#define FEATURES "avx512f"
#define LANES 16
#define VECTORS 4
#define MULTIPLY_ADD _mm512_fmadd_ps
#define HAS_MASKS
#include "devices/cpu/register_tile_template.h"

const sw_register_tile *sw_register_tile_for(sw_isa isa) {
    static const sw_register_tile *const tiles[] = {
        [SW_ISA_SSE4] = &sse4_tile, [SW_ISA_AVX2] = &avx2_tile, [SW_ISA_AVX512] = &avx512_tile};
    return tiles[isa];
}
