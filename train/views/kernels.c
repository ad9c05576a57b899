#include "train/views/kernels.h"

#include "base/map.h"
#include "graph/work.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Micro-batches run several programs, whose like kernels are one to a reader.
typedef struct sw_kernel_group {
    sw_action_text text;
    bool on_gpu;
    sw_kernel_cost steps[SW_KEPT_SAMPLES]; // a ring
} group;

struct sw_catalogue {
    sw_arena *arena;
    const sw_replica *replica;
    sw_map by_address; // of the plan that is loaded, and in its arena
    sw_map by_text;
    SW_VEC(group *) groups;
    int64_t steps;
    bool has_only_first;
};

sw_catalogue *sw_catalogue_create(sw_arena *arena, const sw_replica *replica) {
    return sw_arena_copy(arena, &(sw_catalogue){arena, .replica = replica}, sizeof(sw_catalogue));
}

static sw_work work_of(const sw_action *action, const sw_target *target) {
    return action->kind == SW_DO_LAUNCH
               ? sw_kernel_work(action->kernel, target)
               : (sw_work){.bytes = (double)action->bytes * (action->kind == SW_DO_COPY ? 2 : 1)};
}

static group *group_of(sw_catalogue *catalogue, sw_action_text text, bool on_gpu) {
    sw_arena *arena = catalogue->arena;
    const char *key =
        sw_arena_format(arena, "%d %s\n%s\n%s%s", on_gpu, text.name, text.role, text.kind, text.operands);
    group *found = sw_map_get_name(&catalogue->by_text, key);
    if (found)
        return found;
    found = SW_NEW(arena, group, 1);
    *found = (group){text, .on_gpu = on_gpu};
    sw_map_put_name(arena, &catalogue->by_text, key, found);
    SW_PUSH(arena, &catalogue->groups, found);
    return found;
}

static sw_action_text text_of(sw_arena *arena, const sw_action *action) {
    sw_action_text text = sw_describe_action(arena, action);
    if (action->kind != SW_DO_LAUNCH)
        text.name = text.kind;
    else if (!action->kernel->origin.name && action->kernel->origin.role == SW_UPDATE)
        text.name = "optimizer";
    else if (!action->kernel->origin.name || !text.name[0])
        text.name = sw_arena_format(arena, "node %d", action->kernel->origin.source);
    return text;
}

static void forget_addresses(void *catalogue) {
    ((sw_catalogue *)catalogue)->by_address = (sw_map){0};
}

const sw_known_action *sw_know_action(sw_catalogue *catalogue, const sw_entry *entry) {
    uintptr_t address = (uintptr_t)entry->action;
    sw_known_action *known = sw_map_get(&catalogue->by_address, &address, sizeof address);
    if (known)
        return known;
    if (!catalogue->by_address.count)
        sw_arena_defer(catalogue->replica->loaded, forget_addresses, catalogue);
    known = SW_NEW(catalogue->arena, sw_known_action, 1);
    known->text = text_of(catalogue->arena, entry->action);
    known->work = work_of(entry->action, &catalogue->replica->worker->device->target);
    known->group = group_of(catalogue, known->text, entry->on_gpu.end != 0);
    sw_map_put(catalogue->replica->loaded, &catalogue->by_address, &address, sizeof address, known);
    return known;
}

// The roof is the device's, so nothing is forgiven a kernel that is ragged or cannot fill it.
static void add_launch(sw_kernel_cost *sum, const sw_work *work, sw_interval time) {
    sum->launches++;
    sum->seconds += time.end - time.begin;
    sum->work.product_flops += work->product_flops;
    sum->work.product_dtype = work->product_dtype;
    sum->work.element_ops += work->element_ops;
    sum->work.bytes += work->bytes;
}

void sw_catalogue_add(sw_catalogue *catalogue, const sw_entry *entries, int count, bool is_first) {
    if (catalogue->has_only_first)
        catalogue->steps = 0;
    catalogue->has_only_first = is_first;
    int64_t slot = catalogue->steps++ % SW_KEPT_SAMPLES;
    for (int i = 0; i < catalogue->groups.count; i++)
        catalogue->groups.items[i]->steps[slot] = (sw_kernel_cost){0};
    for (const sw_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->deed != SW_DEED_ACTION)
            continue;
        const sw_known_action *known = sw_know_action(catalogue, entry);
        add_launch(&known->group->steps[slot], &known->work, sw_interval_of(entry));
    }
}

static int costliest_first(const void *a, const void *b) {
    double first = ((const sw_kernel_cost *)a)->seconds, second = ((const sw_kernel_cost *)b)->seconds;
    return (first < second) - (first > second);
}

static sw_kernel_cost median_cost(const group *kernels, int64_t steps) {
    sw_kernel_cost sorted[SW_KEPT_SAMPLES];
    size_t count = (size_t)sw_min(steps, SW_KEPT_SAMPLES);
    qsort(memcpy(sorted, kernels->steps, sizeof sorted), count, sizeof *sorted, costliest_first);
    return sorted[count / 2];
}

static sw_kernel_row row_of(const group *kernels, int64_t steps, sw_rates rates) {
    sw_kernel_row row = {.cost = median_cost(kernels, steps)};
    rates.launch_seconds = 0;
    rates.element_ops *= 2; // the cost model expects half of the arithmetic units' peak
    sw_cost_model roofline = sw_roofline(&rates);
    row.roofline_seconds = roofline.seconds(roofline.context, &row.cost.work);
    row.is_memory_bound =
        row.roofline_seconds <= roofline.seconds(roofline.context, &(sw_work){.bytes = row.cost.work.bytes});
    (void)snprintf(row.name, sizeof row.name, "%s", kernels->text.name);
    (void)snprintf(row.role, sizeof row.role, "%s", kernels->text.role);
    (void)snprintf(row.kind, sizeof row.kind, "%s%s", kernels->text.kind, kernels->text.operands);
    return row;
}

static void insert_row(sw_kernel_table *table, const sw_kernel_row *row) {
    int at = table->count;
    while (at && table->rows[at - 1].cost.seconds < row->cost.seconds)
        at--;
    if (at == SW_COSTLIEST_KERNELS)
        return;
    table->count += table->count < SW_COSTLIEST_KERNELS;
    memmove(table->rows + at + 1, table->rows + at, (size_t)(table->count - at - 1) * sizeof *row);
    table->rows[at] = *row;
}

static bool is_on_device(const group *kernels, const sw_member *member) {
    return kernels->on_gpu || !sw_has_gpu(member);
}

// No product is faster than the peak, so one that seems so shows that the peak was underrated, as it is by a
// probe on cores that others were using.
static sw_rates raised_rates(const sw_catalogue *catalogue, const sw_member *member) {
    sw_rates rates = member->device.rates;
    double gain = 1;
    for (int i = 0; i < catalogue->groups.count; i++) {
        sw_kernel_cost cost = median_cost(catalogue->groups.items[i], catalogue->steps);
        double peak =
            sw_dtype_size(cost.work.product_dtype) == 2 ? rates.narrow_product_flops : rates.product_flops;
        if (cost.seconds > 0 && is_on_device(catalogue->groups.items[i], member))
            gain = fmax(gain, cost.work.product_flops / cost.seconds / peak);
    }
    rates.product_flops *= gain;
    rates.narrow_product_flops *= gain;
    rates.element_ops *= gain;
    return rates;
}

void sw_list_costliest(const sw_catalogue *catalogue, const sw_member *member, sw_kernel_table *table) {
    *table = (sw_kernel_table){.rates = raised_rates(catalogue, member)};
    for (int i = 0; i < catalogue->groups.count; i++) {
        const group *kernels = catalogue->groups.items[i];
        sw_kernel_row row = row_of(kernels, catalogue->steps,
                                   is_on_device(kernels, member) ? table->rates : member->host.rates);
        table->launches += row.cost.launches;
        table->seconds += row.cost.seconds;
        table->roofline_seconds += row.roofline_seconds;
        if (row.cost.seconds > 0)
            insert_row(table, &row);
    }
}
