#include "formats/csv_write.h"

#include "base/text.h"

#include <stdbool.h>
#include <string.h>

const char *sw_csv_text(sw_arena *arena, const char *text) {
    const char *first = text + strspn(text, " \t\r\n");
    bool is_formula = *first && strchr("=+-@", *first);
    if (!is_formula && first == text && !strpbrk(text, ",;\"\t\r\n"))
        return text;
    sw_text field = sw_text_in(arena);
    sw_text_add(&field, "\"%s", is_formula ? "'" : "");
    for (const char *next = text; *next; next++)
        sw_text_add_bytes(&field, *next == '"' ? "\"\"" : next, *next == '"' ? 2 : 1);
    sw_text_add(&field, "\"");
    return field.chars;
}
