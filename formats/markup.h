// HTML and SVG as text.
#pragma once

#include "base/arena.h"

// Any bytes as an element's text or a quoted attribute's value, where they stay text: see base/printable.h.
const char *sw_markup_text(sw_arena *arena, const char *text);

// A page that loads nothing and runs no script, light or dark as the reader's system is, and styled for
// headings, tables and formats/chart.h. `title` is plain text, `style` more CSS, and `body` markup.
const char *sw_html_page(sw_arena *arena, const char *title, const char *style, const char *body);
