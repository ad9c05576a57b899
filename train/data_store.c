#include "train/data_store.h"

#include "base/numbers.h"

#include <stdatomic.h>
#include <string.h>

// A read in order costs no more through a system call, and then its pages do not stay resident.
enum { MOST_BYTES_MAPPED_IN_ORDER = 4 << 20 };

static void free_failure(void *failure) {
    sw_status_free(*(_Atomic(sw_status) *)failure);
}

static void append(sw_arena *arena, sw_store *store, const sw_array *array, const void *elements) {
    if (!store->shards.count) {
        store->type = array->type;
        store->type.shape.dims[0] = 0;
        store->failure = SW_NEW(arena, _Atomic(sw_status), 1);
        sw_arena_defer(arena, free_failure, (void *)store->failure);
    }
    SW_PUSH(arena, &store->shards, (sw_store_shard){*array, elements, sw_shape_size(&store->type.shape)});
    store->type.shape.dims[0] += array->type.shape.dims[0];
    store->bytes += sw_type_bytes(&array->type);
}

sw_status sw_store_add(sw_arena *arena, sw_store *store, const sw_array *array) {
    const sw_array *first = store->shards.count ? &store->shards.items[0].array : array;
    sw_type like = first->type;
    like.shape.dims[0] = array->type.shape.dims[0];
    if (!sw_type_equal(&like, &array->type))
        return sw_error(SW_INVALID, "found %s, but %s has %s; shards may differ only in their first axis",
                        sw_type_text(&array->type).chars, first->file.path, sw_type_text(&first->type).chars);
    append(arena, store, array, array->file.bytes.data + array->start);
    return sw_shape_check(&store->type.shape);
}

sw_store sw_store_in_memory(sw_arena *arena, const char *name, const sw_tensor *tensor) {
    sw_store store = {.is_in_memory = true};
    append(arena, &store, &(sw_array){.type = tensor->type, .file.path = name}, tensor->data);
    return store;
}

// Of shards that start at the same element, all but the last are empty.
const sw_store_shard *sw_store_find(const sw_store *store, int64_t element) {
    int low = 0, end = store->shards.count;
    while (end - low > 1) {
        int middle = (low + end) / 2;
        *(store->shards.items[middle].first <= element ? &low : &end) = middle;
    }
    return &store->shards.items[low];
}

static size_t offset_in(const sw_store_shard *shard, int64_t element) {
    return (size_t)(element - shard->first) * sw_dtype_size(shard->array.type.dtype);
}

static void read_from_file(const sw_store *store, const sw_store_shard *shard, size_t offset, size_t bytes,
                           void *to) {
    const sw_data_file *file = &shard->array.file;
    sw_status none = SW_OK, status = sw_data_file_read(file, shard->array.start + offset, bytes, to);
    if (!status)
        return;
    memset(to, 0, bytes);
    status = sw_context(status, "%s", file->path);
    if (!atomic_compare_exchange_strong(store->failure, &none, status))
        sw_status_free(status);
}

static void read_run(const sw_store *store, bool is_mapped, int64_t first, int64_t count, char *to) {
    for (int64_t end = first + count, part; first < end; first += part) {
        const sw_store_shard *shard = sw_store_find(store, first);
        part = sw_min(end, shard->first + sw_shape_size(&shard->array.type.shape)) - first;
        size_t bytes = (size_t)part * sw_dtype_size(store->type.dtype);
        if (is_mapped || store->is_in_memory)
            memcpy(to, shard->elements + offset_in(shard, first), bytes);
        else
            read_from_file(store, shard, offset_in(shard, first), bytes, to);
        to += bytes;
    }
}

void sw_store_read(const sw_store *store, int64_t first, int64_t count, void *to) {
    read_run(store, store->bytes <= MOST_BYTES_MAPPED_IN_ORDER, first, count, to);
}

static inline void copy_rows(char *to, const char *from, size_t bytes, const int64_t *rows, int count) {
    for (int i = 0; i < count; i++)
        memcpy(to + (size_t)i * bytes, from + (size_t)rows[i] * bytes, bytes);
}

// A row of a size known to the compiler is one move, with no call.
static void gather_mapped(char *to, const char *from, size_t bytes, const int64_t *rows, int count) {
    for (int i = 0; i < count; i++)
        __builtin_prefetch(from + (size_t)rows[i] * bytes);
    if (bytes == 4)
        copy_rows(to, from, 4, rows, count);
    else if (bytes == 8)
        copy_rows(to, from, 8, rows, count);
    else if (bytes == 16)
        copy_rows(to, from, 16, rows, count);
    else
        copy_rows(to, from, bytes, rows, count);
}

// Every row is asked for before any is waited for, so the disk works on them together.
static void gather_streamed(const sw_store *store, int64_t each, const int64_t *rows, int count, char *to) {
    size_t bytes = (size_t)each * sw_dtype_size(store->type.dtype);
    int first_missing = count;
    for (int i = count - 1; i >= 0; i--) {
        const sw_store_shard *shard = sw_store_find(store, rows[i] * each);
        size_t start = shard->array.start + offset_in(shard, rows[i] * each);
        if (!sw_data_file_try_read(&shard->array.file, start, bytes, to + (size_t)i * bytes))
            first_missing = i;
    }
    for (int i = first_missing; i < count; i++)
        read_run(store, false, rows[i] * each, each, to + (size_t)i * bytes);
}

void sw_store_gather(const sw_store *store, const int64_t *samples, int count, void *to) {
    int64_t each = sw_shape_size(&store->type.shape) / store->type.shape.dims[0];
    size_t bytes = (size_t)each * sw_dtype_size(store->type.dtype);
    if (store->bytes > SW_MOST_MAPPED_BYTES && !store->is_in_memory)
        gather_streamed(store, each, samples, count, to);
    else if (store->shards.count == 1)
        gather_mapped(to, store->shards.items[0].elements, bytes, samples, count);
    else
        for (int i = 0; i < count; i++)
            read_run(store, true, samples[i] * each, each, (char *)to + (size_t)i * bytes);
}

sw_status sw_store_failure(const sw_store *store) {
    sw_status first = store->failure ? atomic_load(store->failure) : SW_OK;
    return first ? sw_error(sw_status_code(first), "%s", sw_status_message(first)) : SW_OK;
}
