// The costliest kernels, beside what the roofline allows them.
#include "train/views/page.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    int rank;
    const sw_kernel_row *kernel;
    double share; // of the time of its rank's kernels
} row;

static int costliest_first(const void *a, const void *b) {
    double first = ((const row *)a)->kernel->cost.seconds, second = ((const row *)b)->kernel->cost.seconds;
    return (first < second) - (first > second);
}

static void add_roofline(sw_page *page, const sw_kernel_row *kernel) {
    enum { WIDTH = 60 };
    double share = kernel->roofline_seconds / kernel->cost.seconds;
    sw_text_add(
        &page->body,
        "<td>%.0f%%<svg width='%d' height='9'><rect width='%d' height='9' fill='currentColor' opacity='.1'/>"
        "<rect width='%.1f' height='9' fill='%s'/></svg></td>\n",
        100 * share, WIDTH, WIDTH, WIDTH * fmin(1, share), sw_colour_text(SW_GREEN));
    sw_page_add(page, "td class='left'", "%s", kernel->is_memory_bound ? "memory" : "arithmetic");
}

static void add_row(sw_page *page, row entry, bool has_rank) {
    const sw_kernel_cost *cost = &entry.kernel->cost;
    sw_page_add_markup(page, "<tr><td class='wraps'>");
    sw_page_add(page, "code", "%s", entry.kernel->name);
    sw_page_add(page, "small", "%s", entry.kernel->kind);
    sw_page_add_markup(page, "</td>");
    sw_page_add(page, "td class='left'", "%s", entry.kernel->role);
    if (has_rank)
        sw_page_add(page, "td", "%d", entry.rank);
    sw_page_add(page, "td", "%d", cost->launches);
    sw_page_add(page, "td", "%s", sw_time_text(page->arena, cost->seconds));
    sw_page_add(page, "td", "%.1f%%", 100 * entry.share);
    sw_page_add(page, "td", "%s",
                cost->work.product_flops > 0
                    ? sw_arena_format(page->arena, "%.1f", cost->work.product_flops / cost->seconds / 1e9)
                    : "-");
    sw_page_add(page, "td", "%.1f", cost->work.bytes / cost->seconds / 1e9);
    add_roofline(page, entry.kernel);
    sw_page_add_markup(page, "</tr>");
}

static void add_table(sw_page *page, row *rows, int count, bool has_rank) {
    qsort(rows, (size_t)count, sizeof *rows, costliest_first);
    sw_text_add(&page->body,
                "<div class='table'><table>\n<tr><th class='left'>node</th><th "
                "class='left'>role</th>%s<th>launches</th>"
                "<th>time a step</th><th>share</th><th>GFLOP/s</th><th>GB/s</th><th>of the roofline</th>"
                "<th class='left'>bound by</th></tr>\n",
                has_rank ? "<th>rank</th>" : "");
    for (int i = 0; i < count && i < SW_COSTLIEST_KERNELS; i++)
        add_row(page, rows[i], has_rank);
    sw_page_add_markup(page, "</table></div>");
}

static void add_total(sw_page *page, sw_shown_rank shown) {
    const sw_kernel_table *all = &shown.view->kernels;
    const sw_rates *rates = &all->rates;
    bool is_narrow = page->setup->task.job->train.precision == SW_PRECISION_BF16;
    sw_page_add(
        page, "li",
        "Rank %d spends %s of a step in %s, at %.0f%% of a roofline of %.0f GFLOP/s and %.0f GB/s (%s).",
        shown.rank, sw_time_text(page->arena, all->seconds),
        sw_count_text(page->arena, all->launches, "launch", "launches and copies"),
        100 * all->roofline_seconds / all->seconds,
        (is_narrow ? rates->narrow_product_flops : rates->product_flops) / 1e9, rates->bytes / 1e9,
        shown.view->has_measured_rates ? "measured" : "typical of such a device, and not measured");
}

static bool is_listed(const sw_page *page, sw_shown_rank shown) {
    return sw_stands_for_others(page->setup, page->reports, shown.rank) && shown.view->kernels.seconds > 0;
}

void sw_add_kernel_section(sw_page *page) {
    row *rows = SW_NEW(page->arena, row, SW_COSTLIEST_KERNELS * page->shown.count);
    int count = 0;
    for (const sw_shown_rank *shown = page->shown.items; shown < page->shown.items + page->shown.count;
         shown++) {
        const sw_kernel_table *table = &shown->view->kernels;
        for (const sw_kernel_row *kernel = table->rows;
             is_listed(page, *shown) && kernel < table->rows + table->count; kernel++)
            rows[count++] = (row){shown->rank, kernel, kernel->cost.seconds / table->seconds};
    }
    sw_page_add(page, "h2", "Costliest kernels");
    add_table(page, rows, count, page->setup->plan.ranks > 1);
    sw_page_add_markup(page, "<ul>");
    for (int i = 0; i < page->shown.count; i++)
        if (is_listed(page, page->shown.items[i]))
            add_total(page, page->shown.items[i]);
    sw_page_add(page, "li",
                "The roofline is the least time that a kernel's arithmetic or its memory traffic needs at "
                "those rates. "
                "A kernel can pass 100%%: its data may stay in a cache, and the cost of operations other "
                "than products is an estimate.");
    sw_page_add_markup(page, "</ul>");
}
