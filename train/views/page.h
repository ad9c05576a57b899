// report.html, from plain values. Pure.
#pragma once

#include "train/report.h"
#include "train/views/curves.h"
#include "train/views/recorder.h"

typedef struct {
    int rank;
    const sw_rank_view *view;
} sw_shown_rank;

typedef struct {
    sw_arena *arena;
    const sw_setup *setup;
    const sw_rank_report *reports;
    const char *ending; // NULL, or why the run ended early
    int64_t resumed;
    int64_t first_traced, last_traced; // the second is 0 if there is no trace
    sw_curves *curves;
    SW_VEC(sw_shown_rank) shown; // none if the command took no step
    sw_text body;
} sw_page;

const char *sw_page_text(sw_page *page);

// Whether the rank is the first of its stage and its kind of hardware to have samples.
bool sw_stands_for_others(const sw_setup *setup, const sw_rank_report *reports, int rank);

// The rest is for the page's own files. Each section adds to the body.
void sw_add_plan_section(sw_page *page);
void sw_add_time_section(sw_page *page);
void sw_add_memory_section(sw_page *page);
void sw_add_kernel_section(sw_page *page);

// Adds <tag>text</tag>, where all of the formatted text stays text. `tag` may have attributes.
void sw_page_add(sw_page *page, const char *tag, const char *format, ...) SW_PRINTF(3, 4);
void sw_page_add_markup(sw_page *page, const char *markup);

// "rank 2", and in a pipeline "stage 1, rank 2".
const char *sw_rank_label(const sw_page *page, int rank);
// "850 µs", "12.3 ms", "4.56 s".
const char *sw_time_text(sw_arena *arena, double seconds);
// "1 rank", "2,048 samples", "1.25 M weights". `plural` may be NULL.
const char *sw_count_text(sw_arena *arena, double count, const char *noun, const char *plural);
