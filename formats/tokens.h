// A corpus as one run of token numbers.
#pragma once

#include "formats/array.h"

// Of a file with no header. With SW_TOKENS_AUTO its content decides, unless that leaves a doubt.
typedef enum { SW_TOKENS_AUTO, SW_TOKENS_BYTES, SW_TOKENS_UINT16, SW_TOKENS_UINT32 } sw_token_type;

// Reads llm.c's files, nanoGPT's, which have no header, plain text as bytes, and any array of integers with
// one axis, of which `name` picks one as in sw_array_open.
SW_NODISCARD sw_status sw_tokens_open(sw_arena *arena, const sw_data_file *file, const char *name,
                                      sw_token_type type, sw_array *tokens);
