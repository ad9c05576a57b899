// What a study's runs come to, as figures and as files.
#pragma once

#include "formats/chart.h"
#include "train/scaling/study.h"

// A figure for the median run, and for the slowest and the fastest.
typedef struct {
    double median, low, high;
} sw_spread;

typedef enum {
    SW_LOST_COMMUNICATION,
    SW_LOST_IMBALANCE,
    SW_LOST_BUBBLE,
    SW_LOST_RECOMPUTE,
    SW_LOST_EXTRA_COMPUTE, // may be negative
    SW_LOST_PARTS
} sw_lost_part;

extern const char *const sw_lost_part_names[SW_LOST_PARTS];

// Times are a step's, in milliseconds. The base is the point of that value with the fewest ranks that ran.
typedef struct {
    const sw_study_point *point;
    const sw_study_run *run; // the median one, or the faster of two; NULL if it has none, and the rest is 0
    sw_spread step;
    double samples_per_second;
    sw_spread speedup;           // in samples a second, over the base
    double ideal_speedup;        // its capacity over the base's
    double ideal;                // the base's compute, for this point's samples and capacity
    double parts[SW_LOST_PARTS]; // of the step less the ideal
} sw_study_row;

// One for each point.
const sw_study_row *sw_study_rows(const sw_study *study);

// "simulated", "oversubscribed" or "measured".
const char *sw_point_kind(const sw_study *study, const sw_study_point *point);
// "4 ranks", or "fusion.opt_level=1, 4 ranks".
const char *sw_point_name(const sw_study *study, const sw_study_point *point);

typedef struct {
    const char *name; // of its file
    sw_chart chart;
} sw_study_plot;
typedef SW_VEC(sw_study_plot) sw_study_plots;

sw_study_plots sw_plot_study(const sw_study *study, const sw_study_row *rows);

// The table, the plots and a page with both. If another study's are there, they move to *archive.
SW_NODISCARD sw_status sw_write_study(const sw_study *study, const sw_study_row *rows, const char **archive);
