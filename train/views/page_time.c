// Each rank's timeline, and its time beside the simulator's.
#include "train/views/page.h"

#include <inttypes.h>
#include <math.h>

typedef SW_VEC(sw_bar) bars;
typedef SW_VEC(const char *) names;

static const sw_series doings[SW_DOING_COUNT] = {
    [SW_DOING_FORWARD] = {.name = "forward", .colour = SW_BLUE},
    [SW_DOING_BACKWARD] = {.name = "backward", .colour = SW_ORANGE},
    [SW_DOING_BOTH] = {.name = "forward and backward", .colour = SW_PURPLE},
    [SW_DOING_UPDATE] = {.name = "update", .colour = SW_GREEN},
    [SW_DOING_DATA] = {.name = "data", .colour = SW_GOLD},
    [SW_DOING_OTHER] = {.name = "other", .colour = SW_GREY},
    [SW_DOING_PIPELINE] = {.name = "waiting for a stage", .colour = SW_GREY, .is_faint = true},
    [SW_DOING_SUMS] = {.name = "sums with other ranks", .colour = SW_RED}};

static bool are_alike(sw_slice a, sw_slice b) {
    return a.doing == b.doing && a.piece == b.piece;
}

// In milliseconds since `origin`.
static void add_row(const sw_page *page, bars *list, int row, sw_shown_rank shown, double origin) {
    const sw_sample *sample = &shown.view->typical;
    double start = 1e3 * (sample->time.begin - origin),
           each = 1e3 * (sample->time.end - sample->time.begin) / SW_SLICES;
    for (int first = 0, end = 0; first < SW_SLICES; first = end) {
        sw_slice slice = sample->slices[first];
        while (end < SW_SLICES && are_alike(slice, sample->slices[end]))
            end++;
        bool is_numbered = slice.piece >= 0 && page->reports[shown.rank].micro_batches > 1;
        bool meets_its_like = end < SW_SLICES && sample->slices[end].doing == slice.doing && end > first + 1;
        const char *label = is_numbered ? sw_arena_format(page->arena, "%d", slice.piece) : NULL;
        const char *note = sw_arena_format(page->arena, "%s%s%s: %s", doings[slice.doing].name,
                                           label ? ", micro-batch " : "", label ? label : "",
                                           sw_time_text(page->arena, (end - first) * each / 1e3));
        SW_PUSH(page->arena, list,
                (sw_bar){row, slice.doing, start + first * each, start + (end - meets_its_like) * each, note,
                         label});
    }
}

// By stage.
static sw_shown_rank *sorted_ranks(const sw_page *page) {
    sw_shown_rank *sorted = SW_NEW(page->arena, sw_shown_rank, page->shown.count), *next = sorted;
    for (int stage = 0; stage < page->setup->plan.placement.stage_count; stage++)
        for (int i = 0; i < page->shown.count; i++)
            if (page->reports[page->shown.items[i].rank].stage == stage)
                *next++ = page->shown.items[i];
    return sorted;
}

static const char *timeline_note(const sw_page *page) {
    sw_text note = sw_text_in(page->arena);
    if (page->shown.count < page->setup->plan.workers)
        sw_text_add(&note, "These are %d of the %d ranks that work, the busiest among them. ",
                    page->shown.count, page->setup->plan.workers);
    if (page->reports[page->shown.items[0].rank].micro_batches > 1)
        sw_text_add(&note, "The numbers are micro-batches. ");
    if (page->last_traced)
        sw_text_add(&note, "trace.json has every kernel and message of steps %" PRId64 " to %" PRId64 ".",
                    page->first_traced, page->last_traced);
    else
        sw_text_add(&note, "output.trace=true records every kernel and message for Perfetto.");
    return note.chars;
}

static void add_timeline(sw_page *page, const sw_shown_rank *ranks) {
    double origin = INFINITY;
    for (int i = 0; i < page->shown.count; i++)
        origin = fmin(origin, ranks[i].view->typical.time.begin);
    bars list = {0};
    names rows = {0};
    for (int i = 0; i < page->shown.count; i++) {
        SW_PUSH(page->arena, &rows, sw_rank_label(page, ranks[i].rank));
        add_row(page, &list, i, ranks[i], origin);
    }
    sw_series seen[SW_DOING_COUNT] = {0};
    for (int i = 0; i < list.count; i++)
        seen[list.items[i].series] = doings[list.items[i].series];
    sw_chart chart = {
        .title = sw_arena_format(page->arena, "Timeline of step %" PRId64, ranks[0].view->typical.step),
        .note = timeline_note(page),
        .x = {.unit = " ms", .has_zero = true},
        .y = {.names = rows.items, .name_count = rows.count},
        .series = seen,
        .series_count = SW_DOING_COUNT,
        .bars = list.items,
        .bar_count = list.count,
        .height = rows.count <= 8 ? 36 * rows.count : 0};
    sw_page_add_markup(page, sw_chart_html(page->arena, &chart));
}

static double *put_split(double *values, sw_rank_forecast split) {
    *values++ = 1e3 * split.busy_seconds;
    *values++ = 1e3 * split.pipeline_seconds;
    *values++ = 1e3 * split.sum_seconds;
    return values;
}

static const char *forecast_note(const sw_page *page) {
    const sw_setup *setup = page->setup;
    return sw_arena_format(page->arena, "The plan predicted a step of %s, from %s. The median step took %s.",
                           sw_time_text(page->arena, setup->forecast.seconds),
                           setup->timed ? "timings of its kernels"
                           : setup->cluster.measured
                               ? "a roofline of the devices' measured rates"
                               : "a roofline of typical rates, since it had no choice to make",
                           sw_time_text(page->arena, page->curves->median_ms / 1e3));
}

static void add_comparison(sw_page *page, const sw_shown_rank *ranks) {
    sw_series parts[] = {
        {.name = "working", .colour = SW_TEAL}, doings[SW_DOING_PIPELINE], doings[SW_DOING_SUMS]};
    parts[1].name = page->setup->plan.placement.stage_count > 1 ? parts[1].name : NULL;
    parts[2].name = page->setup->plan.workers > 1 ? parts[2].name : NULL;
    double *values = SW_NEW(page->arena, double, 2 * SW_COUNT(parts) * page->shown.count), *next = values;
    names rows = {0};
    for (int i = 0; i < page->shown.count; i++) {
        SW_PUSH(page->arena, &rows, sw_arena_format(page->arena, "rank %d predicted", ranks[i].rank));
        SW_PUSH(page->arena, &rows, "measured");
        next =
            put_split(put_split(next, page->setup->forecast.ranks[ranks[i].rank]), ranks[i].view->measured);
    }
    sw_chart chart = {.title = "Predicted against measured",
                      .note = page->curves->median_ms >= 0 ? forecast_note(page) : NULL,
                      .x = {.unit = " ms", .has_zero = true},
                      .y = {.names = rows.items, .name_count = rows.count},
                      .series = parts,
                      .series_count = SW_COUNT(parts),
                      .height = 20 * rows.count};
    sw_chart_stack(page->arena, &chart, values);
    sw_page_add_markup(page, sw_chart_html(page->arena, &chart));
}

void sw_add_time_section(sw_page *page) {
    const sw_shown_rank *ranks = sorted_ranks(page);
    sw_page_add(page, "h2", "Time");
    add_timeline(page, ranks);
    add_comparison(page, ranks);
}
