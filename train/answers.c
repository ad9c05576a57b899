#include "train/answers.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/csv_write.h"
#include "formats/raw_array.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct sw_answers {
    sw_arena *arena;
    const sw_job *job;
    sw_preparation target;
    sw_answer_format format;
    const char *name;
    sw_shape sample;
    bool is_rescaled; // the model learned the target in other units than its file's
    // A CSV row has a value, or a label and its probabilities, for each place in a sample.
    int64_t places;
    int64_t classes;     // 0 for values
    int64_t stride;      // between the logits of one place
    const char **labels; // by class, as fields
    double *chances;     // by class
    sw_text out;
};

sw_status sw_answer_format_of(const char *path, sw_answer_format *format) {
    static const char *const ends[] = {
        [SW_ANSWERS_NPY] = ".npy", [SW_ANSWERS_SAFETENSORS] = ".safetensors", [SW_ANSWERS_CSV] = ".csv"};
    const char *end = strrchr(path, '.');
    for (*format = 0; end && (int)*format < SW_COUNT(ends); ++*format)
        if (!strcasecmp(end, ends[*format]))
            return SW_OK;
    return sw_error(SW_INVALID, "%s: expected a name that ends in .npy, .safetensors or .csv for the outputs",
                    path);
}

static sw_status check_target(sw_answers *a) {
    const sw_job_source *source = &a->job->data.target;
    sw_preparation *learned = &a->target;
    if (!learned->labels.count && !source->columns.count)
        learned->labels = source->labels;
    if ((source->standardize && !learned->features) || (source->columns.count && !learned->columns.count) ||
        (source->labels.count && !sw_same_texts(&source->labels, &learned->labels)) ||
        (learned->features && learned->features != sw_shape_size(&a->sample)))
        return sw_job_error(a->job, "data.target",
                            "it is not the one that preprocessing.json in %s describes; give the job that "
                            "trained, or restore that file",
                            a->job->output.dir);
    a->is_rescaled = sw_is_regression_loss(a->job->loss.name) &&
                     (learned->features || (source->file && source->scale != source->divide));
    return SW_OK;
}

static sw_status find_classes(sw_answers *a) {
    const sw_job_loss *loss = &a->job->loss;
    a->places = sw_shape_size(&a->sample);
    a->classes = sw_is_binary_loss(loss->name) ? 2 : 0;
    if (loss->name != SW_LOSS_CROSS_ENTROPY)
        return SW_OK;
    int64_t axis = loss->class_axis < 0 ? loss->class_axis + a->sample.rank : loss->class_axis - 1;
    if (axis < 0 || axis >= a->sample.rank)
        return sw_job_error(a->job, "loss.class_axis",
                            "a sample's output is %s, which has no such axis; give the job that trained",
                            sw_shape_text(&a->sample).chars);
    a->classes = a->sample.dims[axis];
    a->stride = sw_row_major_strides(&a->sample).dims[axis];
    a->places /= a->classes;
    return SW_OK;
}

static const char *label_of(const sw_answers *a, int64_t number) {
    return number < a->target.labels.count ? a->target.labels.items[number]
                                           : sw_arena_format(a->arena, "%" PRId64, number);
}

// A label such as -1 is a number to a spreadsheet, and no formula.
static const char *as_field(sw_arena *arena, const char *text) {
    char *end = NULL;
    return isfinite(strtod(text, &end)) && !*end ? text : sw_csv_text(arena, text);
}

static sw_status prepare_table(sw_answers *a) {
    SW_TRY(find_classes(a));
    if (a->places * (1 + a->classes) > SW_CSV_MAX_FIELDS)
        return sw_error(SW_INVALID,
                        "a sample's output is %s, which passes the limit of %d fields in a CSV row; name "
                        "outputs that end in .npy or .safetensors",
                        sw_shape_text(&a->sample).chars, SW_CSV_MAX_FIELDS);
    a->labels = SW_NEW(a->arena, const char *, a->classes);
    a->chances = SW_NEW(a->arena, double, a->classes);
    for (int64_t i = 0; i < a->classes; i++)
        a->labels[i] = as_field(a->arena, label_of(a, i));
    return SW_OK;
}

sw_status sw_answers_create(sw_arena *arena, const sw_job *job, const sw_preparation *target,
                            sw_answer_format format, const char *name, sw_shape sample,
                            sw_answers **answers) {
    sw_answers *a = *answers = SW_NEW(arena, sw_answers, 1);
    *a = (sw_answers){arena, job, *target, format, name, sample, .out = sw_text_in(arena)};
    if (sample.rank == SW_MAX_RANK)
        return sw_error(SW_INVALID, "output '%s' has no room for an axis of samples; raise train.batch",
                        name);
    SW_TRY(check_target(a));
    return format == SW_ANSWERS_CSV ? prepare_table(a) : SW_OK;
}

static const char *name_of_place(const sw_answers *a, int64_t place) {
    if (a->target.columns.count == a->places)
        return a->target.columns.items[place];
    const char *name = a->classes ? "label" : a->name;
    return a->places == 1 ? name : sw_arena_format(a->arena, "%s_%" PRId64, name, place);
}

static void add_names(sw_answers *a) {
    for (int64_t place = 0; place < a->places; place++) {
        const char *name = name_of_place(a, place);
        sw_text_add(&a->out, "%s%s", place ? "," : "", as_field(a->arena, name));
        for (int64_t i = 0; i < a->classes; i++) {
            const char *chance = a->places == 1 ? sw_arena_format(a->arena, "p(%s)", label_of(a, i))
                                                : sw_arena_format(a->arena, "p(%s=%s)", name, label_of(a, i));
            sw_text_add(&a->out, ",%s", sw_csv_text(a->arena, chance));
        }
    }
    sw_text_add(&a->out, "\n");
}

static sw_bytes written(const sw_answers *a) {
    return (sw_bytes){(const unsigned char *)a->out.chars, a->out.length};
}

sw_status sw_answers_header(sw_answers *a, int64_t samples, sw_bytes *bytes) {
    sw_type type = {SW_F32, SW_SHAPE(samples)};
    for (int axis = 0; axis < a->sample.rank; axis++)
        type.shape.dims[type.shape.rank++] = a->sample.dims[axis];
    SW_TRY(sw_shape_check(&type.shape));
    if (a->format == SW_ANSWERS_SAFETENSORS)
        return sw_safetensors_header(a->arena, &(sw_named_tensor){a->name, {.type = type}}, 1, bytes);
    if (a->format == SW_ANSWERS_CSV)
        add_names(a);
    *bytes = a->format == SW_ANSWERS_CSV ? written(a) : sw_npy_format_header(a->arena, &type);
    return SW_OK;
}

static double in_target_units(const sw_answers *a, const float *sample, int64_t element) {
    const sw_job_source *source = &a->job->data.target;
    if (!a->is_rescaled)
        return sample[element];
    return a->target.features ? sample[element] * a->target.deviation[element] + a->target.mean[element]
                              : sample[element] * source->divide / source->scale;
}

// These two set the chances, and return the likeliest class, which of equals is the first.
static int64_t weigh_two(const sw_answers *a, double value) {
    bool is_logit = a->job->loss.name == SW_LOSS_BCE_WITH_LOGITS;
    a->chances[0] = is_logit ? 1 / (1 + exp(value)) : 1 - value;
    a->chances[1] = is_logit ? 1 / (1 + exp(-value)) : value;
    return value > (is_logit ? 0 : 0.5);
}

static int64_t weigh_logits(const sw_answers *a, const float *sample, int64_t place) {
    const float *logits = sample + place / a->stride * a->stride * a->classes + place % a->stride;
    int64_t top = 0;
    for (int64_t i = 1; i < a->classes; i++)
        top = logits[i * a->stride] > logits[top * a->stride] ? i : top;
    double sum = 0;
    for (int64_t i = 0; i < a->classes; i++)
        sum += a->chances[i] = exp((double)logits[i * a->stride] - logits[top * a->stride]);
    for (int64_t i = 0; i < a->classes; i++)
        a->chances[i] /= sum;
    return top;
}

// Where the model gives NaN, no label is the likeliest.
static void add_label(sw_answers *a, const float *sample, int64_t place) {
    int64_t top = a->stride ? weigh_logits(a, sample, place) : weigh_two(a, sample[place]);
    sw_text_add(&a->out, "%s", isnan(a->chances[top]) ? "" : a->labels[top]);
    for (int64_t i = 0; i < a->classes; i++)
        sw_text_add(&a->out, ",%.9g", fabs(a->chances[i]));
}

// Nine digits give an f32 back exactly, but a mean may be far larger than its deviation.
static void add_row(sw_answers *a, const float *sample) {
    for (int64_t place = 0; place < a->places; place++) {
        if (a->classes)
            add_label(a, sample, place);
        else
            sw_text_add(&a->out, "%.*g", a->target.features ? 15 : 9, in_target_units(a, sample, place));
        sw_text_add_bytes(&a->out, place + 1 < a->places ? "," : "\n", 1);
    }
}

static void add_floats(sw_answers *a, const float *sample, int64_t each) {
    for (int64_t element = 0; element < each; element++) {
        float value = (float)in_target_units(a, sample, element);
        sw_text_add_bytes(&a->out, &value, sizeof value);
    }
}

sw_bytes sw_answers_rows(sw_answers *a, const float *values, int64_t samples) {
    int64_t each = sw_shape_size(&a->sample);
    if (a->format != SW_ANSWERS_CSV && !a->is_rescaled)
        return (sw_bytes){(const unsigned char *)values, (size_t)(samples * each) * sizeof *values};
    a->out.length = 0;
    for (const float *sample = values; sample < values + samples * each; sample += each)
        if (a->format == SW_ANSWERS_CSV)
            add_row(a, sample);
        else
            add_floats(a, sample, each);
    return written(a);
}
