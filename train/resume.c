#include "train/resume.h"

#include "train/job_identity.h"

#include <inttypes.h>
#include <unistd.h>

static bool has_results_of(sw_arena *arena, const sw_folder *folder, int64_t step) {
    sw_tree *summary = NULL;
    sw_status unread = sw_json_read(arena, folder->paths[SW_FILE_SUMMARY], &summary);
    const sw_tree *steps = unread ? NULL : sw_tree_get(summary, "steps");
    sw_status_free(unread);
    return steps && steps->integer == step && !access(folder->paths[SW_FILE_WEIGHTS], F_OK);
}

static const char *describe(sw_arena *arena, const sw_task *task, const sw_resumption *r) {
    const sw_job *job = task->job;
    int64_t steps = sw_data_total_steps(task->data), earlier = r->checkpoint.manifest.total_steps;
    if (r->is_finished)
        return sw_arena_format(arena,
                               "%s holds this job, finished at step %" PRId64
                               ", so nothing is done; raise %s to "
                               "train on, or set output.resume=false to start afresh",
                               job->output.dir, steps, job->train.epochs ? "train.epochs" : "train.steps");
    bool bends = job->optimizer.schedule == SW_SCHEDULE_COSINE && steps != earlier;
    return sw_arena_format(arena, "resuming after step %" PRId64 ", from %s%s", r->step, r->checkpoint.path,
                           bends ? sw_arena_format(arena,
                                                   "; the learning rate now follows a cosine over %" PRId64
                                                   " steps, not %" PRId64,
                                                   steps, earlier)
                                 : "");
}

static sw_status judge(sw_arena *arena, const sw_task *task, sw_folder *folder, sw_resumption *r) {
    const sw_job *job = task->job;
    int64_t steps = sw_data_total_steps(task->data);
    SW_TRY(sw_check_identity(job, r->identity, r->checkpoint.manifest.job, r->checkpoint.path,
                             "for a new run, set another output.dir, or output.resume=false"));
    if (r->step > steps)
        return sw_job_error(job, job->train.epochs ? "train.epochs" : "train.steps",
                            "the job ends at step %" PRId64 ", but %s is already at step %" PRId64
                            "; raise it, or for a new run set another output.dir, or output.resume=false",
                            steps, r->checkpoint.path, r->step);
    r->is_finished = r->step == steps && has_results_of(arena, folder, steps);
    SW_PUSH(arena, &folder->notices, describe(arena, task, r));
    return SW_OK;
}

static sw_status prepare(sw_arena *arena, const sw_task *task, sw_folder *folder, sw_resumption *r) {
    SW_TRY(sw_folder_prepare(arena, task->job, folder));
    return sw_job_identity(arena, task, &r->identity);
}

// Collective.
static sw_status look(sw_arena *arena, const sw_group *world, const sw_task *task, sw_folder *folder,
                      sw_resumption *r) {
    bool leads = sw_group_rank(world) == 0;
    sw_status status = sw_find_checkpoint(
        arena, world, sw_run_file_path(arena, task->job, SW_FILE_CHECKPOINTS),
        "start afresh with output.resume=false, which keeps the earlier files", &r->checkpoint);
    for (int i = 0; i < r->checkpoint.damage.count; i++)
        SW_PUSH(arena, &folder->notices, r->checkpoint.damage.items[i]);
    if (status || !r->checkpoint.path)
        return status;
    r->step = r->checkpoint.manifest.step;
    SW_TRY(sw_share_verdict(world, leads ? judge(arena, task, folder, r) : SW_OK));
    return sw_group_broadcast(world, 0, &r->is_finished, sizeof r->is_finished);
}

sw_status sw_look_for_earlier_run(sw_arena *arena, const sw_group *world, const sw_task *task,
                                  sw_folder *folder, sw_resumption *resumption) {
    *resumption = (sw_resumption){0};
    SW_TRY(sw_share_verdict(world, sw_group_rank(world) ? SW_OK : prepare(arena, task, folder, resumption)));
    return task->job->output.resume ? look(arena, world, task, folder, resumption) : SW_OK;
}

sw_status sw_open_for_run(sw_arena *arena, const sw_job *job, const sw_resumption *resumption,
                          sw_folder *folder) {
    const sw_steps *damaged = &resumption->checkpoint.damaged;
    for (int i = 0; i < damaged->count; i++)
        SW_TRY(sw_set_checkpoint_aside(arena, sw_run_file_path(arena, job, SW_FILE_CHECKPOINTS),
                                       damaged->items[i]));
    return sw_folder_open(arena, job, resumption->step, folder);
}
