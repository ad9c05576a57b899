#include "train/task.h"

#include "graph/build.h"
#include "train/model_source.h"

#include <inttypes.h>

static sw_status build_model(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                             sw_forward *forward) {
    const sw_model *model = task->model;
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        inputs[i].type = sw_data_input_type(task->data, i, samples);
    sw_model_request request = {inputs, training, task->job->model.batch_norm};
    *forward = (sw_forward){0};
    return model->build(model, arena, &request, forward);
}

// Whether each element of the node's inputs shows up in it with the same value. A slice does not count:
// the elements that it drops may index another table, or none.
static bool keeps_all_values(const sw_node *node) {
    if (sw_is(node, SW_OP_CAST))
        return node->type.dtype != SW_BOOL && !sw_dtype_is_float(node->inputs[0]->type.dtype);
    if (node->op->op_class == SW_CLASS_VIEW)
        return !sw_is(node, SW_OP_SLICE);
    return sw_is(node, SW_OP_COPY) || sw_is(node, SW_OP_DETACH);
}

static void tighten(int64_t *bound, int64_t limit) {
    if (limit && (!*bound || limit < *bound))
        *bound = limit;
}

// For each of the model's inputs, the size of the smallest table that it indexes, or 0.
static const int64_t *find_input_bounds(sw_arena *arena, const sw_graph *graph, int input_count) {
    int64_t *of_input = SW_NEW(arena, int64_t, input_count);
    int64_t *of_node = SW_NEW(graph->arena, int64_t, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const sw_node *node = graph->nodes.items[id];
        if (sw_is(node, SW_OP_GATHER))
            tighten(&of_node[node->inputs[1]->id], node->inputs[0]->type.shape.dims[node->attrs->axis]);
        else if (sw_is(node, SW_OP_INPUT) && node->attrs->space == SW_SPACE_DATA)
            tighten(&of_input[node->attrs->index], of_node[id]);
        else if (keeps_all_values(node))
            for (int i = 0; i < node->input_count; i++)
                tighten(&of_node[node->inputs[i]->id], of_node[id]);
    }
    return of_input;
}

static sw_status check_output(const sw_task *task, const sw_type *type) {
    if (type->dtype == SW_F32 && type->shape.rank > 0 && type->shape.dims[0] == task->batch &&
        sw_shape_size(&type->shape) > 0)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "%s: output '%s' is %s for a batch of %" PRId64 ", but the loss needs floats whose first "
                    "axis is the batch; export the model with its predictions as the first output",
                    task->model->name, task->model->outputs.items[0].name, sw_type_text(type).chars,
                    task->batch);
}

static sw_status resolve_class_axis(sw_task *task) {
    int64_t given = task->job->loss.class_axis;
    int rank = task->output.rank;
    if (rank < 2)
        return sw_job_error(task->job, "loss",
                            "cross_entropy needs an axis of classes, but the model's output is %s; "
                            "for one number a sample, set loss=mse",
                            sw_shape_text(&task->output).chars);
    if (given <= -rank || given == 0 || given >= rank)
        return sw_job_error(task->job, "loss.class_axis",
                            "found %" PRId64 ", but the model's output is %s and axis 0 is the batch; "
                            "name an axis from 1 to %d, or from -1 backwards",
                            given, sw_shape_text(&task->output).chars, rank - 1);
    task->class_axis = (int)(given < 0 ? given + rank : given);
    return SW_OK;
}

static sw_shape without_axis(sw_shape shape, int axis) {
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    return shape;
}

// Tells the data what the model's graph asks of it.
static sw_status fit_data(sw_arena *arena, sw_arena *scratch, sw_task *task) {
    sw_forward forward;
    SW_TRY(build_model(scratch, task, task->batch, true, &forward));
    const sw_type *output = &forward.graph->outputs.items[0].node->type;
    SW_TRY(check_output(task, output));
    task->output = output->shape;
    sw_data_needs needs = {.target = {SW_F32, without_axis(task->output, 0)}};
    needs.input_bounds = find_input_bounds(arena, forward.graph, task->model->inputs.count);
    if (task->job->loss.name == SW_LOSS_CROSS_ENTROPY) {
        SW_TRY(resolve_class_axis(task));
        needs.target = (sw_type){SW_I64, without_axis(needs.target.shape, task->class_axis - 1)};
        needs.classes = task->output.dims[task->class_axis];
    }
    return sw_data_expect(task->data, &needs);
}

sw_status sw_task_open(sw_arena *arena, const sw_job *job, sw_task *task) {
    *task = (sw_task){.job = job};
    SW_TRY(sw_open_model(arena, job, &task->model, &task->notice));
    SW_TRY(sw_data_open(arena, job, task->model, &task->data));
    task->batch = sw_data_train_batch(task->data, 0).size;
    sw_arena *scratch = sw_arena_create();
    sw_status status = fit_data(arena, scratch, task);
    sw_arena_destroy(scratch);
    return status;
}

// The model's first output. For a batch of one, a squeeze may have dropped its batch axis.
static sw_node *prediction_of(sw_graph *graph, const sw_task *task, int64_t samples) {
    sw_node *output = graph->outputs.items[0].node;
    const sw_shape *found = &output->type.shape;
    sw_shape expected = task->output;
    expected.dims[0] = samples;
    if (sw_shape_equal(found, &expected) ||
        (samples == 1 && sw_shape_size(found) == sw_shape_size(&expected)))
        return sw_reshape(graph, output, expected);
    return sw_graph_fail(graph, sw_error(SW_INVALID,
                                         "%s: output '%s' is %s, expected %s; export the model with a "
                                         "dynamic batch axis",
                                         task->model->name, task->model->outputs.items[0].name,
                                         sw_shape_text(found).chars, sw_shape_text(&expected).chars));
}

static sw_node *losses_of(sw_graph *graph, const sw_task *task, sw_node *prediction, sw_node *target) {
    const sw_job_loss *loss = &task->job->loss;
    if (loss->name == SW_LOSS_CROSS_ENTROPY)
        return sw_cross_entropy(graph, prediction, target, task->class_axis, loss->ignore_index);
    sw_node *error = sw_sub(graph, prediction, target);
    return sw_mul(graph, error, error);
}

// Of equal logits the first is the likeliest, as in torch.argmax.
static sw_node *hits_of(sw_graph *graph, const sw_task *task, sw_node *logits, sw_node *labels) {
    sw_axes axes = SW_AXIS(task->class_axis);
    sw_type classes = {SW_I32, logits->type.shape};
    sw_node *is_top = sw_binary(graph, SW_OP_EQUAL, logits, sw_reduce(graph, SW_OP_REDUCE_MAX, logits, axes));
    sw_node *top_classes = sw_select(graph, is_top, sw_coordinate(graph, classes, task->class_axis),
                                     sw_fill_integer(graph, classes, INT32_MAX));
    sw_node *guesses = sw_cast(graph, sw_reduce(graph, SW_OP_REDUCE_MIN, top_classes, axes), SW_I64);
    sw_node *is_right = sw_binary(graph, SW_OP_EQUAL, sw_reshape(graph, guesses, labels->type.shape), labels);
    sw_node *ignored = sw_fill_integer(graph, labels->type, task->job->loss.ignore_index);
    sw_node *counts = sw_unary(graph, SW_OP_NOT, sw_binary(graph, SW_OP_EQUAL, labels, ignored));
    return sw_cast(graph, sw_binary(graph, SW_OP_AND, is_right, counts), SW_F32);
}

sw_status sw_task_graph(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                        sw_forward *forward) {
    SW_TRY(build_model(arena, task, samples, training, forward));
    sw_graph *graph = forward->graph;
    graph->origin = (sw_origin){.name = "loss"};
    sw_node *prediction = prediction_of(graph, task, samples);
    sw_node *target = sw_input(graph, SW_SPACE_DATA, task->model->inputs.count,
                               sw_data_target_type(task->data, samples), "target");
    SW_TRY(sw_graph_take_error(graph));

    const sw_output *model_outputs = graph->outputs.items;
    graph->outputs = (__typeof__(graph->outputs)){0};
    sw_graph_add_output(graph, "losses", losses_of(graph, task, prediction, target));
    if (!training && task->job->loss.name == SW_LOSS_CROSS_ENTROPY)
        sw_graph_add_output(graph, "hits", hits_of(graph, task, prediction, target));
    for (int i = 0; i < forward->updates.count; i++) {
        const sw_output *statistic = &model_outputs[forward->updates.items[i].output];
        forward->updates.items[i].output = graph->outputs.count;
        sw_graph_add_output(graph, statistic->name, statistic->node);
    }
    SW_TRY(sw_graph_take_error(graph));
    sw_graph_prune(graph);
    return SW_OK;
}
