#include "train/folder.h"

#include "formats/file.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

static const char *const file_names[SW_FILE_COUNT] = {
    [SW_FILE_SUMMARY] = "summary.json", [SW_FILE_WEIGHTS] = "weights.safetensors",
    [SW_FILE_PROFILE] = "profile.txt",  [SW_FILE_METRICS] = "metrics.jsonl",
    [SW_FILE_PLAN] = "plan.json",       [SW_FILE_JOB] = "job.yaml",
    [SW_FILE_DUMPS] = "graph_kernel",
};
static const char spare_job_name[] = "job.resolved.yaml";
// Tells a resolved job from one that a user wrote.
static const char job_heading[] = "# Written by swingle train: the job with its overrides and defaults.\n";

bool sw_same_file(const char *a, const char *b) {
    struct stat first, second;
    return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool exists(const char *path) {
    struct stat about;
    return !lstat(path, &about);
}

static bool is_input(const char *path, const sw_job *job) {
    sw_arena *arena = sw_arena_create();
    sw_texts data = sw_job_data_files(arena, &job->data);
    bool found = sw_same_file(path, job->file) || sw_same_file(path, job->model.file);
    for (int i = 0; i < data.count && !found; i++)
        found = sw_same_file(path, data.items[i]);
    sw_arena_destroy(arena);
    return found;
}

static bool is_resolved_job(sw_arena *arena, const char *path) {
    sw_bytes bytes;
    sw_status unreadable = sw_map_file(arena, path, &bytes);
    sw_status_free(unreadable);
    return bytes.size >= strlen(job_heading) && !memcmp(bytes.data, job_heading, strlen(job_heading));
}

static sw_status choose_paths(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    for (int i = 0; i < SW_FILE_COUNT; i++)
        folder->paths[i] = sw_path_join(arena, job->output.dir, file_names[i]);
    const char *usual = folder->paths[SW_FILE_JOB];
    if (exists(usual) && (is_input(usual, job) || !is_resolved_job(arena, usual))) {
        folder->paths[SW_FILE_JOB] = sw_path_join(arena, job->output.dir, spare_job_name);
        SW_PUSH(arena, &folder->notices,
                sw_arena_format(arena, "%s stays as it is; the resolved job is %s", usual, spare_job_name));
    }
    for (int i = 0; i < SW_FILE_COUNT; i++)
        if (is_input(folder->paths[i], job))
            return sw_error(SW_INVALID, "the job reads %s, where a result would go; choose another folder",
                            folder->paths[i]);
    return SW_OK;
}

static sw_status cannot_write(sw_code code, const char *path) {
    return sw_error(code, "%s: cannot write there: %s; free some space or choose another folder", path,
                    strerror(errno));
}

static sw_status make_archive(sw_arena *arena, const char *directory, const char **archive) {
    int number = 0;
    do
        *archive = sw_arena_format(arena, "%s/earlier/%d", directory, ++number);
    while (exists(*archive));
    return sw_make_directories(*archive);
}

static sw_status move_earlier_run(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    const char *spare = sw_path_join(arena, job->output.dir, spare_job_name), *archive = NULL;
    for (int i = 0; i <= SW_FILE_COUNT; i++) {
        const char *path = i < SW_FILE_COUNT ? folder->paths[i] : spare;
        if (!exists(path) || is_input(path, job))
            continue;
        if (!archive)
            SW_TRY(make_archive(arena, job->output.dir, &archive));
        if (rename(path, sw_path_join(arena, archive, basename(path))))
            return cannot_write(SW_INVALID, archive);
    }
    if (archive)
        SW_PUSH(arena, &folder->notices,
                sw_arena_format(arena, "moved an earlier run's files to %s", archive));
    return SW_OK;
}

static void close_file(void *file) {
    (void)fclose(file); // each line was flushed and checked
}

static sw_status open_folder(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    const char *yaml = NULL;
    SW_TRY(sw_job_format(arena, job, &yaml));
    SW_TRY(sw_make_directories(job->output.dir));
    SW_TRY(choose_paths(arena, job, folder));
    SW_TRY(move_earlier_run(arena, job, folder));
    folder->metrics = fopen(folder->paths[SW_FILE_METRICS], "wxe");
    if (!folder->metrics)
        return cannot_write(SW_INVALID, job->output.dir);
    sw_arena_defer(arena, close_file, folder->metrics);
    return sw_write_text(folder->paths[SW_FILE_JOB], sw_arena_format(arena, "%s%s", job_heading, yaml));
}

sw_status sw_folder_open(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    *folder = (sw_folder){0};
    sw_status status = open_folder(arena, job, folder);
    sw_status invalid = status ? sw_job_error(job, "output.dir", "%s", sw_status_message(status)) : SW_OK;
    sw_status_free(status);
    return invalid;
}

// Nine digits give an f32 back exactly. JSON has no NaN.
static void log_number(FILE *file, const char *prefix, const char *key, double value) {
    if (isfinite(value))
        (void)fprintf(file, ", \"%s%s\": %.9g", prefix, key, value);
    else
        (void)fprintf(file, ", \"%s%s\": null", prefix, key);
}

sw_status sw_folder_log(const sw_folder *folder, const sw_step_record *record) {
    FILE *file = folder->metrics;
    (void)fprintf(file, "{\"step\": %" PRId64, record->step);
    log_number(file, "", "loss", record->loss);
    log_number(file, "", "step_ms", round(record->seconds * 1e7) / 1e4);
    if (record->evaluation) {
        log_number(file, "eval_", "loss", record->evaluation->loss);
        log_number(file, "eval_", record->metric, record->evaluation->value);
    }
    if (fputs("}\n", file) < 0 || fflush(file))
        return cannot_write(SW_FAILED, folder->paths[SW_FILE_METRICS]);
    return SW_OK;
}
