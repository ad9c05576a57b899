// The file is a row of TFRecords: a length of 8 bytes, its checksum, that many bytes of an event, and their
// checksum. All is little-endian.
#include "formats/tensorboard.h"

#include "tensorboard.pb-c.h"

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LONGEST_EVENT = 1024 };

struct sw_event_file {
    const char *path;
    FILE *stream;
};

// CRC-32C, and then TFRecord's mask.
static uint32_t checksum(const void *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0x82F63B78 & -(crc & 1));
    }
    return (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
}

static bool write_checked(FILE *stream, const void *data, size_t size) {
    uint32_t sum = checksum(data, size);
    return fwrite(data, size, 1, stream) && fwrite(&sum, sizeof sum, 1, stream);
}

static bool read_checked(FILE *stream, void *data, size_t size) {
    uint32_t sum = 0;
    return fread(data, size, 1, stream) && fread(&sum, sizeof sum, 1, stream) && sum == checksum(data, size);
}

static sw_status cannot_write(const char *path) {
    return sw_error(SW_FAILED, "%s: cannot write the file: %s", path, strerror(errno));
}

static sw_status write_event(const sw_event_file *file, SwTb__Event event) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event.has_wall_time = true;
    event.wall_time = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    uint8_t packed[LONGEST_EVENT];
    assert(sw_tb__event__get_packed_size(&event) <= sizeof packed);
    uint64_t size = sw_tb__event__pack(&event, packed);
    bool written =
        write_checked(file->stream, &size, sizeof size) && write_checked(file->stream, packed, size);
    return written && !fflush(file->stream) ? SW_OK : cannot_write(file->path);
}

static bool read_step(FILE *stream, int64_t *step) {
    uint64_t size = 0;
    uint8_t packed[LONGEST_EVENT];
    if (!read_checked(stream, &size, sizeof size) || size > sizeof packed ||
        !read_checked(stream, packed, size))
        return false;
    SwTb__Event *event = sw_tb__event__unpack(NULL, size, packed);
    if (!event)
        return false;
    *step = event->step;
    sw_tb__event__free_unpacked(event, NULL);
    return true;
}

static void close_stream(void *stream) {
    (void)fclose(stream); // each event was flushed and checked
}

sw_status sw_event_file_open(sw_arena *arena, const char *path, int64_t last_kept_step,
                             sw_event_file **file) {
    FILE *stream = fopen(path, "a+e");
    if (!stream)
        return cannot_write(path);
    sw_arena_defer(arena, close_stream, stream);
    off_t kept = 0;
    for (int64_t step = 0; read_step(stream, &step) && step <= last_kept_step;)
        kept = ftello(stream);
    if (ftruncate(fileno(stream), kept) || fseeko(stream, kept, SEEK_SET))
        return cannot_write(path);
    *file = sw_arena_copy(arena, &(sw_event_file){sw_arena_string(arena, path), stream}, sizeof **file);
    SwTb__Event heading = SW_TB__EVENT__INIT;
    heading.file_version = "brain.Event:2";
    return kept ? SW_OK : write_event(*file, heading);
}

sw_status sw_event_file_add(sw_event_file *file, int64_t step, const sw_scalar *scalars, int count) {
    assert(count <= SW_MOST_SCALARS);
    SwTb__Value values[SW_MOST_SCALARS], *list[SW_MOST_SCALARS];
    for (int i = 0; i < count; i++) {
        values[i] = (SwTb__Value)SW_TB__VALUE__INIT;
        values[i].tag = (char *)scalars[i].tag;
        values[i].has_simple_value = true;
        values[i].simple_value = (float)scalars[i].value;
        list[i] = &values[i];
    }
    SwTb__Summary summary = SW_TB__SUMMARY__INIT;
    summary.n_value = (size_t)count;
    summary.value = list;
    SwTb__Event event = SW_TB__EVENT__INIT;
    event.has_step = true;
    event.step = step;
    event.summary = &summary;
    return write_event(file, event);
}
