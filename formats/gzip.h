// Gzipped files.
#pragma once

#include "formats/data_file.h"

// As sw_data_file_open, but a gzipped file gives its inflated content, through formats/derived.h.
SW_NODISCARD sw_status sw_open_inflated(sw_arena *arena, const char *path, sw_data_file *file);
