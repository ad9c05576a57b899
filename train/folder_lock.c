// The lock is on a file, since NFS shares no lock on a folder. The file says who holds it.
#include "train/folder_lock.h"

#include "base/clock.h"
#include "formats/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

// The ranks of a job whose mpirun was killed live on for a second or two.
static const double patience_seconds = 3;
enum { NAP_MICROSECONDS = 50000 };

typedef struct {
    const char *path;
    int descriptor;
} lock;

static bool is_at_its_path(const lock *l) {
    struct stat held, named;
    return !fstat(l->descriptor, &held) && !stat(l->path, &named) && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static void unlock(void *resource) {
    const lock *l = resource;
    if (is_at_its_path(l))
        (void)unlink(l->path);
    (void)close(l->descriptor);
}

// Returns 0 or an errno. A holder removes the file before it lets go, so a lock on a removed one is none.
static int try_lock(const lock *l) {
    if (flock(l->descriptor, LOCK_EX | LOCK_NB))
        return errno;
    return is_at_its_path(l) ? 0 : EWOULDBLOCK;
}

static void sign(const lock *l) {
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    if (!ftruncate(l->descriptor, 0))
        (void)dprintf(l->descriptor, "process %d on %s\n", (int)getpid(), host);
}

static sw_status in_use(const char *folder, const lock *l) {
    char holder[HOST_NAME_MAX + 32] = "";
    if (read(l->descriptor, holder, sizeof holder - 1) > 0)
        holder[strcspn(holder, "\n")] = '\0';
    return sw_error(SW_INVALID,
                    "%s is in use by another job%s%s; wait for it, stop it, or choose another folder", folder,
                    holder[0] ? ", " : "", holder);
}

sw_status sw_lock_folder(sw_arena *arena, const char *folder, const char **notice) {
    lock *l = SW_NEW(arena, lock, 1);
    l->path = sw_path_join(arena, folder, ".lock");
    int error = EWOULDBLOCK;
    for (double end = sw_now() + patience_seconds;; usleep(NAP_MICROSECONDS)) {
        l->descriptor = open(l->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (l->descriptor < 0)
            return sw_error(SW_INVALID, "%s: cannot write there: %s; choose another folder", folder,
                            strerror(errno));
        if ((error = try_lock(l)) != EWOULDBLOCK)
            break;
        sw_status refusal = sw_now() > end ? in_use(folder, l) : SW_OK;
        (void)close(l->descriptor);
        SW_TRY(refusal);
    }
    sw_arena_defer(arena, unlock, l);
    sign(l);
    *notice = error ? sw_arena_format(arena, "%s cannot be locked: %s; take care that no second job uses it",
                                      folder, strerror(error))
                    : NULL;
    return SW_OK;
}
