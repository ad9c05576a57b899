// The page's frame, its figures at a glance, and the curves.
#include "train/views/page.h"

#include "formats/markup.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char style[] =
    ".ending{color:var(--ink);background:var(--tint);border-left:4px solid #dc4c4c;padding:8px 12px}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(130px,1fr));gap:8px;margin:16px 0}\n"
    ".tiles div{background:var(--tint);border-radius:8px;padding:8px 12px}\n"
    ".tiles b{display:block;font-size:20px;font-variant-numeric:tabular-nums}\n"
    "small{display:block;color:var(--faint);font-size:13px}\n"
    ".curves{display:flex;flex-wrap:wrap;gap:0 12px}.curves figure{flex:1 1 310px}\n"
    ".plan{display:flex;align-items:center;gap:8px;margin:14px 0;overflow-x:auto;overflow-wrap:anywhere}\n"
    ".stage{flex:1;align-self:stretch;min-width:170px;border:1px solid var(--rule);border-radius:8px;"
    "border-top:4px solid #3b7dd8;padding:8px 12px 10px}\n"
    ".stage>small{margin-top:4px}\n"
    ".rank{background:var(--tint);border-radius:6px;padding:6px 10px;margin-top:6px;font-size:13px}\n"
    ".rank svg{display:block;margin-top:4px}\n"
    ".link{flex:none;text-align:center;font-size:12px;color:var(--faint)}\n"
    ".link svg{display:block;margin:auto}\n"
    "code,pre{font-size:12.5px}pre{overflow-x:auto;background:var(--tint);padding:12px;border-radius:8px}\n"
    "ul{color:var(--faint);font-size:13px;padding-left:20px}summary{cursor:pointer;margin-top:28px}\n"
    ".left{text-align:left}td.wraps{text-align:left;white-space:normal;overflow-wrap:anywhere;min-width:"
    "150px}\n"
    "td svg{margin-left:6px}\n"
    "@media(max-width:700px){.plan{flex-direction:column;align-items:stretch}"
    ".link{display:flex;justify-content:center;align-items:center;gap:8px}"
    ".link svg{margin:14px -10px;transform:rotate(90deg)}}\n";

void sw_page_add_markup(sw_page *page, const char *markup) {
    sw_text_add(&page->body, "%s\n", markup);
}

void sw_page_add(sw_page *page, const char *tag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    if (vasprintf(&text, format, arguments) >= 0) {
        sw_text_add(&page->body, "<%s>%s</%.*s>\n", tag, sw_markup_text(page->arena, text),
                    (int)strcspn(tag, " "), tag);
        free(text);
    }
    va_end(arguments);
}

bool sw_stands_for_others(const sw_setup *setup, const sw_rank_report *reports, int rank) {
    for (int other = 0; other < rank; other++)
        if (reports[other].samples && reports[other].stage == reports[rank].stage &&
            setup->cluster.ranks[other].kind == setup->cluster.ranks[rank].kind)
            return false;
    return reports[rank].samples;
}

const char *sw_rank_label(const sw_page *page, int rank) {
    if (page->setup->plan.placement.stage_count == 1)
        return sw_arena_format(page->arena, "rank %d", rank);
    return sw_arena_format(page->arena, "stage %d, rank %d", page->reports[rank].stage, rank);
}

// Three digits, and no exponent.
static const char *figure(sw_arena *arena, double value, const char *unit) {
    return sw_arena_format(arena, "%.*f %s", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value, unit);
}

const char *sw_time_text(sw_arena *arena, double seconds) {
    return seconds < 1e-3 ? figure(arena, seconds * 1e6, "µs")
           : seconds < 1  ? figure(arena, seconds * 1e3, "ms")
                          : figure(arena, seconds, "s");
}

const char *sw_count_text(sw_arena *arena, double count, const char *noun, const char *plural) {
    const char *word = count == 1 ? noun : plural ? plural : sw_arena_format(arena, "%ss", noun);
    long whole = lround(fmin(count, 1e6));
    if (whole >= 1000000)
        return sw_arena_format(
            arena, "%s %s", count < 1e9 ? figure(arena, count / 1e6, "M") : figure(arena, count / 1e9, "G"),
            word);
    return whole < 1000 ? sw_arena_format(arena, "%ld %s", whole, word)
                        : sw_arena_format(arena, "%ld,%03ld %s", whole / 1000, whole % 1000, word);
}

static void add_tile(sw_page *page, const char *name, const char *value) {
    sw_page_add_markup(page, "<div>");
    sw_page_add(page, "small", "%s", name);
    sw_page_add(page, "b", "%s", value);
    sw_page_add_markup(page, "</div>");
}

static void add_last_value(sw_page *page, const char *name, const sw_curve *curve) {
    if (curve->count)
        add_tile(page, name, sw_arena_format(page->arena, "%.4g", curve->last));
}

static void add_tiles(sw_page *page) {
    sw_arena *arena = page->arena;
    const sw_curves *curves = page->curves;
    int64_t steps = sw_data_total_steps(page->setup->task.data), peak = 0;
    for (int rank = 0; rank < page->setup->plan.ranks; rank++)
        peak = sw_max(peak, (int64_t)page->reports[rank].peak_bytes);
    sw_page_add_markup(page, "<div class='tiles'>");
    add_tile(page, curves->steps == steps ? "steps" : sw_arena_format(arena, "steps, of %" PRId64, steps),
             sw_arena_format(arena, "%" PRId64, curves->steps));
    add_last_value(page, "last loss", &curves->loss);
    add_last_value(page, "eval loss", &curves->eval_loss);
    if (curves->metric)
        add_last_value(page, sw_arena_format(arena, "eval %s", curves->metric), &curves->eval_metric);
    if (curves->median_ms > 0) {
        double rate = 1e3 * (double)page->setup->task.batch / curves->median_ms;
        add_tile(page, "median step", sw_time_text(arena, curves->median_ms / 1e3));
        add_tile(page, "samples a second",
                 rate < 100 ? figure(arena, rate, "") : sw_count_text(arena, rate, "", ""));
    }
    add_tile(page, "peak memory", sw_bytes_text(arena, peak));
    sw_page_add_markup(page, "</div>");
}

// "2 ranks of NVIDIA H100 and 1 rank of AMD EPYC".
static const char *hardware_text(const sw_page *page) {
    const sw_cluster *cluster = &page->setup->cluster;
    sw_text text = sw_text_in(page->arena);
    for (int kind = 0; kind < cluster->kind_count; kind++) {
        const char *name = NULL;
        int ranks = 0;
        for (int rank = 0; rank < cluster->rank_count; rank++)
            if (cluster->ranks[rank].kind == kind && !sw_is_idle(&page->setup->plan, rank)) {
                name = cluster->ranks[rank].name;
                ranks++;
            }
        if (name)
            sw_text_add(&text, "%s%s of %s", text.length ? " and " : "",
                        sw_count_text(page->arena, ranks, "rank", NULL), name);
    }
    return text.chars;
}

static void add_heading(sw_page *page, const char *title) {
    sw_arena *arena = page->arena;
    const sw_setup *setup = page->setup;
    sw_page_add(page, "h1", "%s", title);
    sw_page_add(page, "p", "%s, batch %" PRId64 ", products in %s, on %s",
                sw_count_text(arena, (double)setup->plan.parameters, "parameter", NULL), setup->task.batch,
                sw_arithmetic(setup, page->reports), hardware_text(page));
    if (page->resumed)
        sw_page_add(page, "p",
                    "Resumed after step %" PRId64
                    ". The curves show the whole run, and the rest what came since.",
                    page->resumed);
    if (page->ending)
        sw_page_add(page, "p class='ending'", "The run ended early: %s.", page->ending);
    add_tiles(page);
}

typedef struct {
    sw_series items[5];
    int count;
} series_list;

static void add_curve(const sw_page *page, series_list *list, const sw_curve *curve, const char *name,
                      sw_colour colour) {
    enum { MOST_MARKERS = 30 };
    sw_series extremes = sw_curve_extremes(page->arena, curve), means = sw_curve_means(page->arena, curve);
    extremes.colour = means.colour = (int)colour;
    extremes.is_faint = true;
    means.name = name;
    means.has_markers = means.count <= MOST_MARKERS;
    for (sw_point *point = (sw_point *)means.points; means.has_markers && point < means.points + means.count;
         point++)
        point->note = sw_arena_format(page->arena, "step %.0f: %.5g", point->x, point->y);
    if (extremes.count)
        list->items[list->count++] = extremes;
    if (means.count)
        list->items[list->count++] = means;
}

// Logarithmic where a linear axis would flatten most of a curve.
static sw_axis_scale scale_for(const series_list *list) {
    double least = INFINITY, most = 0;
    for (const sw_series *series = list->items; series < list->items + list->count; series++)
        for (int i = 0; i < series->count; i++) {
            least = fmin(least, series->points[i].y);
            most = fmax(most, series->points[i].y);
        }
    return least > 0 && most > 10 * least ? SW_LOG10 : SW_LINEAR;
}

static void add_chart(sw_page *page, const series_list *list, sw_chart chart) {
    enum { HEIGHT = 190 };
    chart.x = (sw_axis){"step", .is_whole = true};
    chart.y.scale = scale_for(list);
    chart.series = list->items;
    chart.series_count = list->count;
    chart.height = HEIGHT;
    if (list->count)
        sw_page_add_markup(page, sw_chart_html(page->arena, &chart));
}

static void add_curves(sw_page *page) {
    const sw_curves *curves = page->curves;
    series_list loss = {0}, metric = {0}, time = {0};
    add_curve(page, &loss, &curves->loss, "training", SW_BLUE);
    add_curve(page, &loss, &curves->eval_loss, "evaluation", SW_ORANGE);
    add_curve(page, &metric, &curves->eval_metric, curves->metric, SW_ORANGE);
    add_curve(page, &time, &curves->step_ms, "measured", SW_GREEN);
    double predicted = 1e3 * page->setup->forecast.seconds;
    sw_point ends[] = {{.x = (double)page->resumed + 1, .y = predicted},
                       {.x = (double)curves->steps, .y = predicted}};
    if (curves->steps > page->resumed)
        time.items[time.count++] = (sw_series){"predicted", SW_GREY, ends,
                                               curves->steps > page->resumed + 1 ? 2 : 1, .is_dashed = true};
    sw_page_add_markup(page, "<div class='curves'>");
    add_chart(page, &loss, (sw_chart){.title = "Loss"});
    add_chart(page, &metric, (sw_chart){.title = "Evaluation"});
    add_chart(page, &time, (sw_chart){.title = "Step time", .y = {.unit = " ms", .has_zero = true}});
    sw_page_add_markup(page, "</div>");
    if (curves->steps > SW_CURVE_BINS)
        sw_page_add(page, "small",
                    "A bold line is the mean of each %" PRId64
                    " steps, and a faint one joins their extremes.",
                    sw_ceil_div(curves->steps, SW_CURVE_BINS));
}

static void add_job(sw_page *page) {
    const char *yaml = "";
    sw_status_free(sw_job_format(page->arena, page->setup->task.job, &yaml));
    sw_text_add(&page->body, "<details><summary>The job, with its overrides and defaults</summary><pre>");
    char *rest = sw_arena_string(page->arena, yaml);
    for (const char *line; (line = strsep(&rest, "\n")) && rest;)
        sw_page_add_markup(page, sw_markup_text(page->arena, line));
    sw_page_add_markup(page, "</pre></details>");
    sw_page_add(page, "small", "Written by Swingle %s.", SW_VERSION);
}

const char *sw_page_text(sw_page *page) {
    const sw_task *task = &page->setup->task;
    const char *run = basename(task->job->output.dir), *model = basename(task->model->name);
    const char *title = strcmp(run, model) != 0 ? sw_arena_format(page->arena, "%s: %s", run, model) : run;
    page->body = sw_text_in(page->arena);
    add_heading(page, title);
    add_curves(page);
    sw_add_plan_section(page);
    if (page->shown.count) {
        sw_add_time_section(page);
        sw_add_memory_section(page);
        sw_add_kernel_section(page);
    }
    add_job(page);
    return sw_html_page(page->arena, title, style, page->body.chars);
}
