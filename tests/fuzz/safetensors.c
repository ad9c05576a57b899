#include "formats/safetensors.h"
#include "tests/fuzz/fuzz.h"

sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    sw_named_tensors tensors;
    SW_TRY(sw_safetensors_parse(arena, path, input, &tensors));
    for (int i = 0; i < tensors.count; i++)
        touch(&tensors.items[i].tensor);
    return SW_OK;
}
