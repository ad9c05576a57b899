#include "formats/chart_axis.h"

#include "base/numbers.h"

#include <math.h>

enum { WANTED_STEPS = 6, MOST_LOG_STEPS = 11 };
static const double LARGEST = 1e150; // so that differences and ratios stay finite
static const double SLACK = 1e-9;    // of a step: rounding must not cost a tick

sw_ruler sw_ruler_for(const sw_axis *axis) {
    sw_ruler ruler = {.axis = axis, .low = INFINITY, .high = -INFINITY};
    if (axis->has_zero)
        sw_ruler_cover(&ruler, 0);
    return ruler;
}

bool sw_ruler_shows(const sw_ruler *ruler, double value) {
    return value < LARGEST && value > (ruler->axis->scale == SW_LINEAR ? -LARGEST : 1 / LARGEST);
}

void sw_ruler_cover(sw_ruler *ruler, double value) {
    if (!sw_ruler_shows(ruler, value))
        return;
    ruler->low = fmin(ruler->low, value);
    ruler->high = fmax(ruler->high, value);
}

double sw_ruler_place(const sw_ruler *ruler, double value) {
    if (ruler->axis->scale == SW_LINEAR)
        return (value - ruler->low) / (ruler->high - ruler->low);
    return log(value / ruler->low) / log(ruler->high / ruler->low);
}

// 0.25, 1024, 20k, 1.5M, 3e-05. `reach` is the size of the numbers around it.
static const char *number_text(sw_arena *arena, double value, double reach) {
    static const char prefixes[] = "kMGT";
    if (value == 0)
        return "0";
    if (reach < 1e4 || reach >= 1e15)
        return sw_arena_format(arena, "%.9g", value);
    int power = (int)(log10(reach) / 3);
    return sw_arena_format(arena, "%.9g%c", value / pow(1000, power), prefixes[power - 1]);
}

static void add_tick(sw_arena *arena, sw_ruler *ruler, double value, double reach) {
    const char *unit = ruler->axis->unit ? ruler->axis->unit : "";
    bool is_wanted = !ruler->axis->is_whole || fabs(value - round(value)) <= SLACK * fabs(value);
    if (is_wanted && sw_ruler_shows(ruler, value))
        SW_PUSH(arena, &ruler->ticks,
                (sw_tick){value, sw_arena_format(arena, "%s%s", number_text(arena, value, reach), unit)});
}

// 1, 2 or 5 times a power of ten.
static double round_step(double least) {
    double power = pow(10, floor(log10(least))), times = least / power - SLACK;
    return power * (times <= 1 ? 1 : times <= 2 ? 2 : times <= 5 ? 5 : 10);
}

static void add_even_ticks(sw_arena *arena, sw_ruler *ruler, bool is_rounded) {
    double step = fmax(round_step((ruler->high - ruler->low) / WANTED_STEPS), ruler->axis->is_whole);
    if (is_rounded) {
        ruler->low = step * floor(ruler->low / step + SLACK);
        ruler->high = step * ceil(ruler->high / step - SLACK);
    }
    int64_t last = (int64_t)floor(ruler->high / step + SLACK);
    for (int64_t i = (int64_t)ceil(ruler->low / step - SLACK); i <= last; i++)
        add_tick(arena, ruler, (double)i * step, fmax(-ruler->low, ruler->high));
}

static void add_power_ticks(sw_arena *arena, sw_ruler *ruler, double base) {
    static const double multiples[] = {1, 2, 5};
    int first = (int)floor(log(ruler->low) / log(base)), last = (int)ceil(log(ruler->high) / log(base));
    int stride = (int)sw_max(1, sw_ceil_div(last - first, MOST_LOG_STEPS));
    int between = base == 10 && ruler->high / ruler->low < 2000 ? SW_COUNT(multiples) : 1;
    for (int power = first; power <= last; power++)
        for (int i = 0; i < between && power % stride == 0; i++) {
            double value = multiples[i] * pow(base, power);
            if (value >= ruler->low * (1 - SLACK) && value <= ruler->high * (1 + SLACK))
                add_tick(arena, ruler, value, base == 10 ? value : 0);
        }
}

static void add_log_ticks(sw_arena *arena, sw_ruler *ruler, bool is_rounded) {
    if (is_rounded) { // a little air, since the next power may be far off
        double air = pow(ruler->high / ruler->low, 0.04);
        ruler->low /= air;
        ruler->high *= air;
    }
    add_power_ticks(arena, ruler, ruler->axis->scale == SW_LOG2 ? 2 : 10);
    if (ruler->ticks.count < 3) {
        ruler->ticks.count = 0;
        add_even_ticks(arena, ruler, false);
    }
}

// Gives an axis with no values, or with all of them alike, a length.
static void lengthen(sw_ruler *ruler) {
    if (ruler->low > ruler->high)
        ruler->low = ruler->high = 1;
    double size = fmax(-ruler->low, ruler->high);
    if (ruler->high - ruler->low > fmax(1e-6 * size, 1 / LARGEST))
        return;
    if (ruler->axis->scale != SW_LINEAR) {
        ruler->low /= 2;
        ruler->high *= 2;
        return;
    }
    double reach = fmax(size > 1 / LARGEST ? size / 10 : 1, ruler->axis->is_whole);
    ruler->low -= ruler->low == 0 ? 0 : reach;
    ruler->high += reach;
}

void sw_ruler_finish(sw_arena *arena, sw_ruler *ruler, bool is_rounded) {
    const sw_axis *axis = ruler->axis;
    if (axis->name_count) {
        *ruler = (sw_ruler){.axis = axis, .low = -0.5, .high = axis->name_count - 0.5};
        for (int i = 0; i < axis->name_count; i++)
            SW_PUSH(arena, &ruler->ticks, (sw_tick){i, axis->names[i]});
        return;
    }
    lengthen(ruler);
    if (axis->scale == SW_LINEAR)
        add_even_ticks(arena, ruler, is_rounded);
    else
        add_log_ticks(arena, ruler, is_rounded);
}
