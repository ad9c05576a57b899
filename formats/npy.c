// NumPy's format: a magic string, a version, the header's length, and a header such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (7, 4), }
#include "base/numbers.h"
#include "base/text.h"
#include "formats/raw_array.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, VERSION_BYTES = 2, MAX_HEADER_BYTES = 1 << 20 };

static const char *const descrs[SW_DTYPE_COUNT] = {
    [SW_F32] = "f4", [SW_F64] = "f8", [SW_F16] = "f2", [SW_I8] = "i1",  [SW_I16] = "i2", [SW_I32] = "i4",
    [SW_I64] = "i8", [SW_U8] = "u1",  [SW_U16] = "u2", [SW_U32] = "u4", [SW_U64] = "u8", [SW_BOOL] = "b1",
};

bool sw_is_npy(sw_bytes file) {
    return file.size && !memcmp(file.data, magic, (size_t)sw_min((int64_t)file.size, MAGIC_BYTES));
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t\n");
}

// The text after "'key':", or an empty one.
static const char *find_value(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    const char *colon = found ? strchr(found, ':') : NULL;
    return colon ? skip_spaces(colon + 1) : "";
}

static const char *remedy_for(char kind) {
    if (kind == 'c')
        return "save complex numbers as numpy.stack([a.real, a.imag], axis=-1)";
    if (kind == 'U' || kind == 'S')
        return "text labels go in a CSV file, or save numpy.unique(a, return_inverse=True)[1]";
    return kind == 'O' ? "it holds pickled objects, so save it again after astype(numpy.float32)"
                       : "save it again after astype(numpy.float32) or astype(numpy.int64)";
}

static sw_status read_descr(const char *text, sw_raw_header *header) {
    const char *descr = text + (text[0] == '\'' || text[0] == '"');
    const char *kind = descr + strspn(descr, "<>|=");
    header->big_endian = descr[0] == '>';
    header->extended = sizeof(long double) == 16 && !strncmp(kind, "f16", 3);
    header->type.dtype = SW_F64;
    if (header->extended)
        return SW_OK;
    for (sw_dtype dtype = 0; dtype < SW_DTYPE_COUNT; dtype++)
        if (descrs[dtype] && !strncmp(kind, descrs[dtype], 2) && kind[2] == text[0]) {
            header->type.dtype = dtype;
            return SW_OK;
        }
    return sw_error(SW_INVALID, "the array's dtype is '%.*s', expected bool, an integer or a float; %s",
                    (int)sw_min((int64_t)strcspn(descr, "'\""), 16), descr, remedy_for(kind[0]));
}

static bool read_order(const char *text, bool *column_major) {
    *column_major = !strncmp(text, "True", strlen("True"));
    return *column_major || !strncmp(text, "False", strlen("False"));
}

static bool read_shape(const char *text, sw_shape *shape) {
    if (text[0] != '(')
        return false;
    for (text = skip_spaces(text + 1); isdigit((unsigned char)*text) && shape->rank < SW_MAX_RANK;) {
        char *end = NULL;
        shape->dims[shape->rank++] = strtoll(text, &end, 10);
        text = skip_spaces(end + (*end == 'L')); // Python 2 marked long integers
        if (*text != ',')
            break;
        text = skip_spaces(text + 1);
    }
    return *text == ')';
}

static sw_status read_dictionary(const char *dictionary, sw_raw_header *header) {
    const char *descr = find_value(dictionary, "descr");
    if (descr[0] == '[')
        return sw_error(SW_INVALID, "the array has named fields, expected plain numbers; save one field, or "
                                    "use numpy.lib.recfunctions.structured_to_unstructured");
    if (!*descr || !read_order(find_value(dictionary, "fortran_order"), &header->column_major) ||
        !read_shape(find_value(dictionary, "shape"), &header->type.shape))
        return sw_error(SW_INVALID,
                        "the npy header lacks a descr, a fortran_order or a shape of at most %d "
                        "axes; save the array again with numpy.save",
                        SW_MAX_RANK);
    return read_descr(descr, header);
}

sw_status sw_npy_header(sw_arena *arena, sw_bytes file, sw_raw_header *header) {
    SW_TRY(sw_raw_check_header_end(file, MAGIC_BYTES + VERSION_BYTES));
    int version = file.data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return sw_error(SW_INVALID, "the npy format's version is %d, expected 1, 2 or 3", version);
    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + VERSION_BYTES + length_bytes;
    uint32_t length = 0;
    SW_TRY(sw_raw_check_header_end(file, start));
    memcpy(&length, file.data + start - length_bytes, length_bytes);
    *header = (sw_raw_header){.data_start = start + length};
    SW_TRY(sw_raw_check_header_end(file, header->data_start));
    int shown = (int)sw_min(length, MAX_HEADER_BYTES);
    return read_dictionary(sw_arena_format(arena, "%.*s", shown, (const char *)file.data + start), header);
}

sw_bytes sw_npy_format_header(sw_arena *arena, const sw_type *type) {
    enum { START = MAGIC_BYTES + VERSION_BYTES + sizeof(uint16_t), ALIGNMENT = 64 };
    sw_text dictionary = sw_text_in(arena), header = sw_text_in(arena);
    sw_text_add(&dictionary, "{'descr': '<%s', 'fortran_order': False, 'shape': (", descrs[type->dtype]);
    for (int axis = 0; axis < type->shape.rank; axis++)
        sw_text_add(&dictionary, "%" PRId64 ", ", type->shape.dims[axis]);
    sw_text_add(&dictionary, ")}");
    uint16_t length = (uint16_t)(sw_round_up(START + (int64_t)dictionary.length + 1, ALIGNMENT) - START);
    sw_text_add(&header, "%s\1%c", magic, 0);
    sw_text_add_bytes(&header, &length, sizeof length);
    sw_text_add(&header, "%-*s\n", length - 1, dictionary.chars);
    return (sw_bytes){(const unsigned char *)header.chars, header.length};
}
