// One rank's kernels: what each is, what it takes, and what the roofline allows it.
#pragma once

#include "scheduler/cluster.h"
#include "train/profile.h"

enum { SW_KEPT_SAMPLES = 16, SW_COSTLIEST_KERNELS = 15 };

// Sums over launches.
typedef struct {
    int launches;
    double seconds;
    sw_work work;
} sw_kernel_cost;

typedef struct {
    sw_action_text text;
    sw_work work;
    struct sw_kernel_group *group; // of the actions with that text
} sw_known_action;

typedef struct sw_catalogue sw_catalogue;

// It lives in the arena, as do the actions that it knows: they outlast a change of the replica's plan.
sw_catalogue *sw_catalogue_create(sw_arena *arena, const sw_replica *replica);
const sw_known_action *sw_know_action(sw_catalogue *catalogue, const sw_entry *entry);

// Takes the actions' times from one step's journal. Those of a first step count until there is another.
void sw_catalogue_add(sw_catalogue *catalogue, const sw_entry *entries, int count, bool is_first);

// Plain data. A cost is that of a step: the median of the latest.
typedef struct {
    char name[128], role[16], kind[128];
    sw_kernel_cost cost;
    double roofline_seconds;
    bool is_memory_bound;
} sw_kernel_row;

typedef struct {
    sw_kernel_row rows[SW_COSTLIEST_KERNELS]; // the costliest first
    int count;
    sw_rates rates; // of the device, for the roofline
    // Of all kernels.
    int launches;
    double seconds, roofline_seconds;
} sw_kernel_table;

void sw_list_costliest(const sw_catalogue *catalogue, const sw_member *member, sw_kernel_table *table);

// Where the entry's work was done.
static inline sw_interval sw_interval_of(const sw_entry *entry) {
    return entry->on_gpu.end ? entry->on_gpu : entry->on_host;
}
