#include "formats/onnx/onnx.h"

#include "formats/file.h"
#include "formats/onnx/model.h"

static sw_status load_weight(const sw_model *base, int weight, uint64_t seed, float *values) {
    (void)seed;
    const sw_onnx_model *model = (const sw_onnx_model *)base;
    const sw_onnx_initializer *stored =
        &model->document.initializers.items[model->initializer_of.items[weight]];
    int64_t count = sw_shape_size(&stored->tensor.type.shape);
    if (count == 0)
        return SW_OK;
    sw_convert(values, SW_F32, stored->tensor.data, stored->tensor.type.dtype, count);
    if (stored->is_mapped)
        sw_release_mapped((sw_bytes){stored->tensor.data, sw_type_bytes(&stored->tensor.type)});
    return SW_OK;
}

sw_status sw_onnx_open_with(sw_arena *arena, const char *path, sw_custom_ops ops, sw_model **result) {
    sw_onnx_model *model = SW_NEW(arena, sw_onnx_model, 1);
    model->custom_ops = ops;
    model->model =
        (sw_model){.name = sw_arena_string(arena, path), .build = sw_onnx_import, .load_weight = load_weight};
    const sw_onnx_document *document = &model->document;
    SW_TRY(sw_onnx_read(arena, path, &ops, &model->document));
    SW_TRY(sw_context(sw_onnx_check(arena, model), "%s", path));
    for (int i = 0; i < document->inputs.count; i++)
        SW_PUSH(arena, &model->model.inputs, document->inputs.items[i]);
    for (int i = 0; i < document->outputs.count; i++)
        SW_PUSH(arena, &model->model.outputs, document->outputs.items[i]);
    for (int i = 0; i < document->data_files.count; i++)
        SW_PUSH(arena, &model->model.data_files, document->data_files.items[i]);
    sw_onnx_list_weights(arena, model);
    *result = &model->model;
    return SW_OK;
}

sw_status sw_onnx_open(sw_arena *arena, const char *path, sw_model **model) {
    return sw_onnx_open_with(arena, path, (sw_custom_ops){0}, model);
}
