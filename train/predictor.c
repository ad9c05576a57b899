#include "train/predictor.h"

#include "train/regions.h"

#include <string.h>

enum { KEPT_PASSES = 8 };

// A compiled pass, with the memory of its inputs and outputs.
typedef struct {
    sw_arena *arena;        // holds all of it
    const sw_tensor *types; // of the inputs, with no data; NULL if it serves only one run
    const sw_address *data;
    sw_regions *regions;
    sw_loaded_program *program;
    sw_tensor *computed, *declared; // by output; they share their data where the types agree
} pass;

struct sw_predictor {
    const sw_model *model;
    sw_layout layout;
    sw_regions *weights;
    pass *passes[KEPT_PASSES]; // the latest used first
};

static void forget(pass *p) {
    if (p)
        sw_arena_destroy(p->arena);
}

static void forget_passes(void *resource) {
    const sw_predictor *predictor = resource;
    for (int i = 0; i < KEPT_PASSES; i++)
        forget(predictor->passes[i]);
}

// Takes `status`.
static sw_status explain_lack(const sw_worker *worker, sw_status status) {
    if (!status || !worker->device->ran_out)
        return status;
    sw_status explained =
        sw_error(SW_INVALID, "the pass does not fit %s (%s); give it fewer samples, or set devices.use=[cpu]",
                 worker->hardware, sw_status_message(status));
    return sw_first_failure(explained, status);
}

sw_status sw_predictor_create(sw_arena *arena, const sw_model *model, uint64_t seed, sw_worker *worker,
                              sw_predictor **predictor) {
    sw_predictor *self = *predictor = SW_NEW(arena, sw_predictor, 1);
    *self =
        (sw_predictor){model, sw_lay_out_weights(arena, model), .weights = sw_regions_create(arena, worker)};
    sw_arena_defer(arena, forget_passes, self);
    SW_TRY(explain_lack(worker, sw_regions_provide(arena, self->weights, SW_REGION_WEIGHTS, NULL,
                                                   (size_t)self->layout.weight_count * sizeof(float))));
    return sw_regions_load_weights(self->weights, model, &self->layout, seed);
}

static sw_span span_of(const sw_predictor *predictor, int weight) {
    return (sw_span){predictor->layout.starts[weight],
                     sw_shape_size(&predictor->model->weights.items[weight].shape)};
}

sw_status sw_predictor_set_weight(sw_predictor *predictor, int weight, const float *values) {
    return sw_regions_write_weights(predictor->weights, span_of(predictor, weight), values);
}

sw_status sw_predictor_get_weight(sw_arena *arena, sw_predictor *predictor, int weight,
                                  const float **values) {
    return sw_regions_read_weights(arena, predictor->weights, span_of(predictor, weight), values);
}

// Takes room for a tensor from the end of a region.
static sw_address append(int region, size_t *end, const sw_type *type) {
    sw_address address = {region, *end};
    *end += (size_t)sw_round_up((int64_t)sw_type_bytes(type), SW_BUFFER_ALIGNMENT);
    return address;
}

static sw_status bind_inputs(const sw_model *model, const sw_tensor *inputs, pass *p, sw_bound_graph *bound) {
    size_t bytes = 0;
    sw_address *data = SW_NEW(p->arena, sw_address, model->inputs.count);
    for (int i = 0; i < model->inputs.count; i++)
        data[i] = append(SW_REGION_SLOT, &bytes, &inputs[i].type);
    bound->data = p->data = data;
    return sw_regions_provide(p->arena, p->regions, SW_REGION_SLOT, NULL, bytes);
}

static sw_status bind_outputs(const sw_model *model, const sw_output *outputs, pass *p,
                              sw_bound_graph *bound) {
    size_t bytes = 0;
    for (int i = 0; i < model->outputs.count; i++)
        sw_bind_output(bound, outputs[i].name, append(SW_REGION_RESULTS, &bytes, &outputs[i].node->type),
                       outputs[i].node);
    SW_TRY(sw_regions_share(p->arena, p->regions, SW_REGION_RESULTS, bytes));
    char *results = p->regions->views[SW_REGION_RESULTS].memory;
    p->computed = SW_NEW(p->arena, sw_tensor, model->outputs.count);
    p->declared = SW_NEW(p->arena, sw_tensor, model->outputs.count);
    for (int i = 0; i < model->outputs.count; i++) {
        sw_type computed = outputs[i].node->type,
                declared = {model->outputs.items[i].type.dtype, computed.shape};
        p->computed[i] = p->declared[i] = (sw_tensor){computed, results + bound->outputs.items[i].offset};
        if (declared.dtype != computed.dtype)
            SW_TRY(sw_tensor_create(p->arena, declared, &p->declared[i]));
    }
    return SW_OK;
}

static void unload(void *program) {
    sw_executor_unload(program);
}

static sw_status compile(sw_arena *scratch, const sw_predictor *predictor, const sw_tensor *inputs, pass *p) {
    const sw_model *model = predictor->model;
    sw_worker *worker = predictor->weights->worker;
    sw_compile_options options = worker->options;
    options.recompute = (sw_recompute_options){0};
    options.fusion.dump = (sw_fusion_dump){0};
    options.fusion.report = NULL;
    sw_forward forward = {0};
    SW_TRY(model->build(model, scratch, &(sw_model_request){.inputs = inputs}, &forward));
    SW_TRY(sw_compile_begin(&options, &forward.graph));
    p->regions = sw_regions_create(p->arena, worker);
    p->regions->places[SW_REGION_WEIGHTS] = predictor->weights->places[SW_REGION_WEIGHTS];
    sw_bound_graph bound;
    const sw_output *outputs = sw_bind_begin(&bound, forward.graph, &predictor->layout);
    SW_TRY(bind_inputs(model, inputs, p, &bound));
    SW_TRY(bind_outputs(model, outputs, p, &bound));
    sw_compiled compiled;
    SW_TRY(sw_compile(p->arena, &bound, &options, &compiled));
    SW_TRY(sw_executor_load(worker->executor, compiled.program, &p->program));
    sw_arena_defer(p->arena, unload, p->program);
    return SW_OK;
}

static bool serves(const sw_model *model, const pass *p, const sw_tensor *inputs) {
    if (!p || !p->types)
        return false;
    for (int i = 0; i < model->inputs.count; i++)
        if (!sw_type_equal(&p->types[i].type, &inputs[i].type))
            return false;
    return true;
}

static sw_status run_pass(sw_predictor *predictor, int position, const sw_tensor *inputs,
                          const sw_tensor **outputs) {
    pass *p = predictor->passes[position];
    memmove(predictor->passes + 1, predictor->passes, (size_t)position * sizeof(pass *));
    predictor->passes[0] = p;
    const sw_worker *worker = p->regions->worker;
    for (int i = 0; i < predictor->model->inputs.count; i++) {
        sw_place place = {p->regions->places[SW_REGION_SLOT].buffer, p->data[i].offset};
        SW_TRY(worker->device->api->upload(worker->stream, place, inputs[i].data,
                                           sw_type_bytes(&inputs[i].type)));
    }
    SW_TRY(sw_regions_run(p->regions, p->program, (sw_run_context){0}));
    SW_TRY(sw_regions_fetch(p->regions, SW_REGION_RESULTS));
    for (int i = 0; i < predictor->model->outputs.count; i++) {
        const sw_tensor *from = &p->computed[i], *to = &p->declared[i];
        if (from->type.dtype != to->type.dtype)
            sw_convert(to->data, to->type.dtype, from->data, from->type.dtype,
                       sw_shape_size(&from->type.shape));
    }
    *outputs = p->declared;
    return SW_OK;
}

// It takes the place of the pass that was used longest ago.
static sw_status run_new_pass(sw_predictor *predictor, const sw_tensor *inputs, bool reusable,
                              const sw_tensor **outputs) {
    pass **last = &predictor->passes[KEPT_PASSES - 1];
    forget(*last);
    sw_arena *arena = sw_arena_create(), *scratch = sw_arena_create();
    pass *p = SW_NEW(arena, pass, 1);
    sw_tensor *types = SW_NEW(arena, sw_tensor, predictor->model->inputs.count);
    for (int i = 0; i < predictor->model->inputs.count; i++)
        types[i].type = inputs[i].type;
    *p = (pass){arena, .types = reusable ? types : NULL};
    sw_status status = compile(scratch, predictor, reusable ? types : inputs, p);
    sw_arena_destroy(scratch);
    *last = status ? NULL : p;
    if (!status)
        return run_pass(predictor, KEPT_PASSES - 1, inputs, outputs);
    forget(p);
    return explain_lack(predictor->weights->worker, status);
}

sw_status sw_predictor_run(sw_predictor *predictor, const sw_tensor *inputs, const sw_tensor **outputs) {
    for (int i = 0; i < KEPT_PASSES; i++)
        if (serves(predictor->model, predictor->passes[i], inputs))
            return run_pass(predictor, i, inputs, outputs);
    return run_new_pass(predictor, inputs, true, outputs);
}

sw_status sw_predictor_run_once(sw_predictor *predictor, const sw_tensor *inputs, const sw_tensor **outputs) {
    return run_new_pass(predictor, inputs, false, outputs);
}
