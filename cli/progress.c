#include "cli/progress.h"

#include "base/clock.h"
#include "base/printable.h"
#include "cli/process.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { PLAIN_LINES = 20, WIDEST_BAR = 40, BAR_STEP = 8 };
static const double redraw_seconds = 0.1, longest_silence_seconds = 30;

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

// "0:07", "12:30" or "3:05:00".
typedef struct {
    char chars[32];
} duration;

static duration duration_text(double seconds) {
    duration text;
    long long whole = llround(fmin(seconds, 1e15));
    if (whole < 3600)
        (void)snprintf(text.chars, sizeof text.chars, "%lld:%02lld", whole / 60, whole % 60);
    else
        (void)snprintf(text.chars, sizeof text.chars, "%lld:%02lld:%02lld", whole / 3600, whole / 60 % 60,
                       whole % 60);
    return text;
}

void sw_clear_progress(sw_progress *progress) {
    if (progress->bar_is_shown)
        (void)fputs("\r\033[K", stdout);
    progress->bar_is_shown = false;
}

static void on_notice(void *context, const char *text) {
    sw_clear_progress(context);
    sw_print_message("note: ", text);
}

static void on_begin(void *context, const sw_run_outline *outline) {
    sw_progress *progress = context;
    const sw_task *task = outline->task;
    progress->folder = sw_printable(progress->arena, task->job->output.dir);
    progress->total_steps = sw_data_total_steps(task->data);
    progress->resumed = outline->resumed;
    progress->began = progress->shown_at = sw_now();
    int ranks = outline->plan->workers, threads = 0;
    for (int rank = 0; rank < outline->plan->ranks; rank++)
        threads += outline->ranks[rank].threads;
    int64_t parameters = outline->plan->parameters, samples = sw_data_train_samples(task->data);
    printf("%s: %" PRId64 " parameter%s, %" PRId64 " sample%s, batch %" PRId64 ", %d rank%s, %d thread%s\n",
           sw_printable(progress->arena, basename(task->model->name)), parameters, plural(parameters),
           samples, plural(samples), task->batch, ranks, plural(ranks), threads, plural(threads));
    printf("devices: %s\n",
           sw_printable(progress->arena, sw_devices_text(progress->arena, outline->plan, outline->ranks)));
    (void)fflush(stdout);
}

static int step_digits(const sw_progress *progress) {
    return snprintf(NULL, 0, "%" PRId64, progress->total_steps);
}

// The loss and the throughput are means over the steps since the last line, which steadies them.
static const char *status_text(sw_arena *arena, const sw_progress *progress, int64_t step, double now) {
    double left =
        (now - progress->began) / (double)(step - progress->resumed) * (double)(progress->total_steps - step);
    return sw_arena_format(arena, "step %*" PRId64 "/%" PRId64 "  loss %-#7.4g  %6.*f samples/s  %s left",
                           step_digits(progress), step, progress->total_steps,
                           progress->loss_sum / (double)progress->steps,
                           (double)progress->samples < 100 * progress->step_seconds ? 2 : 0,
                           (double)progress->samples / progress->step_seconds, duration_text(left).chars);
}

// It stays short of the last column, since a line that wraps cannot be redrawn. Its width comes in steps, so
// that it holds still while the numbers change.
static void draw_bar(sw_progress *progress, int64_t step, const char *status) {
    int room = progress->columns - 1;
    int width = (int)sw_min(WIDEST_BAR, (room - (int)strlen(status) - 3) / BAR_STEP * BAR_STEP);
    putchar('\r');
    if (width > 0) {
        int filled = (int)((double)width * (double)step / (double)progress->total_steps);
        putchar('[');
        for (int i = 0; i < width; i++)
            putchar(i < filled ? '#' : '.');
        (void)fputs("] ", stdout);
    }
    printf("%.*s\033[K", room, status);
    progress->bar_is_shown = true;
}

static bool is_due(const sw_progress *progress, const sw_step_record *record, double now) {
    if (record->step == progress->resumed + 1 || record->step == progress->total_steps)
        return true;
    if (progress->columns)
        return record->evaluation || now - progress->shown_at >= redraw_seconds;
    return record->step % (progress->total_steps / PLAIN_LINES + (progress->total_steps % PLAIN_LINES > 0)) ==
               0 ||
           now - progress->shown_at >= longest_silence_seconds;
}

static void print_evaluation(sw_progress *progress, const sw_step_record *record) {
    const sw_evaluation *evaluation = record->evaluation;
    sw_clear_progress(progress);
    printf("step %*" PRId64 "/%" PRId64 "  eval loss %#.4g", step_digits(progress), record->step,
           progress->total_steps, evaluation->loss);
    if (record->metric)
        printf("  %s %#.4g", record->metric, evaluation->value);
    printf("\n");
}

static void show_status(sw_progress *progress, int64_t step, double now) {
    sw_arena *scratch = sw_arena_create();
    const char *status = status_text(scratch, progress, step, now);
    if (progress->columns)
        draw_bar(progress, step, status);
    else
        puts(status);
    sw_arena_destroy(scratch);
    progress->shown_at = now;
    progress->steps = progress->samples = 0;
    progress->loss_sum = progress->step_seconds = 0;
}

static void on_step(void *context, const sw_step_record *record) {
    sw_progress *progress = context;
    progress->steps++;
    progress->samples += record->samples;
    progress->loss_sum += record->loss;
    progress->step_seconds += record->seconds;
    double now = sw_now();
    if (record->evaluation && progress->columns) // above the bar
        print_evaluation(progress, record);
    if (is_due(progress, record, now))
        show_status(progress, record->step, now);
    if (record->evaluation && !progress->columns)
        print_evaluation(progress, record);
    (void)fflush(stdout);
}

static void on_end(void *context, const sw_run_times *times) {
    sw_progress *progress = context;
    if (progress->bar_is_shown)
        putchar('\n');
    progress->bar_is_shown = false;
    printf("done in %s, %.2f ms a step; the results are in %s\n",
           duration_text(sw_now() - progress->began).chars, 1e3 * times->step_seconds, progress->folder);
}

sw_observer sw_observe_progress(sw_arena *arena, sw_progress *progress) {
    *progress = (sw_progress){.arena = arena, .columns = sw_terminal_columns()};
    return (sw_observer){progress, on_notice, on_begin, on_step, on_end};
}
