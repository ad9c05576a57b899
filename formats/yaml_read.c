// From libyaml's events to a tree. Aliases and merge keys become copies, under a budget of nodes.
#include "base/map.h"
#include "formats/file.h"
#include "formats/tree.h"

#include <string.h>
#include <yaml.h>

typedef struct {
    sw_arena *arena;
    const char *origin;
    bool has_lines;
    sw_bytes text;
    yaml_parser_t parser;
    yaml_event_t event; // the latest
    sw_map anchors;     // of finished nodes, so no alias can make a cycle
    int node_count;
} reader;

static sw_tree place(const reader *in, size_t line_from_0) {
    return (sw_tree){.origin = in->origin, .line = in->has_lines ? (int)line_from_0 + 1 : 0};
}

static sw_tree here(const reader *in) {
    return place(in, in->event.start_mark.line);
}

static size_t line_at(sw_bytes text, size_t offset) {
    size_t line = 0;
    for (size_t i = 0; i < offset && i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

static const char *start_of(const char *text, size_t line) {
    for (; line && *text; text++)
        line -= *text == '\n';
    return text;
}

// A key with a no-break space after its colon starts a text, so libyaml complains only of a later line.
static size_t line_of_glued_key(const reader *in, const char *text, size_t last_line) {
    const char *glued = strstr(text, ":\xC2\xA0");
    size_t line = glued ? line_at(in->text, (size_t)(glued - text)) : last_line;
    if (line >= last_line)
        return last_line;
    const char *start = start_of(text, line);
    return start + strcspn(start, ":#\"'") == glued ? line : last_line;
}

// What editors and web pages leave on a line, and libyaml's own message would not name. NULL for nothing.
static const char *stray_text(const char *start) {
    if (start[strspn(start, " ")] == '\t')
        return "the line starts with a tab, which YAML forbids; indent with spaces";
    if (!strncmp(start, "```", 3))
        return "the line is a Markdown fence, not YAML; remove it";
    if (memmem(start, strcspn(start, "\n"), "\xC2\xA0", 2))
        return "the line has a no-break space (U+00A0), which YAML takes for a letter; type a plain space";
    return NULL;
}

static sw_status syntax_error(const reader *in) {
    const yaml_parser_t *parser = &in->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return sw_error(SW_FAILED, "%s: out of memory", in->origin);
    if (parser->error == YAML_READER_ERROR) {
        sw_tree at = place(in, line_at(in->text, parser->problem_offset));
        return sw_tree_error(&at, "not YAML text (%s); save it as plain text in UTF-8", parser->problem);
    }
    const char *text = sw_arena_format(in->arena, "%.*s", (int)in->text.size, (const char *)in->text.data);
    size_t lines[] = {parser->problem_mark.line, line_of_glued_key(in, text, parser->problem_mark.line),
                      parser->context_mark.line};
    for (int i = 0; i < (parser->context ? 3 : 2); i++) {
        sw_tree at = place(in, lines[i]);
        const char *stray = stray_text(start_of(text, lines[i]));
        if (stray)
            return sw_tree_error(&at, "%s", stray);
    }
    sw_tree at = place(in, lines[0]);
    const char *context = "";
    if (parser->context && in->has_lines)
        context =
            sw_arena_format(in->arena, " %s from line %zu", parser->context, parser->context_mark.line + 1);
    return sw_tree_error(&at, "bad YAML at column %zu: %s%s; check the indentation, brackets and quotes",
                         parser->problem_mark.column + 1, parser->problem, context);
}

static sw_status advance(reader *in) {
    yaml_event_delete(&in->event);
    return yaml_parser_parse(&in->parser, &in->event) ? SW_OK : syntax_error(in);
}

static sw_status count_node(reader *in, int depth) {
    sw_tree at = here(in);
    if (depth >= SW_TREE_MAX_DEPTH)
        return sw_tree_error(&at, "the nesting is deeper than the limit of %d levels", SW_TREE_MAX_DEPTH);
    if (++in->node_count > SW_YAML_MAX_NODES)
        return sw_tree_error(&at, "with its aliases expanded, the document passes the limit of %d values",
                             SW_YAML_MAX_NODES);
    return SW_OK;
}

static sw_status copy_node(reader *in, const sw_tree *original, int depth, sw_tree **copy) {
    SW_TRY(count_node(in, depth));
    *copy = sw_arena_copy(in->arena, original, sizeof *original);
    memset(&(*copy)->children, 0, sizeof original->children);
    for (int i = 0; i < original->children.count; i++) {
        sw_tree *child = NULL;
        SW_TRY(copy_node(in, original->children.items[i], depth + 1, &child));
        sw_tree_append(in->arena, *copy, child);
    }
    return SW_OK;
}

static sw_status read_alias(reader *in, int depth, sw_tree **node) {
    const char *name = (const char *)in->event.data.alias.anchor;
    const sw_tree *original = sw_map_get_name(&in->anchors, name), at = here(in);
    if (!original)
        return sw_tree_error(&at, "*%s names no anchor that ends above it; define &%s, or quote the text",
                             name, name);
    return copy_node(in, original, depth, node);
}

static bool has_tag(const yaml_char_t *tag, const char *name) {
    return tag && !strcmp((const char *)tag, name);
}

static sw_status check_tag(const reader *in, const yaml_char_t *tag) {
    static const char *const known[] = {YAML_NULL_TAG, YAML_BOOL_TAG, YAML_INT_TAG, YAML_FLOAT_TAG,
                                        YAML_STR_TAG,  YAML_SEQ_TAG,  YAML_MAP_TAG, NULL};
    for (const char *const *name = known; *name; name++)
        if (!tag || has_tag(tag, *name))
            return SW_OK;
    sw_tree at = here(in);
    return sw_tree_error(&at, "the tag %s is not supported; remove it, or quote the text", (const char *)tag);
}

static sw_status read_scalar(reader *in, sw_tree **node) {
    const char *text = (const char *)in->event.data.scalar.value;
    const yaml_char_t *tag = in->event.data.scalar.tag;
    sw_tree at = here(in);
    if (strlen(text) != in->event.data.scalar.length)
        return sw_tree_error(&at,
                             "a string holds a NUL character; put a text with backslashes in single quotes");
    bool is_string =
        tag ? has_tag(tag, YAML_STR_TAG) : in->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    *node = is_string ? sw_tree_string(in->arena, text) : sw_tree_plain(in->arena, text);
    return SW_OK;
}

static sw_status read_node(reader *in, int depth, sw_tree **node);

static sw_status read_list(reader *in, int depth, sw_tree **list) {
    *list = sw_tree_list(in->arena);
    for (;;) {
        SW_TRY(advance(in));
        if (in->event.type == YAML_SEQUENCE_END_EVENT)
            return SW_OK;
        sw_tree *item = NULL;
        SW_TRY(read_node(in, depth + 1, &item));
        sw_tree_append(in->arena, *list, item);
    }
}

static sw_status read_entry(reader *in, int depth, sw_tree **entry) {
    sw_tree *key = NULL;
    SW_TRY(read_node(in, depth, &key));
    SW_TRY(advance(in));
    SW_TRY(read_node(in, depth, entry));
    if (!sw_tree_is_scalar(key))
        return sw_tree_error(key, "a key is %s, expected a name; quote it if it is text",
                             sw_tree_describe(in->arena, key));
    (*entry)->key = key->text;
    (*entry)->line = key->line;
    return SW_OK;
}

static void add_entry(reader *in, sw_tree *map, sw_map *keys, sw_tree *entry) {
    sw_map_put_name(in->arena, keys, entry->key, entry);
    sw_tree_append(in->arena, map, entry);
}

// A map's own entries win over merged ones, and earlier merged ones over later.
static sw_status merge(reader *in, sw_tree *map, sw_map *keys, const sw_tree *source) {
    if (sw_tree_is_scalar(source))
        return sw_tree_error(source, "<< merges %s, expected a map or a list of maps",
                             sw_tree_describe(in->arena, source));
    for (int i = 0; i < source->children.count; i++) {
        sw_tree *child = source->children.items[i];
        if (source->kind == SW_TREE_LIST)
            SW_TRY(merge(in, map, keys, child));
        else if (!sw_map_get_name(keys, child->key))
            add_entry(in, map, keys, child);
    }
    return SW_OK;
}

static sw_status read_map(reader *in, int depth, sw_tree **map) {
    sw_map keys = {0};
    sw_tree *merged = sw_tree_list(in->arena);
    *map = sw_tree_map(in->arena);
    for (;;) {
        SW_TRY(advance(in));
        if (in->event.type == YAML_MAPPING_END_EVENT)
            return merge(in, *map, &keys, merged);
        bool is_plain = in->event.type == YAML_SCALAR_EVENT && in->event.data.scalar.plain_implicit;
        sw_tree *entry = NULL;
        SW_TRY(read_entry(in, depth + 1, &entry));
        const sw_tree *first = sw_map_get_name(&keys, entry->key);
        if (first)
            return sw_tree_error(entry, "the key '%s' appears twice, first at %s; keep one", entry->key,
                                 sw_tree_where(in->arena, first));
        if (is_plain && !strcmp(entry->key, "<<"))
            sw_tree_append(in->arena, merged, entry);
        else
            add_entry(in, *map, &keys, entry);
    }
}

// Reads the node that the latest event starts.
static sw_status read_node(reader *in, int depth, sw_tree **node) {
    *node = sw_tree_null(in->arena);
    if (in->event.type == YAML_ALIAS_EVENT)
        return read_alias(in, depth, node);
    // The events of scalars, lists and maps all begin with an anchor and a tag.
    const char *anchor = (const char *)in->event.data.scalar.anchor;
    anchor = anchor ? sw_arena_string(in->arena, anchor) : NULL;
    SW_TRY(check_tag(in, in->event.data.scalar.tag));
    SW_TRY(count_node(in, depth));
    sw_tree start = here(in);
    if (in->event.type == YAML_SCALAR_EVENT)
        SW_TRY(read_scalar(in, node));
    else if (in->event.type == YAML_SEQUENCE_START_EVENT)
        SW_TRY(read_list(in, depth, node));
    else
        SW_TRY(read_map(in, depth, node));
    (*node)->origin = start.origin;
    (*node)->line = start.line;
    if (anchor)
        sw_map_put_name(in->arena, &in->anchors, anchor, *node);
    return SW_OK;
}

// Empty documents, such as the one that a final "---" starts, do not count.
static sw_status read_stream(reader *in, sw_tree **tree) {
    *tree = sw_tree_null(in->arena);
    (*tree)->origin = in->origin;
    while (in->event.type != YAML_STREAM_END_EVENT) {
        bool starts_document = in->event.type == YAML_DOCUMENT_START_EVENT;
        SW_TRY(advance(in));
        if (!starts_document)
            continue;
        sw_tree *document = NULL;
        SW_TRY(read_node(in, 0, &document));
        if (document->kind == SW_TREE_NULL)
            continue;
        if ((*tree)->kind != SW_TREE_NULL)
            return sw_tree_error(document, "a second YAML document starts here, expected one; remove the "
                                           "'---' above it, or split the file");
        *tree = document;
    }
    return SW_OK;
}

static sw_status parse(reader in, sw_tree **tree) {
    if (in.text.size > SW_YAML_MAX_BYTES)
        return sw_error(SW_INVALID,
                        "%s: found %zu bytes, and the limit for YAML is %d; is it the right file?", in.origin,
                        in.text.size, SW_YAML_MAX_BYTES);
    if (!yaml_parser_initialize(&in.parser))
        return syntax_error(&in);
    in.origin = sw_arena_string(in.arena, in.origin);
    yaml_parser_set_input_string(&in.parser, in.text.data, in.text.size);
    sw_status status = read_stream(&in, tree);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    return status;
}

sw_status sw_yaml_read(sw_arena *arena, const char *path, sw_tree **tree) {
    sw_bytes text;
    SW_TRY(sw_map_file(arena, path, &text));
    return parse((reader){.arena = arena, .origin = path, .has_lines = true, .text = text}, tree);
}

sw_status sw_yaml_parse_value(sw_arena *arena, const char *origin, const char *text, sw_tree **tree) {
    sw_bytes bytes = {(const unsigned char *)text, strlen(text)};
    return parse((reader){.arena = arena, .origin = origin, .text = bytes}, tree);
}
