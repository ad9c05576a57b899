#include "train/checkpoint/save.h"

#include "base/errand.h"
#include "comm/messages.h"
#include "devices/cpu/pages.h"
#include "train/checkpoint/part.h"
#include "train/checkpoint/shelf.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

// One checkpoint on its way.
typedef struct {
    sw_arena *arena; // NULL when there is none
    int64_t step;
    const char *draft;
    sw_saved_part part;  // with no bytes on an idle rank
    const char *path;    // of its file
    sw_part_seal *seals; // by rank; until the end, only of the files that this rank has written
    sw_status written;   // of those that it wrote without a thread
} save;

struct sw_saver {
    const sw_group *group;
    int rank, ranks;
    const sw_setup *setup;
    const char *shelf;
    const sw_tree *identity;
    int64_t keep;
    int64_t published; // the latest step, or -1
    bool has_swept;
    save now;
    sw_pages snapshot; // stays between saves, since fresh pages cost more than the copy
    sw_errand writing, sweeping;
};

static void forget_save(sw_saver *s) {
    sw_status_free(sw_errand_finish(&s->writing));
    sw_status_free(s->now.written);
    sw_arena_destroy(s->now.arena);
    s->now = (save){0};
}

static void release(void *resource) {
    sw_saver *s = resource;
    forget_save(s);
    sw_status_free(sw_errand_finish(&s->sweeping));
    sw_pages_unmap(&s->snapshot);
}

sw_saver *sw_saver_create(sw_arena *arena, const sw_group *group, const sw_setup *setup, const char *shelf,
                          const sw_tree *identity, int64_t keep) {
    sw_saver *s = SW_NEW(arena, sw_saver, 1);
    *s = (sw_saver){group, sw_group_rank(group), sw_group_size(group), setup, shelf, identity,
                    keep,  .published = -1};
    sw_arena_defer(arena, release, s);
    return s;
}

static sw_status sweep(void *context) {
    sw_sweep_shelf(((const sw_saver *)context)->shelf);
    return SW_OK;
}

// What a killed job has left goes first, to make room.
static sw_status make_draft(sw_saver *s) {
    SW_TRY(sw_errand_finish(&s->sweeping));
    if (!s->has_swept)
        sw_sweep_shelf(s->shelf);
    s->has_swept = true;
    return sw_make_draft(s->now.arena, s->shelf, s->now.step, &s->now.draft);
}

static const char *part_path(const sw_saver *s, int rank) {
    return sw_path_join(s->now.arena, s->now.draft, sw_part_file(s->now.arena, rank));
}

// Collective.
static sw_status prepare(sw_saver *s) {
    save *now = &s->now;
    sw_status status =
        s->setup->worker ? sw_plan_saved_part(now->arena, &s->setup->replica, &now->part) : SW_OK;
    SW_TRY(sw_agree(s->group, status || s->rank ? status : make_draft(s)));
    void *draft = NULL;
    SW_TRY(sw_group_copy_from(now->arena, s->group, 0, now->draft, s->rank ? 0 : strlen(now->draft) + 1,
                              &draft));
    now->draft = draft;
    now->path = part_path(s, s->rank);
    now->seals = SW_NEW(now->arena, sw_part_seal, s->ranks);
    return SW_OK;
}

static sw_bytes image_of(const sw_saver *s, size_t bytes) {
    return (sw_bytes){(const unsigned char *)s->snapshot.start, bytes};
}

static sw_status take_snapshot(sw_saver *s) {
    SW_TRY(sw_pages_grow(&s->snapshot, s->now.part.bytes));
    return sw_snapshot_part(&s->now.part, s->snapshot.start);
}

// Takes each of them, even after a failure to write.
static sw_status receive_parts(sw_saver *s, const size_t *sizes) {
    for (int rank = 1; rank < s->ranks; rank++) {
        if (!sizes[rank])
            continue;
        SW_TRY(sw_receive(s->group, rank, s->snapshot.start, sizes[rank]));
        if (!s->now.written)
            s->now.written =
                sw_write_snapshot(part_path(s, rank), image_of(s, sizes[rank]), &s->now.seals[rank]);
    }
    return SW_OK;
}

// Collective. Rank 0 writes for the ranks that do not see the draft.
static sw_status relay_parts(sw_saver *s, bool *is_sent) {
    size_t own = s->rank && access(s->now.draft, W_OK) ? s->now.part.bytes : 0, largest = 0;
    size_t *sizes = SW_NEW(s->now.arena, size_t, s->ranks);
    SW_TRY(sw_all_gather(s->group, &own, sizeof own, sizes));
    for (int rank = 0; rank < s->ranks; rank++)
        largest = sizes[rank] > largest ? sizes[rank] : largest;
    *is_sent = own;
    if (!largest)
        return SW_OK;
    SW_TRY(sw_agree(s->group, own       ? take_snapshot(s)
                              : s->rank ? SW_OK
                                        : sw_pages_grow(&s->snapshot, largest)));
    return sw_agree(s->group, own       ? sw_send(s->group, 0, s->snapshot.start, own)
                              : s->rank ? SW_OK
                                        : receive_parts(s, sizes));
}

static bool has_room_for_snapshot(sw_saver *s) {
    const sw_rank_plan *own = s->setup->replica.own;
    sw_demand demand = sw_demand_of(own);
    *(own->has_gpu ? &demand.host_bytes : &demand.device_bytes) += s->now.part.bytes;
    if (!sw_demand_fits(demand, &s->setup->cluster.ranks[own->rank]))
        return false;
    sw_status refused = sw_pages_grow(&s->snapshot, s->now.part.bytes);
    bool granted = !refused;
    sw_status_free(refused);
    return granted;
}

static sw_status write_snapshot(void *context) {
    sw_saver *s = context;
    return sw_write_snapshot(s->now.path, image_of(s, s->now.part.bytes), &s->now.seals[s->rank]);
}

static sw_status write_own_part(sw_saver *s, bool in_background) {
    if (!in_background || !has_room_for_snapshot(s))
        return sw_write_live_part(s->now.path, &s->now.part, &s->now.seals[s->rank]);
    SW_TRY(take_snapshot(s));
    sw_errand_start(&s->writing, write_snapshot, s);
    return SW_OK;
}

// Takes `status`, on which the ranks have agreed. Older checkpoints, or the draft, are removed meanwhile.
static sw_status end_save(sw_saver *s, sw_status status) {
    int64_t step = s->now.step;
    forget_save(s);
    if (s->rank == 0) {
        sw_status_free(sw_errand_finish(&s->sweeping));
        sw_errand_start(&s->sweeping, sweep, s);
    }
    if (!status) {
        s->published = step;
        return SW_OK;
    }
    sw_status failure =
        sw_error(SW_FAILED,
                 "cannot save the checkpoint of step %" PRId64
                 ": %s; earlier checkpoints are whole, so make room or mend the folder, and resume",
                 step, sw_status_message(status));
    sw_status_free(status);
    return failure;
}

// Collective.
static sw_status begin(sw_saver *s, int64_t step, bool in_background) {
    SW_TRY(sw_finish_save(s));
    if (step == s->published)
        return SW_OK;
    s->now = (save){.arena = sw_arena_create(), .step = step};
    bool is_sent = false;
    sw_status status = prepare(s);
    status = status ? status : relay_parts(s, &is_sent);
    if (status)
        return end_save(s, status);
    if (s->now.part.bytes && !is_sent && !s->now.written)
        s->now.written = write_own_part(s, in_background);
    return SW_OK;
}

sw_status sw_begin_save(sw_saver *saver, int64_t step) {
    return begin(saver, step, true);
}

bool sw_is_writing(const sw_saver *saver) {
    return sw_errand_is_busy(&saver->writing);
}

static sw_status publish(const sw_saver *s, const sw_part_seal *seals) {
    const save *now = &s->now;
    for (int rank = 0; rank < s->ranks; rank++)
        now->seals[rank] = seals[rank].bytes ? seals[rank] : now->seals[rank];
    SW_TRY(sw_write_manifest(now->arena, now->draft, &s->setup->task, s->identity, now->step, now->seals,
                             s->ranks));
    return sw_publish_draft(now->arena, s->shelf, now->draft, now->step, s->keep);
}

// Collective.
static sw_status collect_parts(sw_saver *s) {
    sw_status written = sw_first_failure(s->now.written, sw_errand_finish(&s->writing));
    s->now.written = SW_OK;
    SW_TRY(sw_agree(s->group, written));
    sw_part_seal *seals = SW_NEW(s->now.arena, sw_part_seal, s->ranks);
    SW_TRY(sw_all_gather(s->group, &s->now.seals[s->rank], sizeof *seals, seals));
    return sw_agree(s->group, s->rank ? SW_OK : publish(s, seals));
}

sw_status sw_finish_save(sw_saver *saver) {
    return saver->now.arena ? end_save(saver, collect_parts(saver)) : SW_OK;
}

sw_status sw_save_now(sw_saver *saver, int64_t step) {
    SW_TRY(begin(saver, step, false));
    return sw_finish_save(saver);
}
