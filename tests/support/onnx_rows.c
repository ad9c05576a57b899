#include "tests/support/onnx_rows.h"

#include "tests/support/check.h"
#include "tests/support/models.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

float row_elements[6] = {1, -2, 3, 0, 5, -6};
static const sw_tensor x = {{SW_F32, {2, {2, 3}}}, row_elements};

sw_model *model_of(sw_arena *arena, const char *nodes, int opset) {
    onnx_file file = onnx_begin(arena, (sw_shape){.rank = -1});
    file.opset = opset;
    onnx_nodes(&file, nodes);
    sw_model *model = NULL;
    assert_ok(onnx_open(&file, &model));
    return model;
}

void assert_gives(sw_arena *arena, int opset, const char *nodes, const char *result) {
    const sw_model *model = model_of(arena, nodes, opset);
    const sw_graph *graph = build_model(arena, model, (sw_model_request){.inputs = &x}).graph;
    const sw_tensor *y = run_model(arena, model, graph, &x, model);
    sw_short_text type = sw_type_text(&y->type);
    if (strncmp(result, type.chars, strlen(type.chars)) != 0)
        fail_msg("%s: gives %s, expected %s", nodes, type.chars, result);
    char *next = strchr(result, ']') + 1;
    for (int64_t i = 0; i < sw_shape_size(&y->type.shape); i++) {
        double wanted = strtod(next, &next);
        if (!(fabs(sw_tensor_real(y, i) - wanted) <= 1e-5 * (1 + fabs(wanted))))
            fail_msg("%s: element %d is %g, expected %g", nodes, (int)i, sw_tensor_real(y, i), wanted);
    }
    assert_string_equal(next, "");
}

void assert_refuses(sw_arena *arena, int opset, const char *nodes, const char *cause) {
    const sw_model *model = model_of(arena, nodes, opset);
    sw_status status = model->build(model, arena, &(sw_model_request){.inputs = &x}, &(sw_forward){0});
    if (!status)
        fail_msg("%s: is built, expected '%s'", nodes, cause);
    assert_fails(status, SW_INVALID, "model.onnx: node 'y' (", cause);
}
