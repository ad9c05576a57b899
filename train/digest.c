// Files are read, not mapped, so that their pages do not count towards this process's memory.
#include "train/digest.h"

#include "base/numbers.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { END_BYTES = 4 << 20, BLOCKS = 256, BLOCK_BYTES = 16 << 10, CHUNK_BYTES = 128 << 10 };

typedef struct {
    int64_t size;
    uint64_t hash;
} digest;

typedef SW_VEC(const char *) paths;

static void add_path(sw_arena *arena, paths *files, const char *path) {
    for (int i = 0; path && i < files->count; i++)
        if (!strcmp(files->items[i], path))
            return;
    if (path)
        SW_PUSH(arena, files, path);
}

static void add_sources(sw_arena *arena, paths *files, const sw_job_sources *inputs,
                        const sw_job_source *target) {
    for (int i = 0; i < inputs->count; i++)
        add_path(arena, files, inputs->items[i].file);
    add_path(arena, files, target->file);
}

static paths files_of(sw_arena *arena, const sw_task *task) {
    const sw_job_data *data = &task->job->data;
    paths files = {0};
    add_path(arena, &files, task->job->model.file);
    for (int i = 0; i < task->model->data_files.count; i++)
        SW_PUSH(arena, &files, task->model->data_files.items[i]);
    if (task->job->in_session)
        return files;
    add_sources(arena, &files, &data->inputs, &data->target);
    add_sources(arena, &files, &data->eval.inputs, &data->eval.target);
    return files;
}

static bool hash_range(FILE *file, int64_t start, int64_t bytes, char *chunk, uint64_t *hash) {
    if (fseeko(file, start, SEEK_SET) != 0)
        return false;
    for (int64_t done = 0; done < bytes; done += CHUNK_BYTES) {
        size_t length = (size_t)sw_min(bytes - done, CHUNK_BYTES);
        if (fread(chunk, 1, length, file) != length)
            return false;
        *hash = XXH3_64bits_withSeed(chunk, length, *hash);
    }
    return true;
}

// The ends hold a format's header, and an ONNX file's nodes, inputs and outputs.
static bool hash_file(FILE *file, char *chunk, digest *result) {
    struct stat facts;
    if (fstat(fileno(file), &facts) != 0)
        return false;
    int64_t size = result->size = facts.st_size;
    if (size <= SW_WHOLLY_COMPARED_BYTES)
        return hash_range(file, 0, size, chunk, &result->hash);
    bool ok = hash_range(file, 0, END_BYTES, chunk, &result->hash);
    for (int block = 0; ok && block < BLOCKS; block++)
        ok = hash_range(file, END_BYTES + sw_part_start(size - 2L * END_BYTES, BLOCKS, block), BLOCK_BYTES,
                        chunk, &result->hash);
    return ok && hash_range(file, size - END_BYTES, END_BYTES, chunk, &result->hash);
}

static sw_status digest_files(sw_arena *arena, paths files, digest *digests) {
    char *chunk = SW_NEW(arena, char, CHUNK_BYTES);
    for (int i = 0; i < files.count; i++) {
        errno = 0;
        FILE *file = fopen(files.items[i], "rbe");
        bool ok = file && hash_file(file, chunk, &digests[i]);
        int error = errno;
        if (file)
            (void)fclose(file);
        if (!ok)
            return sw_error(SW_INVALID, "%s: cannot read it: %s", files.items[i],
                            error ? strerror(error) : "it became shorter");
    }
    return SW_OK;
}

static sw_status compare(paths files, const digest *own, const digest *first, int first_count) {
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

static sw_status compare_with_first(sw_arena *arena, const sw_group *world, paths files, const digest *own) {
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
    paths files = files_of(arena, task);
    digest *own = SW_NEW(arena, digest, files.count);
    SW_TRY(sw_agree(world, digest_files(arena, files, own)));
    return sw_agree(world, compare_with_first(arena, world, files, own));
}
