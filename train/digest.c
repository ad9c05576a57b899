#include "train/digest.h"

#include "base/numbers.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t size;
    uint64_t hash;
} digest;

static sw_texts files_of(sw_arena *arena, const sw_task *task) {
    sw_texts files = sw_job_data_files(arena, &task->job->data);
    if (task->job->model.file)
        SW_PUSH(arena, &files, task->job->model.file);
    for (int i = 0; i < task->model->data_files.count; i++)
        SW_PUSH(arena, &files, task->model->data_files.items[i]);
    return files;
}

static sw_status digest_file(sw_arena *arena, const char *path, digest *result) {
    sw_data_file file;
    SW_TRY(sw_data_file_open(arena, path, &file));
    result->size = (int64_t)file.bytes.size;
    return sw_context(sw_data_file_hash(&file, &result->hash), "%s", path);
}

static sw_status digest_files(sw_texts files, digest *digests) {
    sw_status status = SW_OK;
    for (int i = 0; i < files.count && !status; i++) {
        sw_arena *arena = sw_arena_create();
        status = digest_file(arena, files.items[i], &digests[i]);
        sw_arena_destroy(arena);
    }
    return status;
}

static sw_status compare(sw_texts files, const digest *own, const digest *first, int first_count) {
    static const char remedy[] = "give every node the same file";
    for (int i = 0; i < sw_min(files.count, first_count); i++) {
        if (own[i].size != first[i].size)
            return sw_error(SW_INVALID,
                            "%s differs from rank 0's: it has %" PRId64 " bytes, not %" PRId64 "; %s",
                            files.items[i], own[i].size, first[i].size, remedy);
        if (own[i].hash != first[i].hash)
            return sw_error(SW_INVALID, "%s differs from rank 0's in its content; %s", files.items[i],
                            remedy);
    }
    if (files.count != first_count)
        return sw_error(SW_INVALID, "the job's model and data are in %d files, but rank 0's in %d; %s",
                        files.count, first_count, remedy);
    return SW_OK;
}

static sw_status compare_with_first(sw_arena *arena, const sw_group *world, sw_texts files,
                                    const digest *own) {
    int count = files.count;
    SW_TRY(sw_group_broadcast(world, 0, &count, sizeof count));
    digest *first = SW_NEW(arena, digest, count);
    memcpy(first, own, (size_t)sw_min(count, files.count) * sizeof *own);
    SW_TRY(sw_group_broadcast(world, 0, first, (size_t)count * sizeof *first));
    return compare(files, own, first, count);
}

sw_status sw_check_same_inputs(sw_arena *arena, const sw_group *world, const sw_task *task) {
    if (sw_group_size(world) == 1)
        return SW_OK;
    sw_texts files = files_of(arena, task);
    digest *own = SW_NEW(arena, digest, files.count);
    SW_TRY(sw_agree(world, digest_files(files, own)));
    return sw_agree(world, compare_with_first(arena, world, files, own));
}
