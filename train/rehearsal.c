#include "train/rehearsal.h"

#include "base/clock.h"
#include "base/median.h"
#include "train/profile.h"

enum { FEWEST_ROUNDS = 3, MOST_ROUNDS = 500 };

// One of the programs that a step runs.
typedef struct {
    int part, position;
    int piece; // one that it serves, or -1
    double seconds[MOST_ROUNDS];
} act;

typedef SW_VEC(act) acts;

static acts list_acts(sw_arena *arena, const sw_rank_plan *own) {
    acts list = {0};
    for (int part = own->part_count - 1; part >= 0; part--) {
        for (int i = 0; i < own->parts[part].programs.count; i++) {
            int piece = sw_step_of(own, 0)->pieces.count - 1;
            while (piece >= 0 && sw_find_program(own, &own->parts[part], 0, piece) != i)
                piece--;
            if (own->parts[part].programs.items[i].runs)
                SW_PUSH(arena, &list, (act){part, i, .piece = piece});
        }
    }
    return list;
}

// Pages that were never written are all one page, which is quicker to read than memory is.
static sw_status touch_memory(sw_replica *replica) {
    replica->rehearsed = true;
    for (const sw_part_state *state = replica->parts; state < replica->parts + replica->own->part_count;
         state++) {
        for (int region = SW_REGION_WEIGHTS; region <= SW_REGION_MOMENTS; region++) {
            SW_TRY(sw_regions_zero(state->memory, region));
            SW_TRY(sw_regions_zero(state->master, region));
        }
    }
    return SW_OK;
}

static sw_status run_act(sw_replica *replica, const act *next, const sw_batch *batch) {
    const sw_part_state *state = &replica->parts[next->part];
    const sw_part_programs *programs = &replica->programs[next->part];
    const sw_regions *regions = next->piece < 0 ? state->master : state->memory;
    sw_replica_select(replica, next->part, 0, (int)sw_max(0, next->piece));
    if (next->piece >= 0 && programs->feeder)
        SW_TRY(sw_feed_samples(programs->feeder, batch,
                               sw_step_of(replica->own, 0)->pieces.items[next->piece].share,
                               regions->places[SW_REGION_SLOT]));
    SW_TRY(sw_regions_run(regions, programs->programs[next->position], (sw_run_context){.rehearses = true}));
    return regions->worker->device->api->synchronize(regions->worker->stream);
}

static sw_status run_round(sw_replica *replica, const acts *list, int round) {
    sw_batch batch = sw_data_train_batch(replica->task->data, 0);
    for (act *next = list->items; next < list->items + list->count; next++) {
        double start = sw_now();
        SW_TRY(run_act(replica, next, &batch));
        next->seconds[round] = sw_now() - start;
    }
    return SW_OK;
}

// A profile slows the launches down, so it gives only each action's share of its program.
static sw_status find_proportions(sw_replica *replica, const acts *list, const sw_prices *prices) {
    SW_TRY(sw_start_profile(replica));
    SW_TRY(run_round(replica, list, 0));
    for (const act *next = list->items; next < list->items + list->count; next++) {
        sw_loaded_program *loaded = replica->programs[next->part].programs[next->position];
        sw_profile profile = sw_executor_profile(loaded);
        for (int a = 0; a < profile.program->actions.count; a++)
            prices->seconds[next->part][next->position][a] = profile.seconds[a];
        sw_executor_stop_profile(loaded);
    }
    return SW_OK;
}

static void scale_to(double *seconds, int count, double total) {
    double sum = 0;
    for (int a = 0; a < count; a++)
        sum += seconds[a];
    for (int a = 0; sum > 0 && a < count; a++)
        seconds[a] *= total / sum;
}

static sw_status rehearse(sw_arena *scratch, sw_replica *replica, double seconds, const sw_prices *prices) {
    acts list = list_acts(scratch, replica->own);
    SW_TRY(touch_memory(replica));
    SW_TRY(run_round(replica, &list, 0));
    SW_TRY(find_proportions(replica, &list, prices));
    int rounds = 0;
    for (double end = sw_now() + seconds; rounds < FEWEST_ROUNDS || (rounds < MOST_ROUNDS && sw_now() < end);
         rounds++)
        SW_TRY(run_round(replica, &list, rounds));
    for (act *next = list.items; next < list.items + list.count; next++)
        scale_to(
            prices->seconds[next->part][next->position],
            replica->own->parts[next->part].programs.items[next->position].compiled.program->actions.count,
            sw_median(next->seconds, rounds));
    return SW_OK;
}

sw_status sw_rehearse(sw_replica *replica, double seconds, const sw_prices *prices) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = rehearse(scratch, replica, seconds, prices);
    sw_arena_destroy(scratch);
    return status;
}
