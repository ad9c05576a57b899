#include "cli/process.h"

#include "base/clock.h"
#include "base/printable.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PARENT_FIELD = 4, START_FIELD = 22, USUAL_COLUMNS = 80 };

// A number from /proc/PID/stat, by proc(5)'s count, or 0.
static long long stat_field(pid_t process, int field) {
    char path[64], line[1024];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *cursor =
        fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL; // field 2 may hold spaces
    (void)fclose(file);
    for (int passed = 2; cursor && passed < field; passed++)
        cursor = strchr(cursor + 1, ' ');
    return cursor ? strtoll(cursor, NULL, 10) : 0;
}

double sw_process_start(void) {
    double start = (double)stat_field(getpid(), START_FIELD) / (double)sysconf(_SC_CLK_TCK);
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return sw_now() - ((double)now.tv_sec + 1e-9 * (double)now.tv_nsec - start);
}

static int columns_of(int descriptor) {
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size))
        return 0;
    return size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

static int columns_at(const char *path, const struct stat *about) {
    int descriptor = S_ISCHR(about->st_mode) ? open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return 0;
    int columns = columns_of(descriptor);
    (void)close(descriptor);
    return columns;
}

// Open MPI gives each rank a pseudo-terminal and copies from it to the launcher's own output, whatever that
// is. The launcher is the nearest ancestor with another output: those between are wrapper scripts. On
// another node it is a daemon, whose output is no terminal.
static int launcher_columns(void) {
    struct stat own, other;
    if (fstat(STDOUT_FILENO, &own))
        return 0;
    for (pid_t ancestor = getppid(); ancestor > 0; ancestor = (pid_t)stat_field(ancestor, PARENT_FIELD)) {
        char path[64];
        (void)snprintf(path, sizeof path, "/proc/%d/fd/1", (int)ancestor);
        if (stat(path, &other))
            return 0;
        if (other.st_dev != own.st_dev || other.st_ino != own.st_ino)
            return columns_at(path, &other);
    }
    return 0;
}

int sw_terminal_columns(void) {
    const char *kind = getenv("TERM");
    if (!isatty(STDOUT_FILENO) || (kind && !strcmp(kind, "dumb")))
        return 0;
    return getenv("OMPI_COMM_WORLD_RANK") ? launcher_columns() : columns_of(STDOUT_FILENO);
}

void sw_print_message(const char *label, const char *text) {
    sw_arena *arena = sw_arena_create();
    (void)fflush(stdout);
    (void)fprintf(stderr, "swingle: %s%s\n", label, sw_printable(arena, text));
    sw_arena_destroy(arena);
}
