#include "train/task.h"

#include "graph/build.h"
#include "train/input_bounds.h"
#include "train/loss_checks.h"
#include "train/model_source.h"
#include "train/tally.h"

#include <inttypes.h>

// Its outputs are the one that the loss reads, and then batch norm's statistics.
static sw_status build_model(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                             sw_forward *forward) {
    const sw_model *model = task->model;
    sw_tensor *inputs = SW_NEW(arena, sw_tensor, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        inputs[i].type = sw_data_input_type(task->data, i, samples);
    sw_model_request request = {inputs, training, task->job->model.batch_norm};
    *forward = (sw_forward){0};
    SW_TRY(model->build(model, arena, &request, forward));
    sw_output *outputs = forward->graph->outputs.items;
    outputs[0] = outputs[task->port];
    for (int i = 0; i < forward->updates.count; i++) {
        outputs[1 + i] = outputs[forward->updates.items[i].output];
        forward->updates.items[i].output = 1 + i;
    }
    forward->graph->outputs.count = 1 + forward->updates.count;
    return SW_OK;
}

static sw_shape without_axis(sw_shape shape, int axis) {
    shape.rank--;
    for (int i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    return shape;
}

static sw_data_needs needs_of_loss(const sw_task *task) {
    sw_loss_kind name = task->job->loss.name;
    if (name == SW_LOSS_MODEL)
        return (sw_data_needs){.target = {SW_F32, SW_SHAPE(0)}};
    sw_shape sample = without_axis(task->output, 0);
    int axis = task->loss.class_axis;
    if (name == SW_LOSS_CROSS_ENTROPY)
        return (sw_data_needs){{SW_I64, without_axis(sample, axis - 1)}, .classes = task->output.dims[axis]};
    return (sw_data_needs){{SW_F32, sample}, .is_probability = sw_is_binary_loss(name)};
}

// Tells the data what the model's graph asks of it.
static sw_status fit_data(sw_arena *arena, sw_arena *scratch, sw_task *task) {
    sw_forward forward;
    SW_TRY(sw_choose_loss_output(task->job, task->model, &task->port));
    SW_TRY(build_model(scratch, task, task->batch, true, &forward));
    SW_TRY(sw_fit_loss(arena, task, &forward.graph->outputs.items[0], &task->loss));
    task->output = forward.graph->outputs.items[0].node->type.shape;
    sw_data_needs needs = needs_of_loss(task);
    sw_bound_inputs(arena, forward.graph, task->model->inputs.count, &needs);
    return sw_data_expect(task->data, &needs);
}

sw_status sw_task_open(sw_arena *arena, const sw_job *job, sw_task *task) {
    *task = (sw_task){.job = job, .tally = sw_tally_create(arena, job)};
    SW_TRY(sw_open_model(arena, job, &task->model, &task->notice));
    SW_TRY(sw_data_open(arena, job, task->model, &task->data));
    task->batch = sw_data_train_batch(task->data, 0).size;
    sw_arena *scratch = sw_arena_create();
    sw_status status = fit_data(arena, scratch, task);
    sw_arena_destroy(scratch);
    return status;
}

// For a batch of one, a squeeze may have dropped the output's batch axis.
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
                                         task->model->name, task->model->outputs.items[task->port].name,
                                         sw_shape_text(found).chars, sw_shape_text(&expected).chars));
}

static void compare_with_targets(sw_graph *graph, const sw_task *task, int64_t samples, bool training) {
    sw_node *prediction = prediction_of(graph, task, samples);
    sw_node *target = sw_input(graph, SW_SPACE_DATA, task->model->inputs.count,
                               sw_data_target_type(task->data, samples), "target");
    if (graph->error)
        return;
    graph->outputs.items[0] =
        (sw_output){"losses", .node = sw_losses(graph, &task->loss, prediction, target)};
    if (!training)
        sw_graph_add_output(graph, "scores", sw_scores(graph, &task->loss, prediction, target));
}

static sw_status spread(const sw_task *task, int64_t samples, sw_forward *forward) {
    return sw_context(sw_spread_over_samples(forward->graph, task->model, samples, &forward->graph), "%s",
                      task->model->name);
}

// The loss is the mean of the output's elements. The copy puts it in a pipeline's last stage.
static sw_status take_own_loss(const sw_task *task, int64_t samples, sw_forward *forward) {
    double elements = (double)sw_shape_size(&forward->graph->outputs.items[0].node->type.shape);
    SW_TRY(spread(task, samples, forward));
    sw_graph *graph = forward->graph;
    graph->origin = (sw_origin){.name = "loss"};
    graph->outputs.count = 1 + forward->updates.count;
    sw_node *terms = sw_unary(graph, SW_OP_COPY, graph->outputs.items[0].node);
    graph->outputs.items[0] =
        (sw_output){"losses", .node = sw_scale(graph, terms, (double)samples / elements)};
    return SW_OK;
}

sw_status sw_task_graph(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                        sw_forward *forward) {
    SW_TRY(build_model(arena, task, samples, training, forward));
    forward->graph->origin = (sw_origin){.name = "loss"};
    if (task->job->loss.name == SW_LOSS_MODEL)
        SW_TRY(take_own_loss(task, samples, forward));
    else
        compare_with_targets(forward->graph, task, samples, training);
    SW_TRY(sw_graph_take_error(forward->graph));
    sw_graph_prune(forward->graph);
    return SW_OK;
}

sw_status sw_task_totals_graph(sw_arena *arena, const sw_task *task, int64_t samples, bool training,
                               sw_graph **graph) {
    sw_forward forward;
    SW_TRY(build_model(arena, task, samples, training, &forward));
    int others = forward.graph->outputs.count;
    SW_TRY(spread(task, samples, &forward));
    *graph = forward.graph;
    (*graph)->outputs.count -= others;
    for (int i = 0; i < (*graph)->outputs.count; i++)
        (*graph)->outputs.items[i] = (*graph)->outputs.items[others + i];
    sw_graph_prune(*graph);
    return SW_OK;
}
