// For templates that are included once for each instruction set, and whose counts become constants.
#pragma once

#define SPECIALISED static inline __attribute__((always_inline, target(FEATURES)))
#ifdef __clang__
#define UNROLLED_FOR(i, count) _Pragma("clang loop unroll(full)") for (int i = 0; i < (count); i++)
#define UNROLLED_TWICE _Pragma("clang loop unroll_count(2)")
#else
#define UNROLLED_TWICE _Pragma("GCC unroll 2")
#define UNROLLED_FOR(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)
#endif
