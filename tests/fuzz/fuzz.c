#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void touch(const sw_tensor *tensor) {
    int64_t count = sw_shape_size(&tensor->type.shape);
    volatile double sum = count ? sw_tensor_real(tensor, 0) + sw_tensor_real(tensor, count - 1) : 0;
    (void)sum;
}

void touch_array(const sw_array *array) {
    assert(array->start + sw_type_bytes(&array->type) <= array->file.bytes.size);
    touch(&(sw_tensor){array->type, (void *)(array->file.bytes.data + array->start)});
}

sw_status fuzz_array(sw_arena *arena, const char *path, sw_bytes input, sw_bytes magic) {
    if (input.size < magic.size || memcmp(input.data, magic.data, magic.size) != 0)
        return SW_OK;
    sw_tensor array;
    SW_TRY(sw_array_read(arena, path, NULL, &array));
    touch(&array);
    return SW_OK;
}

static void unpoison(void *resource) {
    const sw_bytes *tail = resource;
    ASAN_UNPOISON_MEMORY_REGION(tail->data, tail->size);
}

// A read past a mapped file's end finds zeros up to the page's end, so ASan has to be told of those.
static sw_status poison_tail(sw_arena *arena, sw_status mapped, const sw_bytes *bytes) {
    SW_TRY(mapped);
    sw_bytes tail = {bytes->data + bytes->size, -bytes->size % (size_t)sysconf(_SC_PAGESIZE)};
    ASAN_POISON_MEMORY_REGION(tail.data, tail.size);
    sw_arena_defer(arena, unpoison, sw_arena_copy(arena, &tail, sizeof tail));
    return SW_OK;
}

// The linker puts each wrapper in place of the function of that name.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
sw_status __real_sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes);
sw_status __wrap_sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes) {
    return poison_tail(arena, __real_sw_map_file(arena, path, bytes), bytes);
}

sw_status __real_sw_map_descriptor(sw_arena *arena, const char *path, int descriptor, sw_bytes *bytes);
sw_status __wrap_sw_map_descriptor(sw_arena *arena, const char *path, int descriptor, sw_bytes *bytes) {
    return poison_tail(arena, __real_sw_map_descriptor(arena, path, descriptor, bytes), bytes);
}

int LLVMFuzzerTestOneInput(const unsigned char *data, size_t size) {
    FILE *file = fopen("input", "wb");
    bool is_saved = file && fwrite(data, 1, size, file) == size && !fclose(file);
    assert(is_saved);
    sw_arena *arena = sw_arena_create();
    sw_status_free(fuzz(arena, "input", (sw_bytes){data, size}));
    sw_arena_destroy(arena);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
