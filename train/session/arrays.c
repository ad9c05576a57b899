// A caller's arrays, checked and matched with the model's inputs and outputs.
#include "base/numbers.h"
#include "train/session/session.h"

#include <inttypes.h>
#include <string.h>

_Static_assert((int)SW_MAX_AXES <= (int)SW_MAX_RANK, "a caller's shape must fit a tensor's");

static sw_status read_array(const sw_samples *array, sw_tensor *tensor) {
    static const sw_dtype dtypes[] = {[SW_FLOAT32] = SW_F32,
                                      [SW_FLOAT64] = SW_F64,
                                      [SW_INT32] = SW_I32,
                                      [SW_INT64] = SW_I64,
                                      [SW_UINT8] = SW_U8};
    if (array->type < SW_FLOAT32 || array->type >= SW_COUNT(dtypes))
        return sw_error(SW_INVALID, "its type is %d, expected SW_FLOAT32 or another sw_element_type",
                        (int)array->type);
    if (array->axes < 1 || array->axes > SW_MAX_AXES)
        return sw_error(SW_INVALID,
                        "it has %d axes, expected from 1 to %d, of which the first counts samples",
                        array->axes, SW_MAX_AXES);
    *tensor = (sw_tensor){{dtypes[array->type], {.rank = array->axes}}, (void *)array->data};
    memcpy(tensor->type.shape.dims, array->shape, (size_t)array->axes * sizeof *array->shape);
    SW_TRY(sw_shape_check(&tensor->type.shape));
    if (!array->data && sw_shape_size(&tensor->type.shape))
        return sw_error(SW_INVALID, "its data is NULL, but its shape is %s",
                        sw_shape_text(&tensor->type.shape).chars);
    return SW_OK;
}

static sw_status read_prediction_array(const sw_predictions *array, sw_tensor *tensor) {
    sw_samples same = {array->data, array->type, .axes = array->axes};
    memcpy(same.shape, array->shape, sizeof same.shape);
    return read_array(&same, tensor);
}

// The model's inputs or its outputs.
typedef struct {
    const sw_model *model;
    const char *kind; // "input"
    const sw_port *ports;
    int count;
} side;

static const char *list_ports(sw_arena *arena, side s) {
    sw_text names = sw_text_in(arena);
    for (int i = 0; i < s.count; i++)
        sw_text_add(&names, "%s'%s'", i ? ", " : "", s.ports[i].name);
    return names.chars;
}

static sw_status find_port(sw_arena *arena, side s, const char *name, int position, int *port) {
    for (*port = 0; *port < s.count; ++*port)
        if (name ? !strcmp(name, s.ports[*port].name) : *port == position)
            return SW_OK;
    return sw_error(SW_INVALID, "%s has no %s '%s', only %s", s.model->name, s.kind, name ? name : "",
                    list_ports(arena, s));
}

static sw_status check_count(sw_arena *arena, side s, const void *arrays, int count, int fewest) {
    if (count < fewest || count > s.count)
        return sw_error(SW_INVALID, "found %d %s array%s, but %s has %d: %s", count, s.kind,
                        count == 1 ? "" : "s", s.model->name, s.count, list_ports(arena, s));
    return arrays || !count ? SW_OK
                            : sw_error(SW_INVALID, "the %ss are NULL, but their count is %d", s.kind, count);
}

const char *sw_column_label(sw_arena *arena, const sw_model *model, int column) {
    return column < model->inputs.count
               ? sw_arena_format(arena, "input '%s'", model->inputs.items[column].name)
               : "the target";
}

static sw_status read_column(sw_arena *arena, const sw_model *model, const sw_samples *array, int column,
                             sw_tensor *columns) {
    sw_status status = columns[column].type.shape.rank
                           ? sw_error(SW_INVALID, "two arrays are for it; name each")
                           : read_array(array, &columns[column]);
    return status ? sw_context(status, "%s", sw_column_label(arena, model, column)) : SW_OK;
}

sw_status sw_read_offer(sw_arena *arena, const sw_model *model, sw_offer offer, sw_tensor **result,
                        int64_t *samples) {
    side inputs = {model, "input", model->inputs.items, model->inputs.count};
    sw_tensor *columns = *result = SW_NEW(arena, sw_tensor, inputs.count + 1);
    *samples = 0;
    if (!offer.input_count && !offer.target)
        return SW_OK;
    SW_TRY(check_count(arena, inputs, offer.inputs, offer.input_count, inputs.count));
    for (int i = 0, column = 0; i < offer.input_count; i++) {
        SW_TRY(find_port(arena, inputs, offer.inputs[i].name, i, &column));
        SW_TRY(read_column(arena, model, &offer.inputs[i], column, columns));
    }
    if (offer.target)
        SW_TRY(read_column(arena, model, offer.target, inputs.count, columns));
    *samples = columns[0].type.shape.dims[0];
    for (int i = 1; i < inputs.count + (offer.target != NULL); i++)
        if (columns[i].type.shape.dims[0] != *samples)
            return sw_error(SW_INVALID,
                            "%s has %" PRId64 " samples, but %s has %" PRId64
                            "; the first axis of each array counts them",
                            sw_column_label(arena, model, i), columns[i].type.shape.dims[0],
                            sw_column_label(arena, model, 0), *samples);
    return SW_OK;
}

sw_status sw_match_predictions(sw_arena *arena, const sw_model *model, const sw_predictions *arrays,
                               int count, const int **result) {
    side outputs = {model, "output", model->outputs.items, model->outputs.count};
    SW_TRY(check_count(arena, outputs, arrays, count, 0));
    int *ports = SW_NEW(arena, int, count);
    *result = ports;
    for (int i = 0; i < count; i++) {
        sw_tensor tensor;
        SW_TRY(find_port(arena, outputs, arrays[i].name, i, &ports[i]));
        SW_TRY(sw_context(read_prediction_array(&arrays[i], &tensor), "output '%s'",
                          outputs.ports[ports[i]].name));
    }
    return SW_OK;
}

static bool differ_only_by_ones(const sw_shape *a, const sw_shape *b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < a->rank && a->dims[i] == 1)
            i++;
        while (j < b->rank && b->dims[j] == 1)
            j++;
        if (i == a->rank || j == b->rank || a->dims[i] != b->dims[j])
            return i == a->rank && j == b->rank;
    }
}

sw_status sw_write_prediction(const sw_port *port, const sw_tensor *output, const sw_predictions *array) {
    sw_tensor to = {0};
    SW_TRY(read_prediction_array(array, &to));
    const sw_shape *found = &to.type.shape, *wanted = &output->type.shape;
    bool is_flattened = found->rank == 2 && wanted->rank > 2 && found->dims[0] == wanted->dims[0] &&
                        sw_shape_size(found) == sw_shape_size(wanted);
    if (!is_flattened && !differ_only_by_ones(found, wanted))
        return sw_error(SW_INVALID, "output '%s' is %s for these samples, but its array is %s", port->name,
                        sw_shape_text(wanted).chars, sw_shape_text(found).chars);
    if (sw_dtype_is_float(output->type.dtype) && !sw_dtype_is_float(to.type.dtype))
        return sw_error(SW_INVALID, "output '%s' is %s, but its array is %s; give SW_FLOAT32 or SW_FLOAT64",
                        port->name, sw_dtype_name(output->type.dtype), sw_dtype_name(to.type.dtype));
    if (sw_shape_size(wanted))
        sw_convert(to.data, to.type.dtype, output->data, output->type.dtype, sw_shape_size(wanted));
    return SW_OK;
}

static sw_job_source source_of(sw_arena *arena, const sw_model *model, const sw_tensor *columns, int column) {
    if (!columns[column].type.shape.rank)
        return (sw_job_source){0};
    return (sw_job_source){.name = column < model->inputs.count ? model->inputs.items[column].name : NULL,
                           .file = sw_column_label(arena, model, column),
                           .scale = 1,
                           .divide = 1,
                           .where = "the batch",
                           .memory = &columns[column]};
}

sw_job sw_job_of_columns(sw_arena *arena, const sw_session *session, const sw_tensor *columns,
                         bool for_eval) {
    const sw_model *model = session->model;
    sw_job job = session->job;
    job.train.batch = columns[0].type.shape.dims[0];
    job.train.steps = sw_max(job.train.steps, 1);
    job.train.epochs = 0;
    job.data = (sw_job_data){.target = source_of(arena, model, columns, model->inputs.count)};
    for (int i = 0; i < model->inputs.count; i++)
        SW_PUSH(arena, &job.data.inputs, source_of(arena, model, columns, i));
    if (for_eval)
        job.data.eval = (sw_job_eval){.inputs = job.data.inputs, .target = job.data.target};
    return job;
}
