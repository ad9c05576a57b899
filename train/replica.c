#include "train/replica.h"

#include "base/text.h"

static size_t floats(int64_t count) {
    return (size_t)count * sizeof(float);
}

static sw_status provide(sw_arena *arena, sw_regions *regions, sw_device *pinner, const sw_layout *layout,
                         int64_t weights, size_t moment_bytes) {
    SW_TRY(sw_regions_provide(arena, regions, SW_REGION_WEIGHTS, pinner, floats(weights)));
    SW_TRY(sw_regions_provide(arena, regions, SW_REGION_GRADIENTS, pinner, sw_gradient_bytes(layout)));
    SW_TRY(sw_regions_provide(arena, regions, SW_REGION_MOMENTS, NULL, moment_bytes));
    SW_TRY(sw_regions_share(arena, regions, SW_REGION_SCALARS, sizeof(sw_scalars)));
    return sw_regions_share(arena, regions, SW_REGION_RESULTS, sw_sums_bytes(layout));
}

static sw_status make_state(sw_arena *arena, const sw_replica *replica, const sw_part_plan *part,
                            sw_part_state *state) {
    const sw_layout *layout = part->layout;
    state->memory = state->master = sw_regions_create(arena, part->on_host ? replica->host : replica->worker);
    SW_TRY(provide(arena, state->memory, NULL, layout, layout->weight_count,
                   part->host_update ? 0 : part->moment_bytes));
    if (!part->host_update)
        return SW_OK;
    state->master = sw_regions_create(arena, replica->host);
    return provide(arena, state->master, replica->worker->device, layout, layout->moving_count,
                   part->moment_bytes);
}

static void unload_program(void *program) {
    sw_executor_unload(program);
}

static sw_status load_programs(sw_replica *replica, int index) {
    const sw_part_plan *part = &replica->own->parts[index];
    const sw_part_state *state = &replica->parts[index];
    sw_loaded_program **loaded = replica->programs[index].programs =
        SW_NEW(replica->loaded, sw_loaded_program *, part->programs.count);
    for (int i = 0; i < part->programs.count; i++) {
        const sw_regions *regions = i == part->norm || i == part->update ? state->master : state->memory;
        SW_TRY(sw_executor_load(regions->worker->executor, part->programs.items[i].compiled.program,
                                &loaded[i]));
        sw_arena_defer(replica->loaded, unload_program, loaded[i]);
    }
    return SW_OK;
}

// On one device the parts share their slots, so what one hands over the other reads in place.
static sw_status make_slots(sw_replica *replica, int index) {
    const sw_rank_plan *own = replica->own;
    const sw_part_plan *part = &own->parts[index];
    sw_part_programs *programs = &replica->programs[index];
    sw_worker *worker = replica->parts[index].memory->worker;
    SW_TRY(sw_allocate(replica->loaded, worker, NULL, (size_t)own->stashes * part->stash_bytes,
                       &programs->stashes));
    if (index == SW_HOST_PART && !part->on_host) {
        programs->slots = replica->programs[SW_MAIN_PART].slots;
        return SW_OK;
    }
    SW_TRY(sw_allocate(replica->loaded, worker, part->on_host ? replica->worker->device : NULL,
                       (size_t)own->slots * own->slot_bytes, &programs->slots));
    sw_stages readers = SW_STAGE(part->part) | (own->part_count > 1 && !own->has_gpu);
    return sw_feeder_create(replica->loaded, worker, replica->task, own, readers, &programs->feeder);
}

static sw_status load(sw_replica *replica, const sw_rank_plan *own) {
    replica->loaded = sw_arena_create();
    replica->own = own;
    for (int i = 0; i < own->part_count; i++) {
        replica->programs[i] = (sw_part_programs){0};
        SW_TRY(load_programs(replica, i));
        SW_TRY(make_slots(replica, i));
    }
    return SW_OK;
}

static void unload(void *resource) {
    sw_replica *replica = resource;
    sw_arena_destroy(replica->loaded);
    replica->loaded = NULL;
    replica->mail = NULL;
    replica->marks = NULL;
}

// Takes `cause`.
static sw_status does_not_fit(sw_arena *arena, const sw_replica *replica, const sw_rank_plan *own,
                              sw_status cause) {
    const sw_worker *worker = replica->worker;
    sw_memory_need need = sw_memory_need_of(own, false);
    sw_status status = sw_error(
        SW_INVALID,
        "the job does not fit %s, which has %s free: it needs %s for weights, gradients and the optimizer, "
        "%s for "
        "activations and data, and room for kernels to work in (%s); set a lower devices.memory_limit, so "
        "that the plan "
        "leaves that room, or lower train.batch, share the job among more GPUs, or set devices.use=[cpu]",
        worker->hardware, sw_bytes_text(arena, (int64_t)worker->device->free_bytes),
        sw_bytes_text(arena, (int64_t)need.state_bytes), sw_bytes_text(arena, (int64_t)need.batch_bytes),
        sw_status_message(cause));
    sw_status_free(cause);
    return status;
}

static sw_status equip(sw_arena *arena, sw_replica *replica, const sw_rank_plan *own) {
    for (int i = 0; i < own->part_count; i++)
        SW_TRY(sw_context(make_state(arena, replica, &own->parts[i], &replica->parts[i]), "the weights of %s",
                          replica->task->model->name));
    sw_arena_defer(arena, unload, replica);
    return load(replica, own);
}

sw_status sw_replica_create(sw_arena *arena, const sw_task *task, const sw_rank_plan *own, sw_worker *worker,
                            sw_worker *host, sw_replica *replica) {
    void *sums = SW_NEW(arena, char,
                        sw_sums_bytes(own->parts[SW_MAIN_PART].layout) + floats(SW_MOST_REQUESTS) +
                            SW_BUFFER_ALIGNMENT);
    size_t skipped = (size_t) - (uintptr_t)sums % SW_BUFFER_ALIGNMENT;
    *replica = (sw_replica){task, worker, host, .sums = (sw_sums *)((char *)sums + skipped)};
    sw_status status = equip(arena, replica, own);
    return status && worker->device->ran_out ? does_not_fit(arena, replica, own, status) : status;
}

sw_status sw_replica_start(sw_replica *replica) {
    const sw_model *model = replica->task->model;
    uint64_t seed = (uint64_t)replica->task->job->train.seed;
    for (int i = 0; i < replica->own->part_count; i++) {
        const sw_part_state *state = &replica->parts[i];
        for (sw_regions *regions = state->memory; regions;
             regions = regions == state->master ? NULL : state->master) {
            for (int region = SW_REGION_WEIGHTS; replica->rehearsed && region <= SW_REGION_MOMENTS; region++)
                SW_TRY(sw_regions_zero(regions, region));
            SW_TRY(sw_regions_load_weights(regions, model, replica->own->parts[i].layout, seed));
        }
    }
    return SW_OK;
}

sw_status sw_groups_create(sw_arena *arena, const sw_group *world, const sw_plan *plan, sw_groups *groups) {
    int rank = sw_group_rank(world);
    *groups = (sw_groups){.circles = SW_NEW(arena, sw_group *, plan->circles.count),
                          .circle_count = plan->circles.count};
    SW_TRY(sw_group_split(world, 0, &groups->everyone));
    SW_TRY(sw_group_split(world, sw_is_idle(plan, rank) ? -1 : 0, &groups->workers));
    SW_TRY(sw_group_split(world, plan->placement.ranks[rank].stage, &groups->replicas));
    for (int i = 0; i < plan->circles.count; i++) {
        sw_stages parts = plan->circles.items[i].parts;
        if (parts & (parts - 1))
            SW_TRY(sw_group_split(world, sw_runs_any_of(plan, rank, parts) ? 0 : -1, &groups->circles[i]));
    }
    return SW_OK;
}

void sw_groups_destroy(sw_groups *groups) {
    for (int i = 0; i < groups->circle_count; i++)
        sw_group_destroy(groups->circles[i]);
    sw_group_destroy(groups->replicas);
    sw_group_destroy(groups->workers);
    sw_group_destroy(groups->everyone);
}

static size_t longest_sum(const sw_part_plan *part) {
    size_t bytes = 0;
    for (int i = 0; i < part->programs.count; i++) {
        const sw_program *program = part->programs.items[i].compiled.program;
        for (const sw_action *action = program->actions.items;
             action < program->actions.items + program->actions.count; action++)
            bytes = action->kind == SW_DO_ALL_SUM && action->bytes > bytes ? action->bytes : bytes;
    }
    return bytes;
}

static const sw_circle *list_circles(sw_arena *arena, const sw_replica *replica, const sw_layout *layout) {
    const sw_plan *plan = replica->own->plan;
    sw_circle *circles = SW_NEW(arena, sw_circle, layout->segments.count);
    for (int i = 0, circle = 0; i < layout->segments.count; i++) {
        while (plan->circles.items[circle].parts != layout->segments.items[i].parts)
            circle++;
        const sw_group *shared = replica->groups->circles[circle];
        circles[i] =
            (sw_circle){shared ? shared : replica->groups->replicas, layout->segments.items[i].bucket_count};
    }
    return circles;
}

static sw_status make_courier(sw_arena *arena, sw_replica *replica, int index) {
    const sw_part_plan *part = &replica->own->parts[index];
    sw_part_state *state = &replica->parts[index];
    sw_route route = {.device = state->memory->worker->device,
                      .stream = state->memory->worker->stream,
                      .replicas = replica->groups->replicas,
                      .longest_sum = longest_sum(part),
                      .gradients = state->memory->places[SW_REGION_GRADIENTS],
                      .buckets = part->layout->buckets.items,
                      .circles = list_circles(arena, replica, part->layout),
                      .circle_count = part->layout->segments.count,
                      .sums_everywhere = !replica->own->plan->placement.shards_optimizer,
                      .direct = replica->direct,
                      .on_host = part->host_update ? state->master->views[SW_REGION_GRADIENTS].memory : NULL};
    return sw_courier_create(&route, &state->courier);
}

static void destroy_marks(void *resource) {
    const sw_replica *replica = resource;
    for (int i = 0; i < sw_count_marks(replica->own); i++)
        replica->worker->device->api->destroy_event(replica->marks[i]);
}

static sw_status make_marks(sw_replica *replica) {
    sw_device *device = replica->worker->device;
    replica->marks = SW_NEW(replica->loaded, sw_event *, sw_count_marks(replica->own));
    sw_arena_defer(replica->loaded, destroy_marks, replica);
    for (int i = 0; i < sw_count_marks(replica->own); i++)
        SW_TRY(device->api->create_event(device, &replica->marks[i]));
    return SW_OK;
}

static sw_status make_mail(sw_replica *replica) {
    const sw_rank_plan *own = replica->own;
    sw_mail_route route = {replica->worker->device,
                           replica->worker->stream,
                           replica->groups->everyone,
                           replica->programs[SW_MAIN_PART].slots.buffer,
                           (size_t)own->slots * own->slot_bytes,
                           0,
                           replica->direct};
    for (int deal = 0; deal < own->plan->deals.count; deal++)
        route.letters = (int)sw_max(route.letters, sw_step_of(own, deal)->messages.count);
    return route.letters ? sw_mail_create(replica->loaded, &route, &replica->mail) : SW_OK;
}

// The host's part comes first in the order of the circles.
sw_status sw_replica_connect(sw_arena *arena, sw_replica *replica, const sw_groups *groups, bool timed) {
    replica->groups = groups;
    replica->direct = replica->task->job->devices.direct_mpi && sw_comm_is_cuda_aware(groups->workers);
    sw_status status = SW_OK;
    for (int i = replica->own->part_count - 1; i >= 0; i--)
        status = sw_first_failure(status, make_courier(arena, replica, i));
    status = status ? status : make_mail(replica);
    status = status || !timed ? status : make_marks(replica);
    // A whole circle may have the failure, and only the rank that ran out knows its needs.
    sw_status unfit =
        status && replica->worker->device->ran_out
            ? does_not_fit(arena, replica, replica->own, sw_error(SW_FAILED, "%s", sw_status_message(status)))
            : SW_OK;
    return sw_first_failure(sw_agree(groups->workers, unfit), status);
}

void sw_replica_disconnect(sw_replica *replica) {
    for (int i = SW_MOST_PARTS - 1; i >= 0; i--)
        sw_courier_destroy(replica->parts[i].courier);
}

sw_status sw_replica_adopt(sw_replica *replica, const sw_rank_plan *own) {
    bool timed = replica->marks;
    unload(replica);
    SW_TRY(load(replica, own));
    for (int i = 0; i < own->part_count; i++)
        SW_TRY(sw_courier_reserve_sum(replica->parts[i].courier, longest_sum(&own->parts[i])));
    SW_TRY(make_mail(replica));
    return timed ? make_marks(replica) : SW_OK;
}

void sw_replica_swap(sw_replica *replica, sw_shelved_plan *shelved) {
    sw_shelved_plan old = {replica->task, replica->loaded, replica->own, .mail = replica->mail};
    for (int i = 0; i < SW_MOST_PARTS; i++) {
        old.programs[i] = replica->programs[i];
        replica->programs[i] = shelved->programs[i];
    }
    replica->task = shelved->task;
    replica->loaded = shelved->loaded;
    replica->own = shelved->own;
    replica->mail = shelved->mail;
    *shelved = old;
}

void sw_replica_select(sw_replica *replica, int part, int deal, int piece) {
    const sw_rank_plan *own = replica->own;
    const sw_step *step = sw_step_of(own, deal);
    const sw_part_programs *programs = &replica->programs[part];
    sw_place *places = replica->parts[part].memory->places;
    size_t stash = own->plan->deals.items[deal].training ? (size_t)(piece % step->stashes) : 0;
    places[SW_REGION_SLOT] =
        (sw_place){programs->slots.buffer, (size_t)step->pieces.items[piece].slot * own->slot_bytes};
    places[SW_REGION_STASH] = (sw_place){programs->stashes.buffer, stash * own->parts[part].stash_bytes};
}
