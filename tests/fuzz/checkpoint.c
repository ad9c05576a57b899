#include "tests/fuzz/fuzz.h"
#include "train/checkpoint/manifest.h"
#include "train/job_identity.h"

// A checkpoint.json, whose job is compared with another. The input also serves as a tensor's name in a part.
sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    const char *name = sw_arena_format(arena, "%.*s", (int)input.size, (const char *)input.data);
    const char *state = NULL, *weight = NULL;
    int64_t first = 0;
    (void)sw_parse_piece_name(arena, name, &state, &first, &weight);

    sw_manifest manifest;
    sw_tree *identity = NULL;
    SW_TRY(sw_parse_manifest(arena, path, input, &manifest));
    SW_TRY(sw_yaml_parse_value(arena, "a job",
                               "{model: {file: a}, data: {inputs: {x: b}, shuffle: true}, loss: {name: mse}, "
                               "optimizer: {lr: 0.05, betas: [0.9, 0.999]}, train: {batch: 7}}",
                               &identity));
    return sw_check_identity(&(sw_job){.file = "job.yaml"}, identity, manifest.job, path, "start afresh");
}
