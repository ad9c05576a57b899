#include "train/predict.h"

#include "base/numbers.h"
#include "formats/saved_weights.h"
#include "train/answers.h"
#include "train/folder.h"
#include "train/infer.h"
#include "train/loss_checks.h"
#include "train/model_source.h"
#include "train/prediction_fit.h"
#include "train/prediction_inputs.h"
#include "train/predictor.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TENSOR_BYTES = 64 << 20 };

typedef struct {
    sw_arena *arena;
    const sw_job *job;
    sw_model *whole;
    sw_prediction_inputs inputs;
    sw_preparations learned;
    int64_t samples, batch;
    sw_shape answer; // of one sample
    sw_answers *answers;
    sw_predictor *predictor;
    sw_tensor *tensors; // a batch of each input
    void **buffers;     // their data
} prediction;

static sw_status check_trained(const sw_job *job, const char *weights) {
    if (!access(weights, R_OK))
        return SW_OK;
    return sw_job_error(job, "output.dir",
                        "cannot read %s: %s; train the job to its end, or name the folder of its run",
                        weights, strerror(errno));
}

static sw_status open_trained_model(sw_arena *arena, const sw_job *job, sw_model **model) {
    const char *path = sw_run_file_path(arena, job, SW_FILE_WEIGHTS), *misfit = NULL;
    SW_TRY(check_trained(job, path));
    sw_job checked = *job;
    checked.model.check_export = false;
    SW_TRY(sw_open_model(arena, &checked, model, &misfit));
    SW_TRY(sw_job_context(job, "output.dir", sw_use_saved_weights(arena, *model, path, &misfit)));
    return misfit ? sw_job_error(job, "output.dir",
                                 "the run there trained another model (%s); give the overrides that trained",
                                 misfit)
                  : SW_OK;
}

// Of a model that computes its loss, the first other output, if it has one.
static sw_status choose_output(const sw_job *job, const sw_model *model, int *port) {
    SW_TRY(sw_choose_loss_output(job, model, port));
    if (job->loss.name == SW_LOSS_MODEL && model->outputs.count > 1)
        *port = *port == 0;
    return SW_OK;
}

static sw_status check_destination(const prediction *p, const sw_texts *inputs, const char *path) {
    const sw_model *model = p->inputs.model;
    sw_texts kept = sw_job_data_files(p->arena, &p->job->data);
    SW_PUSH(p->arena, &kept, p->job->file);
    SW_PUSH(p->arena, &kept, p->job->model.file);
    for (int i = 0; i < model->data_files.count; i++)
        SW_PUSH(p->arena, &kept, model->data_files.items[i]);
    for (int i = 0; i < inputs->count; i++)
        SW_PUSH(p->arena, &kept, inputs->items[i]);
    return sw_check_destination(p->arena, path, kept.items, kept.count);
}

static sw_status no_row_for_each(const prediction *p, const sw_type *output, int64_t samples) {
    const sw_model *model = p->inputs.model;
    return sw_error(SW_INVALID,
                    "%s: output '%s' is %s for a batch of %" PRId64
                    ", expected a row for each sample; export "
                    "the model with its predictions as an output, and with a dynamic batch axis",
                    model->name, model->outputs.items[0].name, sw_type_text(output).chars, samples);
}

// A batch of one is avoided as the measure, since a squeeze may drop its axis.
static sw_status size_batches(prediction *p) {
    p->samples = sw_data_train_samples(p->inputs.data);
    int64_t tried = sw_min(p->job->train.batch, sw_max(p->samples, 2));
    sw_pass_sizes sizes;
    SW_TRY(sw_fit_for_prediction(p->arena, p->inputs.model, p->inputs.data, tried, &sizes));
    const sw_shape *output = &sizes.first_output.shape;
    bool has_axis = output->rank && output->dims[0] == tried;
    if ((!has_axis && tried > 1) || !sw_shape_size(output))
        return no_row_for_each(p, &sizes.first_output, tried);
    for (int axis = has_axis; axis < output->rank; axis++)
        p->answer.dims[p->answer.rank++] = output->dims[axis];
    int64_t fitting = MOST_TENSOR_BYTES / sw_max(1, sw_ceil_div((int64_t)sizes.largest_bytes, tried));
    p->batch = sw_max(1, sw_min(fitting, sw_min(tried, p->samples)));
    if (sw_ceil_div(p->samples, p->batch) >= INT_MAX)
        return sw_job_error(p->job, "train.batch", "the inputs make more than 2^31 batches; raise it");
    return SW_OK;
}

static sw_status reserve_batch(prediction *p) {
    int count = p->inputs.model->inputs.count;
    p->tensors = SW_NEW(p->arena, sw_tensor, count);
    p->buffers = SW_NEW(p->arena, void *, count);
    for (int i = 0; i < count; i++) {
        SW_TRY(sw_tensor_create(p->arena, sw_data_input_type(p->inputs.data, i, p->batch), &p->tensors[i]));
        p->buffers[i] = p->tensors[i].data;
    }
    return SW_OK;
}

// The header, and then each batch's answers.
static sw_status next_part(void *context, int index, sw_bytes *part) {
    const prediction *p = context;
    if (!index)
        return sw_answers_header(p->answers, p->samples, part);
    int64_t start = (index - 1) * p->batch;
    sw_batch batch = {.start = start, .size = sw_min(p->batch, p->samples - start)};
    sw_data_fill(p->inputs.data, &batch, 0, batch.size, p->buffers, NULL);
    SW_TRY(sw_data_failure(p->inputs.data));
    for (int i = 0; i < p->inputs.model->inputs.count; i++)
        p->tensors[i].type.shape.dims[0] = batch.size;
    const sw_tensor *output = NULL;
    SW_TRY(sw_predictor_run(p->predictor, p->tensors, &output));
    if (sw_shape_size(&output->type.shape) != batch.size * sw_shape_size(&p->answer))
        return no_row_for_each(p, &output->type, batch.size);
    *part = sw_answers_rows(p->answers, output->data, batch.size);
    return SW_OK;
}

static sw_status prepare(prediction *p, const char *inputs, const char *outputs) {
    sw_arena *arena = p->arena;
    sw_answer_format format;
    int port = 0;
    sw_job_source shards = {0};
    SW_TRY(sw_answer_format_of(outputs, &format));
    SW_TRY(open_trained_model(arena, p->job, &p->whole));
    SW_TRY(choose_output(p->job, p->whole, &port));
    SW_TRY(sw_preparations_read(arena, sw_run_file_path(arena, p->job, SW_FILE_PREPROCESSING), &p->learned));
    sw_job_add_files(arena, sw_path_resolve(arena, ".", inputs), inputs, &shards);
    SW_TRY(sw_open_prediction_inputs(arena, p->job, p->whole, port, &p->learned, &shards.files, &p->inputs));
    SW_TRY(check_destination(p, &shards.files, outputs));
    SW_TRY(size_batches(p));
    SW_TRY(sw_answers_create(arena, p->job, sw_find_preparation(&p->learned, NULL), format,
                             p->whole->outputs.items[port].name, p->answer, &p->answers));
    SW_TRY(sw_data_check(p->inputs.data, 0, 1));
    return reserve_batch(p);
}

sw_status sw_predict(sw_arena *arena, const sw_job *job, const sw_survey *survey, const char *inputs,
                     const char *outputs, const char **notice) {
    prediction *p = SW_NEW(arena, prediction, 1);
    *p = (prediction){.arena = arena, .job = job};
    *notice = NULL;
    SW_TRY(prepare(p, inputs, outputs));
    sw_worker *worker = NULL;
    SW_TRY(sw_worker_create(arena, job, survey, &worker));
    SW_TRY(sw_predictor_create(arena, p->inputs.model, (uint64_t)job->train.seed, worker, &p->predictor));
    SW_TRY(sw_write_file_from(outputs, next_part, p, 1 + (int)sw_ceil_div(p->samples, p->batch)));
    *notice = worker->device->unsaved;
    return SW_OK;
}
