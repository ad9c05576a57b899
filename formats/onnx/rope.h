// A protobuf message in the making, as a list of pieces. Large ones are borrowed, or stand for a weight that
// is fetched only as it is written, so a model of any size takes the memory of its largest weight.
#pragma once

#include "formats/file.h"
#include "formats/safetensors.h"
#include "graph/model.h"

typedef struct {
    sw_bytes bytes; // with no data, for a weight
    int weight;
    sw_dtype dtype; // in which the weight is stored
} sw_piece_of_file;

typedef struct {
    sw_arena *arena;
    SW_VEC(sw_piece_of_file) pieces;
    size_t size; // bytes
} sw_rope;

// Where a nested message starts.
typedef struct {
    int piece;
    size_t size;
} sw_rope_mark;

void sw_rope_add(sw_rope *rope, sw_bytes bytes); // borrows them
void sw_rope_integer(sw_rope *rope, int field, int64_t value);
void sw_rope_float(sw_rope *rope, int field, float value);
void sw_rope_text(sw_rope *rope, int field, const char *text); // borrows it
// What is added between the two is one field.
sw_rope_mark sw_rope_begin(sw_rope *rope);
void sw_rope_end(sw_rope *rope, sw_rope_mark mark, int field);

// An ONNX file in the making, and the file of its external data.
typedef struct {
    const sw_model *model;
    sw_rope main, data;
    const char *data_name; // NULL keeps all in one file
} sw_onnx_draft;

// Adds to a TensorProto the fields that hold its elements, or that say where they are.
void sw_draft_elements(sw_onnx_draft *draft, sw_piece_of_file elements);
sw_piece_of_file sw_weight_piece(const sw_model *model, int weight, sw_dtype dtype);

// A weight has the value of that name in `values`, which are a mapped file's, or else the model's own.
SW_NODISCARD sw_status sw_rope_write(const sw_rope *rope, const sw_model *model,
                                     const sw_named_tensors *values, const char *path);
