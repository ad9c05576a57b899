#include "formats/onnx/write.h"

#include "formats/onnx/write_parts.h"

#include <string.h>

static sw_status make_draft(sw_arena *arena, const sw_model *model, const char *data_name,
                            sw_onnx_draft *draft) {
    *draft = (sw_onnx_draft){model, {.arena = arena}, {.arena = arena}, data_name};
    return model->build == sw_onnx_import ? sw_draft_from_file(draft, (const sw_onnx_model *)model)
                                          : sw_draft_from_graph(draft);
}

// The data comes first, so that no model points into a file that is not yet there.
static sw_status write_files(sw_arena *arena, const sw_model *model, const char *weights_path,
                             const char *path, size_t most_bytes) {
    const char *data_path = sw_arena_format(arena, "%s.data", path);
    sw_named_tensors values;
    sw_onnx_draft draft;
    SW_TRY(sw_safetensors_read(arena, weights_path, &values));
    SW_TRY(sw_context(make_draft(arena, model, NULL, &draft), "%s", path));
    if (draft.main.size > most_bytes)
        SW_TRY(sw_context(make_draft(arena, model, basename(data_path), &draft), "%s", path));
    if (draft.data.size)
        SW_TRY(sw_rope_write(&draft.data, model, &values, data_path));
    return sw_rope_write(&draft.main, model, &values, path);
}

sw_status sw_onnx_write(const sw_model *model, const char *weights_path, const char *path,
                        size_t most_bytes) {
    sw_arena *arena = sw_arena_create();
    sw_status status = write_files(arena, model, weights_path, path, most_bytes);
    sw_arena_destroy(arena);
    return status;
}
