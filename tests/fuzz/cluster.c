#include "train/cluster.h"
#include "tests/fuzz/fuzz.h"

sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    (void)input;
    sw_job job;
    SW_TRY(sw_job_settings(arena, (const char *const[]){"devices", NULL}, NULL, 0, &job));
    sw_cluster cluster;
    const char *notice = NULL;
    return sw_read_cluster(arena, path, &job, &cluster, &notice);
}
