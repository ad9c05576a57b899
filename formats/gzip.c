#include "formats/gzip.h"

#include "base/numbers.h"
#include "formats/derived.h"
#include "formats/safetensors.h"

#include <string.h>
#include <zlib.h>

enum { CHUNK_BYTES = 256 << 10 };
static const unsigned char magic[] = {0x1F, 0x8B, Z_DEFLATED};

// A file that is cut off may end within the magic. A safetensors header's length may spell it.
static bool is_gzip(sw_bytes file) {
    return file.size > 1 && !memcmp(file.data, magic, (size_t)sw_min((int64_t)file.size, sizeof magic)) &&
           !sw_is_safetensors(file);
}

static sw_status inflate_error(const z_stream *stream, int result, const sw_data_file *file) {
    if (result == Z_BUF_ERROR)
        return sw_error(SW_INVALID,
                        "the file has %zu bytes, expected more gzip data: it is cut off; copy it again",
                        file->bytes.size);
    return sw_error(SW_INVALID, "the gzip data is damaged (%s); copy the file again",
                    stream->msg ? stream->msg : zError(result));
}

static void end_stream(void *stream) {
    (void)inflateEnd(stream);
}

// Like gunzip, it reads members end to end and ignores other trailing bytes.
static sw_status inflate_members(sw_arena *scratch, const sw_data_file *file, const void *context,
                                 FILE *out) {
    enum { GZIP_WRAPPER = 16 };
    (void)context;
    z_stream *stream = SW_NEW(scratch, z_stream, 1);
    Bytef *packed = SW_NEW(scratch, Bytef, CHUNK_BYTES), *plain = SW_NEW(scratch, Bytef, CHUNK_BYTES);
    int result = inflateInit2(stream, MAX_WBITS + GZIP_WRAPPER);
    sw_arena_defer(scratch, end_stream, stream);
    for (size_t fetched = 0; result == Z_OK && !ferror(out);) {
        if (!stream->avail_in) {
            stream->next_in = packed;
            stream->avail_in = (uInt)sw_min((int64_t)(file->bytes.size - fetched), CHUNK_BYTES);
            SW_TRY(sw_data_file_read(file, fetched, stream->avail_in, packed));
            fetched += stream->avail_in;
        }
        stream->next_out = plain;
        stream->avail_out = CHUNK_BYTES;
        result = inflate(stream, Z_NO_FLUSH);
        (void)fwrite(plain, 1, CHUNK_BYTES - stream->avail_out, out);
        size_t used = fetched - stream->avail_in;
        if (result == Z_STREAM_END && is_gzip((sw_bytes){file->bytes.data + used, file->bytes.size - used}))
            result = inflateReset(stream);
    }
    return result == Z_STREAM_END || result == Z_OK ? SW_OK : inflate_error(stream, result, file);
}

sw_status sw_open_inflated(sw_arena *arena, const char *path, sw_data_file *file) {
    SW_TRY(sw_data_file_open(arena, path, file));
    if (!is_gzip(file->bytes))
        return SW_OK;
    return sw_context(sw_derive(arena, file, "gunzip", inflate_members, NULL, file), "%s", path);
}
