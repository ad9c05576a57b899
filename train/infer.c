#include "train/infer.h"

#include "formats/onnx/onnx.h"
#include "formats/safetensors.h"
#include "train/folder.h"
#include "train/predictor.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    sw_arena *arena;
    sw_model *model;
    sw_tensor *inputs; // one for each of the model's
    const char *notice;
} inference;

sw_status sw_check_destination(sw_arena *arena, const char *path, const char *const *kept, int count) {
    for (int i = 0; i < count; i++)
        if (sw_same_file(path, kept[i]))
            return sw_error(SW_INVALID,
                            "%s: the outputs would replace a file that the pass reads; name another", path);
    struct stat about;
    bool exists = !stat(path, &about);
    if (exists && S_ISDIR(about.st_mode))
        return sw_error(SW_INVALID, "%s: found a directory, expected a file name for the outputs", path);
    if (access(exists ? path : sw_path_directory(arena, path), W_OK))
        return sw_error(SW_INVALID, "%s: cannot write there: %s; choose another path", path, strerror(errno));
    return SW_OK;
}

static sw_status read_inputs(inference *pass, const char *path) {
    const sw_model *model = pass->model;
    sw_named_tensors tensors = {0};
    SW_TRY(sw_safetensors_read(pass->arena, path, &tensors));
    pass->inputs = SW_NEW(pass->arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++) {
        const char *name = model->inputs.items[i].name;
        const sw_tensor *tensor = sw_find_tensor(&tensors, name);
        if (!tensor)
            return sw_error(SW_INVALID,
                            "%s: expected a tensor '%s', which is an input of %s, and found: %s; save each "
                            "input under the model's name for it",
                            path, name, model->name, sw_tensor_names(pass->arena, &tensors));
        pass->inputs[i] = *tensor;
    }
    return SW_OK;
}

static bool is_finite(const sw_tensor *tensor) {
    int64_t count = sw_dtype_is_float(tensor->type.dtype) ? sw_shape_size(&tensor->type.shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(sw_tensor_real(tensor, i)))
            return false;
    return true;
}

static bool was_rounded(const sw_tensor *tensor) {
    int64_t count = tensor->type.dtype == SW_F64 ? sw_shape_size(&tensor->type.shape) : 0;
    for (int64_t i = 0; i < count; i++)
        if ((float)sw_tensor_real(tensor, i) != sw_tensor_real(tensor, i))
            return is_finite(tensor);
    return false;
}

// Rounding an input to f32 can overflow, or land on a pole. An f64 output would then be wrong in kind, and
// not just in its later digits.
static sw_status check_narrowing(const inference *pass, const sw_tensor *outputs) {
    const sw_model *model = pass->model;
    int input = 0;
    while (input < model->inputs.count && !was_rounded(&pass->inputs[input]))
        input++;
    for (int i = 0; input < model->inputs.count && i < model->outputs.count; i++)
        if (outputs[i].type.dtype == SW_F64 && !is_finite(&outputs[i]))
            return sw_error(SW_INVALID,
                            "%s: the f64 output '%s' is not finite after '%s' was rounded to f32, in which "
                            "Swingle computes; give it values that f32 holds",
                            model->name, model->outputs.items[i].name, model->inputs.items[input].name);
    return SW_OK;
}

static sw_status write_outputs(const inference *pass, const sw_tensor *outputs, const char *path) {
    sw_named_tensors tensors = {0};
    for (int i = 0; i < pass->model->outputs.count; i++) {
        const char *name = pass->model->outputs.items[i].name;
        if (!sw_find_tensor(&tensors, name)) // ONNX may list an output twice
            SW_PUSH(pass->arena, &tensors, (sw_named_tensor){name, outputs[i]});
    }
    return sw_safetensors_write(path, tensors.items, tensors.count);
}

static sw_status infer(inference *pass, const sw_infer_files *files, const sw_job *settings,
                       const sw_survey *survey) {
    SW_TRY(sw_onnx_open(pass->arena, files->model, &pass->model));
    SW_TRY(read_inputs(pass, files->inputs));
    SW_TRY(
        sw_check_destination(pass->arena, files->outputs, (const char *[]){files->inputs, files->model}, 2));
    sw_worker *worker = NULL;
    SW_TRY(sw_worker_create(pass->arena, settings, survey, &worker));
    sw_predictor *predictor = NULL;
    SW_TRY(sw_predictor_create(pass->arena, pass->model, 0, worker, &predictor));
    const sw_tensor *outputs = NULL;
    SW_TRY(sw_predictor_run_once(predictor, pass->inputs, &outputs));
    pass->notice = worker->device->unsaved;
    SW_TRY(check_narrowing(pass, outputs));
    return write_outputs(pass, outputs, files->outputs);
}

sw_status sw_infer(sw_arena *arena, const sw_infer_files *files, const sw_job *settings,
                   const sw_survey *survey, const char **notice) {
    inference pass = {.arena = sw_arena_create()};
    sw_status status = infer(&pass, files, settings, survey);
    *notice = pass.notice ? sw_arena_string(arena, pass.notice) : NULL;
    sw_arena_destroy(pass.arena);
    return status;
}
