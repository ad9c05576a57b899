// Checks ONNX nodes, written as onnx_nodes takes them, on one small input. Call these from a scratch_test.
#pragma once

#include "base/numbers.h"
#include "tests/support/onnx_writer.h"

// The input "x" is these, as f32[2,3].
extern float row_elements[6];

// Its input "x" has no declared shape.
sw_model *model_of(sw_arena *arena, const char *nodes, int opset);

// `result` is a type and then the elements.
void assert_gives(sw_arena *arena, int opset, const char *nodes, const char *result);

// The error names the node 'y' and holds `cause`.
void assert_refuses(sw_arena *arena, int opset, const char *nodes, const char *cause);

#define check_rows(check, opset, ...)                                                                        \
    do {                                                                                                     \
        static const char *const rows[][2] = {__VA_ARGS__};                                                  \
        for (int i = 0; i < SW_COUNT(rows); i++)                                                             \
            check(*state, (opset), rows[i][0], rows[i][1]);                                                  \
    } while (0)
#define assert_rows(opset, ...) check_rows(assert_gives, opset, __VA_ARGS__)
