// Each other source of this folder gives libFuzzer's inputs to one parser. scripts/fuzz runs them.
#pragma once

#include "formats/array.h"

// A target defines this. `path` is a file in a scratch folder, which holds `input`. Any status is fine.
SW_NODISCARD sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input);

// Reads the first and the last element, where a wrong size shows.
void touch(const sw_tensor *tensor);
void touch_array(const sw_array *array);

// Reads the file, which is of a format that starts with `magic`, as a job's data. Other inputs are skipped.
SW_NODISCARD sw_status fuzz_array(sw_arena *arena, const char *path, sw_bytes input, sw_bytes magic);
