#include "tests/support/scratch.h"
#include "train/views/curves.h"
#include "train/views/sample.h"
#include "train/views/trace.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static void a_long_curve_is_thinned_and_keeps_its_spikes(void **state) {
    enum { STEPS = 10007, SPIKE = 4321, DIP = 77 };
    FILE *file = fopen("metrics", "we");
    for (int step = 1; step <= STEPS; step++)
        (void)fprintf(file, "{\"step\": %d, \"loss\": %d, \"step_ms\": %d%s}\n", step,
                      step == SPIKE ? 90
                      : step == DIP ? 1
                                    : 2,
                      step <= STEPS - 3 ? 50 : step % 10,
                      step % 5000 ? "" : ", \"eval_loss\": null, \"eval_rmse\": 3");
    assert_false(fputs("[]\n{\"step\": 99999, \"loss\": 1}\n{\"step\": 1", file) < 0 || fclose(file));
    sw_curves *curves = NULL;
    assert_ok(sw_read_curves(*state, "metrics", STEPS, STEPS - 3, &curves));
    assert_true(curves->loss.count == STEPS && curves->eval_loss.count == 0 &&
                curves->eval_metric.count == 2);
    assert_string_equal(curves->metric, "rmse");
    assert_true(curves->median_ms == 6);
    sw_series line = sw_curve_extremes(*state, &curves->loss);
    int found = 0;
    for (int i = 0; i < line.count; i++) {
        found += (line.points[i].x == SPIKE && line.points[i].y == 90) ||
                 (line.points[i].x == DIP && line.points[i].y == 1);
        assert_true(i == 0 || line.points[i].x >= line.points[i - 1].x);
    }
    assert_true(found == 2 && line.count <= 2 * SW_CURVE_BINS);
    assert_int_equal(sw_curve_extremes(*state, &curves->eval_metric).count, 0);
}

// Two pieces are in flight, in a step of 10 seconds.
static void a_sample_splits_the_time_and_counts_the_stashes(void **state) {
    const sw_action action = {SW_DO_COPY, .live_bytes = 130};
    const sw_entry entries[] = {{SW_DEED_STEP, .on_host = {100, 110}},
                                {SW_DEED_FORWARD, 0, 100, .on_host = {100, 101}},
                                {SW_DEED_ACTION, .action = &action, .on_host = {100, 101}},
                                {SW_DEED_FORWARD, 1, 100, .on_host = {101, 102}},
                                {SW_DEED_ACTION, .action = &action, .on_host = {101, 102}},
                                {SW_DEED_AWAIT, .on_host = {102, 105}},
                                {SW_DEED_BACKWARD, 0, 100, .on_host = {105, 106}},
                                {SW_DEED_ACTION, .action = &action, .on_host = {105, 106}},
                                {SW_DEED_BACKWARD, 1, 100, .on_host = {106, 108}},
                                {SW_DEED_ACTION, .action = &action, .on_host = {106, 107}},
                                {SW_DEED_POLL, .on_host = {107, 108}},
                                {SW_DEED_SUM_LOSS, .on_host = {108, 109}}};
    sw_sample *sample = SW_NEW(*state, sw_sample, 1);
    sw_take_sample(entries, SW_COUNT(entries), 7, -100, sample);
    sw_rank_forecast split = sw_split_time(sample);
    assert_true(sample->time.begin == 0 && sample->time.end == 10);
    assert_true(
        fabs(split.busy_seconds - 5) + fabs(split.pipeline_seconds - 3) + fabs(split.sum_seconds - 2) < 1e-9);
    assert_true(sample->slices[150].doing == SW_DOING_FORWARD && sample->slices[150].piece == 1);
    const size_t by_second[] = {130, 230, 200, 200, 200, 230, 130, 0, 0, 0};
    for (int second = 0; second < 10; second++)
        assert_int_equal(sample->live_bytes[(2 * second + 1) * SW_MEMORY_SLICES / 20], by_second[second]);
}

// The host launches everything at once, and then waits for its own GPU and not for other ranks.
static void a_gpus_work_covers_its_hosts_wait(void **state) {
    const sw_entry entries[] = {{SW_DEED_STEP, .on_host = {100, 110}},
                                {SW_DEED_BOTH, .on_host = {100, 101}, .on_gpu = {100, 107}},
                                {SW_DEED_SUM_GRADIENTS, .on_host = {101, 110}}};
    sw_sample *sample = SW_NEW(*state, sw_sample, 1);
    sw_take_sample(entries, SW_COUNT(entries), 7, 0, sample);
    assert_true(fabs(sw_split_time(sample).sum_seconds - 3) < 1e-9);
}

static void add_message(sw_trace *trace, double time, uint64_t message, int peer, bool outgoing) {
    sw_trace_add_aside(trace, 1, "letter", (sw_interval){time, time + 1e-6});
    sw_trace_span *span = &trace->spans.items[trace->spans.count - 1];
    span->message = message;
    span->peer = peer;
    span->outgoing = outgoing;
}

// A message goes from rank 2 to 1 and on to 0, whose clocks are ever further behind.
static void no_message_arrives_before_it_leaves(void **state) {
    sw_trace traces[] = {sw_trace_in(*state), sw_trace_in(*state), sw_trace_in(*state)};
    add_message(&traces[2], 5.000030, 1, 1, true);
    add_message(&traces[1], 5.000020, 1, 2, false);
    add_message(&traces[1], 5.000022, 3, 0, true);
    add_message(&traces[0], 5.000000, 3, 1, false);
    assert_ok(sw_write_trace("trace", traces, (const char *[]){"a", "b", "c"}, 3));
    sw_tree *root = NULL;
    assert_ok(sw_json_read(*state, "trace", &root));
    sw_text flows = sw_text_in(*state);
    const sw_tree *events = sw_tree_get(root, "traceEvents");
    for (int i = 0; i < events->children.count; i++) {
        const sw_tree *event = events->children.items[i];
        if (sw_tree_get(event, "id"))
            sw_text_add(&flows, "%s%s at %g, ", sw_tree_get(event, "ph")->text,
                        sw_tree_get(event, "pid")->text, sw_tree_get(event, "ts")->real);
    }
    assert_string_equal(flows.chars, "s1 at 32.125, f0 at 32.25, s2 at 30, f1 at 30.125, ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_long_curve_is_thinned_and_keeps_its_spikes),
        arena_test(a_sample_splits_the_time_and_counts_the_stashes),
        arena_test(a_gpus_work_covers_its_hosts_wait),
        scratch_test(no_message_arrives_before_it_leaves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
