// Whole files, and their paths.
#pragma once

#include "base/arena.h"

typedef struct {
    const unsigned char *data;
    size_t size;
} sw_bytes;

// Maps a regular file read-only until the arena ends, so a node's ranks share one copy of it. The data is
// never NULL and has no final NUL. A file that cannot be read is SW_INVALID; the message starts with the
// path.
SW_NODISCARD sw_status sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes);
// Its two halves, for a caller that keeps the descriptor.
SW_NODISCARD sw_status sw_open_to_read(const char *path, int *descriptor);
SW_NODISCARD sw_status sw_map_descriptor(sw_arena *arena, const char *path, int descriptor, sw_bytes *bytes);
// Takes a part of a mapped file out of this process's resident memory. Reading it again faults it back in.
void sw_release_mapped(sw_bytes part);

// Replaces the file with the parts, end to end. Readers see the old content or the new, never a mix, and
// a failure (SW_FAILED) leaves the old. A device or a pipe is written in place.
SW_NODISCARD sw_status sw_write_file(const char *path, const sw_bytes *parts, int count);
// The same for parts that come one at a time, in order. Each lasts until the next is asked for.
typedef sw_status sw_part_source(void *context, int index, sw_bytes *part);
SW_NODISCARD sw_status sw_write_file_from(const char *path, sw_part_source *source, void *context, int count);
// The same for memory that starts on a page. The disk reads it in place, which takes almost no processor time
// and leaves the page cache alone.
SW_NODISCARD sw_status sw_write_pages(const char *path, sw_bytes pages);
SW_NODISCARD sw_status sw_write_text(const char *path, const char *text);

// Like mkdir -p. Fails with SW_INVALID.
SW_NODISCARD sw_status sw_make_directories(const char *path);

// Makes the first of DIRECTORY/earlier/1, earlier/2 and so on that does not exist. Fails likewise.
SW_NODISCARD sw_status sw_make_archive(sw_arena *arena, const char *directory, const char **archive);
// Like rm -rf. It follows no link.
SW_NODISCARD sw_status sw_remove_tree(const char *path);

// "a/b" for "a/b/c.npy", and "." for "c.npy".
const char *sw_path_directory(sw_arena *arena, const char *path);
// `path` itself when it is absolute.
const char *sw_path_join(sw_arena *arena, const char *directory, const char *path);
// The absolute form of a path that a user typed in `directory`: "~/" is the home directory, and "." and
// repeated slashes are dropped. The file need not exist.
const char *sw_path_resolve(sw_arena *arena, const char *directory, const char *path);
// $XDG_CACHE_HOME/swingle/NAME, by default under ~/.cache. It need not exist. NULL when there is no home.
const char *sw_cache_folder(sw_arena *arena, const char *name);
