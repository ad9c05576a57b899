#include "formats/file.h"

#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unmap(void *resource) {
    const sw_bytes *bytes = resource;
    (void)munmap((void *)bytes->data, bytes->size);
}

static sw_status cannot_read(const char *path) {
    return sw_error(SW_INVALID, "%s: cannot read the file: %s; check the path and its permissions", path,
                    strerror(errno));
}

sw_status sw_open_to_read(const char *path, int *descriptor) {
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe with no writer would block
    return *descriptor < 0 ? cannot_read(path) : SW_OK;
}

sw_status sw_map_descriptor(sw_arena *arena, const char *path, int descriptor, sw_bytes *bytes) {
    struct stat about;
    *bytes = (sw_bytes){(const unsigned char *)"", 0};
    if (fstat(descriptor, &about))
        return cannot_read(path);
    if (!S_ISREG(about.st_mode))
        return sw_error(SW_INVALID, "%s: found %s, expected a regular file", path,
                        S_ISDIR(about.st_mode) ? "a directory" : "a pipe or a device");
    if (about.st_size == 0)
        return SW_OK;
    void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    if (data == MAP_FAILED)
        return cannot_read(path);
    *bytes = (sw_bytes){data, (size_t)about.st_size};
    sw_arena_defer(arena, unmap, sw_arena_copy(arena, bytes, sizeof *bytes));
    return SW_OK;
}

sw_status sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes) {
    *bytes = (sw_bytes){(const unsigned char *)"", 0};
    int descriptor = -1;
    SW_TRY(sw_open_to_read(path, &descriptor));
    sw_status status = sw_map_descriptor(arena, path, descriptor, bytes);
    (void)close(descriptor);
    return status;
}

void sw_release_mapped(sw_bytes part) {
    size_t into_page = (uintptr_t)part.data % (uintptr_t)sysconf(_SC_PAGESIZE);
    (void)madvise((void *)(part.data - into_page), into_page + part.size, MADV_DONTNEED);
}

// Returns whether that changed anything.
static bool set_direct(int descriptor, bool direct) {
    int old = fcntl(descriptor, F_GETFL), flags = direct ? old | O_DIRECT : old & ~O_DIRECT;
    return flags != old && !fcntl(descriptor, F_SETFL, flags);
}

// These three return 0 or an errno. A direct write that is refused, as one of less than a block is, goes on
// through the page cache.
static int write_all(int descriptor, sw_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(descriptor, bytes.data + done, bytes.size - done);
        int error = written < 0 ? errno : 0;
        if (error && error != EINTR && !(error == EINVAL && set_direct(descriptor, false)))
            return error;
        done += written < 0 ? 0 : (size_t)written;
    }
    return 0;
}

typedef struct {
    sw_part_source *source;
    void *context;
    int count;
    bool direct;
    sw_status failure; // of the source
} content;

static int write_parts(const char *path, int flags, content *parts) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
    if (descriptor < 0)
        return errno;
    if (parts->direct)
        set_direct(descriptor, true);
    int error = 0;
    for (int i = 0; i < parts->count && !error; i++) {
        sw_bytes part = {0};
        parts->failure = parts->source(parts->context, i, &part);
        error = parts->failure ? ECANCELED : write_all(descriptor, part);
    }
    if (!error && (flags & O_CREAT) && fsync(descriptor))
        error = errno;
    return close(descriptor) && !error ? errno : error;
}

static int replace_file(const char *path, content *parts) {
    sw_arena *arena = sw_arena_create();
    // Nodes that share a file system may share a process id, so the name also has the time.
    const char *temporary = sw_arena_format(arena, "%s/.swingle-%d-%.0f.part", sw_path_directory(arena, path),
                                            (int)getpid(), sw_now() * 1e9);
    int error = write_parts(temporary, O_CREAT | O_EXCL, parts);
    if (!error && rename(temporary, path))
        error = errno;
    if (error && error != EEXIST)
        (void)unlink(temporary);
    sw_arena_destroy(arena);
    return error;
}

static sw_status write_content(const char *path, content parts) {
    struct stat about;
    bool is_special = !stat(path, &about) && !S_ISREG(about.st_mode);
    char *linked = realpath(path, NULL); // a symbolic link stays one
    int error = is_special ? write_parts(path, 0, &parts) : replace_file(linked ? linked : path, &parts);
    free(linked);
    SW_TRY(sw_context(parts.failure, "%s", path));
    return error ? sw_error(SW_FAILED, "%s: cannot write the file: %s", path, strerror(error)) : SW_OK;
}

sw_status sw_write_file_from(const char *path, sw_part_source *source, void *context, int count) {
    return write_content(path, (content){source, context, .count = count});
}

static sw_status part_of_array(void *parts, int index, sw_bytes *part) {
    *part = ((const sw_bytes *)parts)[index];
    return SW_OK;
}

sw_status sw_write_file(const char *path, const sw_bytes *parts, int count) {
    return sw_write_file_from(path, part_of_array, (void *)parts, count);
}

sw_status sw_write_pages(const char *path, sw_bytes pages) {
    size_t rest = pages.size % (size_t)sysconf(_SC_PAGESIZE), whole = pages.size - rest;
    sw_bytes parts[] = {{pages.data, whole}, {pages.data + whole, rest}};
    return write_content(path, (content){part_of_array, parts, 2, .direct = true});
}

sw_status sw_write_text(const char *path, const char *text) {
    return sw_write_file(path, &(sw_bytes){(const unsigned char *)text, strlen(text)}, 1);
}

static sw_status make_directory(const char *path) {
    struct stat about;
    int error = mkdir(path, 0777) ? errno : 0;
    if (!error || (!stat(path, &about) && S_ISDIR(about.st_mode)))
        return SW_OK;
    return sw_error(SW_INVALID, "%s: cannot make the directory: %s; choose another path", path,
                    error == EEXIST ? "a file has that name" : strerror(error));
}

sw_status sw_make_directories(const char *path) {
    sw_arena *arena = sw_arena_create();
    sw_status status = SW_OK;
    for (size_t end = 1; end <= strlen(path) && !status; end++)
        if (path[end] == '/' || !path[end])
            status = make_directory(sw_arena_format(arena, "%.*s", (int)end, path));
    sw_arena_destroy(arena);
    return status;
}

sw_status sw_make_archive(sw_arena *arena, const char *directory, const char **archive) {
    struct stat about;
    int number = 0;
    do
        *archive = sw_arena_format(arena, "%s/earlier/%d", directory, ++number);
    while (!lstat(*archive, &about));
    return sw_make_directories(*archive);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    return remove(path);
}

sw_status sw_remove_tree(const char *path) {
    enum { OPEN_FOLDERS = 8 };
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) && errno != ENOENT)
        return sw_error(SW_FAILED, "%s: cannot delete it: %s; check its permissions", path, strerror(errno));
    return SW_OK;
}

const char *sw_path_directory(sw_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : sw_arena_format(arena, "%.*s", (int)(slash - path), path);
}

const char *sw_path_join(sw_arena *arena, const char *directory, const char *path) {
    return path[0] == '/' ? path : sw_arena_format(arena, "%s/%s", directory, path);
}

// ".." stays, since what it means depends on symbolic links.
static const char *without_empty_steps(sw_arena *arena, const char *absolute) {
    sw_text tidy = sw_text_in(arena);
    char *rest = sw_arena_string(arena, absolute);
    for (const char *step; (step = strsep(&rest, "/"));)
        if (step[0] && strcmp(step, ".") != 0)
            sw_text_add(&tidy, "/%s", step);
    return tidy.length ? tidy.chars : "/";
}

const char *sw_path_resolve(sw_arena *arena, const char *directory, const char *path) {
    const char *home = getenv("HOME");
    if (home && path[0] == '~' && (path[1] == '/' || !path[1]))
        path = sw_arena_format(arena, "%s%s", home, path + 1);
    path = sw_path_join(arena, directory, path);
    char *working = getcwd(NULL, 0);
    if (working)
        path = sw_path_join(arena, working, path);
    free(working);
    return path[0] == '/' ? without_empty_steps(arena, path) : path;
}

const char *sw_cache_folder(sw_arena *arena, const char *name) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!cache || cache[0] != '/')
        cache = home && home[0] == '/' ? sw_path_join(arena, home, ".cache") : NULL;
    return cache ? sw_path_resolve(arena, cache, sw_path_join(arena, "swingle", name)) : NULL;
}
