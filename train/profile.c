#include "train/profile.h"

#include "base/printable.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// One action, or the total of one kind.
typedef struct {
    sw_action_text text;
    int position; // in the step, from 1
    int count;
    double seconds; // a step
} entry;

typedef SW_VEC(entry) entries;

sw_status sw_start_profile(const sw_replica *replica) {
    for (int part = 0; part < replica->own->part_count; part++)
        for (int i = 0; i < replica->own->parts[part].programs.count; i++)
            if (replica->own->parts[part].programs.items[i].runs)
                SW_TRY(sw_executor_start_profile(replica->programs[part].programs[i]));
    return SW_OK;
}

static const char *operands_of(sw_arena *arena, const sw_library_call *call) {
    sw_text text = sw_text_in(arena);
    for (int i = 0; i < call->input_count; i++)
        sw_text_add(&text, " %s", sw_shape_text(&call->inputs[i].type.shape).chars);
    sw_text_add(&text, " -> %s", sw_shape_text(&call->result.type.shape).chars);
    return text.chars;
}

static const char *kind_of(sw_arena *arena, const sw_kernel *kernel) {
    enum { MOST_NAMED_STAGES = 8 };
    if (kernel->stages.count > 1 && !kernel->tile_domain.rank)
        return "packed";
    if (kernel->stages.count > MOST_NAMED_STAGES)
        return sw_arena_format(arena, "%d stages", kernel->stages.count);
    sw_text text = sw_text_in(arena);
    for (int i = 0; i < kernel->stages.count; i++) {
        const sw_library_call *call = kernel->stages.items[i].call;
        sw_text_add(&text, "%s%s", i ? "+" : "", call ? sw_op_of(call->code)->name : "generated");
    }
    return text.chars;
}

static sw_action_text describe_launch(sw_arena *arena, const sw_kernel *kernel) {
    static const char *const roles[] = {[SW_FORWARD] = "forward",
                                        [SW_INPUT_GRADIENT] = "input_grad",
                                        [SW_WEIGHT_GRADIENT] = "weight_grad",
                                        [SW_UPDATE] = "update"};
    const sw_library_call *call = kernel->stages.items[0].call;
    sw_action_text launch = {.kind = kind_of(arena, kernel),
                             .role = roles[kernel->origin.role],
                             .name = kernel->origin.name ? sw_printable(arena, kernel->origin.name) : "-",
                             .operands = call ? operands_of(arena, call) : ""};
    for (int i = 0; i < kernel->buffers.count; i++)
        launch.bytes += kernel->buffers.items[i].local ? 0 : kernel->buffers.items[i].bytes;
    return launch;
}

sw_action_text sw_describe_action(sw_arena *arena, const sw_action *action) {
    static const char *const kinds[] = {
        [SW_DO_ZERO] = "zero", [SW_DO_COPY] = "copy", [SW_DO_ALL_SUM] = "all_sum", [SW_DO_REDUCE] = "reduce"};
    if (action->kind == SW_DO_LAUNCH)
        return describe_launch(arena, action->kernel);
    return (sw_action_text){"-", "-", kinds[action->kind], "", action->bytes};
}

static void add_actions(sw_arena *arena, const sw_loaded_program *loaded, int64_t runs_a_step,
                        entries *actions) {
    sw_profile profile = sw_executor_profile(loaded);
    for (int i = 0; profile.runs && i < profile.program->actions.count; i++) {
        entry action = {.text = sw_describe_action(arena, &profile.program->actions.items[i])};
        action.position = actions->count + 1;
        action.seconds = profile.seconds[i] / profile.runs * (double)runs_a_step;
        SW_PUSH(arena, actions, action);
    }
}

static void add_to_total(sw_arena *arena, entries *totals, const char *kind, const entry *action) {
    int i = 0;
    while (i < totals->count && strcmp(totals->items[i].text.kind, kind) != 0)
        i++;
    if (i == totals->count)
        SW_PUSH(arena, totals, (entry){.text.kind = kind});
    totals->items[i].count++;
    totals->items[i].text.bytes += action->text.bytes;
    totals->items[i].seconds += action->seconds;
}

static int slowest_first(const void *a, const void *b) {
    double first = ((const entry *)a)->seconds, second = ((const entry *)b)->seconds;
    return (first < second) - (first > second);
}

static void add_totals(sw_text *text, entries *totals, double seconds) {
    qsort(totals->items, (size_t)totals->count, sizeof(entry), slowest_first);
    sw_text_add(text, "%10s %6s %13s %6s  %s\n", "ms", "share", "bytes", "count", "kind");
    for (const entry *e = totals->items; e < totals->items + totals->count; e++)
        sw_text_add(text, "%10.4f %5.1f%% %13zu %6d  %s\n", 1e3 * e->seconds, 100 * e->seconds / seconds,
                    e->text.bytes, e->count, e->text.kind);
}

static void add_details(sw_text *text, entries *actions, double seconds) {
    qsort(actions->items, (size_t)actions->count, sizeof(entry), slowest_first);
    sw_text_add(text, "%10s %6s %13s %6s  %-11s  %-28s  %s\n", "ms", "share", "bytes", "order", "role",
                "origin", "kind");
    for (const entry *e = actions->items; e < actions->items + actions->count; e++)
        sw_text_add(text, "%10.4f %5.1f%% %13zu %6d  %-11s  %-28s  %s%s\n", 1e3 * e->seconds,
                    100 * e->seconds / seconds, e->text.bytes, e->position, e->text.role, e->text.name,
                    e->text.kind, e->text.operands);
}

const char *sw_profile_text(sw_arena *arena, const sw_replica *replica) {
    const sw_rank_plan *own = replica->own;
    entries actions = {0}, totals = {0};
    for (int part = own->part_count - 1; part >= 0; part--)
        for (int i = 0; i < own->parts[part].programs.count; i++)
            add_actions(arena, replica->programs[part].programs[i], own->parts[part].programs.items[i].runs,
                        &actions);
    for (int i = 0; i < actions.count; i++) {
        add_to_total(arena, &totals, "all", &actions.items[i]);
        add_to_total(arena, &totals, actions.items[i].text.kind, &actions.items[i]);
    }
    sw_text text = sw_text_in(arena);
    sw_text_add(
        &text, "Rank %d, mean of %d steps on a full batch.\n\n", own->rank,
        sw_executor_profile(replica->programs[SW_MAIN_PART].programs[own->parts[SW_MAIN_PART].update]).runs);
    if (totals.count) {
        double seconds = totals.items[0].seconds;
        add_totals(&text, &totals, seconds);
        sw_text_add(&text, "\n");
        add_details(&text, &actions, seconds);
    }
    return text.chars;
}
