// Names and paths from users' files, made safe for a terminal, a log or a document.
#pragma once

#include "base/arena.h"

// A copy in valid UTF-8. Each control character, line breaks too, is spelled as \xNN, and so is each byte of
// what is no character.
const char *sw_printable(sw_arena *arena, const char *text);
