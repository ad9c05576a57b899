#include "tests/fuzz/fuzz.h"

sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    return fuzz_array(arena, path, input, (sw_bytes){(const unsigned char *)"\x93NUMPY", 6});
}
