// A file is the header's length in 8 little-endian bytes, the header in JSON, then the tensors' data with
// no gaps or overlaps.
#include "formats/safetensors.h"

#include "base/map.h"
#include "base/numbers.h"
#include "base/text.h"
#include "formats/tree.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 };
static const char metadata_key[] = "__metadata__";

static const char *const dtype_names[SW_DTYPE_COUNT] = {
    [SW_F32] = "F32", [SW_F64] = "F64", [SW_F16] = "F16",   [SW_BF16] = "BF16", [SW_I8] = "I8",
    [SW_I16] = "I16", [SW_I32] = "I32", [SW_I64] = "I64",   [SW_U8] = "U8",     [SW_U16] = "U16",
    [SW_U32] = "U32", [SW_U64] = "U64", [SW_BOOL] = "BOOL",
};

typedef struct {
    const char *name;
    sw_type type;
    int64_t begin, end; // bytes from the start of the data
} entry;

static sw_status read_dtype(const sw_tree *node, sw_dtype *dtype) {
    const char *name = node && node->kind == SW_TREE_STRING ? node->text : "missing";
    for (*dtype = 0; *dtype < SW_DTYPE_COUNT; ++*dtype)
        if (!strcmp(name, dtype_names[*dtype]))
            return SW_OK;
    return sw_error(SW_INVALID, "its dtype is %s, expected F64, F32, F16, BF16, BOOL or an integer type",
                    name);
}

static sw_status read_integers(const sw_tree *map, const char *key, sw_shape *integers) {
    const sw_tree *list = sw_tree_get(map, key);
    bool ok = list && list->kind == SW_TREE_LIST && list->children.count <= SW_MAX_RANK;
    *integers = (sw_shape){.rank = ok ? list->children.count : 0};
    for (int i = 0; ok && i < integers->rank; i++) {
        integers->dims[i] = list->children.items[i]->integer;
        ok = list->children.items[i]->kind == SW_TREE_INTEGER && integers->dims[i] >= 0;
    }
    return ok ? SW_OK
              : sw_error(SW_INVALID, "expected '%s' to list at most %d integers, none negative", key,
                         SW_MAX_RANK);
}

static sw_status read_entry(const sw_tree *node, entry *tensor) {
    sw_shape offsets;
    tensor->name = node->key;
    SW_TRY(read_dtype(sw_tree_get(node, "dtype"), &tensor->type.dtype));
    SW_TRY(read_integers(node, "shape", &tensor->type.shape));
    SW_TRY(sw_shape_check(&tensor->type.shape));
    SW_TRY(read_integers(node, "data_offsets", &offsets));
    tensor->begin = offsets.dims[0];
    tensor->end = offsets.dims[1];
    if (offsets.rank != 2 || tensor->end - tensor->begin != (int64_t)sw_type_bytes(&tensor->type))
        return sw_error(SW_INVALID, "its data_offsets are %s, expected a span of %zu bytes for %s",
                        sw_shape_text(&offsets).chars, sw_type_bytes(&tensor->type),
                        sw_type_text(&tensor->type).chars);
    return SW_OK;
}

static sw_status check_metadata(const sw_tree *metadata) {
    bool ok = metadata->kind == SW_TREE_MAP || metadata->kind == SW_TREE_NULL;
    for (int i = 0; i < metadata->children.count; i++)
        ok = ok && metadata->children.items[i]->kind == SW_TREE_STRING;
    return ok ? SW_OK : sw_error(SW_INVALID, "expected %s to be a map of strings", metadata_key);
}

static int by_position(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    return a->end != b->end ? (a->end < b->end ? -1 : 1) : strcmp(a->name, b->name);
}

static sw_status check_layout(const entry *entries, int count, size_t data_start, size_t file_size) {
    int64_t end = 0;
    for (int i = 0; i < count; end = entries[i++].end)
        if (entries[i].begin != end)
            return sw_error(SW_INVALID,
                            "tensor '%s' starts at offset %" PRId64 ", expected %" PRId64
                            ": the data may have no gaps or overlaps",
                            entries[i].name, entries[i].begin, end);
    size_t expected = data_start + (size_t)end;
    if (file_size != expected)
        return sw_error(SW_INVALID, "the file has %zu bytes, expected %zu: it is %s; copy or save it again",
                        file_size, expected, file_size < expected ? "cut off" : "damaged");
    return SW_OK;
}

static sw_status find_data(sw_bytes file, size_t *data_start) {
    uint64_t length = 0;
    if (file.size <= LENGTH_BYTES)
        return sw_error(SW_INVALID,
                        "the file has %zu bytes, expected more than %d: it is cut off; copy or save it again",
                        file.size, LENGTH_BYTES);
    memcpy(&length, file.data, sizeof length);
    if (file.data[LENGTH_BYTES] != '{' || length > MAX_HEADER_BYTES)
        return sw_error(SW_INVALID, "not a safetensors file; write one with safetensors' save_file");
    *data_start = LENGTH_BYTES + length;
    if (file.size < *data_start)
        return sw_error(
            SW_INVALID,
            "the file has %zu bytes, expected %zu for its header alone: it is cut off; copy or save it again",
            file.size, *data_start);
    return SW_OK;
}

static sw_status parse(sw_arena *arena, sw_bytes file, sw_named_tensors *tensors) {
    sw_tree *header = NULL;
    size_t data_start = 0;
    SW_TRY(find_data(file, &data_start));
    const char *json = (const char *)file.data + LENGTH_BYTES;
    SW_TRY(sw_json_parse(arena, "header", json, data_start - LENGTH_BYTES, &header));
    entry *entries = SW_NEW(arena, entry, header->children.count);
    int count = 0;
    for (int i = 0; i < header->children.count; i++) {
        const sw_tree *node = header->children.items[i];
        if (!strcmp(node->key, metadata_key))
            SW_TRY(check_metadata(node));
        else
            SW_TRY(sw_context(read_entry(node, &entries[count++]), "tensor '%s'", node->key));
    }
    qsort(entries, (size_t)count, sizeof *entries, by_position);
    SW_TRY(check_layout(entries, count, data_start, file.size));
    for (int i = 0; i < count; i++) {
        void *data = (void *)(file.data + data_start + entries[i].begin);
        SW_PUSH(arena, tensors, (sw_named_tensor){entries[i].name, {entries[i].type, data}});
    }
    return SW_OK;
}

// The header is JSON, and its length fits in 4 of the 8 bytes before it.
bool sw_is_safetensors(sw_bytes file) {
    return file.size > LENGTH_BYTES && !memcmp(file.data + 4, "\0\0\0\0{", 5);
}

sw_status sw_safetensors_parse(sw_arena *arena, const char *path, sw_bytes bytes, sw_named_tensors *tensors) {
    *tensors = (sw_named_tensors){0};
    return sw_context(parse(arena, bytes, tensors), "%s", path);
}

sw_status sw_safetensors_read(sw_arena *arena, const char *path, sw_named_tensors *tensors) {
    sw_bytes bytes;
    SW_TRY(sw_map_file(arena, path, &bytes));
    return sw_safetensors_parse(arena, path, bytes, tensors);
}

static sw_tree *integer_list(sw_arena *arena, sw_shape integers) {
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i < integers.rank; i++)
        sw_tree_append(arena, list, sw_tree_integer(arena, integers.dims[i]));
    return list;
}

static sw_tree *describe_tensor(sw_arena *arena, const sw_named_tensor *named, int64_t begin) {
    const sw_type *type = &named->tensor.type;
    sw_tree *node = sw_tree_map(arena);
    node->key = named->name;
    sw_tree_set(arena, node, "dtype", sw_tree_string(arena, dtype_names[type->dtype]));
    sw_tree_set(arena, node, "shape", integer_list(arena, type->shape));
    sw_tree_set(arena, node, "data_offsets",
                integer_list(arena, SW_SHAPE(begin, begin + (int64_t)sw_type_bytes(type))));
    return node;
}

sw_status sw_safetensors_header(sw_arena *arena, const sw_named_tensor *tensors, int count, sw_bytes *bytes) {
    sw_tree *header = sw_tree_map(arena);
    sw_map names = {0};
    sw_map_put_name(arena, &names, metadata_key, header);
    int64_t offset = 0;
    for (int i = 0; i < count; i++) {
        if (sw_map_get_name(&names, tensors[i].name))
            return sw_error(SW_INVALID, "the tensor name '%s' is taken; rename one of its users",
                            tensors[i].name);
        sw_map_put_name(arena, &names, tensors[i].name, header);
        sw_tree_append(arena, header, describe_tensor(arena, &tensors[i], offset));
        offset += (int64_t)sw_type_bytes(&tensors[i].tensor.type);
    }
    const char *json = NULL;
    SW_TRY(sw_json_format(arena, header, SW_JSON_ONE_LINE, &json));
    size_t unpadded = strlen(json) - 1;                                       // without the newline
    uint64_t length = (uint64_t)sw_round_up((int64_t)unpadded, LENGTH_BYTES); // so that the data is aligned
    sw_text padded = sw_text_in(arena);
    sw_text_add_bytes(&padded, &length, sizeof length);
    sw_text_add_bytes(&padded, json, unpadded);
    sw_text_add(&padded, "%*s", (int)(length - unpadded), "");
    *bytes = (sw_bytes){(const unsigned char *)padded.chars, padded.length};
    return SW_OK;
}

typedef struct {
    sw_bytes header;
    const sw_named_tensor *tensors;
    sw_tensor_source *source; // NULL if the tensors have their data
    void *context;
} contents;

static sw_status next_part(void *context, int index, sw_bytes *part) {
    const contents *c = context;
    *part = c->header;
    if (!index)
        return SW_OK;
    const sw_tensor *tensor = &c->tensors[index - 1].tensor;
    const void *data = tensor->data;
    if (c->source)
        SW_TRY(c->source(c->context, index - 1, &data));
    *part = (sw_bytes){data, sw_type_bytes(&tensor->type)};
    return SW_OK;
}

sw_status sw_safetensors_write_from(const char *path, const sw_named_tensor *tensors, int count,
                                    sw_tensor_source *source, void *context) {
    sw_arena *arena = sw_arena_create();
    contents c = {.tensors = tensors, .source = source, .context = context};
    sw_status status = sw_context(sw_safetensors_header(arena, tensors, count, &c.header), "%s", path);
    if (!status)
        status = sw_write_file_from(path, next_part, &c, count + 1);
    sw_arena_destroy(arena);
    return status;
}

sw_status sw_safetensors_write(const char *path, const sw_named_tensor *tensors, int count) {
    return sw_safetensors_write_from(path, tensors, count, NULL, NULL);
}

const sw_tensor *sw_find_tensor(const sw_named_tensors *tensors, const char *name) {
    for (int i = 0; i < tensors->count; i++)
        if (!strcmp(tensors->items[i].name, name))
            return &tensors->items[i].tensor;
    return NULL;
}

const char *sw_tensor_names(sw_arena *arena, const sw_named_tensors *tensors) {
    enum { MOST = 8 };
    sw_text names = sw_text_in(arena);
    for (int i = 0; i < tensors->count && i < MOST; i++)
        sw_text_add(&names, "%s%s", i ? ", " : "", tensors->items[i].name);
    if (tensors->count > MOST)
        sw_text_add(&names, " and %d more", tensors->count - MOST);
    return tensors->count ? names.chars : "none";
}
