// Writing CSV.
#pragma once

#include "base/arena.h"

// A field that a reader takes as that text. One that a spreadsheet would take as a formula starts with a
// quote mark, so give numbers no such treatment.
const char *sw_csv_text(sw_arena *arena, const char *text);
