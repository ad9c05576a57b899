#include "formats/onnx/rope.h"

#include "base/numbers.h"

#include <protobuf-c/protobuf-c.h>
#include <string.h>

enum { TENSOR_RAW_DATA = 9, TENSOR_EXTERNAL_DATA = 13, TENSOR_DATA_LOCATION = 14, LOCATION_EXTERNAL = 1 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
// Shape inference reads small tensors, and finds them only in the model. A runtime may map the others.
enum { LEAST_EXTERNAL_BYTES = 1024, PAGE_BYTES = 4096 };
enum { LONGEST_VARINT = 10 };

static void add_piece(sw_rope *rope, sw_piece_of_file piece) {
    SW_PUSH(rope->arena, &rope->pieces, piece);
    rope->size += piece.bytes.size;
}

void sw_rope_add(sw_rope *rope, sw_bytes bytes) {
    if (bytes.size)
        add_piece(rope, (sw_piece_of_file){.bytes = bytes});
}

static unsigned char *put_varint(unsigned char *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *to++ = (unsigned char)(value | 0x80);
    *to = (unsigned char)value;
    return to + 1;
}

// A field's tag, and then its value or its length.
static sw_bytes heading(sw_arena *arena, int field, ProtobufCWireType type, uint64_t value) {
    unsigned char *start = SW_NEW(arena, unsigned char, 2 * LONGEST_VARINT);
    unsigned char *end = put_varint(start, (uint64_t)field << 3 | type);
    end = type == PROTOBUF_C_WIRE_TYPE_32BIT ? mempcpy(end, &value, sizeof(float)) : put_varint(end, value);
    return (sw_bytes){start, (size_t)(end - start)};
}

void sw_rope_integer(sw_rope *rope, int field, int64_t value) {
    sw_rope_add(rope, heading(rope->arena, field, PROTOBUF_C_WIRE_TYPE_VARINT, (uint64_t)value));
}

void sw_rope_float(sw_rope *rope, int field, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    sw_rope_add(rope, heading(rope->arena, field, PROTOBUF_C_WIRE_TYPE_32BIT, bits));
}

sw_rope_mark sw_rope_begin(sw_rope *rope) {
    add_piece(rope, (sw_piece_of_file){0});
    return (sw_rope_mark){rope->pieces.count - 1, rope->size};
}

void sw_rope_end(sw_rope *rope, sw_rope_mark mark, int field) {
    sw_bytes bytes =
        heading(rope->arena, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, rope->size - mark.size);
    rope->pieces.items[mark.piece].bytes = bytes;
    rope->size += bytes.size;
}

void sw_rope_text(sw_rope *rope, int field, const char *text) {
    sw_rope_mark mark = sw_rope_begin(rope);
    sw_rope_add(rope, (sw_bytes){(const unsigned char *)text, strlen(text)});
    sw_rope_end(rope, mark, field);
}

static void add_external_entry(sw_rope *rope, const char *key, const char *value) {
    sw_rope_mark mark = sw_rope_begin(rope);
    sw_rope_text(rope, ENTRY_KEY, key);
    sw_rope_text(rope, ENTRY_VALUE, value);
    sw_rope_end(rope, mark, TENSOR_EXTERNAL_DATA);
}

void sw_draft_elements(sw_onnx_draft *draft, sw_piece_of_file elements) {
    static const unsigned char padding[PAGE_BYTES];
    sw_rope *main = &draft->main, *data = &draft->data;
    if (!draft->data_name || elements.bytes.size < LEAST_EXTERNAL_BYTES) {
        sw_rope_mark mark = sw_rope_begin(main);
        if (elements.bytes.size)
            add_piece(main, elements);
        sw_rope_end(main, mark, TENSOR_RAW_DATA);
        return;
    }
    sw_rope_add(data, (sw_bytes){padding, (size_t)sw_round_up((int64_t)data->size, PAGE_BYTES) - data->size});
    add_external_entry(main, "location", draft->data_name);
    add_external_entry(main, "offset", sw_arena_format(main->arena, "%zu", data->size));
    add_external_entry(main, "length", sw_arena_format(main->arena, "%zu", elements.bytes.size));
    sw_rope_integer(main, TENSOR_DATA_LOCATION, LOCATION_EXTERNAL);
    add_piece(data, elements);
}

sw_piece_of_file sw_weight_piece(const sw_model *model, int weight, sw_dtype dtype) {
    sw_type type = {dtype, model->weights.items[weight].shape};
    return (sw_piece_of_file){{NULL, sw_type_bytes(&type)}, weight, dtype};
}

typedef struct {
    const sw_rope *rope;
    const sw_model *model;
    const sw_named_tensors *values;
    sw_arena *latest; // holds the last weight fetched
} writer;

static sw_status fetch_weight(writer *w, const sw_piece_of_file *piece, sw_bytes *bytes) {
    const sw_weight *weight = &w->model->weights.items[piece->weight];
    const sw_tensor *given = sw_find_tensor(w->values, weight->name);
    sw_tensor own, stored;
    sw_arena_destroy(w->latest);
    w->latest = sw_arena_create();
    if (given && !sw_shape_equal(&given->type.shape, &weight->shape))
        return sw_error(SW_FAILED, "the value of '%s' is %s, expected %s", weight->name,
                        sw_shape_text(&given->type.shape).chars, sw_shape_text(&weight->shape).chars);
    if (!given) {
        SW_TRY(sw_tensor_create(w->latest, (sw_type){SW_F32, weight->shape}, &own));
        SW_TRY(w->model->load_weight(w->model, piece->weight, 0, own.data));
    }
    const sw_tensor *value = given ? given : &own;
    SW_TRY(sw_tensor_create(w->latest, (sw_type){piece->dtype, weight->shape}, &stored));
    sw_convert(stored.data, piece->dtype, value->data, value->type.dtype, sw_shape_size(&weight->shape));
    if (given)
        sw_release_mapped((sw_bytes){given->data, sw_type_bytes(&given->type)});
    *bytes = (sw_bytes){stored.data, piece->bytes.size};
    return SW_OK;
}

static sw_status next_piece(void *context, int index, sw_bytes *bytes) {
    writer *w = context;
    const sw_piece_of_file *piece = &w->rope->pieces.items[index];
    *bytes = piece->bytes;
    return bytes->data ? SW_OK : fetch_weight(w, piece, bytes);
}

sw_status sw_rope_write(const sw_rope *rope, const sw_model *model, const sw_named_tensors *values,
                        const char *path) {
    writer w = {rope, model, values, sw_arena_create()};
    sw_status status = sw_write_file_from(path, next_piece, &w, rope->pieces.count);
    sw_arena_destroy(w.latest);
    return status;
}
