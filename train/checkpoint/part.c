#include "train/checkpoint/part.h"

#include "base/map.h"
#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static const char *state_of(const sw_replica *replica, const sw_stretch *stretch) {
    return sw_state_name(&replica->task->job->optimizer, stretch->state);
}

static const sw_weight *weight_of(const sw_replica *replica, const sw_stretch *stretch) {
    return &replica->task->model->weights.items[stretch->weight];
}

sw_status sw_plan_saved_part(sw_arena *arena, const sw_replica *replica, sw_saved_part *part) {
    *part = (sw_saved_part){.stretches = sw_own_state(arena, replica)};
    sw_named_tensor *tensors = SW_NEW(arena, sw_named_tensor, part->stretches.count);
    for (int i = 0; i < part->stretches.count; i++) {
        const sw_stretch *stretch = &part->stretches.items[i];
        tensors[i].name = sw_piece_name(arena, state_of(replica, stretch), stretch->elements.start,
                                        weight_of(replica, stretch)->name);
        tensors[i].tensor.type = (sw_type){SW_F32, SW_SHAPE(stretch->elements.count)};
        part->bytes += sw_stretch_bytes(stretch);
    }
    SW_TRY(sw_safetensors_header(arena, tensors, part->stretches.count, &part->header));
    part->bytes += part->header.size;
    return SW_OK;
}

sw_status sw_snapshot_part(const sw_saved_part *part, char *image) {
    image = mempcpy(image, part->header.data, part->header.size);
    for (int i = 0; i < part->stretches.count; i++) {
        SW_TRY(sw_read_stretch(&part->stretches.items[i], image));
        image += sw_stretch_bytes(&part->stretches.items[i]);
    }
    return SW_OK;
}

sw_status sw_write_snapshot(const char *path, sw_bytes image, sw_part_seal *seal) {
    *seal = (sw_part_seal){(int64_t)image.size, XXH3_64bits(image.data, image.size)};
    return sw_write_pages(path, image);
}

typedef struct {
    const sw_saved_part *part;
    XXH3_state_t *checksum;
    sw_arena *latest; // holds the last stretch from a GPU
} live_part;

static sw_status find_chunk(live_part *live, int index, sw_bytes *chunk) {
    *chunk = live->part->header;
    if (!index)
        return SW_OK;
    const sw_stretch *stretch = &live->part->stretches.items[index - 1];
    *chunk = (sw_bytes){(const unsigned char *)sw_stretch_memory(stretch), sw_stretch_bytes(stretch)};
    if (chunk->data)
        return SW_OK;
    void *copy = NULL;
    sw_arena_destroy(live->latest);
    live->latest = sw_arena_create();
    SW_TRY(sw_arena_reserve(live->latest, chunk->size, &copy));
    chunk->data = copy;
    return sw_read_stretch(stretch, copy);
}

static sw_status next_chunk(void *context, int index, sw_bytes *chunk) {
    live_part *live = context;
    SW_TRY(find_chunk(live, index, chunk));
    (void)XXH3_64bits_update(live->checksum, chunk->data, chunk->size);
    return SW_OK;
}

sw_status sw_write_live_part(const char *path, const sw_saved_part *part, sw_part_seal *seal) {
    live_part live = {part, XXH3_createState(), NULL};
    if (!live.checksum)
        return sw_error(SW_FAILED, "out of memory");
    (void)XXH3_64bits_reset(live.checksum);
    sw_status status = sw_write_file_from(path, next_chunk, &live, 1 + part->stretches.count);
    *seal = (sw_part_seal){(int64_t)part->bytes, XXH3_64bits_digest(live.checksum)};
    XXH3_freeState(live.checksum);
    sw_arena_destroy(live.latest);
    return status;
}

typedef struct need need;
struct need {
    sw_stretch stretch;
    int64_t filled; // elements
    need *next;     // of the same weight
};

struct sw_restorer {
    const sw_replica *replica;
    need *needs;
    int count;
    sw_map by_weight; // the first need under each name
};

sw_restorer *sw_restorer_create(sw_arena *arena, const sw_replica *replica) {
    sw_stretches held = sw_held_state(arena, replica);
    sw_restorer *r = SW_NEW(arena, sw_restorer, 1);
    *r = (sw_restorer){replica, SW_NEW(arena, need, held.count), .count = held.count};
    for (int i = 0; i < held.count; i++) {
        const char *name = weight_of(replica, &held.items[i])->name;
        r->needs[i] = (need){held.items[i], .next = sw_map_get_name(&r->by_weight, name)};
        sw_map_put_name(arena, &r->by_weight, name, &r->needs[i]);
    }
    return r;
}

static sw_status fill(need *n, sw_span piece, const char *values, bool mapped) {
    enum { CHUNK_FLOATS = 2 << 20 };
    sw_span common = sw_overlap(n->stretch.elements, piece);
    for (int64_t done = 0; done < common.count; done += CHUNK_FLOATS) {
        sw_span chunk = {common.start + done, sw_min(CHUNK_FLOATS, common.count - done)};
        const char *from = values + (size_t)(chunk.start - piece.start) * sizeof(float);
        SW_TRY(sw_write_stretch(&n->stretch, chunk, from));
        if (mapped)
            sw_release_mapped((sw_bytes){(const unsigned char *)from, (size_t)chunk.count * sizeof(float)});
    }
    n->filled += common.count;
    return SW_OK;
}

static sw_status restore_piece(sw_arena *scratch, sw_restorer *r, const sw_named_tensor *named, bool mapped) {
    const char *state = NULL, *weight = NULL;
    sw_span piece = {0, sw_shape_size(&named->tensor.type.shape)};
    if (!sw_parse_piece_name(scratch, named->name, &state, &piece.start, &weight) ||
        named->tensor.type.dtype != SW_F32)
        return sw_error(SW_INVALID, "expected F32 values under a name such as value/0/fc1.weight");
    for (need *n = sw_map_get_name(&r->by_weight, weight); n; n = n->next) {
        int64_t size = sw_shape_size(&weight_of(r->replica, &n->stretch)->shape);
        if (piece.start > size - piece.count)
            return sw_error(SW_INVALID, "the model's weight has only %" PRId64 " elements", size);
        if (!strcmp(state, state_of(r->replica, &n->stretch)))
            SW_TRY(fill(n, piece, named->tensor.data, mapped));
    }
    return SW_OK;
}

sw_status sw_restore_part(sw_restorer *restorer, const char *path, sw_bytes file, bool mapped) {
    sw_arena *scratch = sw_arena_create();
    sw_named_tensors tensors;
    sw_status status = sw_safetensors_parse(scratch, path, file, &tensors);
    for (int i = 0; i < tensors.count && !status; i++)
        status = sw_context(restore_piece(scratch, restorer, &tensors.items[i], mapped), "%s: tensor '%s'",
                            path, tensors.items[i].name);
    sw_arena_destroy(scratch);
    return status;
}

sw_status sw_check_restored(const sw_restorer *r) {
    for (const need *n = r->needs; n < r->needs + r->count; n++)
        if (n->filled != n->stretch.elements.count)
            return sw_error(SW_INVALID,
                            "found %" PRId64 " elements of the %s of '%s', expected %" PRId64
                            "; it is another model's checkpoint",
                            n->filled, state_of(r->replica, &n->stretch),
                            weight_of(r->replica, &n->stretch)->name, n->stretch.elements.count);
    return SW_OK;
}
