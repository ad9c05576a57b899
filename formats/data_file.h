// A file that may be larger than memory. Its header is looked at through a mapping, and the rest is read
// piece by piece, which adds nothing to the process's resident memory.
#pragma once

#include "formats/file.h"

#include <stdbool.h>

typedef SW_VEC(const char *) sw_texts;

typedef struct {
    const char *path; // the user's, also where this file is derived from that one
    int descriptor;
    sw_bytes bytes;
} sw_data_file;

// Open until the arena ends. It fails as sw_map_file does.
SW_NODISCARD sw_status sw_data_file_open(sw_arena *arena, const char *path, sw_data_file *file);
// The same for an open file, which it takes over even if it fails.
SW_NODISCARD sw_status sw_data_file_adopt(sw_arena *arena, const char *path, int descriptor,
                                          sw_data_file *file);

// Threads may call it at once. The message does not name the file.
SW_NODISCARD sw_status sw_data_file_read(const sw_data_file *file, size_t start, size_t bytes, void *to);

// Reads the part only if that takes no waiting. If not, the system starts to load it, so many load at once.
bool sw_data_file_try_read(const sw_data_file *file, size_t start, size_t bytes, void *to);

// A file up to this size is hashed whole. Of a larger one the first and last 4 MiB and 256 blocks of 16 KiB
// between them are, so a change to a few of its values can go unseen.
enum { SW_WHOLLY_HASHED_BYTES = 64 << 20 };
SW_NODISCARD sw_status sw_data_file_hash(const sw_data_file *file, uint64_t *hash);

bool sw_starts_with(sw_bytes bytes, const char *text);
