// An entry is the content and then its size in 8 bytes, which shows up one that was cut short.
#include "formats/derived.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

enum { UNUSED_SECONDS = 7 * 24 * 3600 }; // after which an entry is removed

typedef struct {
    sw_arena *arena;
    sw_data_file source;
    sw_converter *convert;
    const void *context;
} conversion;

static bool succeeded(sw_status status) {
    bool ok = !status;
    sw_status_free(status);
    return ok;
}

static sw_status cannot_write(const char *place) {
    return sw_error(SW_FAILED,
                    "cannot write its converted copy to %s: %s; point XDG_CACHE_HOME at a folder with room",
                    place, strerror(errno));
}

static sw_status write_entry(const conversion *c, int descriptor, const char *place) {
    FILE *out = descriptor < 0 ? NULL : fdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "wb");
    if (!out)
        return cannot_write(place);
    sw_arena *scratch = sw_arena_create();
    sw_status status = c->convert(scratch, &c->source, c->context, out);
    sw_arena_destroy(scratch);
    int64_t size = ftello(out);
    bool is_written = fwrite(&size, sizeof size, 1, out) == 1 && !ferror(out);
    is_written = !fclose(out) && is_written;
    return status || is_written ? status : cannot_write(place);
}

static sw_status adopt_entry(const conversion *c, int descriptor, sw_data_file *derived) {
    uint64_t size = 0;
    SW_TRY(sw_data_file_adopt(c->arena, c->source.path, descriptor, derived));
    size_t stored = derived->bytes.size;
    if (stored >= sizeof size)
        SW_TRY(sw_data_file_read(derived, stored - sizeof size, sizeof size, &size));
    derived->bytes.size = size;
    return size + sizeof size == stored ? SW_OK : sw_error(SW_FAILED, "its converted copy is cut off");
}

// Takes the descriptor, which is of an empty file in `place`, or negative if none could be made.
static sw_status convert_into(const conversion *c, int descriptor, const char *place, sw_data_file *derived) {
    sw_status status = write_entry(c, descriptor, place);
    if (status && descriptor >= 0)
        (void)close(descriptor);
    return status ? status : adopt_entry(c, descriptor, derived);
}

static sw_status convert_into_temporary(const conversion *c, sw_data_file *derived) {
    const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir;
    char *path = sw_arena_format(c->arena, "%s/swingle-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        (void)unlink(path);
    return convert_into(c, descriptor, folder, derived);
}

// A large file's hash is only of samples, so its time of change counts too.
static sw_status name_entry(const conversion *c, const char *recipe, const char **name) {
    struct stat about = {0};
    uint64_t hash = 0;
    SW_TRY(sw_data_file_hash(&c->source, &hash));
    if (c->source.bytes.size > SW_WHOLLY_HASHED_BYTES)
        (void)fstat(c->source.descriptor, &about);
    const char *key = sw_arena_format(c->arena, SW_VERSION " %jd.%ld %s", (intmax_t)about.st_mtim.tv_sec,
                                      about.st_mtim.tv_nsec, recipe);
    *name = sw_arena_format(c->arena, "%016" PRIx64 "%016" PRIx64, hash, XXH3_64bits(key, strlen(key)));
    return SW_OK;
}

// Its time of access is set by hand, since many file systems keep none.
static bool find_entry(const conversion *c, const char *path, sw_data_file *derived) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    (void)futimens(descriptor, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return succeeded(adopt_entry(c, descriptor, derived));
}

static void remove_unused_entries(const char *folder) {
    DIR *entries = opendir(folder);
    struct stat about;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (!fstatat(dirfd(entries), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) && S_ISREG(about.st_mode) &&
            time(NULL) - about.st_atime > UNUSED_SECONDS)
            (void)unlinkat(dirfd(entries), entry->d_name, 0);
    if (entries)
        (void)closedir(entries);
}

static sw_status make_entry(const conversion *c, const char *folder, const char *path,
                            sw_data_file *derived) {
    char *part = sw_arena_format(c->arena, "%s/.part-XXXXXX", folder);
    int descriptor = mkostemp(part, O_CLOEXEC);
    if (descriptor < 0)
        return convert_into_temporary(c, derived);
    remove_unused_entries(folder);
    sw_status status = convert_into(c, descriptor, folder, derived);
    if (status || fsync(derived->descriptor) || rename(part, path))
        (void)unlink(part);
    return status;
}

sw_status sw_derive(sw_arena *arena, const sw_data_file *source, const char *recipe, sw_converter *convert,
                    const void *context, sw_data_file *derived) {
    const conversion c = {arena, *source, convert, context};
    if (source->bytes.size < SW_LEAST_CACHED_BYTES)
        return convert_into(&c, memfd_create("swingle-data", MFD_CLOEXEC), "memory", derived);
    const char *folder = sw_cache_folder(arena, "data"), *name = NULL;
    if (!folder || !succeeded(sw_make_directories(folder)))
        return convert_into_temporary(&c, derived);
    SW_TRY(name_entry(&c, recipe, &name));
    const char *path = sw_path_join(arena, folder, name);
    if (find_entry(&c, path, derived))
        return SW_OK;
    // The lock lets one rank convert while the others wait. Entries appear whole, so on a file system
    // without locks the ranks only repeat each other's work.
    (void)flock(c.source.descriptor, LOCK_EX);
    sw_status status = find_entry(&c, path, derived) ? SW_OK : make_entry(&c, folder, path, derived);
    (void)flock(c.source.descriptor, LOCK_UN);
    return status;
}
