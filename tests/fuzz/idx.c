#include "tests/fuzz/fuzz.h"

sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    return fuzz_array(arena, path, input, (sw_bytes){(const unsigned char *)"\0\0", 2});
}
