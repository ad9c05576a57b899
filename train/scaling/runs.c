// A point's runs. Each is a folder whose summary.json is all that the study knows of it.
#include "base/numbers.h"
#include "formats/file.h"
#include "train/preview.h"
#include "train/scaling/study.h"

#include <dirent.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

const char *sw_run_folder(const sw_study *study, const sw_study_point *point, int repeat) {
    return sw_arena_format(study->arena, "%s/%d", point->folder, repeat + 1);
}

static const char *summary_path(const sw_study *study, const sw_study_point *point, int repeat) {
    return sw_path_join(study->arena, sw_run_folder(study, point, repeat), "summary.json");
}

// Reads figures that a simulated run has as predictions. A missing one is NaN.
typedef struct {
    sw_arena *arena;
    const char *prefix;
} reader;

static double number(const sw_tree *map, const char *key) {
    const sw_tree *node = sw_tree_get(map, key);
    double value = 0;
    return node && sw_tree_as_real(node, &value) ? value : NAN;
}

static double time_of(reader r, const sw_tree *map, const char *key) {
    return number(map, sw_arena_format(r.arena, "%s%s_ms", r.prefix, key));
}

static int64_t whole(const sw_tree *map, const char *key) {
    const sw_tree *node = sw_tree_get(map, key);
    return node ? node->integer : 0;
}

static void count_rank(const sw_tree *rank, sw_study_run *run) {
    run->workers += !whole(rank, "idle");
    run->samples += whole(rank, "stage") == 0 ? whole(rank, "samples") : 0;
    run->micro_batches = sw_max(run->micro_batches, whole(rank, "micro_batches"));
    run->activation_bytes = sw_max(run->activation_bytes, whole(rank, "activation_bytes"));
    run->planned_bytes = sw_max(run->planned_bytes, whole(rank, "planned_bytes"));
}

// The busiest rank sets the pace. What the others lack of its work is imbalance, and what even it waits for
// is the bubble or communication. A rank's parts are scaled to the step, which is a median of its own.
static void split_step(reader r, const sw_study *study, const sw_tree *ranks, sw_study_run *run) {
    double most_busy = 0;
    for (int i = 0; i < ranks->children.count; i++) {
        const sw_tree *rank = ranks->children.items[i];
        double busy = time_of(r, rank, "busy"), pipeline = time_of(r, rank, "pipeline"),
               sum = time_of(r, rank, "sum");
        double scale = busy + pipeline + sum == 0 ? 0 : run->step / (busy + pipeline + sum);
        double capacity = study->capacities ? study->capacities[i] : 1,
               repeated = number(rank, "recompute_share");
        run->capacity += capacity;
        run->compute += capacity * scale * busy * (1 - repeated);
        run->recompute += capacity * scale * busy * repeated;
        if (scale * busy > most_busy) {
            most_busy = scale * busy;
            run->bubble = scale * pipeline;
        }
    }
    run->compute /= run->capacity;
    run->recompute /= run->capacity;
    run->imbalance = fmax(0, most_busy - run->compute - run->recompute);
    run->communication = fmax(0, run->step - most_busy - run->bubble);
}

static sw_status read_run(sw_arena *scratch, const sw_study *study, const char *path, int rank_count,
                          sw_study_run *run) {
    sw_tree *summary = NULL;
    SW_TRY(sw_json_read(scratch, path, &summary));
    reader r = {scratch, study->cluster ? "predicted_" : ""};
    const sw_tree *ranks = sw_tree_get(summary, "ranks");
    *run = (sw_study_run){.step = time_of(r, summary, "step"), .stages = (int)whole(summary, "stages")};
    if (ranks && ranks->children.count == rank_count) {
        for (int i = 0; i < rank_count; i++)
            count_rank(ranks->children.items[i], run);
        split_step(r, study, ranks, run);
    }
    return run->compute > 0 && run->samples > 0
               ? SW_OK
               : sw_error(SW_FAILED, "%s is not the summary of a run on %d ranks; delete its folder", path,
                          rank_count);
}

static sw_status add_run(sw_study *study, sw_study_point *point, int repeat) {
    sw_arena *scratch = sw_arena_create();
    sw_study_run run = {0};
    sw_status status = read_run(scratch, study, summary_path(study, point, repeat), point->ranks, &run);
    sw_arena_destroy(scratch);
    if (!status)
        SW_PUSH(study->arena, &point->runs, run);
    return status;
}

sw_status sw_recall_run(sw_study *study, sw_study_point *point, int repeat, bool *found) {
    const char *folder = sw_run_folder(study, point, repeat);
    *found = access(summary_path(study, point, repeat), F_OK) == 0;
    if (*found)
        return sw_collect_run(study, point, repeat);
    SW_TRY(sw_remove_tree(folder));
    return sw_make_directories(folder);
}

static bool is_of_weights(const char *name) {
    return strstr(name, ".safetensors") || strstr(name, ".onnx") || !strcmp(name, "checkpoints");
}

sw_status sw_collect_run(sw_study *study, sw_study_point *point, int repeat) {
    const char *folder = sw_run_folder(study, point, repeat);
    SW_TRY(add_run(study, point, repeat));
    DIR *listing = opendir(folder);
    sw_status status = SW_OK;
    for (const struct dirent *entry; listing && !status && (entry = readdir(listing));)
        if (is_of_weights(entry->d_name))
            status = sw_remove_tree(sw_path_join(study->arena, folder, entry->d_name));
    if (listing)
        (void)closedir(listing);
    return status;
}

static sw_status simulate(sw_arena *scratch, const sw_study *study, const sw_study_point *point) {
    sw_preview *preview = SW_NEW(scratch, sw_preview, 1);
    const char *json = NULL;
    SW_TRY(sw_preview_described(scratch, study->cluster, point->ranks, &point->job, preview));
    SW_TRY(sw_json_format(scratch, sw_describe_preview(scratch, preview), SW_JSON_INDENTED, &json));
    return sw_write_text(summary_path(study, point, 0), json);
}

sw_status sw_simulate_point(sw_study *study, const sw_study_point *point) {
    sw_arena *scratch = sw_arena_create();
    sw_status status = simulate(scratch, study, point);
    sw_arena_destroy(scratch);
    return status;
}
