// A chart's axis, fitted to its data.
#pragma once

#include "formats/chart.h"

typedef struct {
    double value;
    const char *text; // plain
} sw_tick;

typedef struct {
    const sw_axis *axis;
    double low, high; // the values at its ends
    SW_VEC(sw_tick) ticks;
} sw_ruler;

// Start one, show it each value, and then finish it. `is_rounded` lengthens it to end on ticks.
sw_ruler sw_ruler_for(const sw_axis *axis);
void sw_ruler_cover(sw_ruler *ruler, double value);
void sw_ruler_finish(sw_arena *arena, sw_ruler *ruler, bool is_rounded);

bool sw_ruler_shows(const sw_ruler *ruler, double value);
// From 0 at the low end to 1 at the high end.
double sw_ruler_place(const sw_ruler *ruler, double value);
