#include "graph/text.h"
#include "tests/fuzz/fuzz.h"
#include "train/pins.h"

// A plan.json of three ranks.
sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    (void)input;
    sw_graph *graph = NULL;
    SW_TRY(sw_graph_parse(arena,
                          "%x = input space=data index=0 : f32[4,4]\n"
                          "%w = input space=weight index=0 : f32[4,4]\n"
                          "%a = matmul %x %w source=1\n%b = tanh %a source=2\n%c = matmul %b %w source=3\n",
                          &graph));
    sw_job job;
    SW_TRY(sw_job_settings(arena, (const char *const[]){"parallel", NULL},
                           (const char *const[]){sw_arena_format(arena, "parallel.plan=%s", path)}, 1, &job));
    sw_placement placement;
    const int *threads = NULL;
    return sw_read_placement(arena, &job, graph, 3, &placement, &threads);
}
