// Building and reading trees, and the kinds that YAML gives to unquoted text.
#include "formats/tree.h"

#include "base/numbers.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_NUMBER = 127 };

static bool is_one_of(const char *text, const char *const *words) {
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words;
}
#define IS_ONE_OF(text, ...) is_one_of((text), (const char *const[]){__VA_ARGS__, NULL})

// Copies a number without the underscores that follow its digits.
static bool ungroup(const char *text, char number[LONGEST_NUMBER + 1]) {
    const char *magnitude = text + (text[0] == '-' || text[0] == '+');
    if (!isdigit((unsigned char)magnitude[magnitude[0] == '.']) || strlen(text) > LONGEST_NUMBER)
        return false;
    for (const char *c = text; *c; c++)
        if (*c != '_' || !isxdigit((unsigned char)c[-1]))
            *number++ = *c;
    *number = '\0';
    return true;
}

// Leading zeros are decimal, as in YAML 1.2, and 1e-3 needs no point.
static sw_tree parse_number(const char *text) {
    char number[LONGEST_NUMBER + 1], *end = NULL;
    if (!ungroup(text, number))
        return (sw_tree){.kind = SW_TREE_STRING};
    errno = 0;
    int64_t integer = strtoll(number, &end, strchr(number, 'x') ? 16 : 10);
    if (!*end && !errno)
        return (sw_tree){.kind = SW_TREE_INTEGER, .integer = integer, .real = (double)integer};
    double real = strtod(number, &end);
    return *end ? (sw_tree){.kind = SW_TREE_STRING} : (sw_tree){.kind = SW_TREE_REAL, .real = real};
}

static sw_tree parse_plain(const char *text) {
    if (IS_ONE_OF(text, "", "~", "null"))
        return (sw_tree){.kind = SW_TREE_NULL};
    if (IS_ONE_OF(text, "true", "yes", "on"))
        return (sw_tree){.kind = SW_TREE_BOOL, .integer = 1};
    if (IS_ONE_OF(text, "false", "no", "off"))
        return (sw_tree){.kind = SW_TREE_BOOL};
    if (IS_ONE_OF(text, ".inf", "+.inf", "-.inf"))
        return (sw_tree){.kind = SW_TREE_REAL, .real = text[0] == '-' ? -INFINITY : INFINITY};
    if (IS_ONE_OF(text, ".nan"))
        return (sw_tree){.kind = SW_TREE_REAL, .real = NAN};
    return parse_number(text);
}

static sw_tree *new_node(sw_arena *arena, sw_tree node, const char *text) {
    node.text = text ? sw_arena_string(arena, text) : NULL;
    return sw_arena_copy(arena, &node, sizeof node);
}

sw_tree *sw_tree_plain(sw_arena *arena, const char *text) {
    return new_node(arena, parse_plain(text), text);
}

sw_tree *sw_tree_string(sw_arena *arena, const char *text) {
    return new_node(arena, (sw_tree){.kind = SW_TREE_STRING}, text);
}

sw_tree *sw_tree_null(sw_arena *arena) {
    return sw_tree_plain(arena, "null");
}

sw_tree *sw_tree_bool(sw_arena *arena, bool value) {
    return sw_tree_plain(arena, value ? "true" : "false");
}

sw_tree *sw_tree_integer(sw_arena *arena, int64_t value) {
    return sw_tree_plain(arena, sw_arena_format(arena, "%" PRId64, value));
}

// The text always has a point, without which YAML 1.1 reads 1e-08 as a string.
static sw_tree *shortest_real(sw_arena *arena, double value, bool is_float) {
    if (!isfinite(value))
        return sw_tree_plain(arena, isnan(value) ? ".nan" : value < 0 ? "-.inf" : ".inf");
    char text[32];
    for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if ((is_float ? strtof(text, NULL) : strtod(text, NULL)) == value)
            break;
    }
    int mantissa = (int)strcspn(text, "e");
    const char *point = strchr(text, '.') ? "" : ".0";
    return sw_tree_plain(arena, sw_arena_format(arena, "%.*s%s%s", mantissa, text, point, text + mantissa));
}

sw_tree *sw_tree_real(sw_arena *arena, double value) {
    return shortest_real(arena, value, false);
}

sw_tree *sw_tree_float(sw_arena *arena, float value) {
    return shortest_real(arena, value, true);
}

sw_tree *sw_tree_list(sw_arena *arena) {
    return new_node(arena, (sw_tree){.kind = SW_TREE_LIST}, NULL);
}

sw_tree *sw_tree_strings(sw_arena *arena, const char *const *texts, int count) {
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i < count; i++)
        sw_tree_append(arena, list, sw_tree_string(arena, texts[i]));
    return list;
}

sw_tree *sw_tree_map(sw_arena *arena) {
    return new_node(arena, (sw_tree){.kind = SW_TREE_MAP}, NULL);
}

sw_tree *sw_tree_append(sw_arena *arena, sw_tree *list, sw_tree *child) {
    SW_PUSH(arena, &list->children, child);
    return child;
}

static int find_entry(const sw_tree *map, const char *key) {
    for (int i = 0; map && map->kind == SW_TREE_MAP && i < map->children.count; i++)
        if (!strcmp(map->children.items[i]->key, key))
            return i;
    return -1;
}

sw_tree *sw_tree_get(const sw_tree *map, const char *key) {
    int index = find_entry(map, key);
    return index < 0 ? NULL : map->children.items[index];
}

sw_tree *sw_tree_set(sw_arena *arena, sw_tree *map, const char *key, sw_tree *child) {
    int index = find_entry(map, key);
    child->key = sw_arena_string(arena, key);
    if (index < 0)
        return sw_tree_append(arena, map, child);
    map->children.items[index] = child;
    return child;
}

void sw_tree_remove(sw_tree *map, const char *key) {
    int index = find_entry(map, key);
    if (index < 0)
        return;
    for (map->children.count--; index < map->children.count; index++)
        map->children.items[index] = map->children.items[index + 1];
}

bool sw_tree_is_scalar(const sw_tree *node) {
    return node->kind != SW_TREE_LIST && node->kind != SW_TREE_MAP;
}

// Where only a number or a truth value makes sense, quotes around one change nothing.
static sw_tree unquoted(const sw_tree *node) {
    return node->kind == SW_TREE_STRING ? parse_plain(node->text) : *node;
}

bool sw_tree_as_bool(const sw_tree *node, bool *value) {
    sw_tree plain = unquoted(node);
    *value = plain.integer == 1;
    return plain.kind == SW_TREE_BOOL || (plain.kind == SW_TREE_INTEGER && plain.integer == *value);
}

bool sw_tree_as_integer(const sw_tree *node, int64_t *value) {
    sw_tree plain = unquoted(node);
    bool is_whole =
        plain.kind == SW_TREE_REAL && plain.real == trunc(plain.real) && fabs(plain.real) < 0x1p53;
    *value = is_whole ? (int64_t)plain.real : plain.integer;
    return is_whole || plain.kind == SW_TREE_INTEGER;
}

bool sw_tree_as_real(const sw_tree *node, double *value) {
    sw_tree plain = unquoted(node);
    *value = plain.real;
    return plain.kind == SW_TREE_REAL || plain.kind == SW_TREE_INTEGER;
}

// 0 for an unknown unit. A bare K, M or G is one: tools disagree on what it means.
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "KMGTP";
    if (IS_ONE_OF(unit, "", "B"))
        return 1;
    const char *prefix = strchr(prefixes, toupper((unsigned char)unit[0]));
    if (!prefix || !IS_ONE_OF(unit + 1, "B", "iB"))
        return 0;
    return pow(unit[2] ? 1024 : 1000, (double)(prefix - prefixes + 1));
}

bool sw_tree_as_bytes(const sw_tree *node, int64_t *bytes) {
    char number[LONGEST_NUMBER + 1], *unit = NULL;
    if (!sw_tree_is_scalar(node) || !ungroup(node->text, number))
        return false;
    double count = strtod(number, &unit), each = unit_bytes(unit + strspn(unit, " "));
    if (each == 0 || !(count >= 0 && count * each < 0x1p63))
        return false;
    *bytes = llround(count * each);
    return true;
}

const char *sw_tree_where(sw_arena *arena, const sw_tree *node) {
    const char *origin = node->origin ? node->origin : "(built)";
    return node->line ? sw_arena_format(arena, "%s:%d", origin, node->line) : origin;
}

const char *sw_tree_describe(sw_arena *arena, const sw_tree *node) {
    enum { LONGEST = 60 };
    if (node->kind == SW_TREE_LIST)
        return sw_arena_format(arena, "a list of %d", node->children.count);
    if (node->kind == SW_TREE_MAP || node->kind == SW_TREE_NULL)
        return node->kind == SW_TREE_MAP ? "a map" : "nothing";
    int shown = (int)sw_min((int64_t)strcspn(node->text, "\n"), LONGEST);
    while (shown > 0 && ((unsigned char)node->text[shown] & 0xC0) == 0x80) // inside a UTF-8 character
        shown--;
    return sw_arena_format(arena, "'%.*s%s'", shown, node->text, node->text[shown] ? "..." : "");
}

sw_status sw_tree_error(const sw_tree *node, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sw_status status = sw_verror(SW_INVALID, format, arguments);
    va_end(arguments);
    sw_arena *arena = sw_arena_create();
    status = sw_context(status, "%s", sw_tree_where(arena, node));
    sw_arena_destroy(arena);
    return status;
}
