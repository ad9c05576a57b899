// Data that cannot be read in place, such as gzip or CSV, is converted once into a file that can. That file
// is kept in the user's cache, where a node's ranks and later runs share it.
#pragma once

#include "formats/data_file.h"

#include <stdio.h>

// Writes the converted content in bounded memory. It need not check `out` for errors, and `scratch` ends
// when it returns.
typedef sw_status sw_converter(sw_arena *scratch, const sw_data_file *source, const void *context, FILE *out);

// A smaller source is converted each time, in memory.
enum { SW_LEAST_CACHED_BYTES = 256 << 10 };

// `recipe` holds everything but the source that decides the content. `derived` may be `source`, and is open
// until the arena ends. Where there is no cache, it is a temporary file of this process. The message does not
// name the source.
SW_NODISCARD sw_status sw_derive(sw_arena *arena, const sw_data_file *source, const char *recipe,
                                 sw_converter *convert, const void *context, sw_data_file *derived);
