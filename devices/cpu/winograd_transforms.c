#include "devices/cpu/winograd_transforms.h"

#define NAMED(name) sse4_##name
#define FEATURES "sse4.1"
#define LANES 4
#include "devices/cpu/winograd_template.h"

#define NAMED(name) avx2_##name
#define FEATURES "avx2"
#define LANES 8
#include "devices/cpu/winograd_template.h"

#define NAMED(name) avx512_##name
#define FEATURES "avx512f"
#define LANES 16
#include "devices/cpu/winograd_template.h"

sw_transform *const *sw_transforms_for(sw_isa isa) {
    return isa == SW_ISA_AVX512 ? avx512_transforms : isa == SW_ISA_AVX2 ? avx2_transforms : sse4_transforms;
}
