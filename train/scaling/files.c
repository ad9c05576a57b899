// A study's table, plots and page.
#include "base/numbers.h"
#include "base/printable.h"
#include "base/text.h"
#include "formats/csv_write.h"
#include "formats/markup.h"
#include "train/scaling/results.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char table_name[] = "scaling.csv", page_name[] = "scaling.html";
static const char *const plot_names[] = {"speedup.svg", "efficiency.svg", "lost_time.svg", "sweep.svg",
                                         "memory.svg"};

// clang-format off
static const char *const columns[] = {
    "ranks", "kind", "runs", "batch", "step_ms", "step_ms_min", "step_ms_max", "samples_per_s", "speedup",
    "ideal_speedup", "efficiency", "ideal_ms", "lost_ms", "communication_ms", "imbalance_ms", "bubble_ms",
    "recompute_ms", "extra_compute_ms", "working_ranks", "stages", "micro_batches", "activation_bytes",
    "planned_bytes", "folder", "failure"};
// clang-format on

typedef struct {
    const char *text;
    bool is_number;
} cell;
typedef SW_VEC(cell) cells;

static void add_numbers(sw_arena *arena, cells *row, int decimals, const double *numbers, int count) {
    for (int i = 0; i < count; i++)
        SW_PUSH(arena, row, (cell){sw_arena_format(arena, "%.*f", decimals, numbers[i] + 0.0), true});
}

static void add_figures(sw_arena *arena, const sw_study_row *row, cells *list) {
    const sw_study_run *run = row->run;
    double figures[] = {row->step.median,
                        row->step.low,
                        row->step.high,
                        row->samples_per_second,
                        row->speedup.median,
                        row->ideal_speedup,
                        row->speedup.median / row->ideal_speedup,
                        row->ideal,
                        row->step.median - row->ideal};
    double plan[] = {run->workers, run->stages, (double)run->micro_batches, (double)run->activation_bytes,
                     (double)run->planned_bytes};
    add_numbers(arena, list, 0, &(double){(double)run->samples}, 1);
    add_numbers(arena, list, 6, figures, SW_COUNT(figures));
    add_numbers(arena, list, 6, row->parts, SW_LOST_PARTS);
    add_numbers(arena, list, 0, plan, SW_COUNT(plan));
}

static cells headings_of(const sw_study *study) {
    cells list = {0};
    if (study->key)
        SW_PUSH(study->arena, &list, (cell){.text = study->key});
    for (int i = 0; i < SW_COUNT(columns); i++)
        SW_PUSH(study->arena, &list, (cell){.text = columns[i]});
    return list;
}

static cells cells_of(const sw_study *study, const sw_study_row *row) {
    sw_arena *arena = study->arena;
    const sw_study_point *point = row->point;
    const char *value = study->values.items[point->value];
    sw_tree_kind kind = sw_tree_plain(arena, value)->kind;
    cells list = {0};
    if (study->key)
        SW_PUSH(arena, &list, (cell){value, kind == SW_TREE_INTEGER || kind == SW_TREE_REAL});
    add_numbers(arena, &list, 0, &(double){point->ranks}, 1);
    SW_PUSH(arena, &list, (cell){.text = sw_point_kind(study, point)});
    add_numbers(arena, &list, 0, &(double){point->runs.count}, 1);
    if (row->run)
        add_figures(arena, row, &list);
    while (list.count < SW_COUNT(columns) + (study->key != NULL) - 2)
        SW_PUSH(arena, &list, (cell){.text = ""});
    SW_PUSH(arena, &list, (cell){.text = sw_arena_format(arena, "points/%s", basename(point->folder))});
    SW_PUSH(arena, &list, (cell){.text = point->failure ? point->failure : ""});
    return list;
}

static const char *table_text(const sw_study *study, const sw_study_row *rows) {
    sw_text text = sw_text_in(study->arena);
    for (int r = -1; r < study->points.count; r++) {
        cells list = r < 0 ? headings_of(study) : cells_of(study, &rows[r]);
        for (const cell *next = list.items; next < list.items + list.count; next++)
            sw_text_add(&text, "%s%s",
                        next->is_number ? next->text
                                        : sw_csv_text(study->arena, sw_printable(study->arena, next->text)),
                        next + 1 < list.items + list.count ? "," : "\n");
    }
    return text.chars;
}

static void add_page_row(sw_text *body, const sw_study *study, const sw_study_row *row) {
    sw_arena *arena = study->arena;
    sw_text_add(body, "<tr><td>%s</td><td>%s</td>", sw_markup_text(arena, sw_point_name(study, row->point)),
                sw_point_kind(study, row->point));
    if (row->run)
        sw_text_add(body,
                    "<td>%" PRId64 "</td><td>%.3f</td><td>%.2f</td><td>%.0f%%</td><td>%d</td><td>%d</td>",
                    row->run->samples, row->step.median, row->speedup.median,
                    100 * row->speedup.median / row->ideal_speedup, row->run->workers, row->run->stages);
    else
        sw_text_add(body, "<td colspan=\"6\">%s</td>", sw_markup_text(arena, row->point->failure));
    sw_text_add(body, "</tr>\n");
}

static const char *page_text(const sw_study *study, const sw_study_row *rows, sw_study_plots plots) {
    sw_arena *arena = study->arena;
    const char *title = sw_arena_format(arena, "%s scaling of %s", study->weak ? "Weak" : "Strong",
                                        basename(study->job.file));
    sw_text body = sw_text_in(arena);
    sw_text_add(&body,
                "<h1>%s</h1>\n<table>\n<tr><th>point</th><th>kind</th><th>batch</th><th>ms a "
                "step</th><th>speed-up</th>"
                "<th>efficiency</th><th>working ranks</th><th>stages</th></tr>\n",
                sw_markup_text(arena, title));
    for (int r = 0; r < study->points.count; r++)
        add_page_row(&body, study, &rows[r]);
    sw_text_add(&body, "</table>\n");
    for (int i = 0; i < plots.count; i++)
        sw_text_add(&body, "%s", sw_chart_html(arena, &plots.items[i].chart));
    return sw_html_page(arena, title, "", body.chars);
}

static bool holds(sw_arena *arena, const char *path, const char *text) {
    sw_bytes old;
    sw_status_free(sw_map_file(arena, path, &old));
    return old.size == strlen(text) && !memcmp(old.data, text, old.size);
}

static sw_status move_aside(const sw_study *study, const char *name, const char **archive) {
    const char *path = sw_path_join(study->arena, study->job.output.dir, name);
    if (access(path, F_OK))
        return SW_OK;
    if (!*archive)
        SW_TRY(sw_make_archive(study->arena, study->job.output.dir, archive));
    return rename(path, sw_path_join(study->arena, *archive, name))
               ? sw_error(SW_FAILED, "%s: cannot move it to %s: %s", path, *archive, strerror(errno))
               : SW_OK;
}

sw_status sw_write_study(const sw_study *study, const sw_study_row *rows, const char **archive) {
    sw_arena *arena = study->arena;
    const char *folder = study->job.output.dir, *table = table_text(study, rows);
    *archive = NULL;
    if (!holds(arena, sw_path_join(arena, folder, table_name), table)) {
        SW_TRY(move_aside(study, table_name, archive));
        SW_TRY(move_aside(study, page_name, archive));
        for (int i = 0; i < SW_COUNT(plot_names); i++)
            SW_TRY(move_aside(study, plot_names[i], archive));
    }
    SW_TRY(sw_write_text(sw_path_join(arena, folder, table_name), table));
    sw_study_plots plots = sw_plot_study(study, rows);
    for (int i = 0; i < plots.count; i++)
        SW_TRY(sw_write_text(sw_path_join(arena, folder, plots.items[i].name),
                             sw_chart_svg(arena, &plots.items[i].chart)));
    return sw_write_text(sw_path_join(arena, folder, page_name), page_text(study, rows, plots));
}
