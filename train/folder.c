#include "train/folder.h"

#include "formats/file.h"
#include "train/checkpoint/shelf.h"
#include "train/folder_lock.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// What becomes of a file when its run resumes.
typedef enum {
    RESULT,  // moves away
    RECORD,  // moves away with a finished run's results, and is otherwise replaced
    RUNNING, // stays, and its writer goes on with it
} file_kind;

static const struct {
    const char *name;
    file_kind kind;
    const char *spare_name; // for when the usual one is the user's
} files[SW_FILE_COUNT] = {
    [SW_FILE_SUMMARY] = {"summary.json", RESULT, NULL},
    [SW_FILE_WEIGHTS] = {"weights.safetensors", RESULT, NULL},
    [SW_FILE_MODEL] = {"trained.onnx", RESULT, "trained.2.onnx"},
    [SW_FILE_MODEL_DATA] = {"trained.onnx.data", RESULT, "trained.2.onnx.data"},
    [SW_FILE_PROFILE] = {"profile.txt", RESULT, NULL},
    [SW_FILE_DUMPS] = {"graph_kernel", RESULT, NULL},
    [SW_FILE_CHECKPOINTS] = {"checkpoints", RUNNING, NULL},
    [SW_FILE_REPORT] = {"report.html", RUNNING, NULL},
    [SW_FILE_TRACE] = {"trace.json", RUNNING, NULL},
    [SW_FILE_EVENTS] = {"events.out.tfevents.swingle", RUNNING, NULL},
    [SW_FILE_METRICS] = {"metrics.jsonl", RUNNING, NULL},
    [SW_FILE_PREPROCESSING] = {"preprocessing.json", RECORD, NULL},
    [SW_FILE_PLAN] = {"plan.json", RECORD, NULL},
    [SW_FILE_JOB] = {"job.yaml", RECORD, "job.resolved.yaml"},
};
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

static const char *spare_path(sw_arena *arena, const sw_job *job, sw_run_file file) {
    return sw_path_join(arena, job->output.dir, files[file].spare_name);
}

static void keep_the_model(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    const char **paths = folder->paths;
    if (!is_input(paths[SW_FILE_MODEL], job) && !is_input(paths[SW_FILE_MODEL_DATA], job))
        return;
    if (job->output.onnx)
        SW_PUSH(arena, &folder->notices,
                sw_arena_format(arena, "%s stays as it is; this run's model is %s", paths[SW_FILE_MODEL],
                                files[SW_FILE_MODEL].spare_name));
    paths[SW_FILE_MODEL] = spare_path(arena, job, SW_FILE_MODEL);
    paths[SW_FILE_MODEL_DATA] = spare_path(arena, job, SW_FILE_MODEL_DATA);
}

static sw_status choose_paths(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    for (int i = 0; i < SW_FILE_COUNT; i++)
        folder->paths[i] = sw_run_file_path(arena, job, i);
    const char *usual = folder->paths[SW_FILE_JOB];
    if (exists(usual) && (is_input(usual, job) || !is_resolved_job(arena, usual))) {
        folder->paths[SW_FILE_JOB] = spare_path(arena, job, SW_FILE_JOB);
        SW_PUSH(arena, &folder->notices,
                sw_arena_format(arena, "%s stays as it is; the resolved job is %s", usual,
                                files[SW_FILE_JOB].spare_name));
    }
    keep_the_model(arena, job, folder);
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

// A folder of that name with none of our checkpoints is the user's.
static bool has_checkpoints(sw_arena *arena, const char *shelf) {
    sw_steps steps;
    sw_status_free(sw_list_checkpoints(arena, shelf, &steps));
    return steps.count;
}

static bool moves_away(sw_arena *arena, const sw_folder *folder, int file, bool resumes, bool was_finished) {
    if (resumes)
        return files[file].kind == RESULT || (files[file].kind == RECORD && was_finished);
    return file != SW_FILE_CHECKPOINTS || has_checkpoints(arena, folder->paths[file]);
}

// The weights that the job starts from also stay, since it needs them to resume. Its own will replace them.
static sw_status move_away(sw_arena *arena, const sw_job *job, const char *path, bool resumes,
                           const char **archive) {
    bool stays = sw_same_file(path, job->model.weights);
    if (!exists(path) || is_input(path, job) || (stays && resumes))
        return SW_OK;
    if (!*archive)
        SW_TRY(sw_make_archive(arena, job->output.dir, archive));
    const char *moved = sw_path_join(arena, *archive, basename(path));
    return (stays ? link : rename)(path, moved) ? cannot_write(SW_INVALID, *archive) : SW_OK;
}

static sw_status move_earlier_run(sw_arena *arena, const sw_job *job, bool resumes, sw_folder *folder) {
    const char *archive = NULL;
    bool was_finished = exists(folder->paths[SW_FILE_SUMMARY]);
    for (int i = 0; i < SW_FILE_COUNT; i++) {
        if (!moves_away(arena, folder, i, resumes, was_finished))
            continue;
        SW_TRY(move_away(arena, job, folder->paths[i], resumes, &archive));
        if (files[i].spare_name)
            SW_TRY(move_away(arena, job, spare_path(arena, job, i), resumes, &archive));
    }
    if (archive)
        SW_PUSH(arena, &folder->notices,
                sw_arena_format(arena, "moved %s to %s",
                                resumes ? "the results so far" : "an earlier run's files", archive));
    return SW_OK;
}

static void close_file(void *file) {
    (void)fclose(file); // each line was flushed and checked
}

// NAN if the line has no such key.
static double number_in(const char *line, const char *quoted_key) {
    const char *key = strstr(line, quoted_key);
    return key ? strtod(key + strlen(quoted_key), NULL) : NAN;
}

// Drops the lines after step `resumed`, which the run takes again, and one that a kill has torn.
static bool cut_metrics(sw_folder *folder, int64_t resumed) {
    char *line = NULL;
    size_t capacity = 0;
    off_t end = 0;
    for (ssize_t length; (length = getline(&line, &capacity, folder->metrics)) > 0;) {
        double step = number_in(line, "\"step\":");
        if (line[length - 1] != '\n' || step > (double)resumed)
            break;
        end += length;
        folder->resumed_seconds = fmax(0, number_in(line, "\"step_ms\":") / 1e3);
    }
    free(line);
    return !ferror(folder->metrics) && !ftruncate(fileno(folder->metrics), end) &&
           !fseeko(folder->metrics, 0, SEEK_END);
}

static sw_status lock(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    const char *notice = NULL;
    if (!folder->is_locked)
        SW_TRY(sw_lock_folder(arena, job->output.dir, &notice));
    folder->is_locked = true;
    if (notice)
        SW_PUSH(arena, &folder->notices, notice);
    return SW_OK;
}

static sw_status open_folder(sw_arena *arena, const sw_job *job, int64_t resumed, sw_folder *folder) {
    const char *yaml = NULL;
    SW_TRY(sw_job_format(arena, job, &yaml));
    SW_TRY(sw_make_directories(job->output.dir));
    SW_TRY(lock(arena, job, folder));
    SW_TRY(move_earlier_run(arena, job, resumed > 0, folder));
    folder->metrics = fopen(folder->paths[SW_FILE_METRICS], resumed ? "a+e" : "wxe");
    if (!folder->metrics)
        return cannot_write(SW_INVALID, job->output.dir);
    sw_arena_defer(arena, close_file, folder->metrics);
    if (resumed && !cut_metrics(folder, resumed))
        return cannot_write(SW_INVALID, folder->paths[SW_FILE_METRICS]);
    return sw_write_text(folder->paths[SW_FILE_JOB], sw_arena_format(arena, "%s%s", job_heading, yaml));
}

// Takes `status`.
static sw_status blame_the_key(const sw_job *job, sw_status status) {
    sw_status invalid = status ? sw_job_error(job, "output.dir", "%s", sw_status_message(status)) : SW_OK;
    sw_status_free(status);
    return invalid;
}

const char *sw_run_file_path(sw_arena *arena, const sw_job *job, sw_run_file file) {
    return sw_path_join(arena, job->output.dir, files[file].name);
}

sw_status sw_folder_prepare(sw_arena *arena, const sw_job *job, sw_folder *folder) {
    *folder = (sw_folder){0};
    if (exists(sw_path_join(arena, job->output.dir, ".")))
        SW_TRY(blame_the_key(job, lock(arena, job, folder)));
    return blame_the_key(job, choose_paths(arena, job, folder));
}

sw_status sw_folder_open(sw_arena *arena, const sw_job *job, int64_t resumed, sw_folder *folder) {
    return blame_the_key(job, open_folder(arena, job, resumed, folder));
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
    if (record->evaluation)
        log_number(file, "eval_", "loss", record->evaluation->loss);
    if (record->evaluation && record->metric)
        log_number(file, "eval_", record->metric, record->evaluation->value);
    if (fputs("}\n", file) < 0 || fflush(file))
        return cannot_write(SW_FAILED, folder->paths[SW_FILE_METRICS]);
    return SW_OK;
}

sw_status sw_folder_sync(const sw_folder *folder) {
    return fdatasync(fileno(folder->metrics)) ? cannot_write(SW_FAILED, folder->paths[SW_FILE_METRICS])
                                              : SW_OK;
}
