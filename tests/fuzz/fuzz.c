#include "tests/fuzz/fuzz.h"

#include "formats/array.h"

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

// The linker puts the second in place of sw_map_file. A read past a mapped file's end finds zeros up to the
// page's end, so ASan has to be told of those.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
sw_status __real_sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes);
sw_status __wrap_sw_map_file(sw_arena *arena, const char *path, sw_bytes *bytes) {
    SW_TRY(__real_sw_map_file(arena, path, bytes));
    sw_bytes tail = {bytes->data + bytes->size, -bytes->size % (size_t)sysconf(_SC_PAGESIZE)};
    ASAN_POISON_MEMORY_REGION(tail.data, tail.size);
    sw_arena_defer(arena, unpoison, sw_arena_copy(arena, &tail, sizeof tail));
    return SW_OK;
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
