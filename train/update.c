#include "train/update.h"

#include "graph/build.h"
#include "train/schedule.h"

#include <math.h>

// Nodes for sw_scalars' of one parameter group.
typedef struct {
    sw_node *step_size, *decay;
} group_scalars;

typedef struct {
    sw_bound_graph *bound;
    const sw_job_optimizer *optimizer;
    const sw_model *model;
    sw_node *clip, *intake, *correction; // sw_scalars
    group_scalars *groups;
    sw_span slice;        // that is being updated
    int64_t moment_start; // of that slice: all of its first moment, and then all of its second
} updater;

// A tensor that is read and then replaced.
typedef struct {
    const char *name;
    sw_address address;
    sw_node *value;
} variable;

static sw_bound_graph begin(sw_arena *arena, const sw_layout *layout, const char *name) {
    sw_bound_graph bound;
    sw_bind_begin(&bound, sw_graph_create(arena), layout);
    bound.graph->origin = (sw_origin){.name = name, .role = SW_UPDATE};
    return bound;
}

// What the backward pass has not updated.
static sw_span late_span(const sw_layout *layout) {
    return (sw_span){layout->early_count, layout->gradient_count - layout->early_count};
}

static sw_node *squares_of(sw_bound_graph *bound, const sw_segment *segment, int position) {
    sw_span bucket = bound->layout->buckets.items[segment->first_bucket],
            slice = sw_bucket_slice(bucket, segment->ranks, position);
    if (bound->layout->early_count) // and so one bucket of one slice
        bucket = slice = late_span(bound->layout);
    sw_node *buckets = sw_bind_input(bound, "gradients", sw_gradient_address(bound->layout, bucket.start),
                                     SW_SHAPE(segment->bucket_count, bucket.count));
    sw_node *slices = sw_slice_axis(bound->graph, buckets, 1, slice.start - bucket.start, slice.count);
    return sw_sum_all(bound->graph, sw_mul(bound->graph, slices, slices));
}

sw_bound_graph sw_norm_graph(sw_arena *arena, const sw_layout *layout, const int *positions) {
    sw_bound_graph bound = begin(arena, layout, "gradient norm");
    sw_node *total = NULL;
    for (int i = 0; i < layout->segments.count; i++) {
        sw_node *squares = squares_of(&bound, &layout->segments.items[i], positions[i]);
        total = i ? sw_add(bound.graph, total, squares) : squares;
    }
    if (layout->segments.count)
        SW_BIND_SUM(&bound, squares, total);
    return bound;
}

static variable load(updater *u, const char *name, sw_address address, int64_t count) {
    return (variable){name, address, sw_bind_input(u->bound, name, address, SW_SHAPE(count))};
}

// For the parameters from element `first` on, in the shape of their gradient.
static variable load_moment(updater *u, const char *name, int moment, int64_t first,
                            const sw_node *gradient) {
    int64_t start = u->moment_start + moment * u->slice.count + first - u->slice.start;
    sw_address address = sw_float_address(SW_REGION_MOMENTS, start);
    return (variable){name, address,
                      gradient ? sw_bind_input(u->bound, name, address, gradient->type.shape) : NULL};
}

static sw_node *store(updater *u, variable to, sw_node *value) {
    sw_bind_output(u->bound, to.name, to.address, value);
    return value;
}

// keep * average + (1 - keep) * sample
static sw_node *blend(sw_graph *graph, sw_node *average, sw_node *sample, double keep) {
    return sw_add(graph, sw_scale(graph, average, keep), sw_scale(graph, sample, 1 - keep));
}

static sw_node *sgd_direction(updater *u, sw_node *gradient, int64_t start) {
    sw_graph *graph = u->bound->graph;
    double momentum = u->optimizer->momentum;
    if (momentum == 0)
        return gradient;
    variable buffer = load_moment(u, "momentum", 0, start, gradient);
    sw_node *kept = sw_scale(graph, buffer.value, momentum);
    sw_node *velocity = store(u, buffer, sw_add(graph, kept, sw_mul(graph, gradient, u->intake)));
    return u->optimizer->nesterov ? sw_add(graph, gradient, sw_scale(graph, velocity, momentum)) : velocity;
}

static sw_node *adam_direction(updater *u, sw_node *gradient, int64_t start) {
    sw_graph *graph = u->bound->graph;
    const double *betas = u->optimizer->betas;
    variable first = load_moment(u, "first moment", 0, start, gradient);
    variable second = load_moment(u, "second moment", 1, start, gradient);
    sw_node *mean = store(u, first, blend(graph, first.value, gradient, betas[0]));
    sw_node *power =
        store(u, second, blend(graph, second.value, sw_mul(graph, gradient, gradient), betas[1]));
    sw_node *root = sw_mul(graph, sw_unary(graph, SW_OP_SQRT, power), u->correction);
    return sw_div(graph, mean, sw_shift(graph, root, u->optimizer->eps));
}

static void apply(updater *u, variable parameters, sw_node *gradient, int64_t start, int group) {
    sw_graph *graph = u->bound->graph;
    sw_job_optimizer optimizer = sw_optimizer_of_group(u->optimizer, group);
    sw_node *value = parameters.value;
    if (optimizer.clip_norm > 0)
        gradient = sw_mul(graph, gradient, u->clip);
    if (optimizer.name == SW_OPTIMIZER_ADAMW)
        value = sw_mul(graph, value, u->groups[group].decay);
    else if (optimizer.weight_decay > 0)
        gradient = sw_add(graph, gradient, sw_scale(graph, value, optimizer.weight_decay));
    sw_node *direction = optimizer.name == SW_OPTIMIZER_SGD ? sgd_direction(u, gradient, start)
                                                            : adam_direction(u, gradient, start);
    store(u, parameters, sw_sub(graph, value, sw_mul(graph, direction, u->groups[group].step_size)));
}

// Parameters of one group that lie together.
static void update_run(updater *u, sw_span run, int group) {
    variable parameters = load(u, "parameters", sw_float_address(SW_REGION_WEIGHTS, run.start), run.count);
    sw_address gradients = sw_gradient_address(u->bound->layout, run.start);
    apply(u, parameters, sw_bind_input(u->bound, "gradients", gradients, SW_SHAPE(run.count)), run.start,
          group);
}

// Padding goes with the parameter before it.
static void update_slice(updater *u, sw_span slice) {
    const sw_layout *layout = u->bound->layout;
    int64_t start = sw_max(slice.start, layout->early_count), end = slice.start + slice.count;
    int group = 0;
    u->slice = slice;
    for (int i = 0; i < layout->trained.count && layout->starts[layout->trained.items[i]] < end; i++) {
        int weight = layout->trained.items[i], next = u->model->weights.items[weight].group;
        if (next != group && layout->starts[weight] > start) {
            update_run(u, (sw_span){start, layout->starts[weight] - start}, group);
            start = layout->starts[weight];
        }
        group = next;
    }
    if (end > start)
        update_run(u, (sw_span){start, end - start}, group);
    u->moment_start += sw_count_moments(u->optimizer) * slice.count;
}

static group_scalars *bind_groups(updater *u) {
    group_scalars *groups = SW_NEW(u->bound->graph->arena, group_scalars, 1 + u->optimizer->groups.count);
    for (int i = 0; i <= u->optimizer->groups.count; i++) {
        groups[i].step_size = SW_BIND_SCALAR(u->bound, groups[i].step_size);
        groups[i].decay = SW_BIND_SCALAR(u->bound, groups[i].decay);
    }
    return groups;
}

// A layer that runs several times in a step moves its statistics once for each, in order.
static void update_statistics(updater *u) {
    const sw_model *model = u->model;
    sw_graph *graph = u->bound->graph;
    const sw_layout *layout = u->bound->layout;
    variable *running = SW_NEW(graph->arena, variable, model->weights.count);
    graph->origin.name = "running statistics";
    for (int i = 0; i < layout->statistics.count; i++) {
        const sw_statistic *statistic = &layout->statistics.items[i];
        const sw_weight *weight = &model->weights.items[statistic->weight];
        if (layout->starts[statistic->weight] == SW_ABSENT)
            continue;
        int64_t count = sw_shape_size(&weight->shape);
        variable *old = &running[statistic->weight];
        if (!old->name)
            *old = load(u, weight->name,
                        sw_float_address(SW_REGION_WEIGHTS, layout->starts[statistic->weight]), count);
        sw_node *fresh =
            sw_bind_input(u->bound, "statistic", sw_statistic_address(statistic), SW_SHAPE(count));
        old->value = blend(graph, old->value, fresh, 1 - statistic->momentum);
    }
    for (int weight = 0; weight < model->weights.count; weight++)
        if (running[weight].name)
            store(u, running[weight], running[weight].value);
}

static updater updater_of(sw_bound_graph *bound, const sw_job_optimizer *optimizer, const sw_model *model) {
    updater u = {bound, optimizer, .model = model};
    u.clip = SW_BIND_SCALAR(bound, clip);
    u.intake = SW_BIND_SCALAR(bound, intake);
    u.groups = bind_groups(&u);
    u.correction = SW_BIND_SCALAR(bound, correction);
    return u;
}

// As a product whose rows are the weight's, so that its tiles lie as the weight's do.
static sw_node *upright(sw_graph *graph, sw_node *gradient) {
    if (!sw_is(gradient, SW_OP_TRANSPOSE) || !sw_is(gradient->inputs[0], SW_OP_MATMUL) ||
        gradient->type.shape.rank != 2)
        return gradient;
    const sw_node *product = gradient->inputs[0];
    graph->origin = product->origin;
    return sw_matmul(graph, sw_swap_last_axes(graph, product->inputs[1]),
                     sw_swap_last_axes(graph, product->inputs[0]));
}

void sw_bind_early_updates(sw_bound_graph *bound, const sw_job_optimizer *optimizer, const sw_model *model,
                           sw_node *const *weights, sw_node *const *gradients) {
    sw_graph *graph = bound->graph;
    const sw_layout *layout = bound->layout;
    updater u = updater_of(bound, optimizer, model);
    u.slice = (sw_span){0, layout->gradient_count};
    sw_node *total = NULL;
    for (int i = 0; i < layout->brisk && !graph->error; i++) {
        const sw_weight *weight = &model->weights.items[layout->trained.items[i]];
        int64_t start = layout->starts[layout->trained.items[i]];
        sw_node *gradient = upright(graph, gradients[i]);
        graph->origin = (sw_origin){gradients[i]->origin.source, weight->name, SW_UPDATE};
        apply(&u, (variable){weight->name, sw_float_address(SW_REGION_WEIGHTS, start), weights[i]}, gradient,
              start, weight->group);
        sw_node *squares = sw_sum_all(graph, sw_mul(graph, gradient, gradient));
        total = i ? sw_add(graph, total, squares) : squares;
    }
    SW_BIND_SUM(bound, early_squares, total);
}

sw_bound_graph sw_update_graph(sw_arena *arena, const sw_job_optimizer *optimizer, const sw_model *model,
                               const sw_layout *layout, const int *positions) {
    sw_bound_graph bound = begin(arena, layout, "optimizer");
    updater u = updater_of(&bound, optimizer, model);
    for (int i = 0; positions && i < layout->segments.count; i++) {
        const sw_segment *segment = &layout->segments.items[i];
        for (int bucket = segment->first_bucket; bucket < segment->first_bucket + segment->bucket_count;
             bucket++)
            update_slice(&u, sw_bucket_slice(layout->buckets.items[bucket], segment->ranks, positions[i]));
    }
    if (!positions && layout->gradient_count)
        update_slice(&u, (sw_span){0, layout->gradient_count});
    update_statistics(&u);
    return bound;
}

int sw_count_moments(const sw_job_optimizer *optimizer) {
    return optimizer->name == SW_OPTIMIZER_SGD ? optimizer->momentum != 0 : 2;
}

size_t sw_moment_bytes(const sw_job_optimizer *optimizer, const sw_layout *layout, const int *positions) {
    int64_t count = 0;
    for (const sw_segment *segment = layout->segments.items;
         segment < layout->segments.items + layout->segments.count; segment++)
        count += segment->bucket_count * layout->buckets.items[segment->first_bucket].count /
                 (positions ? segment->ranks : 1);
    return (size_t)(sw_count_moments(optimizer) * count) * sizeof(float);
}

void sw_set_update_scalars(const sw_job_optimizer *optimizer, int64_t step, int64_t total_steps, double norm,
                           sw_scalars *scalars) {
    bool is_sgd = optimizer->name == SW_OPTIMIZER_SGD;
    scalars->clip = (float)fmin(1, optimizer->clip_norm / (norm + 1e-6)); // as clip_grad_norm_ has it
    scalars->intake = (float)(step == 1 ? 1 : 1 - optimizer->dampening);
    scalars->correction = (float)(1 / sqrt(1 - pow(optimizer->betas[1], (double)step)));
    for (int i = 0; i <= optimizer->groups.count; i++) {
        sw_job_optimizer own = sw_optimizer_of_group(optimizer, i);
        double rate = sw_learning_rate(&own, step, total_steps);
        scalars->groups[i].step_size = (float)(is_sgd ? rate : rate / (1 - pow(own.betas[0], (double)step)));
        scalars->groups[i].decay = (float)(1 - rate * own.weight_decay);
    }
}
