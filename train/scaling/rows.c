#include "train/scaling/results.h"

#include <stdlib.h>

const char *const sw_lost_part_names[SW_LOST_PARTS] = {"communication", "imbalance", "pipeline bubble",
                                                       "recompute", "extra compute"};

static int by_step(const void *a, const void *b) {
    double first = ((const sw_study_run *)a)->step, second = ((const sw_study_run *)b)->step;
    return (first > second) - (first < second);
}

static sw_study_row row_of(sw_arena *arena, const sw_study_point *point) {
    size_t count = (size_t)point->runs.count;
    if (!count)
        return (sw_study_row){.point = point};
    sw_study_run *runs = sw_arena_copy(arena, point->runs.items, count * sizeof *runs);
    qsort(runs, count, sizeof *runs, by_step);
    const sw_study_run *median = &runs[(count - 1) / 2];
    return (sw_study_row){point,
                          median,
                          {median->step, runs[0].step, runs[count - 1].step},
                          .samples_per_second = 1e3 * (double)median->samples / median->step};
}

static void compare(sw_study_row *row, const sw_study_row *base) {
    const sw_study_run *run = row->run;
    double speedup = row->samples_per_second / base->samples_per_second;
    row->speedup =
        (sw_spread){speedup, speedup * run->step / row->step.high, speedup * run->step / row->step.low};
    row->ideal_speedup = run->capacity / base->run->capacity;
    row->ideal = base->run->compute * (double)run->samples / (double)base->run->samples / row->ideal_speedup;
    row->parts[SW_LOST_COMMUNICATION] = run->communication;
    row->parts[SW_LOST_IMBALANCE] = run->imbalance;
    row->parts[SW_LOST_BUBBLE] = run->bubble;
    row->parts[SW_LOST_RECOMPUTE] = run->recompute;
    row->parts[SW_LOST_EXTRA_COMPUTE] = run->compute - row->ideal;
}

const sw_study_row *sw_study_rows(const sw_study *study) {
    sw_study_row *rows = SW_NEW(study->arena, sw_study_row, study->points.count);
    const sw_study_row *base = NULL;
    for (int i = 0; i < study->points.count; i++) {
        rows[i] = row_of(study->arena, &study->points.items[i]);
        if (!rows[i].run)
            continue;
        base = base && base->point->value == rows[i].point->value ? base : &rows[i];
        compare(&rows[i], base);
    }
    return rows;
}

const char *sw_point_kind(const sw_study *study, const sw_study_point *point) {
    return study->cluster ? "simulated" : point->is_oversubscribed ? "oversubscribed" : "measured";
}

const char *sw_point_name(const sw_study *study, const sw_study_point *point) {
    const char *ranks =
        sw_arena_format(study->arena, "%d rank%s", point->ranks, point->ranks == 1 ? "" : "s");
    return study->key ? sw_arena_format(study->arena, "%s=%s, %s", study->key,
                                        study->values.items[point->value], ranks)
                      : ranks;
}
