// The plan as a picture: the batch's way through the stages, each a box that holds its ranks.
#include "train/views/page.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_BOXES = 8, MOST_PIECES_DRAWN = 32 };

static const char *bytes_text(const sw_page *page, size_t bytes) {
    return sw_bytes_text(page->arena, (int64_t)bytes);
}

static void add_link(sw_page *page, const char *forward, const char *backward) {
    sw_page_add_markup(page, "<div class='link'>");
    sw_page_add(page, "div", "%s", forward);
    sw_text_add(&page->body,
                "<svg width='44' height='%d' fill='none' stroke-width='2'><path d='M1 7h40m-6 -5l6 5l-6 5' "
                "stroke='%s'/>",
                backward ? 28 : 14, sw_colour_text(SW_BLUE));
    if (backward)
        sw_text_add(&page->body, "<path d='M43 21h-40m6 -5l-6 5l6 5' stroke='%s'/>",
                    sw_colour_text(SW_ORANGE));
    sw_page_add_markup(page, "</svg>");
    if (backward)
        sw_page_add(page, "div", "%s", backward);
    sw_page_add_markup(page, "</div>");
}

// What passes the cut before a part, in a step.
static void add_crossing(sw_page *page, int part) {
    const sw_deal *deal = &page->setup->plan.deals.items[0];
    size_t values = 0, gradients = 0;
    for (const sw_handover *h = deal->handovers.items; h < deal->handovers.items + deal->handovers.count; h++)
        if (h->from < part && h->to >= part) {
            values += h->bytes;
            gradients += h->has_gradient ? h->bytes : 0;
        }
    add_link(page, bytes_text(page, values), gradients ? bytes_text(page, gradients) : NULL);
}

// The first and the last of the model's nodes that the part computes. The loss has no source.
static void add_nodes(sw_page *page, int part) {
    const sw_plan *plan = &page->setup->plan;
    const sw_graph *forward = page->setup->assignment.workload.forward;
    const bool *is_activation = sw_find_activations(page->arena, forward);
    sw_origin first = {0}, last = {0};
    for (int i = 0; i < forward->nodes.count; i++) {
        sw_origin origin = forward->nodes.items[i]->origin;
        if (!is_activation[i] || !origin.source || !origin.name || !origin.name[0] ||
            origin.source < plan->cuts[part] ||
            (part + 1 < plan->part_count && origin.source >= plan->cuts[part + 1]))
            continue;
        first = !first.name || origin.source < first.source ? origin : first;
        last = !last.name || origin.source > last.source ? origin : last;
    }
    if (!first.name)
        return;
    sw_page_add_markup(page, last.source == first.source ? "<div>Node" : "<div>Nodes");
    sw_page_add(page, "code", "%s", first.name);
    if (last.source != first.source) {
        sw_page_add_markup(page, "to");
        sw_page_add(page, "code", "%s", last.name);
    }
    sw_page_add_markup(page, "</div>");
}

static int64_t count_weights(const sw_setup *setup, int part) {
    int64_t count = 0;
    for (int i = 0; i < setup->task.model->weights.count; i++)
        count += setup->plan.holders[i] & SW_STAGE(part)
                     ? sw_shape_size(&setup->task.model->weights.items[i].shape)
                     : 0;
    return count;
}

// The ranks' part of the batch, cut into its micro-batches.
static void add_share(sw_page *page, int64_t before, int64_t samples, int64_t pieces) {
    double percent = 100 / (double)page->setup->task.batch;
    sw_page_add_markup(
        page,
        "<svg width='100%' height='8'><rect width='100%' height='8' fill='currentColor' opacity='.1'/>");
    pieces = pieces > MOST_PIECES_DRAWN ? 1 : pieces;
    for (int64_t i = 0; i < pieces; i++) {
        int64_t start = sw_part_start(samples, pieces, i), end = sw_part_start(samples, pieces, i + 1);
        sw_text_add(&page->body, "<rect x='%.2f%%' width='%.2f%%' height='8' fill='%s' opacity='%s'/>",
                    (double)(before + start) * percent, (double)(end - start) * percent,
                    sw_colour_text(SW_BLUE), i % 2 ? ".6" : "1");
    }
    sw_page_add_markup(page, "</svg>");
}

static void add_ranks(sw_page *page, int first, int last, int64_t before) {
    sw_arena *arena = page->arena;
    const sw_rank_report *report = &page->reports[first];
    sw_page_add_markup(page, "<div class='rank'>");
    sw_page_add(page, "b", "%s",
                first == last ? sw_arena_format(arena, "rank %d", first)
                              : sw_arena_format(arena, "ranks %d to %d, each:", first, last));
    sw_page_add(page, "span", "%s",
                report->has_gpu ? report->hardware
                                : sw_arena_format(arena, "%s, %s", report->device,
                                                  sw_count_text(arena, report->threads, "thread", NULL)));
    sw_text text = sw_text_in(arena);
    sw_text_add(&text, "%s", sw_count_text(arena, (double)report->samples, "sample", NULL));
    if (report->micro_batches > 1)
        sw_text_add(&text, " in %" PRId64 " micro-batches", report->micro_batches);
    if (report->recomputed_bytes)
        sw_text_add(&text, "; recomputes %s", bytes_text(page, report->recomputed_bytes));
    if (page->setup->plan.placement.ranks[first].host_update)
        sw_text_add(&text, "; updates on the host");
    sw_page_add(page, "small", "%s", text.chars);
    add_share(page, before, report->samples * (last - first + 1),
              first == last ? report->micro_batches : last - first + 1);
    sw_page_add_markup(page, "</div>");
}

static bool are_alike(const sw_rank_report *a, const sw_rank_report *b) {
    return a->stage == b->stage && a->samples == b->samples && a->micro_batches == b->micro_batches &&
           a->threads == b->threads && a->recomputed_bytes == b->recomputed_bytes &&
           !strcmp(a->hardware, b->hardware);
}

// Many ranks share a box with their like neighbours. Returns how many the stage has.
static int add_ranks_of(sw_page *page, int stage) {
    const sw_rank_report *reports = page->reports;
    int ranks = page->setup->plan.ranks, count = 0;
    for (int rank = 0; rank < ranks; rank++)
        count += reports[rank].stage == stage;
    int64_t before = 0;
    for (int first = 0, last = 0; first < ranks; first = ++last) {
        if (reports[first].stage != stage)
            continue;
        while (count > MOST_BOXES && last + 1 < ranks && are_alike(&reports[first], &reports[last + 1]))
            last++;
        add_ranks(page, first, last, before);
        before += reports[first].samples * (last - first + 1);
    }
    return count;
}

static void add_sums(sw_page *page, int part, int replicas) {
    const sw_plan *plan = &page->setup->plan;
    const sw_layout *layout = &plan->layouts[part];
    if (replicas > 1 && layout->gradient_count)
        sw_page_add(page, "small", "They sum %s of gradients, and each updates %s.",
                    bytes_text(page, (size_t)layout->gradient_count * sizeof(float)),
                    plan->placement.shards_optimizer ? "a slice of the weights" : "all the weights");
    sw_stages others = 0;
    for (int i = 0; i < layout->segments.count; i++)
        others |= layout->segments.items[i].parts & ~SW_STAGE(part);
    for (int other = 0; other < plan->part_count; other++)
        if (others & SW_STAGE(other))
            sw_page_add(page, "small", "It shares weights with stage %d.", sw_stage_of_part(plan, other));
}

static void add_part(sw_page *page, int part) {
    const sw_plan *plan = &page->setup->plan;
    int stage = sw_stage_of_part(plan, part);
    bool on_host = part != sw_part_of_stage(plan, stage);
    sw_page_add_markup(page, "<div class='stage'>");
    sw_page_add(page, "b", "%s",
                on_host                 ? "On the host's cores"
                : plan->part_count == 1 ? "The whole model"
                                        : sw_arena_format(page->arena, "Stage %d", stage));
    sw_page_add(page, "span", "· %s",
                sw_count_text(page->arena, (double)count_weights(page->setup, part), "weight", NULL));
    add_nodes(page, part);
    if (!on_host)
        add_sums(page, part, add_ranks_of(page, stage));
    sw_page_add_markup(page, "</div>");
}

static void add_reasons(sw_page *page) {
    const sw_setup *setup = page->setup;
    const sw_candidate *choice = setup->chooser.candidates.items;
    int idle = setup->plan.ranks - setup->plan.workers;
    sw_page_add_markup(page, "<ul>");
    if (idle)
        sw_page_add(page, "li", "%s idle", sw_count_text(page->arena, idle, "rank is", "ranks are"));
    if (setup->reason)
        sw_page_add(page, "li", "%s", setup->reason);
    for (int i = 0; choice && i < choice->reasons.count; i++)
        sw_page_add(page, "li", "%s: %s", choice->reasons.items[i].choice, choice->reasons.items[i].text);
    sw_page_add_markup(page, "</ul>");
}

void sw_add_plan_section(sw_page *page) {
    sw_page_add(page, "h2", "Plan");
    sw_page_add_markup(page, "<div class='plan'>");
    add_link(page, sw_count_text(page->arena, (double)page->setup->task.batch, "sample", NULL), NULL);
    for (int part = 0; part < page->setup->plan.part_count; part++) {
        if (part)
            add_crossing(page, part);
        add_part(page, part);
    }
    add_link(page, "loss", NULL);
    sw_page_add_markup(page, "</div>");
    add_reasons(page);
}
