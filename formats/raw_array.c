#include "formats/raw_array.h"

#include "base/numbers.h"
#include "formats/derived.h"

#include <string.h>

enum { BLOCK_BYTES = 16 << 20, EXTENDED_BYTES = 16 };

sw_status sw_raw_check_header_end(sw_bytes file, size_t end) {
    if (file.size >= end)
        return SW_OK;
    return sw_error(
        SW_INVALID,
        "the file has %zu bytes, expected at least %zu for its header: it is cut off; copy or save it again",
        file.size, end);
}

sw_status sw_raw_check_size(sw_bytes file, const sw_type *type, size_t other_bytes) {
    size_t expected = other_bytes + sw_type_bytes(type);
    if (file.size == expected)
        return SW_OK;
    return sw_error(SW_INVALID, "the file has %zu bytes, expected %zu for %s: %s", file.size, expected,
                    sw_type_text(type).chars,
                    file.size < expected ? "it is cut off; copy or save it again"
                                         : "something follows the array; save one array to a file");
}

static size_t stored_size(const sw_raw_header *header) {
    return header->extended ? EXTENDED_BYTES : sw_dtype_size(header->type.dtype);
}

// Element i of a row-major sample is this element of the column-major one.
static int64_t column_major_index(const sw_shape *shape, int64_t i) {
    int64_t index = 0;
    for (int axis = shape->rank - 1; axis > 0; axis--) {
        index = index * shape->dims[axis] + i % shape->dims[axis];
        i /= shape->dims[axis];
    }
    return index;
}

static void convert_element(const sw_raw_header *header, size_t size, const unsigned char *from, char *to) {
    union {
        unsigned char bytes[EXTENDED_BYTES];
        long double extended;
    } element;
    for (size_t byte = 0; byte < size; byte++)
        element.bytes[byte] = from[header->big_endian ? size - 1 - byte : byte];
    if (header->extended)
        memcpy(to, &(double){(double)element.extended}, sizeof(double));
    else
        memcpy(to, element.bytes, size);
}

// A block of rows at a time, each of whose columns is one run in the file. A row-major array counts as one
// column.
static sw_status rearrange(sw_arena *scratch, const sw_data_file *file, const void *context, FILE *out) {
    const sw_raw_header *header = context;
    const sw_shape *shape = &header->type.shape;
    size_t from_size = stored_size(header), to_size = sw_dtype_size(header->type.dtype);
    int64_t rows = header->column_major ? shape->dims[0] : sw_shape_size(shape);
    size_t columns = (size_t)(sw_shape_size(shape) / rows);
    int64_t block = sw_min(rows, sw_max(1, (int64_t)(BLOCK_BYTES / (columns * from_size))));
    unsigned char *run = SW_NEW(scratch, unsigned char, block *from_size);
    void *converted = NULL;
    SW_TRY(sw_arena_reserve(scratch, block * columns * to_size, &converted));
    for (int64_t first = 0; first < rows && !ferror(out); first += block) {
        size_t count = (size_t)sw_min(block, rows - first);
        for (size_t column = 0; column < columns; column++) {
            size_t start = (size_t)(column_major_index(shape, (int64_t)column) * rows + first);
            SW_TRY(sw_data_file_read(file, header->data_start + start * from_size, count * from_size, run));
            for (size_t row = 0; row < count; row++)
                convert_element(header, from_size, run + row * from_size,
                                (char *)converted + (row * columns + column) * to_size);
        }
        (void)fwrite(converted, to_size, count * columns, out);
    }
    return SW_OK;
}

sw_status sw_raw_array(sw_arena *arena, const sw_data_file *file, sw_raw_header header, sw_array *array) {
    SW_TRY(sw_shape_check(&header.type.shape));
    size_t count = (size_t)sw_shape_size(&header.type.shape),
           surplus = count * stored_size(&header) - sw_type_bytes(&header.type);
    SW_TRY(sw_raw_check_size(file->bytes, &header.type, header.data_start + surplus));
    *array = (sw_array){header.type, *file, header.data_start};
    header.big_endian = header.big_endian && stored_size(&header) > 1;
    header.column_major = header.column_major && header.type.shape.rank > 1;
    if (!count || !(header.big_endian || header.column_major || header.extended))
        return SW_OK;
    array->start = 0;
    return sw_derive(arena, file, "rearrange", rearrange, &header, &array->file);
}
