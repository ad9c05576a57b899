// A run's folder, on the one rank that writes it. It never holds the results of two runs side by side, and
// nothing in it is lost: an earlier run's files move to earlier/1, earlier/2 and so on, as do the results of
// a run that is extended.
#pragma once

#include "train/step.h"

#include <stdio.h>

// In the order that they move away, so that a summary is never left without the rest of its run.
typedef enum {
    SW_FILE_SUMMARY,
    SW_FILE_WEIGHTS,
    SW_FILE_MODEL,
    SW_FILE_MODEL_DATA, // as formats/onnx/write.h names it
    SW_FILE_PROFILE,
    SW_FILE_DUMPS,       // a folder
    SW_FILE_CHECKPOINTS, // likewise
    SW_FILE_REPORT,
    SW_FILE_TRACE,
    SW_FILE_EVENTS,
    SW_FILE_METRICS,
    SW_FILE_PREPROCESSING,
    SW_FILE_PLAN,
    SW_FILE_JOB,
    SW_FILE_COUNT
} sw_run_file;

typedef struct {
    const char *paths[SW_FILE_COUNT];
    SW_VEC(const char *) notices;
    bool is_locked;
    FILE *metrics;
    double resumed_seconds; // of the step that the run resumes after, if the metrics have it
} sw_folder;

// Under its usual name.
const char *sw_run_file_path(sw_arena *arena, const sw_job *job, sw_run_file file);

// Chooses the paths, and locks output.dir if it exists. A job.yaml there that is the job's own file, or that
// no run wrote, stays as it is, and the resolved job takes another name. So does the trained model, if the
// job reads the last one. Failures here and below are SW_INVALID. The folder lasts as long as the arena.
SW_NODISCARD sw_status sw_folder_prepare(sw_arena *arena, const sw_job *job, sw_folder *folder);

// Makes and locks output.dir, and writes the resolved job. The metrics go on after step `resumed`, which is 0
// for a fresh start.
SW_NODISCARD sw_status sw_folder_open(sw_arena *arena, const sw_job *job, int64_t resumed, sw_folder *folder);

typedef struct {
    int64_t step; // from 1
    int64_t samples;
    double loss;
    double seconds;                  // with data loading, without evaluation
    const sw_evaluation *evaluation; // NULL after most steps
    const char *metric;              // its sw_metric_name, which may be NULL
} sw_step_record;

// Appends a line to the metrics, and flushes it.
SW_NODISCARD sw_status sw_folder_log(const sw_folder *folder, const sw_step_record *record);

// Returns when the lines so far are on the disk, as they must be before their checkpoint is.
SW_NODISCARD sw_status sw_folder_sync(const sw_folder *folder);

// Whether both paths lead to one file that exists. Either may be NULL.
bool sw_same_file(const char *a, const char *b);
