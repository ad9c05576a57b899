// The keys under `loss` and `optimizer`.
#include "train/job_learning_values.h"
#include "train/job_rows.h"

static const sw_job_range up_to_1 = {0, 1, "from 0 to 1"};
static const sw_job_range factor = {0, 1e30, "from 0 to 1e30"};
static const sw_job_range axis = {-SW_MAX_RANK, SW_MAX_RANK - 1, "from -8 to 7"};

// clang-format off
CONDITION(cross_entropy, job->loss.name == SW_LOSS_CROSS_ENTROPY, "to the loss cross_entropy");
CONDITION(with_logits, job->loss.name == SW_LOSS_BCE_WITH_LOGITS, "to the loss binary_cross_entropy_with_logits");
CONDITION(has_classes, cross_entropy.holds(job) || job->loss.pos_weight.count > 1,
          "to the loss cross_entropy, or with a list in loss.pos_weight");
CONDITION(huber, job->loss.name == SW_LOSS_HUBER, "to the loss huber");
CONDITION(sgd, job->optimizer.name == SW_OPTIMIZER_SGD, "to the optimizer sgd");
CONDITION(adam, !sgd.holds(job), "to the optimizers adam and adamw");
CONDITION(cosine, job->optimizer.schedule == SW_SCHEDULE_COSINE, "with optimizer.schedule: cosine");
// clang-format on

static const char *default_decay(sw_arena *arena, const sw_job *job) {
    return sw_arena_string(arena, job->optimizer.name == SW_OPTIMIZER_ADAMW ? "0.01" : "0");
}

// clang-format off
static const sw_job_key learning_keys[] = {
    KEY(loss.name, loss_name, "cross_entropy, mse, l1, huber, binary_cross_entropy[_with_logits], or model",
        .words = WORDS("cross_entropy", "mse", "l1", "huber", "binary_cross_entropy",
                       "binary_cross_entropy_with_logits", "model"), .fallback = "cross_entropy"),
    KEY(loss.output, output_name, "the model's output that it reads, by default the first"),
    KEY(loss.weight, class_weights, "a weight for each class", .range = &factor, .when = &cross_entropy),
    SPELLING("loss.class_weights", "the same as loss.weight", .same_as = "loss.weight"),
    KEY(loss.pos_weight, class_weights, "the weight of a positive target, or one for each class",
        .range = &factor, .when = &with_logits),
    KEY(loss.class_axis, integer, "the output's axis of classes",
        .range = &axis, .fallback = "-1", .when = &has_classes),
    KEY(loss.label_smoothing, real, "the share of a label that is spread over all classes",
        .range = &up_to_1, .fallback = "0", .when = &cross_entropy),
    KEY(loss.delta, real, "the error at which the square becomes a line",
        .range = &above_0, .fallback = "1", .when = &huber),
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
    KEY(optimizer.groups, parameter_groups, "parameters with their own settings: [{params: GLOBS, lr:, weight_decay:}]",
        .range = &at_least_0),
};
// clang-format on
SECTION(learning, learning_keys);

bool sw_job_has_target(const sw_job *job) {
    const sw_tree *name = sw_job_find(job->given, "loss.name");
    return !name || sw_loss_named(sw_job_key_at("loss.name"), name) != SW_LOSS_MODEL;
}

sw_job_optimizer sw_optimizer_of_group(const sw_job_optimizer *optimizer, int group) {
    sw_job_optimizer own = *optimizer;
    const sw_job_group *given = group ? &optimizer->groups.items[group - 1] : NULL;
    own.lr = given && given->lr >= 0 ? given->lr : own.lr;
    own.weight_decay = given && given->weight_decay >= 0 ? given->weight_decay : own.weight_decay;
    return own;
}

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
    for (int i = 0; i < optimizer->groups.count; i++)
        if (optimizer->min_lr > sw_optimizer_of_group(optimizer, i + 1).lr)
            return sw_error(
                SW_INVALID, "%s: lr is %g, expected at least optimizer.min_lr, which is %g; lower that",
                optimizer->groups.items[i].where, optimizer->groups.items[i].lr, optimizer->min_lr);
    return SW_OK;
}
