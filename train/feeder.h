// Brings samples into a slot. They wait in an inbox, so that the next ones are read while the kernels still
// use the last: for a GPU by the caller, and for a CPU by a thread.
#pragma once

#include "train/rank_plan.h"
#include "train/regions.h"

typedef struct sw_feeder sw_feeder;

// For the inputs that one of `parts` reads. The feeder lasts as long as the arena.
SW_NODISCARD sw_status sw_feeder_create(sw_arena *arena, sw_worker *worker, const sw_task *task,
                                        const sw_rank_plan *own, sw_stages parts, sw_feeder **feeder);

// The worker's later runs see these samples in the slot.
SW_NODISCARD sw_status sw_feed_samples(sw_feeder *feeder, const sw_batch *batch, sw_share share,
                                       sw_place slot);

// Says what will probably be fed next.
SW_NODISCARD sw_status sw_feed_ahead(sw_feeder *feeder, const sw_batch *batch, sw_share share);
