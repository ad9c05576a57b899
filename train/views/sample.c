#include "train/views/sample.h"

#include <math.h>

typedef struct {
    const sw_entry *entries, *end;
    sw_interval step;
    bool has_gpu, has_letters, lists_actions;
    double first_hop;
    sw_sample *sample;
} sampler;

// From 0 at the step's beginning to `slices` at its end.
static double place_of(const sampler *s, double time, int slices) {
    return fmin(1, fmax(0, (time - s->step.begin) / (s->step.end - s->step.begin))) * slices;
}

static void paint(const sampler *s, sw_interval time, sw_doing doing, int piece) {
    for (long i = lround(place_of(s, time.begin, SW_SLICES)); i < lround(place_of(s, time.end, SW_SLICES));
         i++)
        s->sample->slices[i] = (sw_slice){(uint8_t)doing, piece};
}

static sw_doing doing_of(sw_deed deed) {
    static const sw_doing doings[SW_DEED_COUNT] = {[SW_DEED_STEP] = SW_DOING_OTHER,
                                                   [SW_DEED_LOAD] = SW_DOING_DATA,
                                                   [SW_DEED_FORWARD] = SW_DOING_FORWARD,
                                                   [SW_DEED_BACKWARD] = SW_DOING_BACKWARD,
                                                   [SW_DEED_BOTH] = SW_DOING_BOTH,
                                                   [SW_DEED_NORM] = SW_DOING_UPDATE,
                                                   [SW_DEED_UPDATE] = SW_DOING_UPDATE,
                                                   [SW_DEED_AWAIT] = SW_DOING_PIPELINE,
                                                   [SW_DEED_SUM_GRADIENTS] = SW_DOING_SUMS,
                                                   [SW_DEED_SUM_LOSS] = SW_DOING_SUMS,
                                                   [SW_DEED_SUM_STATISTICS] = SW_DOING_SUMS,
                                                   [SW_DEED_GATHER] = SW_DOING_SUMS,
                                                   [SW_DEED_POLL] = SW_DOING_SUMS,
                                                   [SW_DEED_LETTER] = SW_DOING_PIPELINE,
                                                   [SW_DEED_HOP] = SW_DOING_SUMS};
    return doings[deed];
}

// A run with no pause turns backward at its first gradient's kernel.
static void paint_run(const sampler *s, const sw_entry *run, sw_interval time) {
    sw_doing doing = doing_of(run->deed);
    int piece = doing == SW_DOING_UPDATE ? -1 : run->index;
    bool is_split = doing == SW_DOING_BOTH && s->lists_actions;
    paint(s, time, is_split ? SW_DOING_FORWARD : doing, piece);
    for (const sw_entry *e = run + 1; is_split && e < s->end && e->on_host.begin < run->on_host.end; e++)
        if (e->action && e->action->kind == SW_DO_LAUNCH && e->action->kernel->origin.role != SW_FORWARD) {
            paint(s, (sw_interval){sw_interval_of(e).begin, time.end}, SW_DOING_BACKWARD, piece);
            return;
        }
}

// Until a stage's first bucket sets out, there are only letters to advance.
static sw_doing doing_in(const sampler *s, const sw_entry *e) {
    bool is_for_letters = e->deed == SW_DEED_POLL && s->has_letters && e->on_host.end <= s->first_hop;
    return is_for_letters ? SW_DOING_PIPELINE : doing_of(e->deed);
}

// Inner entries cover outer ones. What a GPU does covers what its host does meanwhile, but a sum of
// statistics stops the GPU in the middle of a run.
static void paint_timeline(const sampler *s) {
    for (const sw_entry *e = s->entries; e < s->end; e++)
        if (sw_is_run(e->deed))
            paint_run(s, e, e->on_host);
        else if (e->deed != SW_DEED_ACTION)
            paint(s, e->on_host, doing_in(s, e), -1);
    for (const sw_entry *e = s->entries; s->has_gpu && e < s->end; e++)
        if (sw_is_run(e->deed) && e->on_gpu.end)
            paint_run(s, e, e->on_gpu);
        else if (e->deed == SW_DEED_SUM_STATISTICS)
            paint(s, e->on_host, SW_DOING_SUMS, -1);
}

static void raise_memory(const sampler *s, double begin, double end, size_t bytes) {
    size_t *live = s->sample->live_bytes;
    for (int i = (int)place_of(s, begin, SW_MEMORY_SLICES); i < place_of(s, end, SW_MEMORY_SLICES); i++)
        live[i] = bytes > live[i] ? bytes : live[i];
}

// A piece's stash is held from the end of its forward run to the beginning of its backward run. Within those
// the actions count it.
static void follow_memory(const sampler *s) {
    size_t held = 0, stashing = 0;
    double reached = s->step.begin;
    for (const sw_entry *e = s->entries; e < s->end; e++) {
        sw_interval time = sw_interval_of(e);
        if (s->has_gpu && !e->on_gpu.end)
            continue;
        if (sw_is_run(e->deed)) {
            held += stashing;
            raise_memory(s, reached, time.begin, held);
            reached = time.begin;
            stashing = e->deed == SW_DEED_FORWARD ? e->bytes : 0;
            held -= e->deed == SW_DEED_BACKWARD ? e->bytes : 0;
        } else if (e->action) {
            raise_memory(s, reached, time.end, held + e->action->live_bytes);
            reached = time.end;
        }
    }
}

void sw_take_sample(const sw_entry *entries, int count, int64_t step, double clock_offset,
                    sw_sample *sample) {
    sampler s = {entries, entries + count, entries[0].on_host, .first_hop = INFINITY, .sample = sample};
    for (int i = 0; i < count; i++) {
        s.has_gpu |= entries[i].on_gpu.end != 0;
        s.has_letters |= entries[i].deed == SW_DEED_LETTER;
        s.first_hop =
            entries[i].deed == SW_DEED_HOP ? fmin(s.first_hop, entries[i].on_host.begin) : s.first_hop;
        s.lists_actions |= entries[i].deed == SW_DEED_ACTION;
    }
    *sample = (sw_sample){step, .time = {s.step.begin + clock_offset, s.step.end + clock_offset}};
    paint_timeline(&s);
    if (s.lists_actions)
        follow_memory(&s);
}

sw_rank_forecast sw_split_time(const sw_sample *sample) {
    sw_rank_forecast split = {0};
    double seconds = (sample->time.end - sample->time.begin) / SW_SLICES;
    for (const sw_slice *slice = sample->slices; slice < sample->slices + SW_SLICES; slice++)
        *(slice->doing == SW_DOING_PIPELINE ? &split.pipeline_seconds
          : slice->doing == SW_DOING_SUMS   ? &split.sum_seconds
                                            : &split.busy_seconds) += seconds;
    return split;
}
