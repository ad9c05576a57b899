// The activations that are alive over a step, and all that each rank holds.
#include "train/views/page.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    const char *name;
    double bytes;
} unit;

static unit unit_for(double bytes) {
    static const char *const names[] = {" B", " KiB", " MiB", " GiB"};
    int power = 0;
    while (power + 1 < SW_COUNT(names) && bytes >= 2 * pow(1024, power + 1))
        power++;
    return (unit){names[power], pow(1024, power)};
}

static double most_alive(const sw_page *page) {
    double most = 0;
    for (int i = 0; i < page->shown.count; i++)
        for (int slice = 0; slice < SW_MEMORY_SLICES; slice++)
            most = fmax(most, (double)page->shown.items[i].view->detailed.live_bytes[slice]);
    return most;
}

// As stairs, in milliseconds since `origin`.
static sw_series memory_curve(sw_arena *arena, const sw_sample *sample, double origin, unit size) {
    sw_point *points = SW_NEW(arena, sw_point, 2 * SW_MEMORY_SLICES);
    double start = 1e3 * (sample->time.begin - origin),
           each = 1e3 * (sample->time.end - sample->time.begin) / SW_MEMORY_SLICES;
    int count = 0;
    for (int i = 0; i < SW_MEMORY_SLICES; i++) {
        double level = (double)sample->live_bytes[i] / size.bytes;
        if (i && sample->live_bytes[i] == sample->live_bytes[i - 1])
            count--;
        else
            points[count++] = (sw_point){.x = start + i * each, .y = level};
        points[count++] = (sw_point){.x = start + (i + 1) * each, .y = level};
    }
    return (sw_series){.points = points, .count = count, .is_filled = true};
}

static void add_activations(sw_page *page) {
    unit size = unit_for(most_alive(page));
    double origin = INFINITY;
    for (int i = 0; i < page->shown.count; i++)
        origin = fmin(origin, page->shown.items[i].view->detailed.time.begin);
    SW_VEC(sw_series) curves = {0};
    for (const sw_shown_rank *shown = page->shown.items; shown < page->shown.items + page->shown.count;
         shown++) {
        if (!sw_stands_for_others(page->setup, page->reports, shown->rank))
            continue;
        sw_series curve = memory_curve(page->arena, &shown->view->detailed, origin, size);
        curve.name = sw_rank_label(page, shown->rank);
        curve.colour = curves.count;
        SW_PUSH(page->arena, &curves, curve);
    }
    sw_chart chart = {.title = sw_arena_format(page->arena, "Activations over step %" PRId64,
                                               page->shown.items[0].view->detailed.step),
                      .note = "The planned size of the activations and other temporaries that are alive, at "
                              "their kernels' measured times.",
                      .x = {.unit = " ms", .has_zero = true},
                      .y = {.unit = size.name, .has_zero = true},
                      .series = curves.items,
                      .series_count = curves.count,
                      .height = 170};
    sw_page_add_markup(page, sw_chart_html(page->arena, &chart));
}

static void add_totals(sw_page *page) {
    static const sw_series parts[] = {
        {.name = "weights, gradients and optimizer", .colour = SW_PURPLE},
        {.name = "activations and data", .colour = SW_BLUE},
        {.name = "the rest of the measured peak", .colour = SW_GREY, .is_faint = true}};
    int count = page->shown.count;
    double most = 0, (*values)[SW_COUNT(parts)] = sw_arena_alloc(page->arena, (size_t)count, sizeof *values);
    const char **rows = SW_NEW(page->arena, const char *, count);
    for (int i = 0; i < count; i++)
        most = fmax(most, (double)page->reports[page->shown.items[i].rank].peak_bytes);
    unit size = unit_for(most);
    for (int i = 0; i < count; i++) {
        sw_shown_rank shown = page->shown.items[i];
        rows[i] = sw_rank_label(page, shown.rank);
        values[i][0] = (double)shown.view->planned.state_bytes / size.bytes;
        values[i][1] = (double)shown.view->planned.batch_bytes / size.bytes;
        values[i][2] =
            fmax(0, (double)page->reports[shown.rank].peak_bytes / size.bytes - values[i][0] - values[i][1]);
    }
    sw_chart chart = {.title = "Each rank's memory",
                      .note = "The rest is the kernels' scratch memory, and on a CPU also the compiler, "
                              "libraries and mapped files.",
                      .x = {.unit = size.name, .has_zero = true},
                      .y = {.names = rows, .name_count = count},
                      .series = parts,
                      .series_count = SW_COUNT(parts)};
    sw_chart_stack(page->arena, &chart, values[0]);
    sw_page_add_markup(page, sw_chart_html(page->arena, &chart));
}

void sw_add_memory_section(sw_page *page) {
    sw_page_add(page, "h2", "Memory");
    add_activations(page);
    add_totals(page);
}
