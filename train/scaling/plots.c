#include "base/numbers.h"
#include "train/scaling/results.h"

#include <math.h>
#include <string.h>

typedef struct {
    const sw_study *study;
    sw_arena *arena;
    const sw_study_row *rows;
} plotter;

static const char *note_of(plotter p) {
    if (p.study->cluster)
        return sw_arena_format(p.arena, "Simulated for %s, not measured.", basename(p.study->cluster));
    bool oversubscribed = false;
    for (int i = 0; i < p.study->points.count; i++)
        oversubscribed |= p.study->points.items[i].is_oversubscribed;
    const char *runs = p.study->repeats == 1
                           ? "Measured once."
                           : sw_arena_format(p.arena, "Measured: the median of %d runs, with their range.",
                                             p.study->repeats);
    return sw_arena_format(p.arena, "%s%s", runs, oversubscribed ? " Hollow points are oversubscribed." : "");
}

static sw_point point_at(plotter p, const sw_study_row *row, double x, sw_spread y, double scale) {
    const char *note = sw_arena_format(p.arena, "%s, %s: %.3f ms a step", sw_point_name(p.study, row->point),
                                       sw_point_kind(p.study, row->point), row->step.median);
    return (sw_point){x,
                      row->run ? y.median * scale : NAN,
                      y.low * scale,
                      y.high * scale,
                      p.study->cluster || row->point->is_oversubscribed,
                      note};
}

// The ideal is that of the first value that ran. Values differ in it only if their bases do.
static sw_series ideal_series(plotter p, bool as_efficiency) {
    int count = p.study->ranks.count, first = 0;
    while (first + 1 < p.study->points.count && !p.rows[first].run)
        first++;
    sw_point *points = SW_NEW(p.arena, sw_point, count);
    for (int i = 0; i < count; i++) {
        const sw_study_row *row = &p.rows[first - first % count + i];
        points[i] = (sw_point){.x = row->point->ranks,
                               .y = !row->run       ? NAN
                                    : as_efficiency ? 100
                                                    : row->ideal_speedup};
    }
    return (sw_series){"ideal", SW_GREY, points, count, .is_dashed = true};
}

static sw_chart against_ranks(plotter p, bool as_efficiency) {
    const sw_study *study = p.study;
    int count = study->ranks.count;
    sw_series *series = SW_NEW(p.arena, sw_series, study->values.count + 1);
    for (int value = 0; value < study->values.count; value++) {
        sw_point *points = SW_NEW(p.arena, sw_point, count);
        for (int i = 0; i < count; i++) {
            const sw_study_row *row = &p.rows[value * count + i];
            points[i] = point_at(p, row, row->point->ranks, row->speedup,
                                 as_efficiency && row->run ? 100 / row->ideal_speedup : 1);
        }
        const char *name = study->key
                               ? sw_arena_format(p.arena, "%s=%s", study->key, study->values.items[value])
                           : study->cluster ? "simulated"
                                            : "measured";
        series[value] = (sw_series){name, value + (value >= SW_GREY), points, count, .has_markers = true};
    }
    series[study->values.count] = ideal_series(p, as_efficiency);
    sw_axis_scale scale = study->ranks.items[count - 1] > 8 * study->ranks.items[0] ? SW_LOG2 : SW_LINEAR;
    return (sw_chart){sw_arena_format(p.arena, "%s, %s scaling", as_efficiency ? "Efficiency" : "Speed-up",
                                      study->weak ? "weak" : "strong"),
                      note_of(p),
                      {"ranks", .scale = scale, .is_whole = true},
                      as_efficiency ? (sw_axis){"efficiency", "%", .has_zero = true}
                                    : (sw_axis){"speed-up", .scale = scale, .has_zero = true},
                      series,
                      .series_count = study->values.count + 1};
}

static sw_chart lost_time(plotter p) {
    const char **names = SW_NEW(p.arena, const char *, p.study->points.count);
    double *shares = SW_NEW(p.arena, double, p.study->points.count *SW_LOST_PARTS);
    int count = 0;
    for (const sw_study_row *row = p.rows; row < p.rows + p.study->points.count; row++) {
        if (!row->run)
            continue;
        for (int part = 0; part < SW_LOST_PARTS; part++)
            shares[count * SW_LOST_PARTS + part] = 100 * row->parts[part] / row->step.median;
        names[count++] = sw_arena_format(p.arena, "%s%s", sw_point_name(p.study, row->point),
                                         row->point->is_oversubscribed ? " (oversubscribed)" : "");
    }
    sw_series *series = SW_NEW(p.arena, sw_series, SW_LOST_PARTS);
    for (int part = 0; part < SW_LOST_PARTS; part++)
        series[part] = (sw_series){sw_lost_part_names[part], .colour = part};
    sw_chart chart = {"Where the time is lost",
                      p.study->cluster ? note_of(p) : "Measured, in the median run.",
                      {"share of the step", "%", .has_zero = true},
                      {.names = names, .name_count = count},
                      series,
                      .series_count = SW_LOST_PARTS};
    sw_chart_stack(p.arena, &chart, shares);
    return chart;
}

static sw_chart against_values(plotter p, bool of_memory) {
    const sw_study *study = p.study;
    int count = study->values.count;
    sw_series *series = SW_NEW(p.arena, sw_series, study->ranks.count);
    for (int i = 0; i < study->ranks.count; i++) {
        sw_point *points = SW_NEW(p.arena, sw_point, count);
        for (int value = 0; value < count; value++) {
            const sw_study_row *row = &p.rows[value * study->ranks.count + i];
            sw_spread memory = {.median = row->run ? (double)row->run->activation_bytes / (1 << 20) : 0};
            points[value] = point_at(p, row, value, of_memory ? memory : row->step, 1);
        }
        int ranks = study->ranks.items[i];
        series[i] = (sw_series){sw_arena_format(p.arena, "%d rank%s", ranks, ranks == 1 ? "" : "s"), i,
                                points, count, .has_markers = true};
    }
    return (sw_chart){of_memory ? "Activation memory" : "Step time",
                      of_memory ? "As planned, on the rank that needs the most." : note_of(p),
                      {study->key, .names = study->values.items, .name_count = count},
                      {of_memory ? "MiB" : "ms a step", .has_zero = true},
                      series,
                      .series_count = study->ranks.count};
}

sw_study_plots sw_plot_study(const sw_study *study, const sw_study_row *rows) {
    plotter p = {study, study->arena, rows};
    sw_study_plots plots = {0};
    if (study->key) {
        SW_PUSH(p.arena, &plots, (sw_study_plot){"sweep.svg", against_values(p, false)});
        SW_PUSH(p.arena, &plots, (sw_study_plot){"memory.svg", against_values(p, true)});
    }
    SW_PUSH(p.arena, &plots, (sw_study_plot){"speedup.svg", against_ranks(p, false)});
    SW_PUSH(p.arena, &plots, (sw_study_plot){"efficiency.svg", against_ranks(p, true)});
    SW_PUSH(p.arena, &plots, (sw_study_plot){"lost_time.svg", lost_time(p)});
    return plots;
}
