#include "train/checkpoint/manifest.h"

#include "train/schedule.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { CHUNK_BYTES = 256 << 10 };
static const char manifest_file[] = "checkpoint.json", checksum_file[] = "checkpoint.xxh3",
                  format_name[] = "swingle checkpoint";

const char *sw_part_file(sw_arena *arena, int rank) {
    return sw_arena_format(arena, "part-%05d.safetensors", rank);
}

const char *sw_piece_name(sw_arena *arena, const char *state, int64_t first, const char *weight) {
    return sw_arena_format(arena, "%s/%" PRId64 "/%s", state, first, weight);
}

bool sw_parse_piece_name(sw_arena *arena, const char *name, const char **state, int64_t *first,
                         const char **weight) {
    const char *slash = strchr(name, '/');
    if (!slash || !isdigit((unsigned char)slash[1]))
        return false;
    char *end = NULL;
    *state = sw_arena_format(arena, "%.*s", (int)(slash - name), name);
    *first = strtoll(slash + 1, &end, 10);
    *weight = end + (*end == '/');
    return *end == '/';
}

static const char *hexadecimal(sw_arena *arena, uint64_t checksum) {
    return sw_arena_format(arena, "%016" PRIx64, checksum);
}

static const char *checksum_line(sw_arena *arena, const void *text, size_t bytes) {
    return sw_arena_format(arena, "%s\n", hexadecimal(arena, XXH3_64bits(text, bytes)));
}

static void set_integer(sw_arena *arena, sw_tree *map, const char *key, int64_t value) {
    sw_tree_set(arena, map, key, sw_tree_integer(arena, value));
}

// These follow from the step and the job. They are written for other readers.
static void describe_position(sw_arena *arena, const sw_task *task, int64_t step, sw_tree *root) {
    int64_t total_steps = sw_data_total_steps(task->data);
    sw_tree *schedule = sw_tree_set(arena, root, "schedule", sw_tree_map(arena));
    set_integer(arena, schedule, "total_steps", total_steps);
    sw_tree_set(arena, schedule, "lr",
                sw_tree_real(arena, sw_learning_rate(&task->job->optimizer, step, total_steps)));
    if (task->job->in_session)
        return;
    sw_batch next = sw_data_train_batch(task->data, step);
    sw_tree *data = sw_tree_set(arena, root, "data", sw_tree_map(arena));
    set_integer(arena, data, "epoch", next.epoch);
    set_integer(arena, data, "sample", next.start);
}

static sw_tree *describe_shapes(sw_arena *arena, const sw_model *model) {
    sw_tree *shapes = sw_tree_map(arena);
    for (const sw_weight *weight = model->weights.items; weight < model->weights.items + model->weights.count;
         weight++) {
        if (!sw_is_state(weight))
            continue;
        sw_tree *shape = sw_tree_append(arena, shapes, sw_tree_list(arena));
        shape->key = weight->name;
        for (int axis = 0; axis < weight->shape.rank; axis++)
            sw_tree_append(arena, shape, sw_tree_integer(arena, weight->shape.dims[axis]));
    }
    return shapes;
}

static sw_tree *describe_parts(sw_arena *arena, const sw_part_seal *seals, int ranks) {
    sw_tree *parts = sw_tree_list(arena);
    for (int rank = 0; rank < ranks; rank++) {
        if (!seals[rank].bytes)
            continue;
        sw_tree *part = sw_tree_append(arena, parts, sw_tree_map(arena));
        sw_tree_set(arena, part, "file", sw_tree_string(arena, sw_part_file(arena, rank)));
        set_integer(arena, part, "bytes", seals[rank].bytes);
        sw_tree_set(arena, part, "xxh3", sw_tree_string(arena, hexadecimal(arena, seals[rank].checksum)));
    }
    return parts;
}

sw_status sw_write_manifest(sw_arena *arena, const char *folder, const sw_task *task, const sw_tree *identity,
                            int64_t step, const sw_part_seal *seals, int ranks) {
    sw_tree *root = sw_tree_map(arena);
    sw_tree_set(arena, root, "format", sw_tree_string(arena, format_name));
    set_integer(arena, root, "version", SW_CHECKPOINT_VERSION);
    set_integer(arena, root, "step", step);
    describe_position(arena, task, step, root);
    sw_tree_set(arena, root, "job", sw_arena_copy(arena, identity, sizeof *identity));
    sw_tree_set(arena, root, "parts", describe_parts(arena, seals, ranks));
    sw_tree_set(arena, root, "shapes", describe_shapes(arena, task->model));
    const char *text = NULL;
    SW_TRY(sw_json_format(arena, root, SW_JSON_INDENTED, &text));
    SW_TRY(sw_write_text(sw_path_join(arena, folder, manifest_file), text));
    return sw_write_text(sw_path_join(arena, folder, checksum_file),
                         checksum_line(arena, text, strlen(text)));
}

// Takes `cause`.
static sw_status as_damage(sw_status cause) {
    sw_status damage = cause ? sw_error(SW_FAILED, "%s", sw_status_message(cause)) : SW_OK;
    sw_status_free(cause);
    return damage;
}

sw_status sw_read_manifest(sw_arena *arena, const char *folder, sw_bytes *text) {
    sw_bytes checksum;
    const char *path = sw_path_join(arena, folder, manifest_file);
    SW_TRY(as_damage(sw_map_file(arena, path, text)));
    SW_TRY(as_damage(sw_map_file(arena, sw_path_join(arena, folder, checksum_file), &checksum)));
    const char *expected = checksum_line(arena, text->data, text->size);
    if (checksum.size != strlen(expected) || memcmp(checksum.data, expected, checksum.size) != 0)
        return sw_error(SW_FAILED, "%s does not have the checksum in %s", path, checksum_file);
    return SW_OK;
}

static bool get_count(const sw_tree *map, const char *key, int64_t *count) {
    const sw_tree *node = sw_tree_get(map, key);
    return node && sw_tree_as_integer(node, count) && *count >= 0;
}

static const char *get_text(const sw_tree *map, const char *key) {
    const sw_tree *node = sw_tree_get(map, key);
    return node && node->kind == SW_TREE_STRING ? node->text : "";
}

static bool get_parts(sw_arena *arena, const sw_tree *list, sw_manifest *manifest) {
    for (int i = 0; list && i < list->children.count; i++) {
        const sw_tree *node = list->children.items[i];
        sw_listed_part part = {get_text(node, "file"), {0, strtoull(get_text(node, "xxh3"), NULL, 16)}};
        if (!part.file[0] || strchr(part.file, '/') || !get_count(node, "bytes", &part.seal.bytes))
            return false;
        SW_PUSH(arena, &manifest->parts, part);
    }
    return manifest->parts.count;
}

sw_status sw_parse_manifest(sw_arena *arena, const char *folder, sw_bytes text, sw_manifest *manifest) {
    const char *path = sw_path_join(arena, folder, manifest_file);
    sw_tree *root = NULL;
    int64_t version = 0;
    SW_TRY(as_damage(sw_json_parse(arena, path, (const char *)text.data, text.size, &root)));
    *manifest = (sw_manifest){.job = sw_tree_get(root, "job")};
    bool is_ours = !strcmp(get_text(root, "format"), format_name) && get_count(root, "version", &version);
    if (is_ours && version > SW_CHECKPOINT_VERSION)
        return sw_error(SW_INVALID,
                        "%s: found a checkpoint of version %" PRId64 ", and this program reads up to %d; "
                        "resume with the Swingle that wrote it",
                        path, version, SW_CHECKPOINT_VERSION);
    if (!is_ours || !manifest->job || !get_count(root, "step", &manifest->step) ||
        !get_count(sw_tree_get(root, "schedule"), "total_steps", &manifest->total_steps) ||
        !get_parts(arena, sw_tree_get(root, "parts"), manifest))
        return sw_error(SW_FAILED, "%s does not describe a checkpoint", path);
    return SW_OK;
}

// False, with errno set, if the file cannot be read.
static bool measure_file(sw_arena *arena, const char *path, sw_part_seal *seal) {
    FILE *file = fopen(path, "rbe");
    XXH3_state_t *state = file ? XXH3_createState() : NULL;
    char *chunk = SW_NEW(arena, char, CHUNK_BYTES);
    bool ok = state && XXH3_64bits_reset(state) == XXH_OK;
    while (ok && !feof(file)) {
        size_t bytes = fread(chunk, 1, CHUNK_BYTES, file);
        ok = !ferror(file) && XXH3_64bits_update(state, chunk, bytes) == XXH_OK;
        seal->bytes += (int64_t)bytes;
    }
    int error = errno;
    seal->checksum = ok ? XXH3_64bits_digest(state) : 0;
    XXH3_freeState(state);
    if (file)
        (void)fclose(file);
    errno = error;
    return ok;
}

static sw_status verify_file(sw_arena *arena, const char *path, sw_part_seal expected) {
    sw_part_seal found = {0};
    if (!measure_file(arena, path, &found))
        return sw_error(SW_FAILED, "%s cannot be read: %s", path, strerror(errno));
    if (found.bytes != expected.bytes)
        return sw_error(SW_FAILED, "%s has %" PRId64 " bytes, not %" PRId64, path, found.bytes,
                        expected.bytes);
    return found.checksum == expected.checksum ? SW_OK
                                               : sw_error(SW_FAILED, "%s does not have its checksum", path);
}

sw_status sw_verify_part(const char *folder, const sw_listed_part *part) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = verify_file(scratch, sw_path_join(scratch, folder, part->file), part->seal);
    sw_arena_destroy(scratch);
    return status;
}
