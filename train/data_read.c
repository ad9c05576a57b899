// Copying a column's values out. This runs inside every step, so the usual types have loops of their own.
#include "base/numbers.h"
#include "train/data_column.h"

#include <string.h>

enum { STAGED_BYTES = 32 << 10 }; // of elements on their way to being converted

#define CONVERTER(name, to_type, from_type)                                                                  \
    static void name(to_type *to, const char *from, int64_t count) {                                         \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                            \
            from_type value;                                                                                 \
            memcpy(&value, from + i * (int64_t)sizeof value, sizeof value);                                  \
            to[i] = (to_type)value;                                                                          \
        }                                                                                                    \
    }
CONVERTER(f32_from_f64, float, double)
CONVERTER(i64_from_i32, int64_t, int32_t)
CONVERTER(i64_from_u16, int64_t, uint16_t)
CONVERTER(i64_from_u8, int64_t, uint8_t)
CONVERTER(f64_from_u16, double, uint16_t)

static void convert(void *to, sw_dtype to_dtype, const char *from, sw_dtype from_dtype, int64_t count) {
    if (to_dtype == SW_F32 && from_dtype == SW_F64)
        f32_from_f64(to, from, count);
    else if (to_dtype == SW_I64 && from_dtype == SW_I32)
        i64_from_i32(to, from, count);
    else if (to_dtype == SW_I64 && from_dtype == SW_U16)
        i64_from_u16(to, from, count);
    else if (to_dtype == SW_I64 && from_dtype == SW_U8)
        i64_from_u8(to, from, count);
    else if (to_dtype == SW_F64 && from_dtype == SW_U16)
        f64_from_u16(to, from, count);
    else
        sw_convert(to, to_dtype, from, from_dtype, count);
}

bool sw_column_is_scaled(const sw_column *column) {
    return column->source->scale != 1 || column->source->divide != 1 || column->prepared.features;
}

// A true division, so that pixels over 255 are PyTorch's to the bit.
static void rescale(const sw_column *column, void *values, int64_t count) {
    double scale = column->source->scale, divide = column->source->divide;
    if (column->sample.dtype == SW_F32) {
        float *floats = values;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            floats[i] = floats[i] * (float)scale / (float)divide;
        return;
    }
    sw_tensor tensor = {{.dtype = column->sample.dtype}, values};
    for (int64_t i = 0; i < count; i++)
        sw_tensor_set_real(&tensor, i, sw_tensor_real(&tensor, i) * scale / divide);
}

// Uniform, with mean 0 and variance 1.
static inline float synthetic_real(uint64_t key, int64_t element) {
    const float root_of_3 = 1.7320508F;
    return (float)(int32_t)sw_split_mix(key, (uint64_t)element) * (root_of_3 * 0x1p-31F);
}

static inline int64_t synthetic_integer(const sw_column *column, int64_t element) {
    if (column->made == SW_MADE_OF_POSITIONS)
        return element % column->sample.shape.dims[0];
    if (column->made == SW_MADE_OF_ONES || !column->bound)
        return 1;
    uint64_t bound = (uint64_t)sw_min(column->bound, UINT32_MAX);
    return (int64_t)((sw_split_mix(column->key, (uint64_t)element) >> 32) * bound >> 32);
}

static void generate(const sw_column *column, int64_t first, int64_t count, void *to) {
    sw_tensor tensor = {{.dtype = column->sample.dtype}, to};
    uint64_t key = column->key;
    if (column->is_probability)
        for (int64_t i = 0; i < count; i++)
            sw_tensor_set_real(&tensor, i,
                               (double)(sw_split_mix(key, (uint64_t)(first + i)) >> 40) * 0x1p-24);
    else if (tensor.type.dtype == SW_F32)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i] = synthetic_real(key, first + i);
    else if (tensor.type.dtype == SW_I64)
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)to)[i] = synthetic_integer(column, first + i);
    else if (sw_dtype_is_float(tensor.type.dtype))
        for (int64_t i = 0; i < count; i++)
            sw_tensor_set_real(&tensor, i, synthetic_real(key, first + i));
    else
        for (int64_t i = 0; i < count; i++)
            sw_tensor_set_integer(&tensor, i, synthetic_integer(column, first + i));
}

static bool is_as_stored(const sw_column *column) {
    return column->sample.dtype == column->store.type.dtype && column->sample.dtype != SW_BOOL &&
           !sw_column_is_scaled(column);
}

// In double precision, since a mean may be far larger than its deviation.
static void standardize(const sw_column *column, const char *from, int64_t first, int64_t count, char *to) {
    enum { CHUNK = 512 };
    const sw_preparation *by = &column->prepared;
    sw_dtype stored = column->store.type.dtype, wanted = column->sample.dtype;
    double values[CHUNK];
    for (int64_t done = 0, feature = first % by->features; done < count; done += CHUNK) {
        int64_t part = sw_min(CHUNK, count - done);
        convert(values, SW_F64, from + (size_t)done * sw_dtype_size(stored), stored, part);
        for (int64_t i = 0; i < part; i++, feature = feature + 1 < by->features ? feature + 1 : 0)
            values[i] = (values[i] - by->mean[feature]) / by->deviation[feature];
        convert(to + (size_t)done * sw_dtype_size(wanted), wanted, (const char *)values, SW_F64, part);
    }
}

// `first` is the first element's number, or any other that has its place in a sample.
static void convert_all(const sw_column *column, const char *from, int64_t first, int64_t count, void *to) {
    if (column->prepared.features) {
        standardize(column, from, first, count, to);
        return;
    }
    convert(to, column->sample.dtype, from, column->store.type.dtype, count);
    if (sw_column_is_scaled(column))
        rescale(column, to, count);
}

static void read_converted(const sw_column *column, int64_t first, int64_t count, char *to) {
    _Alignas(double) char staged[STAGED_BYTES];
    int64_t most = (int64_t)(sizeof staged / sw_dtype_size(column->store.type.dtype));
    for (int64_t done = 0; done < count; done += most) {
        int64_t part = sw_min(most, count - done);
        sw_store_read(&column->store, first + done, part, staged);
        convert_all(column, staged, first + done, part,
                    to + (size_t)done * sw_dtype_size(column->sample.dtype));
    }
}

void sw_column_read(const sw_column *column, int64_t first, int64_t count, void *to) {
    if (!column->source)
        generate(column, first, count, to);
    else if (is_as_stored(column))
        sw_store_read(&column->store, first, count, to);
    else
        read_converted(column, first, count, to);
}

// Short rows that need converting are gathered first, so that they convert in one long run.
static void gather_converted(const sw_column *column, const int64_t *samples, int count, int group,
                             char *to) {
    _Alignas(double) char staged[STAGED_BYTES];
    for (int done = 0; done < count; done += group) {
        int rows = (int)sw_min(group, count - done);
        sw_store_gather(&column->store, samples + done, rows, staged);
        convert_all(column, staged, 0, rows * sw_shape_size(&column->sample.shape),
                    to + (size_t)done * sw_type_bytes(&column->sample));
    }
}

void sw_column_gather(const sw_column *column, const int64_t *samples, int count, void *to) {
    int64_t each = sw_shape_size(&column->sample.shape);
    int group = column->source ? (int)(STAGED_BYTES / (each * sw_dtype_size(column->store.type.dtype))) : 0;
    if (column->source && is_as_stored(column))
        sw_store_gather(&column->store, samples, count, to);
    else if (group)
        gather_converted(column, samples, count, group, to);
    else
        for (int i = 0; i < count; i++)
            sw_column_read(column, samples[i] * each, each,
                           (char *)to + (size_t)i * sw_type_bytes(&column->sample));
}

static int64_t count_equal(const int64_t *values, int64_t count, int64_t wanted) {
    int64_t equal = 0;
    for (int64_t i = 0; i < count; i++)
        equal += values[i] == wanted;
    return equal;
}

int64_t sw_column_count_ignored(const sw_column *column, const int64_t *samples, int count) {
    enum { CHUNK = 1024 };
    int64_t labels[CHUNK] = {0}, each = sw_shape_size(&column->sample.shape), ignored = 0;
    int group = (int)(CHUNK / each); // whole samples in a chunk
    for (int done = 0; group && done < count; done += group) {
        int rows = (int)sw_min(group, count - done);
        sw_column_gather(column, samples + done, rows, labels);
        ignored += count_equal(labels, rows * each, column->ignore_index);
    }
    for (int i = 0; !group && i < count; i++)
        for (int64_t done = 0; done < each; done += CHUNK) {
            int64_t part = sw_min(CHUNK, each - done);
            sw_column_read(column, samples[i] * each + done, part, labels);
            ignored += count_equal(labels, part, column->ignore_index);
        }
    return ignored;
}
