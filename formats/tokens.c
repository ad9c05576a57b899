#include "formats/tokens.h"

#include "base/numbers.h"
#include "formats/raw_array.h"
#include "formats/safetensors.h"

#include <ctype.h>
#include <string.h>

enum { SAMPLED_BYTES = 64 << 10 };
static const sw_dtype dtypes[] = {
    [SW_TOKENS_BYTES] = SW_U8, [SW_TOKENS_UINT16] = SW_U16, [SW_TOKENS_UINT32] = SW_U32};

// The first of the 256 integers that start a file of llm.c. The magic is a date.
typedef struct {
    int32_t magic, version, count;
} llmc_header;
enum { LLMC_HEADER_BYTES = 1024, LLMC_GPT2 = 20240520, LLMC_LLAMA3 = 20240801 };

static bool is_llmc(sw_bytes file, llmc_header *header) {
    if (file.size < sizeof *header)
        return false;
    memcpy(header, file.data, sizeof *header);
    return header->magic / 10000 == 2024 && header->version > 0 && header->version < 100;
}

static sw_status open_llmc(const llmc_header *header, sw_array *tokens) {
    bool is_narrow = header->magic == LLMC_GPT2 && header->version == 1;
    if (!is_narrow && (header->magic != LLMC_LLAMA3 || header->version != 7))
        return sw_error(SW_INVALID,
                        "found a file of llm.c with the magic %d and version %d, expected its tokens: %d and "
                        "1, or %d and 7",
                        header->magic, header->version, LLMC_GPT2, LLMC_LLAMA3);
    tokens->type = (sw_type){is_narrow ? SW_U16 : SW_U32, SW_SHAPE((uint32_t)header->count)};
    tokens->start = LLMC_HEADER_BYTES;
    return sw_raw_check_size(tokens->file.bytes, &tokens->type, tokens->start);
}

// A tenth or more of the bytes of any tokenizer's numbers are control characters. Text may have a stray few.
static bool looks_like_text(sw_bytes sample) {
    size_t controls = 0;
    for (size_t i = 0; i < sample.size; i++)
        controls += sample.data[i] < ' ' && !isspace(sample.data[i]) && sample.data[i] != '\033';
    return controls * 50 <= sample.size;
}

// No vocabulary has 2^20 entries.
static bool looks_like_uint32(sw_bytes sample) {
    for (size_t i = 0; i + 4 <= sample.size; i += 4)
        if (sample.data[i + 3] || sample.data[i + 2] >= 16)
            return false;
    return true;
}

static bool is_named_as_text(const char *path) {
    return strcasestr(basename(path), ".txt");
}

static sw_status guess_type(const sw_data_file *file, sw_token_type *type) {
    sw_bytes sample = {file->bytes.data, (size_t)sw_min((int64_t)file->bytes.size, SAMPLED_BYTES)};
    static const char remedy[] = "say which with {file: ..., type: bytes}, uint16 or uint32";
    SW_TRY(sw_refuse_wrappers(sample));
    if (sw_starts_with(sample, "\xFF\xFE") || sw_starts_with(sample, "\xFE\xFF"))
        return sw_error(SW_INVALID, "the file starts as UTF-16 text does; save it as UTF-8, or if it holds "
                                    "tokens, say so with {file: ..., type: uint16}");
    *type = looks_like_text(sample) ? SW_TOKENS_BYTES : SW_TOKENS_UINT16;
    if (*type == SW_TOKENS_BYTES)
        return SW_OK;
    if (is_named_as_text(file->path) || file->bytes.size % 2)
        return sw_error(SW_INVALID,
                        "the file has too many control characters for text, and %s for tokens; %s",
                        file->bytes.size % 2 ? "an odd size" : "the wrong name", remedy);
    if (file->bytes.size % 4 == 0 && looks_like_uint32(sample))
        return sw_error(SW_INVALID,
                        "the file has no header, and as uint16 every other token is below 16, so it may "
                        "hold uint32; %s",
                        remedy);
    return SW_OK;
}

static sw_status open_bare(sw_token_type given, sw_array *tokens) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    sw_bytes file = tokens->file.bytes;
    sw_token_type type = given;
    if (!given)
        SW_TRY(guess_type(&tokens->file, &type));
    if (!given && type == SW_TOKENS_BYTES && sw_starts_with(file, byte_order_mark))
        tokens->start = strlen(byte_order_mark);
    size_t bytes = file.size - tokens->start, each = sw_dtype_size(dtypes[type]);
    tokens->type = (sw_type){dtypes[type], SW_SHAPE((int64_t)(bytes / each))};
    if (bytes % each)
        return sw_error(
            SW_INVALID,
            "the file has %zu bytes, expected a multiple of %zu: it is cut off, or of another type", bytes,
            each);
    return SW_OK;
}

static sw_status check_declared(const sw_array *tokens, sw_token_type given) {
    if (tokens->type.shape.rank != 1 || sw_dtype_is_float(tokens->type.dtype))
        return sw_error(SW_INVALID,
                        "found %s, expected integers along one axis; for samples that are cut already, use "
                        "data.inputs and data.target",
                        sw_type_text(&tokens->type).chars);
    if (given && dtypes[given] != tokens->type.dtype)
        return sw_error(SW_INVALID, "the file's header says that its tokens are %s; remove type",
                        sw_dtype_name(tokens->type.dtype));
    return SW_OK;
}

// Not IDX: its magic is the two tokens 0 and 264.
sw_status sw_tokens_open(sw_arena *arena, const sw_data_file *file, const char *name, sw_token_type type,
                         sw_array *tokens) {
    llmc_header header;
    *tokens = (sw_array){.file = *file};
    if (name || sw_is_npy(file->bytes) || sw_is_safetensors(file->bytes))
        SW_TRY(sw_array_open(arena, file, name, tokens));
    else
        SW_TRY(
            sw_context(is_llmc(file->bytes, &header) ? open_llmc(&header, tokens) : open_bare(type, tokens),
                       "%s", file->path));
    return sw_context(check_declared(tokens, type), "%s", file->path);
}
