#include "train/model_source.h"

#include "base/numbers.h"
#include "base/text.h"
#include "devices/custom.h"
#include "formats/onnx/onnx.h"
#include "formats/saved_weights.h"

#include <fnmatch.h>
#include <string.h>

// A name may hold brackets, which a glob reads as a set.
static bool matches(const char *glob, const sw_weight *weight) {
    return (weight->trains || weight->is_frozen) &&
           (!strcmp(glob, weight->name) || !fnmatch(glob, weight->name, 0));
}

static bool matches_any(const char *glob, const sw_model *model) {
    for (int i = 0; i < model->weights.count; i++)
        if (matches(glob, &model->weights.items[i]))
            return true;
    return false;
}

// The glob with a wildcard that it lacks, or else the nearest of the parameters' names and their modules'.
static const char *suggest(sw_arena *arena, const char *glob, const sw_model *model) {
    const char *wider[] = {sw_arena_format(arena, "%s.*", glob), sw_arena_format(arena, "*.%s", glob),
                           sw_arena_format(arena, "*.%s.*", glob)};
    for (int i = 0; i < SW_COUNT(wider); i++)
        if (matches_any(wider[i], model))
            return wider[i];
    SW_VEC(const char *) names = {0};
    for (int i = 0; i < model->weights.count; i++) {
        const char *name = model->weights.items[i].name;
        if (!matches("*", &model->weights.items[i]))
            continue;
        SW_PUSH(arena, &names, name);
        for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
            SW_PUSH(arena, &names, sw_arena_format(arena, "%.*s.*", (int)(dot - name), name));
            SW_PUSH(arena, &names, sw_arena_format(arena, "*%s", dot));
        }
    }
    return sw_nearest(glob, names.items, names.count);
}

// Sets `chosen`, by weight, for the parameters that the globs match, frozen ones too.
static sw_status match_parameters(sw_arena *arena, const sw_model *model, const sw_globs *globs,
                                  bool **chosen) {
    *chosen = SW_NEW(arena, bool, model->weights.count);
    for (int g = 0; g < globs->count; g++) {
        const char *glob = globs->items[g];
        for (int i = 0; i < model->weights.count; i++)
            (*chosen)[i] |= matches(glob, &model->weights.items[i]);
        if (matches_any(glob, model))
            continue;
        const char *nearest = suggest(arena, glob, model);
        return sw_error(SW_INVALID, "'%s' matches no parameter of %s; %s", glob, model->name,
                        nearest ? sw_arena_format(arena, "did you mean '%s'?", nearest)
                                : "export the model with its weights as initializers");
    }
    return SW_OK;
}

// Takes the parameters that no earlier group has.
static sw_status form_group(sw_arena *arena, sw_model *model, const sw_globs *globs, int group) {
    bool *chosen = NULL, takes_any = false;
    SW_TRY(match_parameters(arena, model, globs, &chosen));
    for (int i = 0; i < model->weights.count; i++)
        if (chosen[i] && !model->weights.items[i].group) {
            model->weights.items[i].group = group;
            takes_any = true;
        }
    if (takes_any)
        return SW_OK;
    return sw_error(SW_INVALID,
                    "earlier groups have every parameter that '%s' matches, and a parameter belongs to the "
                    "first group that matches it; list this group before them",
                    globs->items[0]);
}

static sw_status freeze(sw_arena *arena, const sw_job *job, sw_model *model) {
    bool *frozen = NULL, any_trains = false;
    SW_TRY(sw_job_context(job, "model.frozen", match_parameters(arena, model, &job->model.frozen, &frozen)));
    const char *last = NULL;
    for (int i = 0; i < model->weights.count; i++) {
        sw_weight *weight = &model->weights.items[i];
        weight->is_frozen = frozen[i];
        weight->trains &= !frozen[i];
        any_trains |= weight->trains;
        last = frozen[i] ? weight->name : last;
    }
    if (any_trains || !last)
        return SW_OK;
    return sw_job_error(job, "model.frozen",
                        "it freezes every parameter of %s, so there is nothing to train; leave some out, "
                        "such as '%s'",
                        model->name, last);
}

static sw_status load_functions(sw_arena *arena, sw_custom_op *op) {
    SW_TRY(sw_load_custom_function(arena, op->cpu.path, op->cpu.function, &op->function));
    return op->cpu.gradient ? sw_load_custom_function(arena, op->cpu.path, op->cpu.gradient, &op->gradient)
                            : SW_OK;
}

static sw_status open_file(sw_arena *arena, const sw_job *job, sw_model **model) {
    sw_custom_ops ops = {0};
    for (int i = 0; i < job->model.custom_ops.count; i++) {
        SW_PUSH(arena, &ops, job->model.custom_ops.items[i]);
        SW_TRY(sw_job_context(job, sw_arena_format(arena, "model.custom_ops.%s", ops.items[i].name),
                              load_functions(arena, &ops.items[i])));
    }
    SW_TRY(sw_onnx_open_with(arena, job->model.file, ops, model));
    return job->model.check_export ? sw_onnx_check_export(*model) : SW_OK;
}

sw_status sw_open_model(sw_arena *arena, const sw_job *job, sw_model **model, const char **notice) {
    *notice = NULL;
    *model = job->model.opened;
    if (*model)
        return SW_OK;
    SW_TRY(job->model.file
               ? open_file(arena, job, model)
               : sw_job_context(job, "model.builtin", sw_builtin_model(arena, &job->model.builtin, model)));
    if (job->model.weights)
        SW_TRY(sw_job_context(job, "model.weights",
                              sw_use_saved_weights(arena, *model, job->model.weights, notice)));
    const sw_job_groups *groups = &job->optimizer.groups;
    for (int i = 0; i < groups->count; i++)
        SW_TRY(sw_context(form_group(arena, *model, &groups->items[i].params, i + 1), "%s",
                          groups->items[i].where));
    return freeze(arena, job, *model);
}
