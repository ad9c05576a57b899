// Charts of lines and bars as SVG, in a file of their own or in a page. All texts are plain text, of any
// bytes, and optional. Values that an axis cannot show, such as NaN, are left out, and break a line.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef enum { SW_LINEAR, SW_LOG10, SW_LOG2 } sw_axis_scale;

// An axis spans the data, and finds its own ticks.
typedef struct {
    const char *label;
    const char *unit; // follows each tick's number: "%", " ms"
    sw_axis_scale scale;
    bool has_zero; // a linear axis reaches 0 whatever the data
    bool is_whole; // ticks are whole numbers
    // In place of numbers: names[i] stands at i. On a y axis the first is at the top.
    const char *const *names;
    int name_count;
} sw_axis;

// They read on white and on black. Numbers past the last start again, without the grey.
typedef enum {
    SW_BLUE,
    SW_ORANGE,
    SW_GREEN,
    SW_RED,
    SW_PURPLE,
    SW_TEAL,
    SW_GOLD,
    SW_PINK,
    SW_GREY
} sw_colour;
const char *sw_colour_text(int colour); // "#3b7dd8"

typedef struct {
    double x, y;
    double low, high; // an error bar, where low < high
    bool is_hollow;   // its marker
    const char *note; // shown under the pointer
} sw_point;

// A line through points, or with none, the name and colour of some bars. One without a name is not in the
// legend.
typedef struct {
    const char *name;
    int colour;
    const sw_point *points;
    int count;
    bool is_dashed, is_faint, has_markers;
    bool is_filled; // down to the x axis
} sw_series;

// Lies along the x axis, in a row that the y axis names.
typedef struct {
    int row, series;
    double begin, end;
    const char *note;
    const char *label; // a few letters, which stand on it if it is wide enough
} sw_bar;

typedef struct {
    const char *title;
    const char *note; // a line under the chart
    sw_axis x, y;
    const sw_series *series;
    int series_count;
    const sw_bar *bars;
    int bar_count;
    int height; // of the plot, in pixels; 0 for one that suits it
} sw_chart;

// Sets the chart's bars from values[y.name_count][series_count]. A row's positive values stack from 0 to the
// right, and its negative ones to the left.
void sw_chart_stack(sw_arena *arena, sw_chart *chart, const double *values);

// A whole .svg file, on white.
const char *sw_chart_svg(sw_arena *arena, const sw_chart *chart);
// A figure for sw_html_page. It takes the page's width, and its text keeps its size.
const char *sw_chart_html(sw_arena *arena, const sw_chart *chart);
