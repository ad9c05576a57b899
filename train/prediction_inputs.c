// The first file decides what feeds each of the model's inputs. One that it cannot feed is left out, with the
// reason, which becomes the failure if the output needs that input.
#include "train/prediction_inputs.h"

#include "formats/gzip.h"
#include "formats/raw_array.h"
#include "formats/safetensors.h"
#include "train/narrow_model.h"

static const char flag[] = "--inputs";

typedef struct {
    sw_arena *arena;
    const sw_job *job;
    const sw_model *model;
    const sw_preparations *learned;
    const sw_texts *files;
    sw_data_file first;
    sw_named_tensors tensors; // of the first file, if it is safetensors
    sw_job_data data;         // so far
} offer;

// With the job's settings, if it has any for this input.
static sw_job_source source_like(const offer *o, const sw_job_source *own, const char *name) {
    sw_job_source source = own ? *own : (sw_job_source){.name = name, .scale = 1, .divide = 1};
    source.files = *o->files;
    source.file = o->files->items[0];
    source.where = flag;
    if (sw_is_array(o->first.bytes)) {
        source.columns = (sw_texts){0};
        source.decimal = SW_DECIMAL_AUTO;
    }
    if (source.tensor && !sw_find_tensor(&o->tensors, source.tensor))
        source.tensor = NULL;
    return source;
}

// These three return NULL, or why the file does not feed the source's input.
static const char *lack_of_array(const offer *o, const sw_job_source *source) {
    if (!o->data.inputs.count)
        return NULL;
    return sw_arena_format(
        o->arena,
        "%s: %s: found one array, which feeds '%s', but %s also takes '%s'; save each input "
        "under its name in a safetensors file",
        flag, source->file, o->data.inputs.items[0].name, o->model->name, source->name);
}

static const char *lack_of_tensor(const offer *o, sw_job_source *source, bool is_only_input) {
    if (!source->tensor && sw_find_tensor(&o->tensors, source->name))
        source->tensor = source->name;
    if (source->tensor || (is_only_input && o->tensors.count == 1))
        return NULL;
    return sw_arena_format(
        o->arena,
        "%s: %s: expected a tensor '%s', which is an input of %s, and found: %s; save each "
        "input under the model's name for it",
        flag, source->file, source->name, o->model->name, sw_tensor_names(o->arena, &o->tensors));
}

static const char *lack_of_columns(const offer *o, const sw_job_source *source) {
    if (source->columns.count || sw_find_preparation(o->learned, source->name)->columns.count)
        return NULL;
    return sw_arena_format(o->arena,
                           "%s: %s: found no npy, safetensors or IDX file; if it is CSV, name the columns of "
                           "the input with 'data.inputs.%s.columns=[a, b]'",
                           flag, source->file, source->name);
}

static sw_status feed_inputs(offer *o, int output, const char **lacks) {
    const sw_model *model = o->model;
    const bool *unread = sw_find_unread_inputs(o->arena, model, output, o->job->train.batch);
    const char *first_lack = NULL;
    int read = 0;
    for (int i = 0; i < model->inputs.count; i++)
        read += !unread[i];
    for (int i = 0; i < model->inputs.count; i++) {
        const char *name = model->inputs.items[i].name;
        sw_job_source source = source_like(o, sw_job_find_source(&o->job->data.inputs, name), name);
        if (read && unread[i]) {
            lacks[i] = sw_arena_format(o->arena, "%s: the input '%s' is left out", model->name, name);
            continue;
        }
        lacks[i] = sw_is_safetensors(o->first.bytes) ? lack_of_tensor(o, &source, read == 1)
                   : sw_is_array(o->first.bytes)     ? lack_of_array(o, &source)
                                                     : lack_of_columns(o, &source);
        first_lack = first_lack ? first_lack : lacks[i];
        if (!lacks[i])
            SW_PUSH(o->arena, &o->data.inputs, source);
    }
    if (o->data.inputs.count)
        return SW_OK;
    return first_lack ? sw_error(SW_INVALID, "%s", first_lack)
                      : sw_error(SW_INVALID, "%s has no input to predict from", model->name);
}

// A language model takes a corpus, or tokens that are already cut into samples.
static sw_status find_corpus(offer *o) {
    const sw_job_data *own = &o->job->data;
    sw_raw_header header = {0};
    if (!own->tokens.file)
        return SW_OK;
    if (sw_is_npy(o->first.bytes))
        SW_TRY(sw_context(sw_npy_header(o->arena, o->first.bytes, &header), "%s", o->first.path));
    bool is_cut = header.type.shape.rank > 1;
    for (int i = 0; i < o->tensors.count; i++)
        is_cut = is_cut || o->tensors.items[i].tensor.type.shape.rank > 1;
    if (is_cut)
        return SW_OK;
    o->data.tokens = source_like(o, &own->tokens, NULL);
    o->data.length = own->length;
    if (header.data_start || o->tensors.count)
        o->data.tokens.type = SW_TOKENS_AUTO;
    return SW_OK;
}

static sw_status look_at_files(offer *o) {
    if (o->files->count > SW_MAX_SHARDS)
        return sw_error(SW_INVALID, "found more than the limit of %d files; join them into fewer",
                        SW_MAX_SHARDS);
    SW_TRY(sw_open_inflated(o->arena, o->files->items[0], &o->first));
    SW_TRY(sw_context(sw_refuse_wrappers(o->first.bytes), "%s", o->first.path));
    if (sw_is_safetensors(o->first.bytes))
        SW_TRY(sw_safetensors_parse(o->arena, o->first.path, o->first.bytes, &o->tensors));
    return find_corpus(o);
}

sw_status sw_open_prediction_inputs(sw_arena *arena, const sw_job *job, const sw_model *model, int output,
                                    const sw_preparations *learned, const sw_texts *files,
                                    sw_prediction_inputs *inputs) {
    offer o = {arena, job, model, learned, .files = files};
    const char **lacks = SW_NEW(arena, const char *, model->inputs.count);
    SW_TRY(sw_context(look_at_files(&o), "%s", flag));
    if (!o.data.tokens.file)
        SW_TRY(feed_inputs(&o, output, lacks));
    sw_job *reading = sw_arena_copy(arena, job, sizeof *job);
    reading->data = o.data;
    inputs->model = sw_narrow_model(arena, model, output, lacks);
    return sw_data_open_like(arena, reading, inputs->model, learned, &inputs->data);
}
