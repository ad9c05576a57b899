#include "train/views/recorder.h"

#include "base/clock.h"
#include "comm/clock.h"
#include "train/probes.h"

static const double shortest_probed_run = 4; // seconds

// How well a step stands for the others. A better one displaces all that are worse.
typedef enum {
    NOT_SAMPLED,
    FIRST,    // it touches fresh memory
    UNPLAYED, // a GPU launched its kernels one by one
    TYPICAL
} worth;

struct sw_recorder {
    sw_replica *replica;
    const sw_cluster *cluster;
    double began;
    sw_journal *journal;
    sw_catalogue *catalogue;
    bool job_has_gpu, clocks_differ;
    double clock_offset;
    int64_t counted; // steps so far: the first, and the later ones on a full batch
    // The step under way.
    int64_t step;
    int deal;
    worth worth;
    sw_trace *trace;
    // What is kept.
    worth best;
    int64_t taken;                      // samples of that worth
    sw_sample samples[SW_KEPT_SAMPLES]; // a ring
    sw_sample detailed;
};

static sw_status measure_clock(sw_recorder *r) {
    return sw_clock_offset(r->replica->groups->workers, sw_now, &r->clock_offset);
}

sw_status sw_recorder_create(sw_arena *arena, sw_setup *setup, sw_recorder **recorder) {
    sw_recorder *r = *recorder = SW_NEW(arena, sw_recorder, 1);
    r->replica = &setup->replica;
    r->cluster = &setup->cluster;
    r->began = sw_now();
    r->journal = sw_journal_create(arena, setup->worker->device, setup->worker->stream);
    r->catalogue = sw_catalogue_create(arena, r->replica);
    SW_TRY(measure_clock(r));
    int64_t facts[] = {setup->own.has_gpu, r->clock_offset != 0};
    SW_TRY(sw_all_max_i64(r->replica->groups->workers, facts, SW_COUNT(facts)));
    r->job_has_gpu = facts[0];
    r->clocks_differ = facts[1];
    return SW_OK;
}

// 1 to 16, then every second to 32, every fourth to 64, and so on: 8 for each doubling of the run.
static bool is_sampled(int64_t count) {
    return count >> __builtin_ctzll((uint64_t)count) < 16;
}

// Timing a GPU's kernels forgoes its recordings, so only steps 1, 4, 16, 64 and so on do it.
static bool is_power_of_4(int64_t count) {
    return !(count & (count - 1)) && __builtin_ctzll((uint64_t)count) % 2 == 0;
}

void sw_recorder_begin(sw_recorder *r, int64_t step, sw_trace *trace) {
    sw_batch batch = sw_data_train_batch(r->replica->task->data, step - 1);
    bool counts = !r->counted || batch.size == r->replica->task->batch;
    r->counted += counts;
    bool samples = counts && is_sampled(r->counted);
    if (!samples && !trace)
        return;
    bool lists_actions = trace || !r->job_has_gpu || is_power_of_4(r->counted);
    r->step = step;
    r->deal = sw_find_deal(r->replica->own->plan, &batch);
    r->trace = trace;
    r->worth = !samples                          ? NOT_SAMPLED
               : r->counted == 1                 ? FIRST
               : r->job_has_gpu && lists_actions ? UNPLAYED
                                                 : TYPICAL;
    sw_replica_watch(r->replica, r->journal);
    sw_journal_open(r->journal, lists_actions);
}

static void keep_sample(sw_recorder *r, const sw_entry *entries, int count) {
    sw_sample sample;
    sw_take_sample(entries, count, r->step, r->clock_offset, &sample);
    if (sw_journal_lists_actions(r->journal)) {
        sw_catalogue_add(r->catalogue, entries, count, r->worth == FIRST);
        r->detailed = sample;
    }
    if (r->worth < r->best)
        return;
    r->taken = r->worth > r->best ? 0 : r->taken;
    r->best = r->worth;
    r->samples[r->taken++ % SW_KEPT_SAMPLES] = sample;
}

// Clocks drift apart, so those that differ are compared again for each step.
sw_status sw_recorder_end(sw_recorder *r) {
    if (!r->replica->journal)
        return SW_OK;
    sw_replica_watch(r->replica, NULL);
    const sw_entry *entries = NULL;
    int count = 0;
    SW_TRY(sw_journal_close(r->journal, &entries, &count));
    if (r->clocks_differ)
        SW_TRY(measure_clock(r));
    if (r->worth)
        keep_sample(r, entries, count);
    if (r->trace)
        sw_trace_add_step(r->trace, &(sw_traced_step){r->step, entries, count, r->clock_offset,
                                                      r->replica->own, r->deal, r->catalogue});
    return SW_OK;
}

double sw_recorder_clock_offset(const sw_recorder *r) {
    return r->clock_offset;
}

// Where a sample stands among the others, from the shortest. No two stand alike.
static int place_of(const double *lengths, int count, int sample) {
    int place = 0;
    for (int i = 0; i < count; i++)
        place += lengths[i] < lengths[sample] || (lengths[i] == lengths[sample] && i < sample);
    return place;
}

static void add_share(sw_rank_forecast *sum, sw_rank_forecast term, int terms) {
    sum->busy_seconds += term.busy_seconds / terms;
    sum->pipeline_seconds += term.pipeline_seconds / terms;
    sum->sum_seconds += term.sum_seconds / terms;
}

static sw_status probe_cores(const sw_replica *replica, sw_rates *rates) {
    sw_probed probed = {replica->worker->device, .stream = replica->worker->stream};
    sw_figures figures = {0};
    SW_TRY(sw_probe_products(&probed, SW_F32, &figures.product_flops));
    if (replica->task->job->train.precision == SW_PRECISION_BF16)
        SW_TRY(sw_probe_products(&probed, SW_BF16, &figures.narrow_product_flops));
    SW_TRY(sw_probe_memory(&probed, &figures.bytes));
    *rates = sw_rates_with(&probed.device->target, figures);
    return SW_OK;
}

// A job with no choice to make has measured no device. A CPU's true rates are worth a probe once the run is
// so long that nobody will notice it.
static void list_kernels(const sw_recorder *r, bool hurries, sw_rank_view *view) {
    sw_member member = r->cluster->ranks[r->replica->own->rank];
    view->has_measured_rates = r->cluster->measured;
    if (!view->has_measured_rates && !hurries && !sw_has_gpu(&member) &&
        sw_now() - r->began >= shortest_probed_run && sw_can_time_kernels(r->replica->task->job)) {
        sw_status failure = probe_cores(r->replica, &member.device.rates);
        view->has_measured_rates = !failure;
        sw_status_free(failure);
    }
    sw_list_costliest(r->catalogue, &member, &view->kernels);
}

// A step is as long as its slowest rank takes.
sw_status sw_recorder_sum_up(const sw_recorder *r, bool hurries, sw_rank_view *view) {
    int count = (int)sw_min(r->taken, SW_KEPT_SAMPLES), dropped = (count + 1) / 4;
    double lengths[SW_KEPT_SAMPLES] = {0};
    for (int i = 0; i < count; i++)
        lengths[i] = r->samples[i].time.end - r->samples[i].time.begin;
    SW_TRY(sw_all_max_f64(r->replica->groups->workers, lengths, SW_KEPT_SAMPLES));
    *view = (sw_rank_view){.planned = sw_memory_need_of(r->replica->own, false)};
    for (int i = 0; i < count; i++) {
        int place = place_of(lengths, count, i);
        if (place == (count - 1) / 2)
            view->typical = r->samples[i];
        if (place >= dropped && place < count - dropped)
            add_share(&view->measured, sw_split_time(&r->samples[i]), count - 2 * dropped);
    }
    view->detailed = r->job_has_gpu ? r->detailed : view->typical;
    list_kernels(r, hurries, view);
    return SW_OK;
}
