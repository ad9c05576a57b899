// The keys under `loss` and `optimizer`.
#include "train/job_rows.h"

static const sw_job_range up_to_1 = {0, 1, "from 0 to 1"};
static const sw_job_range axis = {-SW_MAX_RANK, SW_MAX_RANK - 1, "from -8 to 7"};

// clang-format off
CONDITION(cross_entropy, job->loss.name == SW_LOSS_CROSS_ENTROPY, "to the loss cross_entropy");
CONDITION(sgd, job->optimizer.name == SW_OPTIMIZER_SGD, "to the optimizer sgd");
CONDITION(adam, !sgd.holds(job), "to the optimizers adam and adamw");
CONDITION(cosine, job->optimizer.schedule == SW_SCHEDULE_COSINE, "with optimizer.schedule: cosine");
// clang-format on

static const char *default_decay(sw_arena *arena, const sw_job *job) {
    return sw_arena_string(arena, job->optimizer.name == SW_OPTIMIZER_ADAMW ? "0.01" : "0");
}

// clang-format off
static const sw_job_key learning_keys[] = {
    KEY(loss.name, choice, "the loss", .words = WORDS("cross_entropy", "mse"), .fallback = "cross_entropy"),
    KEY(loss.class_axis, integer, "the output's axis of classes",
        .range = &axis, .fallback = "-1", .when = &cross_entropy),
    KEY(loss.ignore_index, integer, "a label that does not count", .fallback = "-100", .when = &cross_entropy),

    KEY(optimizer.name, choice, "the optimizer", .words = WORDS("sgd", "adam", "adamw"), .fallback = "adamw"),
    KEY(optimizer.lr, real, "the learning rate", .range = &at_least_0, .fallback = "1e-3"),
    KEY(optimizer.momentum, real, "the momentum", .range = &at_least_0, .fallback = "0", .when = &sgd),
    KEY(optimizer.dampening, real, "the momentum's dampening", .range = &up_to_1, .fallback = "0", .when = &sgd),
    KEY(optimizer.nesterov, flag, "Nesterov's momentum", .fallback = "false", .when = &sgd),
    KEY(optimizer.betas, betas, "the two moments' decay rates",
        .range = &below_1, .fallback = "[0.9, 0.999]", .when = &adam),
    KEY(optimizer.eps, real, "added to the update's denominator",
        .range = &at_least_0, .fallback = "1e-8", .when = &adam),
    KEY(optimizer.weight_decay, real, "the weight decay, by default 0.01 for adamw and otherwise 0",
        .range = &at_least_0, .derive = default_decay),
    KEY(optimizer.clip_norm, real, "the gradient's largest global norm", .range = &above_0),
    KEY(optimizer.schedule, choice, "the learning rate after the warm-up",
        .words = WORDS("constant", "cosine"), .fallback = "constant"),
    KEY(optimizer.warmup_steps, integer, "the steps over which the learning rate rises",
        .range = &at_least_0, .fallback = "0"),
    KEY(optimizer.min_lr, real, "the learning rate at which the cosine ends",
        .range = &at_least_0, .fallback = "0", .when = &cosine),
};
// clang-format on
SECTION(learning, learning_keys);

sw_status sw_job_check_learning(const sw_job *job) {
    const sw_job_optimizer *optimizer = &job->optimizer;
    if (optimizer->nesterov && (optimizer->momentum == 0 || optimizer->dampening != 0))
        return sw_job_error(
            job, "optimizer.nesterov",
            "found momentum %g and dampening %g, expected a momentum above 0 and no dampening",
            optimizer->momentum, optimizer->dampening);
    if (optimizer->dampening != 0 && optimizer->momentum == 0)
        return sw_job_error(job, "optimizer.dampening",
                            "there is no momentum to dampen; set optimizer.momentum");
    if (optimizer->min_lr > optimizer->lr)
        return sw_job_error(job, "optimizer.min_lr", "found %g, expected at most optimizer.lr, which is %g",
                            optimizer->min_lr, optimizer->lr);
    return SW_OK;
}
