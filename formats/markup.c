#include "formats/markup.h"

#include "base/printable.h"
#include "base/text.h"

#include <string.h>

const char *sw_markup_text(sw_arena *arena, const char *text) {
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    sw_text escaped = sw_text_in(arena);
    for (const char *c = sw_printable(arena, text); *c; c++) {
        const char *found = strchr(special, *c);
        if (found)
            sw_text_add(&escaped, "%s", entities[found - special]);
        else
            sw_text_add_bytes(&escaped, c, 1);
    }
    return escaped.chars;
}

static const char page_style[] =
    ":root{color-scheme:light "
    "dark;--paper:#fff;--ink:#1c2128;--faint:#59636e;--rule:#d8dee4;--tint:#f4f6f8}\n"
    "@media(prefers-color-scheme:dark){:root{--paper:#12161c;--ink:#e3e8ee;--faint:#9aa4b0;--rule:#333b45;"
    "--tint:#1b212a}}\n"
    "body{max-width:1040px;margin:0 auto;padding:24px 16px 48px;background:var(--paper);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif}\n"
    "h1,p,li,figcaption{overflow-wrap:anywhere}\n"
    "h1{font-size:26px;margin:0}\n"
    "h2{font-size:19px;margin:36px 0 8px;padding-top:14px;border-top:1px solid var(--rule)}\n"
    "p{margin:6px 0;color:var(--faint)}\n"
    ".table{overflow-x:auto;margin:12px 0}\n"
    "table{border-collapse:collapse;width:100%;font-size:13px;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:5px 8px;text-align:right;white-space:nowrap;border-bottom:1px solid var(--rule)}\n"
    "th{color:var(--faint)}\n"
    "figure{margin:14px 0;min-width:0;break-inside:avoid}\n"
    "figcaption{font-weight:600}\n"
    "figure p{font-size:13px}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:0 16px;font-size:13px;overflow-wrap:anywhere}\n"
    ".legend svg{margin-right:5px}\n"
    ".plot>svg{display:block}\n"
    ".hollow{fill:var(--paper)}\n"
    "@media(max-width:560px){.crowded{display:none}}\n";

const char *sw_html_page(sw_arena *arena, const char *title, const char *style, const char *body) {
    return sw_arena_format(
        arena,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
        "'unsafe-inline'\"/>\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"/>\n"
        "<title>%s</title>\n<style>\n%s%s</style>\n</head>\n<body>\n%s</body>\n</html>\n",
        sw_markup_text(arena, title), page_style, style, body);
}
