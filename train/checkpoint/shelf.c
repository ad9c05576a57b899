#include "train/checkpoint/shelf.h"

#include "formats/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char step_prefix[] = "step-", hidden_prefix[] = ".unpublished-";

typedef SW_VEC(const char *) names;

static const char *name_of(sw_arena *arena, int64_t step) {
    return sw_arena_format(arena, "%s%08" PRId64, step_prefix, step);
}

const char *sw_checkpoint_path(sw_arena *arena, const char *shelf, int64_t step) {
    return sw_path_join(arena, shelf, name_of(arena, step));
}

static sw_status cannot(const char *verb, const char *path) {
    return sw_error(SW_FAILED, "%s: cannot %s the folder: %s", path, verb, strerror(errno));
}

static sw_status list_names(sw_arena *arena, const char *shelf, const char *prefix, names *found) {
    DIR *folder = opendir(shelf);
    if (!folder)
        return errno == ENOENT || errno == ENOTDIR ? SW_OK : cannot("read", shelf);
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
        if (!strncmp(entry->d_name, prefix, strlen(prefix)))
            SW_PUSH(arena, found, sw_arena_string(arena, entry->d_name));
    sw_status status = errno ? cannot("read", shelf) : SW_OK;
    (void)closedir(folder);
    return status;
}

static int newest_first(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

sw_status sw_list_checkpoints(sw_arena *arena, const char *shelf, sw_steps *steps) {
    names found = {0};
    *steps = (sw_steps){0};
    SW_TRY(list_names(arena, shelf, step_prefix, &found));
    for (int i = 0; i < found.count; i++) {
        int64_t step = strtoll(found.items[i] + strlen(step_prefix), NULL, 10);
        if (step >= 0 && !strcmp(found.items[i], name_of(arena, step)))
            SW_PUSH(arena, steps, step);
    }
    if (steps->count)
        qsort(steps->items, (size_t)steps->count, sizeof *steps->items, newest_first);
    return SW_OK;
}

// Some file systems have no such thing, and say EINVAL.
static sw_status sync_folder(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot("sync", path);
    sw_status status = fsync(descriptor) && errno != EINVAL ? cannot("sync", path) : SW_OK;
    (void)close(descriptor);
    return status;
}

static const char *hidden_path(sw_arena *arena, const char *shelf, int64_t step) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return sw_arena_format(arena, "%s/%s%" PRId64 "-%d-%lld.%09ld", shelf, hidden_prefix, step, (int)getpid(),
                           (long long)now.tv_sec, now.tv_nsec);
}

sw_status sw_make_draft(sw_arena *arena, const char *shelf, int64_t step, const char **draft) {
    if (access(shelf, F_OK)) {
        SW_TRY(sw_make_directories(shelf));
        SW_TRY(sync_folder(sw_path_directory(arena, shelf)));
    }
    *draft = hidden_path(arena, shelf, step);
    return mkdir(*draft, 0777) ? cannot("make", *draft) : SW_OK;
}

sw_status sw_publish_draft(sw_arena *arena, const char *shelf, const char *draft, int64_t step,
                           int64_t keep) {
    const char *path = sw_checkpoint_path(arena, shelf, step);
    SW_TRY(sync_folder(draft));
    if (rename(draft, path))
        return cannot("make", path);
    SW_TRY(sync_folder(shelf));
    sw_steps steps;
    SW_TRY(sw_list_checkpoints(arena, shelf, &steps));
    for (int i = 0, kept = 1; i < steps.count; i++)
        if (steps.items[i] < step && ++kept > keep) // one that will not go only takes room
            (void)rename(sw_checkpoint_path(arena, shelf, steps.items[i]),
                         hidden_path(arena, shelf, steps.items[i]));
    return SW_OK;
}

void sw_sweep_shelf(const char *shelf) {
    sw_arena *scratch = sw_arena_create();
    names hidden = {0};
    sw_status_free(list_names(scratch, shelf, hidden_prefix, &hidden));
    for (int i = 0; i < hidden.count; i++)
        sw_status_free(sw_remove_tree(sw_path_join(scratch, shelf, hidden.items[i])));
    sw_arena_destroy(scratch);
}

sw_status sw_set_checkpoint_aside(sw_arena *arena, const char *shelf, int64_t step) {
    const char *path = sw_checkpoint_path(arena, shelf, step),
               *aside = sw_arena_format(arena, "%s.damaged", path);
    for (int number = 2; !access(aside, F_OK); number++)
        aside = sw_arena_format(arena, "%s.damaged-%d", path, number);
    return rename(path, aside) ? cannot("rename", path) : SW_OK;
}
