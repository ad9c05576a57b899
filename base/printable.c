#include "base/printable.h"

#include "base/text.h"

#include <iconv.h>
#include <string.h>

// The length of the character that starts the text, or 0 if none does. XML has no U+FFFE or U+FFFF.
static size_t decode(iconv_t decoder, const char *text, wchar_t *code) {
    enum { LONGEST = 4, LAST_CODE = 0x10FFFF };
    char *in = (char *)text, *out = (char *)code;
    size_t left = strnlen(text, LONGEST), room = sizeof *code;
    (void)iconv(decoder, &in, &left, &out, &room);
    return *code > LAST_CODE || *code == 0xFFFE || *code == 0xFFFF ? 0 : (size_t)(in - text);
}

const char *sw_printable(sw_arena *arena, const char *text) {
    sw_text printable = sw_text_in(arena);
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
    while (*text) {
        wchar_t code = 0;
        size_t length = decode(decoder, text, &code);
        if (!length || code < ' ' || (code >= 0x7F && code < 0xA0))
            sw_text_add(&printable, "\\x%02x", length ? (unsigned)code : (unsigned char)*text);
        else
            sw_text_add_bytes(&printable, text, length);
        text += length ? length : 1;
    }
    (void)iconv_close(decoder);
    return printable.chars;
}
