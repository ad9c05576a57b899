// The plot is an <svg> of its own, and its labels hang outside it. Texts, markers and bars stand at
// percentages of it and lines are stretched over it, so in a page it takes any width with no script.
#include "formats/chart.h"

#include "base/numbers.h"
#include "base/text.h"
#include "formats/chart_axis.h"
#include "formats/markup.h"

#include <math.h>
#include <string.h>

// In pixels. WIDTH is the plot's in a file, and the grid that lines are drawn on.
enum { WIDTH = 640, HEIGHT = 280, ROW = 26, BAR = 18, LETTER = 7, LINE = 18, KEY = 22, RIGHT = 24 };
enum { LONGEST_LABEL = 24, UNCROWDED_TICKS = 5 };

typedef struct {
    sw_arena *arena;
    const sw_chart *chart;
    sw_text out;
    sw_ruler x, y;
    int height, left, bottom; // the plot's, and the margins that its labels need
} drawing;

const char *sw_colour_text(int colour) {
    static const char *const colours[] = {"#3b7dd8", "#ee8a2b", "#35a167", "#dc4c4c", "#9468d4",
                                          "#22a6b3", "#c7a51c", "#dd6fb0", "#98a1ab"};
    return colours[colour == SW_GREY ? colour : colour % SW_GREY];
}

static const char *text_of(const drawing *d, const char *text) {
    return sw_markup_text(d->arena, text ? text : "");
}

// Cuts a long label at a character's start.
static const char *shortened(sw_arena *arena, const char *label) {
    int length = LONGEST_LABEL - 1;
    if (strlen(label) <= LONGEST_LABEL)
        return label;
    while (length && (label[length] & 0xC0) == 0x80)
        length--;
    return sw_arena_format(arena, "%.*s…", length, label);
}

static void cover_data(drawing *d) {
    const sw_chart *chart = d->chart;
    for (int s = 0; s < chart->series_count; s++)
        for (int i = 0; i < chart->series[s].count; i++) {
            const sw_point *point = &chart->series[s].points[i];
            sw_ruler_cover(&d->x, point->x);
            sw_ruler_cover(&d->y, point->y);
            if (point->low < point->high) {
                sw_ruler_cover(&d->y, point->low);
                sw_ruler_cover(&d->y, point->high);
            }
        }
    for (int i = 0; i < chart->bar_count; i++) {
        sw_ruler_cover(&d->x, chart->bars[i].begin);
        sw_ruler_cover(&d->x, chart->bars[i].end);
    }
}

static drawing lay_out(sw_arena *arena, const sw_chart *chart) {
    drawing d = {arena, chart, sw_text_in(arena), sw_ruler_for(&chart->x), sw_ruler_for(&chart->y), 0, 0, 0};
    cover_data(&d);
    sw_ruler_finish(arena, &d.x, false);
    sw_ruler_finish(arena, &d.y, true);
    int letters = 3;
    for (int i = 0; i < d.y.ticks.count; i++)
        letters = (int)sw_max(letters, (int64_t)strnlen(d.y.ticks.items[i].text, LONGEST_LABEL));
    d.left = LETTER * letters + 10 + (chart->y.label ? LINE : 0);
    d.bottom = LINE + 6 + (chart->x.label ? LINE : 0);
    d.height = chart->height ? chart->height : chart->y.name_count ? ROW * chart->y.name_count : HEIGHT;
    return d;
}

// In percent of the plot's width.
static double across(const drawing *d, double x) {
    return 100 * sw_ruler_place(&d->x, x);
}

// In pixels from the plot's top.
static double down(const drawing *d, double y) {
    double place = sw_ruler_place(&d->y, y);
    return d->height * (d->chart->y.name_count ? place : 1 - place);
}

static bool shows(const drawing *d, const sw_point *point) {
    return sw_ruler_shows(&d->x, point->x) && sw_ruler_shows(&d->y, point->y);
}

// Ends an element whose opening tag is still open.
static void end_element(drawing *d, const char *element, const char *note) {
    if (note)
        sw_text_add(&d->out, "><title>%s</title></%s>\n", text_of(d, note), element);
    else
        sw_text_add(&d->out, "/>\n");
}

static void draw_grid(drawing *d) {
    sw_text_add(&d->out, "<g stroke='currentColor' stroke-opacity='.14' shape-rendering='crispEdges'>\n");
    for (int i = 0; i < d->x.ticks.count; i++) {
        double x = across(d, d->x.ticks.items[i].value);
        sw_text_add(&d->out, "<line x1='%.2f%%' x2='%.2f%%' y2='%d'/>\n", x, x, d->height + 4);
    }
    for (int i = 0; i < d->y.ticks.count && !d->chart->y.name_count; i++) {
        double y = down(d, d->y.ticks.items[i].value);
        sw_text_add(&d->out, "<line x1='-4' x2='100%%' y1='%.1f' y2='%.1f'/>\n", y, y);
    }
    sw_text_add(&d->out, "<line x2='100%%' y1='%d' y2='%d' stroke-opacity='.5'/>\n</g>\n", d->height,
                d->height);
}

static void draw_labels(drawing *d) {
    sw_text *out = &d->out;
    sw_text_add(out, "<g fill='currentColor' fill-opacity='.75' font-size='12' text-anchor='middle'>\n");
    for (int i = 0; i < d->x.ticks.count; i++) {
        const sw_tick *tick = &d->x.ticks.items[i];
        bool is_crowded = d->x.ticks.count > UNCROWDED_TICKS && i % 2 && !d->chart->x.name_count;
        sw_text_add(out, "<text x='%.2f%%' y='%d'%s>%s</text>\n", across(d, tick->value), d->height + LINE,
                    is_crowded ? " class='crowded'" : "", text_of(d, shortened(d->arena, tick->text)));
    }
    for (int i = 0; i < d->y.ticks.count; i++)
        sw_text_add(out, "<text x='-8' y='%.1f' text-anchor='end'>%s</text>\n",
                    down(d, d->y.ticks.items[i].value) + 4,
                    text_of(d, shortened(d->arena, d->y.ticks.items[i].text)));
    if (d->chart->x.label)
        sw_text_add(out, "<text x='50%%' y='%d'>%s</text>\n", d->height + 2 * LINE,
                    text_of(d, d->chart->x.label));
    if (d->chart->y.label)
        sw_text_add(out, "<text transform='rotate(-90)' x='%d' y='%d'>%s</text>\n", -d->height / 2,
                    12 - d->left, text_of(d, d->chart->y.label));
    sw_text_add(out, "</g>\n");
}

static void draw_bar(drawing *d, const sw_bar *bar) {
    if (!sw_ruler_shows(&d->x, bar->begin) || !sw_ruler_shows(&d->x, bar->end) || bar->begin == bar->end)
        return;
    const sw_series *series = &d->chart->series[bar->series];
    double left = across(d, fmin(bar->begin, bar->end)), right = across(d, fmax(bar->begin, bar->end));
    double thickness = (double)d->height / (double)sw_max(1, d->chart->y.name_count) * BAR / ROW;
    sw_text_add(&d->out, "<rect x='%.2f%%' width='%.2f%%' y='%.1f' height='%.1f' fill='%s'%s", left,
                right - left, down(d, bar->row) - thickness / 2, thickness, sw_colour_text(series->colour),
                series->is_faint ? " opacity='.4'" : "");
    end_element(d, "rect", bar->note);
    if (bar->label && (right - left) * WIDTH / 100 >= LETTER * (double)strlen(bar->label))
        sw_text_add(&d->out,
                    "<text x='%.2f%%' y='%.1f' font-size='11' text-anchor='middle' fill='#fff' "
                    "pointer-events='none' class='crowded'>%s</text>\n",
                    (left + right) / 2, down(d, bar->row) + 4, text_of(d, bar->label));
}

static const char *stroke_of(const drawing *d, const sw_series *series) {
    return sw_arena_format(d->arena, "stroke='%s' stroke-width='%s'%s", sw_colour_text(series->colour),
                           series->is_faint ? "1' stroke-opacity='.45" : "1.8",
                           series->is_dashed ? " stroke-dasharray='5 4'" : "");
}

static void draw_line(drawing *d, const sw_series *series) {
    sw_text path = sw_text_in(d->arena);
    double first = 0;
    bool is_joined = false;
    for (int i = 0; i < series->count; i++) {
        const sw_point *point = &series->points[i];
        if (shows(d, point)) {
            double x = across(d, point->x) * WIDTH / 100;
            first = path.length ? first : x;
            sw_text_add(&path, "%c%.1f %.1f", is_joined ? 'L' : 'M', x, down(d, point->y));
        }
        is_joined = shows(d, point);
    }
    if (!path.length)
        return;
    sw_text_add(&d->out, "<svg viewBox='0 0 %d %d' preserveAspectRatio='none' overflow='visible'>\n", WIDTH,
                d->height);
    if (series->is_filled)
        sw_text_add(&d->out, "<path d='%sV%dH%.1fz' fill='%s' opacity='.15'/>\n", path.chars, d->height,
                    first, sw_colour_text(series->colour));
    sw_text_add(&d->out,
                "<path d='%s' fill='none' %s stroke-linejoin='round' vector-effect='non-scaling-stroke'/>\n"
                "</svg>\n",
                path.chars, stroke_of(d, series));
}

static void draw_error_bar(drawing *d, const sw_point *point, const char *colour) {
    if (point->low < point->high && sw_ruler_shows(&d->y, point->low) && sw_ruler_shows(&d->y, point->high))
        sw_text_add(&d->out,
                    "<svg x='%.2f%%' overflow='visible'><path d='M-4 %.1fh8m-4 0V%.1fm-4 0h8' fill='none' "
                    "stroke='%s'/></svg>\n",
                    across(d, point->x), down(d, point->low), down(d, point->high), colour);
}

// A point with no neighbour has a marker in any case, since no line shows it.
static void draw_points(drawing *d, const sw_series *series) {
    const char *colour = sw_colour_text(series->colour);
    for (int i = 0; i < series->count; i++) {
        const sw_point *point = &series->points[i];
        if (!shows(d, point))
            continue;
        draw_error_bar(d, point, colour);
        bool is_alone = !(i > 0 && shows(d, point - 1)) && !(i + 1 < series->count && shows(d, point + 1));
        if (!series->has_markers && !is_alone)
            continue;
        sw_text_add(&d->out,
                    "<circle cx='%.2f%%' cy='%.1f' r='3.5' stroke='%s' stroke-width='1.5' fill='%s'%s",
                    across(d, point->x), down(d, point->y), colour, point->is_hollow ? "#fff" : colour,
                    point->is_hollow ? " class='hollow'" : "");
        end_element(d, "circle", point->note);
    }
}

static void draw_plot(drawing *d) {
    draw_grid(d);
    draw_labels(d);
    for (int i = 0; i < d->chart->bar_count; i++)
        draw_bar(d, &d->chart->bars[i]);
    for (int s = 0; s < d->chart->series_count; s++)
        draw_line(d, &d->chart->series[s]);
    for (int s = 0; s < d->chart->series_count; s++)
        draw_points(d, &d->chart->series[s]);
}

// A series' sample for the legend, KEY by 10 pixels.
static const char *key_of(const drawing *d, const sw_series *series) {
    const char *colour = sw_colour_text(series->colour);
    if (!series->count)
        return sw_arena_format(d->arena, "<rect x='%d' width='10' height='10' rx='2' fill='%s'%s/>", KEY - 10,
                               colour, series->is_faint ? " opacity='.4'" : "");
    const char *line = sw_arena_format(d->arena, "<path d='M0 5h%d' %s/>", KEY, stroke_of(d, series));
    if (!series->has_markers)
        return line;
    bool is_hollow = true;
    for (int i = 0; i < series->count; i++)
        is_hollow &= series->points[i].is_hollow;
    return sw_arena_format(
        d->arena, "%s<circle cx='%d' cy='5' r='3.5' stroke='%s' stroke-width='1.5' fill='%s'%s/>", line,
        KEY / 2, colour, is_hollow ? "#fff" : colour, is_hollow ? " class='hollow'" : "");
}

// Returns where it ends, from the top.
static int draw_legend(drawing *d, int top) {
    int x = 0, y = top;
    for (int s = 0; s < d->chart->series_count; s++) {
        const sw_series *series = &d->chart->series[s];
        if (!series->name)
            continue;
        int width = KEY + 5 + LETTER * (int)strlen(series->name) + 10;
        if (y == top || x + width > WIDTH) {
            x = 0;
            y += LINE;
        }
        sw_text_add(&d->out, "<g transform='translate(%d %d)'>%s<text x='%d' y='9'>%s</text></g>\n",
                    d->left + x, y - 10, key_of(d, series), KEY + 5, text_of(d, series->name));
        x += width;
    }
    return y;
}

// Breaks the note at spaces. Returns where it ends, from the top.
static int draw_note(drawing *d, int top) {
    enum { LETTERS = WIDTH / (LETTER - 1) };
    for (const char *rest = d->chart->note; rest && *rest; rest += *rest == ' ') {
        const char *space = strlen(rest) > LETTERS ? memrchr(rest, ' ', LETTERS) : NULL;
        int length = space ? (int)(space - rest) : (int)strlen(rest);
        top += LINE;
        sw_text_add(&d->out, "<text x='%d' y='%d' opacity='.75'>%s</text>\n", d->left, top,
                    text_of(d, sw_arena_format(d->arena, "%.*s", length, rest)));
        rest += length;
    }
    return top;
}

const char *sw_chart_svg(sw_arena *arena, const sw_chart *chart) {
    enum { MARGIN = 12 };
    drawing d = lay_out(arena, chart);
    d.left += MARGIN;
    sw_text_add(&d.out, "<text x='%d' y='%d' font-size='15' font-weight='bold'>%s</text>\n", d.left,
                2 * MARGIN, text_of(&d, chart->title));
    int top = draw_legend(&d, 2 * MARGIN + 4) + MARGIN + 2;
    int height = draw_note(&d, top + d.height + d.bottom) + MARGIN, width = d.left + WIDTH + RIGHT + MARGIN;
    sw_text_add(&d.out, "<svg x='%d' y='%d' width='%d' height='%d' overflow='visible'>\n", d.left, top, WIDTH,
                d.height);
    d.left -= MARGIN;
    draw_plot(&d);
    return sw_arena_format(
        arena,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
        "font-family='sans-serif' font-size='12' color='#1c2128' fill='#1c2128'>\n"
        "<rect width='100%%' height='100%%' fill='#fff'/>\n%s</svg>\n</svg>\n",
        width, height, width, height, d.out.chars);
}

const char *sw_chart_html(sw_arena *arena, const sw_chart *chart) {
    drawing d = lay_out(arena, chart);
    const char *title = text_of(&d, chart->title);
    sw_text_add(&d.out, "<figure>\n<figcaption>%s</figcaption>\n<div class='legend'>\n", title);
    for (int s = 0; s < chart->series_count; s++)
        if (chart->series[s].name)
            sw_text_add(&d.out, "<span><svg width='%d' height='10'>%s</svg>%s</span>\n", KEY,
                        key_of(&d, &chart->series[s]), text_of(&d, chart->series[s].name));
    sw_text_add(&d.out,
                "</div>\n<div class='plot' style='padding:12px %dpx %dpx %dpx'>\n"
                "<svg width='100%%' height='%d' overflow='visible' role='img' aria-label='%s'>\n",
                RIGHT, d.bottom, d.left, d.height, title);
    draw_plot(&d);
    sw_text_add(&d.out, "</svg>\n</div>\n");
    if (chart->note)
        sw_text_add(&d.out, "<p>%s</p>\n", text_of(&d, chart->note));
    sw_text_add(&d.out, "</figure>\n");
    return d.out.chars;
}

void sw_chart_stack(sw_arena *arena, sw_chart *chart, const double *values) {
    SW_VEC(sw_bar) bars = {0};
    for (int row = 0; row < chart->y.name_count; row++) {
        double ends[2] = {0, 0}; // to the right, and to the left
        for (int s = 0; s < chart->series_count; s++) {
            double value = values[row * chart->series_count + s], *end = &ends[value < 0];
            const char *name = chart->series[s].name, *unit = chart->x.unit;
            const char *note = sw_arena_format(arena, "%s: %.4g%s", name ? name : chart->y.names[row], value,
                                               unit ? unit : "");
            if (!isfinite(value))
                continue;
            SW_PUSH(arena, &bars, (sw_bar){row, s, *end, *end + value, .note = note});
            *end += value;
        }
    }
    chart->bars = bars.items;
    chart->bar_count = bars.count;
}
