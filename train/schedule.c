#include "train/schedule.h"

#include <math.h>

double sw_learning_rate(const sw_job_optimizer *optimizer, int64_t step, int64_t total_steps) {
    int64_t warmup = optimizer->warmup_steps;
    if (step <= warmup)
        return optimizer->lr * (double)step / (double)warmup;
    if (optimizer->schedule == SW_SCHEDULE_CONSTANT)
        return optimizer->lr;
    if (step > total_steps) // which only a session takes
        return optimizer->min_lr;
    double progress = (double)(step - 1 - warmup) / (double)(total_steps - warmup);
    return optimizer->min_lr + (optimizer->lr - optimizer->min_lr) * (1 + cos(M_PI * progress)) / 2;
}
