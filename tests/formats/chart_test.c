#include "base/numbers.h"
#include "base/printable.h"
#include "base/text.h"
#include "formats/chart_axis.h"
#include "formats/markup.h"
#include "tests/support/check.h"

#include <float.h>
#include <math.h>
#include <string.h>

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        count++;
    return count;
}

static const char *ticks_of(sw_arena *arena, sw_axis axis, double low, double high) {
    sw_ruler ruler = sw_ruler_for(&axis);
    sw_ruler_cover(&ruler, low);
    sw_ruler_cover(&ruler, high);
    sw_ruler_finish(arena, &ruler, true);
    sw_text text = sw_text_in(arena);
    for (int i = 0; i < ruler.ticks.count; i++)
        sw_text_add(&text, "%s%s", i ? " " : "", ruler.ticks.items[i].text);
    return text.chars;
}

static void ticks_are_round_numbers(void **state) {
    assert_string_equal(ticks_of(*state, (sw_axis){0}, 0.13, 0.58), "0.1 0.2 0.3 0.4 0.5 0.6");
    assert_string_equal(ticks_of(*state, (sw_axis){0}, -3, 7), "-4 -2 0 2 4 6 8");
    assert_string_equal(ticks_of(*state, (sw_axis){0}, 1, 1e5), "0 20k 40k 60k 80k 100k");
    assert_string_equal(ticks_of(*state, (sw_axis){.has_zero = true, .unit = "%"}, 80, 100),
                        "0% 20% 40% 60% 80% 100%");
    assert_string_equal(ticks_of(*state, (sw_axis){.is_whole = true}, 1, 2), "1 2");
    assert_string_equal(ticks_of(*state, (sw_axis){.is_whole = true}, 1, 1), "0 1 2");
    assert_string_equal(ticks_of(*state, (sw_axis){.scale = SW_LOG10}, 0.1, 10), "0.1 0.2 0.5 1 2 5 10");
    assert_string_equal(ticks_of(*state, (sw_axis){.scale = SW_LOG10}, 0.01, 100), "0.01 0.1 1 10 100");
    assert_string_equal(ticks_of(*state, (sw_axis){.scale = SW_LOG10}, 2.1, 2.4), "2.1 2.2 2.3 2.4");
    assert_string_equal(ticks_of(*state, (sw_axis){.scale = SW_LOG2}, 1, 16), "1 2 4 8 16");
    assert_string_equal(ticks_of(*state, (sw_axis){.scale = SW_LOG2, .is_whole = true}, 1, 2), "1 2");
}

static void any_two_values_give_a_chart(void **state) {
    const double values[] = {0,     1,       -1,       1 + 1e-15, 1e-320,   1e-140, 3e38,
                             1e149, DBL_MAX, -DBL_MAX, NAN,       INFINITY, 1e17,   1e17 + 16};
    for (sw_axis_scale scale = SW_LINEAR; scale <= SW_LOG2; scale++)
        for (int i = 0; i < SW_COUNT(values) * SW_COUNT(values); i++) {
            double a = values[i / SW_COUNT(values)], b = values[i % SW_COUNT(values)];
            sw_point points[] = {{.x = a, .y = a, .low = a, .high = b}, {.x = b, .y = b}};
            sw_series series = {.points = points, .count = 2, .is_filled = true};
            sw_chart chart = {.x = {.scale = scale, .is_whole = true},
                              .y = {.scale = scale},
                              .series = &series,
                              .series_count = 1};
            const char *svg = sw_chart_svg(*state, &chart);
            assert_true(!strstr(svg, "nan") && !strstr(svg, "inf") && strlen(svg) < 8000);
        }
}

static void a_gap_breaks_a_line_and_a_lone_point_shows(void **state) {
    sw_point points[] = {{.x = 0, .y = 0}, {.x = 1, .y = 1}, {.x = 2, .y = NAN}, {.x = 4, .y = 1}};
    sw_series series = {.points = points, .count = SW_COUNT(points)};
    const char *svg = sw_chart_svg(*state, &(sw_chart){.series = &series, .series_count = 1, .height = 100});
    assert_non_null(strstr(svg, "d='M0.0 100.0L160.0 0.0M640.0 0.0'"));
    assert_int_equal(occurrences(svg, "<circle"), 1);
}

static void bars_stack_both_ways_from_zero(void **state) {
    sw_series parts[4] = {0};
    sw_chart chart = {
        .y = {.names = (const char *[]){"a"}, .name_count = 1}, .series = parts, .series_count = 4};
    sw_chart_stack(*state, &chart, (double[]){2, -1, NAN, 3});
    assert_int_equal(chart.bar_count, 3);
    assert_true(chart.bars[1].begin == 0 && chart.bars[1].end == -1);
    assert_true(chart.bars[2].begin == 2 && chart.bars[2].end == 5 && chart.bars[2].series == 3);
    assert_non_null(strstr(sw_chart_html(*state, &chart), "<rect x='50.00%' width='50.00%'"));
}

static void texts_stay_text(void **state) {
    const char *name = "<b a='\">&\n\xff", *escaped = "&lt;b a=&#39;&quot;&gt;&amp;\\x0a\\xff";
    assert_string_equal(sw_markup_text(*state, name), escaped);
    sw_point point = {.note = name};
    sw_series series = {.name = name, .points = &point, .count = 1};
    sw_axis axis = {.label = name, .names = &name, .name_count = 1};
    sw_chart chart = {name, name, axis, axis, &series, 1, &(sw_bar){.end = 0.5, .note = name}, 1, 0};
    assert_int_equal(occurrences(sw_chart_svg(*state, &chart), escaped), 9);
    const char *page = sw_html_page(*state, name, "", sw_chart_html(*state, &chart));
    assert_int_equal(occurrences(page, escaped), 11);
    assert_null(strstr(page, "<b "));
}

static void only_characters_are_printable(void **state) {
    assert_string_equal(sw_printable(*state, "größe 層 🐎"), "größe 層 🐎");
    assert_string_equal(sw_printable(*state, "\x1b[0m\x7f\xc2\x9b"), "\\x1b[0m\\x7f\\x9b");
    assert_string_equal(sw_printable(*state, "caf\xe9 \xe5\xb1"), "caf\\xe9 \\xe5\\xb1");
    // Too long, half of a surrogate pair, past the last character, and one that XML forbids.
    assert_string_equal(sw_printable(*state, "\xc0\xbc \xed\xa0\x80 \xf4\x90\x80\x80 \xef\xbf\xbf"),
                        "\\xc0\\xbc \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xef\\xbf\\xbf");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        arena_test(ticks_are_round_numbers),
        arena_test(any_two_values_give_a_chart),
        arena_test(a_gap_breaks_a_line_and_a_lone_point_shows),
        arena_test(bars_stack_both_ways_from_zero),
        arena_test(texts_stay_text),
        arena_test(only_characters_are_printable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
