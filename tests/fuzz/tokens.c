#include "formats/tokens.h"

#include "formats/gzip.h"
#include "tests/fuzz/fuzz.h"

sw_status fuzz(sw_arena *arena, const char *path, sw_bytes input) {
    (void)input;
    sw_data_file file;
    SW_TRY(sw_open_inflated(arena, path, &file));
    for (sw_token_type type = SW_TOKENS_AUTO; type <= SW_TOKENS_UINT32; type++) {
        sw_array tokens;
        sw_status status = sw_tokens_open(arena, &file, NULL, type, &tokens);
        if (!status)
            touch_array(&tokens);
        sw_status_free(status);
    }
    return SW_OK;
}
