#include "train/checkpoint/load.h"

#include "comm/messages.h"
#include "train/checkpoint/part.h"

#include <inttypes.h>
#include <string.h>

// Collective. Of what rank 0 has, which the others get a copy of.
static sw_status share_bytes(sw_arena *arena, const sw_group *group, sw_bytes *bytes) {
    bool leads = sw_group_rank(group) == 0;
    void *memory = (void *)bytes->data;
    SW_TRY(sw_group_broadcast(group, 0, &bytes->size, sizeof bytes->size));
    SW_TRY(sw_agree(group, leads ? SW_OK : sw_arena_reserve(arena, bytes->size, &memory)));
    bytes->data = memory;
    return sw_group_broadcast(group, 0, memory, bytes->size);
}

// Collective. Each rank looks for the manifest that rank 0 has.
static sw_status read_manifest(sw_arena *arena, const sw_group *group, sw_checkpoint *checkpoint) {
    sw_bytes own = {0};
    sw_status unread = sw_read_manifest(arena, checkpoint->path, &own);
    int64_t unseen = unread != SW_OK;
    if (sw_group_rank(group)) {
        sw_status_free(unread);
        unread = SW_OK;
    }
    SW_TRY(sw_agree(group, unread));
    sw_bytes text = own;
    SW_TRY(share_bytes(arena, group, &text));
    unseen = unseen || own.size != text.size || memcmp(own.data, text.data, text.size) != 0;
    SW_TRY(sw_all_max_i64(group, &unseen, 1));
    checkpoint->is_shared = !unseen;
    return sw_parse_manifest(arena, checkpoint->path, text, &checkpoint->manifest);
}

static sw_status verify_own_parts(const sw_group *group, const sw_checkpoint *checkpoint) {
    int readers = checkpoint->is_shared ? sw_group_size(group) : 1;
    for (int i = 0; i < checkpoint->manifest.parts.count; i++)
        if (i % readers == sw_group_rank(group))
            SW_TRY(sw_verify_part(checkpoint->path, &checkpoint->manifest.parts.items[i]));
    return SW_OK;
}

// Collective. SW_FAILED for damage.
static sw_status examine(sw_arena *arena, const sw_group *group, int64_t step, sw_checkpoint *checkpoint) {
    SW_TRY(read_manifest(arena, group, checkpoint));
    if (checkpoint->manifest.step != step)
        return sw_error(SW_FAILED, "%s holds step %" PRId64, checkpoint->path, checkpoint->manifest.step);
    return sw_agree(group, verify_own_parts(group, checkpoint));
}

// Collective.
static sw_status list_steps(sw_arena *arena, const sw_group *group, const char *shelf, sw_steps *steps) {
    void *copy = NULL;
    SW_TRY(sw_agree(group, sw_group_rank(group) ? SW_OK : sw_list_checkpoints(arena, shelf, steps)));
    SW_TRY(sw_group_broadcast(group, 0, &steps->count, sizeof steps->count));
    if (!steps->count)
        return SW_OK;
    SW_TRY(sw_group_copy_from(arena, group, 0, steps->items, (size_t)steps->count * sizeof(int64_t), &copy));
    steps->items = copy;
    return SW_OK;
}

sw_status sw_find_checkpoint(sw_arena *arena, const sw_group *group, const char *shelf, const char *other_way,
                             sw_checkpoint *found) {
    sw_steps steps = {0};
    *found = (sw_checkpoint){0};
    SW_TRY(list_steps(arena, group, shelf, &steps));
    for (int i = 0; i < steps.count; i++) {
        found->path = sw_checkpoint_path(arena, shelf, steps.items[i]);
        sw_status status = examine(arena, group, steps.items[i], found);
        if (!status || sw_status_code(status) != SW_FAILED)
            return status;
        SW_PUSH(arena, &found->damaged, steps.items[i]);
        SW_PUSH(arena, &found->damage,
                sw_arena_format(arena, "the checkpoint of step %" PRId64 " is damaged: %s", steps.items[i],
                                sw_status_message(status)));
        sw_status_free(status);
    }
    found->path = NULL;
    if (!steps.count)
        return SW_OK;
    return sw_error(
        SW_INVALID,
        "%s: every checkpoint there is damaged, so nothing can resume; put back a sound copy, or %s", shelf,
        other_way);
}

// Collective if the checkpoint is not shared. *outcome is this rank's own first failure.
static sw_status restore_from(sw_arena *scratch, const sw_group *group, const sw_checkpoint *checkpoint,
                              int part, sw_restorer *restorer, sw_status *outcome) {
    const char *path = sw_path_join(scratch, checkpoint->path, checkpoint->manifest.parts.items[part].file);
    bool maps = checkpoint->is_shared ? restorer != NULL : sw_group_rank(group) == 0;
    sw_bytes file = {0};
    sw_status unread = maps ? sw_map_file(scratch, path, &file) : SW_OK;
    if (!checkpoint->is_shared) {
        SW_TRY(sw_agree(group, unread));
        SW_TRY(share_bytes(scratch, group, &file));
    }
    *outcome = sw_first_failure(*outcome, unread);
    if (restorer && !*outcome)
        *outcome = sw_restore_part(restorer, path, file, maps);
    return SW_OK;
}

sw_status sw_restore_checkpoint(const sw_group *group, const sw_checkpoint *checkpoint,
                                const sw_replica *replica) {
    sw_arena *arena = sw_arena_create();
    sw_restorer *restorer = replica ? sw_restorer_create(arena, replica) : NULL;
    sw_status agreed = SW_OK, outcome = SW_OK;
    for (int part = 0; part < checkpoint->manifest.parts.count && !agreed; part++) {
        sw_arena *scratch = sw_arena_create();
        agreed = restore_from(scratch, group, checkpoint, part, restorer, &outcome);
        sw_arena_destroy(scratch);
    }
    if (restorer && !agreed && !outcome)
        outcome = sw_context(sw_check_restored(restorer), "%s", checkpoint->path);
    sw_arena_destroy(arena);
    return sw_first_failure(agreed, sw_agree(group, outcome));
}
