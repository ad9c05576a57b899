#include "train/loss_checks.h"

#include "base/text.h"
#include "graph/ops.h"

#include <inttypes.h>
#include <string.h>

static const char own_loss_name[] = "loss";

sw_status sw_choose_loss_output(const sw_job *job, const sw_model *model, int *port) {
    const char *given = job->loss.output;
    const char *wanted = given ? given : job->loss.name == SW_LOSS_MODEL ? own_loss_name : NULL;
    for (*port = 0; wanted && *port < model->outputs.count; ++*port)
        if (!strcmp(model->outputs.items[*port].name, wanted))
            return SW_OK;
    *port = 0;
    if (!given)
        return SW_OK;
    sw_arena *arena = sw_arena_create();
    sw_text names = sw_text_in(arena);
    for (int i = 0; i < model->outputs.count; i++)
        sw_text_add(&names, "%s'%s'", i ? ", " : "", model->outputs.items[i].name);
    sw_status status = sw_job_error(job, "loss.output", "%s has no output '%s', only %s; name one of those",
                                    model->name, given, names.chars);
    sw_arena_destroy(arena);
    return status;
}

static sw_status check_own_loss(const sw_task *task, const sw_output *output) {
    const sw_type *type = &output->node->type;
    int64_t size = sw_shape_size(&type->shape);
    bool is_chosen = task->job->loss.output || !strcmp(output->name, own_loss_name);
    if (type->dtype == SW_F32 && size > 0 && (is_chosen || size <= task->batch))
        return SW_OK;
    return sw_job_error(
        task->job, "loss",
        "output '%s' of %s is %s, expected a loss: one float, or one for each sample; name "
        "the loss in loss.output, or choose a loss that compares predictions with data.target",
        output->name, task->model->name, sw_type_text(type).chars);
}

static sw_status check_predictions(const sw_task *task, const sw_output *output) {
    const sw_type *type = &output->node->type;
    if (type->dtype == SW_F32 && type->shape.rank > 0 && type->shape.dims[0] == task->batch &&
        sw_shape_size(&type->shape) > 0)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "%s: output '%s' is %s for a batch of %" PRId64 ", but the loss needs floats whose first "
                    "axis is the batch; %sname the model's predictions in loss.output, or export them as its "
                    "first output",
                    task->model->name, output->name, sw_type_text(type).chars, task->batch,
                    sw_shape_size(&type->shape) == 1 ? "if it is the loss, set loss=model; otherwise " : "");
}

static const sw_node *under_views(const sw_node *node) {
    while (node->op->op_class == SW_CLASS_VIEW || sw_is(node, SW_OP_COPY))
        node = node->inputs[0];
    return node;
}

// A product with a parameter, or a sum with one, stays in no range.
static bool is_unbounded(const sw_node *node, const sw_model *model) {
    node = under_views(node);
    if (!sw_is(node, SW_OP_ADD) && !sw_is(node, SW_OP_MATMUL) && !sw_is(node, SW_OP_CONV) &&
        !sw_is(node, SW_OP_CONV_INPUT_GRAD))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const sw_node *operand = under_views(node->inputs[i]);
        if (sw_is(operand, SW_OP_INPUT) && operand->attrs->space == SW_SPACE_WEIGHT &&
            model->weights.items[operand->attrs->index].trains)
            return true;
    }
    return false;
}

static sw_status resolve_class_axis(const sw_job *job, const sw_shape *output, int *axis) {
    int64_t given = job->loss.class_axis;
    int rank = output->rank;
    if (rank < 2)
        return sw_job_error(job, "loss",
                            "%s needs an axis of classes, but the model's output is %s; for one number a "
                            "sample, %s",
                            job->loss.pos_weight.count ? "a list in pos_weight" : "cross_entropy",
                            sw_shape_text(output).chars,
                            job->loss.pos_weight.count
                                ? "give one weight"
                                : "set loss=mse or loss=binary_cross_entropy_with_logits");
    if (given <= -rank || given == 0 || given >= rank)
        return sw_job_error(job, "loss.class_axis",
                            "found %" PRId64 ", but the model's output is %s and axis 0 is the batch; "
                            "name an axis from 1 to %d, or from -1 backwards",
                            given, sw_shape_text(output).chars, rank - 1);
    *axis = (int)(given < 0 ? given + rank : given);
    return SW_OK;
}

static sw_status fit_classes(sw_arena *arena, const sw_job *job, const sw_shape *output, sw_loss *loss) {
    bool has_labels = job->loss.name == SW_LOSS_CROSS_ENTROPY;
    const sw_job_numbers *given = has_labels ? &job->loss.weight : &job->loss.pos_weight;
    float *weights = SW_NEW(arena, float, given->count);
    for (int i = 0; i < given->count; i++)
        weights[i] = (float)given->items[i];
    loss->weights = given->count ? weights : NULL;
    if (!has_labels && given->count <= 1)
        return SW_OK;
    SW_TRY(resolve_class_axis(job, output, &loss->class_axis));
    int64_t classes = output->dims[loss->class_axis];
    if (!given->count || given->count == classes)
        return SW_OK;
    return sw_job_error(job, has_labels ? "loss.weight" : "loss.pos_weight",
                        "found %d weights, but the model's output is %s, with %" PRId64
                        " classes along axis %d; give a weight for each, or set loss.class_axis",
                        given->count, sw_shape_text(output).chars, classes, loss->class_axis);
}

sw_status sw_fit_loss(sw_arena *arena, const sw_task *task, const sw_output *output, sw_loss *loss) {
    const sw_job *job = task->job;
    *loss = (sw_loss){.keys = &job->loss};
    if (job->loss.name == SW_LOSS_MODEL)
        return check_own_loss(task, output);
    SW_TRY(check_predictions(task, output));
    if (job->loss.name == SW_LOSS_BCE && is_unbounded(output->node, task->model))
        return sw_job_error(job, "loss",
                            "binary_cross_entropy takes probabilities, but output '%s' of %s comes from a "
                            "linear layer; set loss=binary_cross_entropy_with_logits",
                            output->name, task->model->name);
    return fit_classes(arena, job, &output->node->type.shape, loss);
}
