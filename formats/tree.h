// YAML and JSON documents as one kind of tree, whose nodes know where they were written.
#pragma once

#include "base/arena.h"

#include <stdbool.h>

typedef enum {
    SW_TREE_NULL,
    SW_TREE_BOOL,
    SW_TREE_INTEGER,
    SW_TREE_REAL,
    SW_TREE_STRING,
    SW_TREE_LIST,
    SW_TREE_MAP
} sw_tree_kind;

// A node has one parent: YAML's aliases and merge keys are expanded into copies.
typedef struct sw_tree sw_tree;
struct sw_tree {
    sw_tree_kind kind;
    const char *origin; // the file, or what else the text came from; NULL for a node that was built
    int line;           // from 1, and the key's for a map's entry; 0 where lines mean nothing
    const char *key;    // of a map's entry
    const char *text;   // of any scalar, as written: 007 is the integer 7 and the text "007"
    int64_t integer;    // of an integer; 0 or 1 of a bool
    double real;        // of a real or an integer
    SW_VEC(sw_tree *) children;
};

// Documents past these limits are refused.
enum { SW_TREE_MAX_DEPTH = 64, SW_YAML_MAX_NODES = 100000, SW_YAML_MAX_BYTES = 4 << 20 };

// Reading. Failures are SW_INVALID and start with the origin and line. An empty YAML document is a null.
SW_NODISCARD sw_status sw_yaml_read(sw_arena *arena, const char *path, sw_tree **tree);
SW_NODISCARD sw_status sw_json_read(sw_arena *arena, const char *path, sw_tree **tree);
SW_NODISCARD sw_status sw_json_parse(sw_arena *arena, const char *origin, const char *text, size_t length,
                                     sw_tree **tree);
// A value from a command line. Its nodes have no lines.
SW_NODISCARD sw_status sw_yaml_parse_value(sw_arena *arena, const char *origin, const char *text,
                                           sw_tree **tree);

// NULL when `map` is NULL, is no map, or lacks the key.
sw_tree *sw_tree_get(const sw_tree *map, const char *key);
bool sw_tree_is_scalar(const sw_tree *node);

// A node's value, where it can be read as one: 1e3 and "1000" are integers too.
bool sw_tree_as_bool(const sw_tree *node, bool *value);
bool sw_tree_as_integer(const sw_tree *node, int64_t *value);
bool sw_tree_as_real(const sw_tree *node, double *value);
bool sw_tree_as_bytes(const sw_tree *node, int64_t *bytes); // 4096, 1KiB, 1.5 GB

// For messages: "job.yaml:12"; and "a list", "a map", "nothing" or a scalar's text in quotes.
const char *sw_tree_where(sw_arena *arena, const sw_tree *node);
const char *sw_tree_describe(sw_arena *arena, const sw_tree *node);
// SW_INVALID, with the node's place before the message.
SW_NODISCARD __attribute__((returns_nonnull)) sw_status sw_tree_error(const sw_tree *node, const char *format,
                                                                      ...) SW_PRINTF(2, 3);

// Building. Texts and keys are copied.
sw_tree *sw_tree_null(sw_arena *arena);
sw_tree *sw_tree_bool(sw_arena *arena, bool value);
sw_tree *sw_tree_integer(sw_arena *arena, int64_t value);
sw_tree *sw_tree_real(sw_arena *arena, double value); // written in the fewest digits that read back equal
sw_tree *sw_tree_float(sw_arena *arena, float value); // likewise, read back as a float
sw_tree *sw_tree_string(sw_arena *arena, const char *text);
sw_tree *sw_tree_plain(sw_arena *arena, const char *text); // of the kind that YAML gives unquoted text
sw_tree *sw_tree_list(sw_arena *arena);
sw_tree *sw_tree_strings(sw_arena *arena, const char *const *texts, int count); // a list
sw_tree *sw_tree_map(sw_arena *arena);
// Both return `child`. Setting replaces an entry of that key.
sw_tree *sw_tree_append(sw_arena *arena, sw_tree *list, sw_tree *child);
sw_tree *sw_tree_set(sw_arena *arena, sw_tree *map, const char *key, sw_tree *child);
void sw_tree_remove(sw_tree *map, const char *key); // if it is there

// Writing. The text ends in a newline. JSON has no infinity or NaN, so they become null.
typedef enum { SW_JSON_ONE_LINE, SW_JSON_INDENTED } sw_json_style;
SW_NODISCARD sw_status sw_json_format(sw_arena *arena, const sw_tree *tree, sw_json_style style,
                                      const char **text);
// Fails for a string that is not UTF-8.
SW_NODISCARD sw_status sw_yaml_format(sw_arena *arena, const sw_tree *tree, const char **text);
