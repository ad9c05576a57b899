#include "train/job.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

// What follows the input's last NUL is an override.
sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    const unsigned char *end = memrchr(input.data, '\0', input.size);
    const char *override = NULL, *resolved = NULL;
    if (end) {
        override = sw_arena_format(arena, "%.*s", (int)(input.data + input.size - end - 1), end + 1);
        SW_TRY(sw_write_file(path, &(sw_bytes){input.data, (size_t)(end - input.data)}, 1));
    }
    sw_job job;
    SW_TRY(sw_job_load(arena, path, &override, override != NULL, &job));
    return sw_job_format(arena, &job, &resolved);
}
