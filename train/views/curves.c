#include "train/views/curves.h"

#include "base/median.h"
#include "base/numbers.h"
#include "formats/tree.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TIMED_STEPS = 1 << 16 }; // as summary.json's median has

typedef struct {
    sw_arena *arena;
    sw_curves *curves;
    int64_t resumed;
    double *times; // a ring
    int64_t timed;
} reader;

static void add_value(sw_curve *curve, int64_t steps, int64_t step, double value) {
    sw_bin *bin = &curve->bins[(step - 1) / sw_ceil_div(steps, SW_CURVE_BINS)];
    sw_point point = {.x = (double)step, .y = value};
    if (!bin->count || value < bin->least.y)
        bin->least = point;
    if (!bin->count || value > bin->most.y)
        bin->most = point;
    bin->sum.x += point.x;
    bin->sum.y += point.y;
    bin->count++;
    curve->count++;
    curve->last = value;
}

static sw_curve *curve_of(const reader *r, const char *key) {
    static const char prefix[] = "eval_";
    sw_curves *curves = r->curves;
    if (strncmp(key, prefix, strlen(prefix)) != 0)
        return !strcmp(key, "loss") ? &curves->loss : !strcmp(key, "step_ms") ? &curves->step_ms : NULL;
    key += strlen(prefix);
    if (!strcmp(key, "loss"))
        return &curves->eval_loss;
    curves->metric = curves->metric ? curves->metric : sw_arena_string(r->arena, key);
    return !strcmp(key, curves->metric) ? &curves->eval_metric : NULL;
}

static void add_line(reader *r, const sw_tree *line) {
    const sw_tree *number = sw_tree_get(line, "step");
    int64_t step = 0;
    if (!number || !sw_tree_as_integer(number, &step) || step < 1 || step > r->curves->steps)
        return;
    for (int i = 0; i < line->children.count; i++) {
        sw_curve *curve = curve_of(r, line->children.items[i]->key);
        double value = 0;
        if (!curve || !sw_tree_as_real(line->children.items[i], &value))
            continue;
        add_value(curve, r->curves->steps, step, value);
        if (curve == &r->curves->step_ms && step > r->resumed)
            r->times[r->timed++ % TIMED_STEPS] = value;
    }
}

static void read_lines(reader *r, FILE *file, const char *path) {
    enum { LINES_AN_ARENA = 256 };
    sw_arena *scratch = NULL;
    char *text = NULL;
    size_t room = 0;
    for (ssize_t length, number = 0; (length = getline(&text, &room, file)) > 0; number++) {
        if (number % LINES_AN_ARENA == 0) {
            sw_arena_destroy(scratch);
            scratch = sw_arena_create();
        }
        sw_tree *line = NULL;
        sw_status unreadable = sw_json_parse(scratch, path, text, (size_t)length, &line);
        if (!unreadable)
            add_line(r, line);
        sw_status_free(unreadable);
    }
    sw_arena_destroy(scratch);
    free(text);
}

sw_status sw_read_curves(sw_arena *arena, const char *path, int64_t steps, int64_t resumed,
                         sw_curves **curves) {
    FILE *file = fopen(path, "re");
    if (!file)
        return sw_error(SW_FAILED, "%s: cannot read the file for the report: %s", path, strerror(errno));
    reader r = {arena, SW_NEW(arena, sw_curves, 1), resumed, .times = SW_NEW(arena, double, TIMED_STEPS)};
    r.curves->steps = steps;
    read_lines(&r, file, path);
    (void)fclose(file);
    r.curves->median_ms = r.timed ? sw_median(r.times, sw_min(r.timed, TIMED_STEPS)) : NAN;
    *curves = r.curves;
    return SW_OK;
}

sw_series sw_curve_means(sw_arena *arena, const sw_curve *curve) {
    sw_point *points = SW_NEW(arena, sw_point, SW_CURVE_BINS);
    int count = 0;
    for (const sw_bin *bin = curve->bins; bin < curve->bins + SW_CURVE_BINS; bin++)
        if (bin->count)
            points[count++] =
                (sw_point){.x = bin->sum.x / (double)bin->count, .y = bin->sum.y / (double)bin->count};
    return (sw_series){.points = points, .count = count};
}

sw_series sw_curve_extremes(sw_arena *arena, const sw_curve *curve) {
    sw_point *points = SW_NEW(arena, sw_point, 2 * SW_CURVE_BINS);
    int count = 0;
    for (const sw_bin *bin = curve->bins; bin < curve->bins + SW_CURVE_BINS; bin++) {
        if (!bin->count)
            continue;
        bool rises = bin->least.x < bin->most.x;
        points[count++] = rises ? bin->least : bin->most;
        points[count++] = rises ? bin->most : bin->least;
    }
    return (sw_series){.points = points, .count = count == 2 * curve->count ? 0 : count};
}
