#include "formats/data_file.h"

#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

static void close_descriptor(void *descriptor) {
    (void)close(*(int *)descriptor);
}

// Each shard of a data set stays open, and a thousand of them would pass the usual soft limit.
static void keep_descriptors_spare(int latest) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || (rlim_t)latest < limit.rlim_cur / 2)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

sw_status sw_data_file_adopt(sw_arena *arena, const char *path, int descriptor, sw_data_file *file) {
    *file = (sw_data_file){.path = path, .descriptor = descriptor};
    sw_arena_defer(arena, close_descriptor, sw_arena_copy(arena, &descriptor, sizeof descriptor));
    keep_descriptors_spare(descriptor);
    return sw_map_descriptor(arena, path, descriptor, &file->bytes);
}

sw_status sw_data_file_open(sw_arena *arena, const char *path, sw_data_file *file) {
    int descriptor = -1;
    SW_TRY(sw_open_to_read(path, &descriptor));
    return sw_data_file_adopt(arena, path, descriptor, file);
}

sw_status sw_data_file_read(const sw_data_file *file, size_t start, size_t bytes, void *to) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(file->descriptor, (char *)to + done, bytes - done, (off_t)(start + done));
        if (!got || (got < 0 && errno != EINTR))
            return sw_error(SW_FAILED, "cannot read the file: %s",
                            got ? strerror(errno) : "it became shorter while in use");
        done += got < 0 ? 0 : (size_t)got;
    }
    return SW_OK;
}

bool sw_data_file_try_read(const sw_data_file *file, size_t start, size_t bytes, void *to) {
    if (preadv2(file->descriptor, &(struct iovec){to, bytes}, 1, (off_t)start, RWF_NOWAIT) == (ssize_t)bytes)
        return true;
    (void)posix_fadvise(file->descriptor, (off_t)start, (off_t)bytes, POSIX_FADV_WILLNEED);
    return false;
}

static sw_status hash_range(const sw_data_file *file, int64_t start, int64_t bytes, uint64_t *hash) {
    char chunk[64 << 10];
    for (int64_t done = 0; done < bytes; done += sizeof chunk) {
        size_t length = (size_t)sw_min(bytes - done, sizeof chunk);
        SW_TRY(sw_data_file_read(file, (size_t)(start + done), length, chunk));
        *hash = XXH3_64bits_withSeed(chunk, length, *hash);
    }
    return SW_OK;
}

// The ends hold a format's header, and an ONNX file's nodes, inputs and outputs.
sw_status sw_data_file_hash(const sw_data_file *file, uint64_t *hash) {
    enum { END_BYTES = 4 << 20, BLOCKS = 256, BLOCK_BYTES = 16 << 10 };
    int64_t size = (int64_t)file->bytes.size;
    *hash = file->bytes.size;
    if (size <= SW_WHOLLY_HASHED_BYTES)
        return hash_range(file, 0, size, hash);
    SW_TRY(hash_range(file, 0, END_BYTES, hash));
    for (int block = 0; block < BLOCKS; block++)
        SW_TRY(hash_range(file, END_BYTES + sw_part_start(size - 2L * END_BYTES, BLOCKS, block), BLOCK_BYTES,
                          hash));
    return hash_range(file, size - END_BYTES, END_BYTES, hash);
}

bool sw_starts_with(sw_bytes bytes, const char *text) {
    return bytes.size >= strlen(text) && !memcmp(bytes.data, text, strlen(text));
}
