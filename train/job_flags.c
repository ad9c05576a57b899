// Settings that have several spellings: fusion.flags, and keys that stand for others. Each is moved to
// its own key in the job's tree, so that the rest of the reader meets one spelling.
#include "base/text.h"
#include "train/job_keys.h"

#include <ctype.h>
#include <string.h>

static const char section[] = "fusion.", flags_key[] = "fusion.flags";

static const sw_job_key *own_key(const sw_job_key *key) {
    return key->same_as ? sw_job_key_at(key->same_as) : key;
}

// The value in one form for all that mean the same, such as 1KiB and 1024.
static sw_status plain_value(sw_arena *arena, const sw_job *job, const sw_job_key *key, const sw_tree *node,
                             const char **text) {
    sw_job blank = {.file = job->file};
    sw_job_slot slot = {arena, &blank, key, (char *)&blank + key->offset};
    SW_TRY(key->kind->read(&slot, node));
    return sw_json_format(arena, key->kind->write(&slot), SW_JSON_ONE_LINE, text);
}

// `spelling` is how the user wrote the key.
static sw_status give(sw_arena *arena, sw_job *job, sw_tree *root, const sw_job_key *key,
                      const char *spelling, sw_tree *node) {
    const sw_job_key *own = own_key(key);
    sw_job_key spelled = *own;
    spelled.path = spelling;
    const char *value = NULL, *held_value = NULL;
    SW_TRY(plain_value(arena, job, &spelled, node, &value));
    const sw_tree *held = sw_job_find(root, own->path);
    if (!held) {
        sw_job_set(arena, root, own->path, node);
        return SW_OK;
    }
    SW_TRY(plain_value(arena, job, own, held, &held_value));
    if (!strcmp(value, held_value))
        return SW_OK;
    return sw_tree_error(node, "%s is %s, but %s sets %s to %s; keep one", spelling,
                         sw_tree_describe(arena, node), sw_tree_where(arena, held), own->path,
                         sw_tree_describe(arena, held));
}

// The key's name as a flag; NULL if it is none.
static const char *flag_name(const sw_job_key *key) {
    bool is_flag = !strncmp(key->path, section, strlen(section)) && strcmp(key->path, flags_key) != 0;
    return is_flag ? key->path + strlen(section) : NULL;
}

static const sw_job_key *find_flag(const char *name) {
    for (int i = 0; sw_job_key_number(i); i++) {
        const char *flag = flag_name(sw_job_key_number(i));
        if (flag && !strcmp(flag, name))
            return sw_job_key_number(i);
    }
    return NULL;
}

static sw_status unknown_flag(sw_arena *arena, const sw_tree *flags, const char *name) {
    SW_VEC(const char *) names = {0};
    for (int i = 0; sw_job_key_number(i); i++)
        if (flag_name(sw_job_key_number(i)))
            SW_PUSH(arena, &names, flag_name(sw_job_key_number(i)));
    return sw_tree_error(flags, "%s: unknown flag '--%s'; did you mean '--%s'?", flags_key, name,
                         sw_nearest(name, names.items, names.count));
}

static sw_status read_flag(sw_arena *arena, sw_job *job, sw_tree *root, const sw_tree *flags, char *word) {
    if (strncmp(word, "--", 2) != 0)
        return sw_tree_error(
            flags, "%s: found '%s', expected --key=value or --key, with no spaces around = or commas",
            flags_key, word);
    char *value = word + 2;
    const char *name = strsep(&value, "=");
    const sw_job_key *key = find_flag(name);
    if (!key)
        return unknown_flag(arena, flags, name);
    bool may_be_bare = key->kind == &sw_job_flag || key->kind == &sw_job_switch;
    if (value ? !value[0] : !may_be_bare)
        return sw_tree_error(flags, "%s: --%s has no value; write --%s=VALUE, with no spaces", flags_key,
                             name, name);
    bool is_path = key->kind == &sw_job_path;
    sw_tree *node = is_path ? sw_tree_string(arena, value) : sw_tree_plain(arena, value ? value : "true");
    node->origin = flags->origin;
    node->line = flags->line;
    return give(arena, job, root, key, sw_arena_format(arena, "%s: --%s", flags_key, name), node);
}

// Cuts the next word from *rest, in place, and takes its quotes off. NULL at the end.
static char *next_word(char **rest, bool *unclosed) {
    char *from = *rest, quote = '\0';
    while (isspace((unsigned char)*from))
        from++;
    if (!*from)
        return NULL;
    char *word = from, *to = from;
    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = (char)(quote ? '\0' : *from);
        else
            *to++ = *from;
    }
    *rest = *from ? from + 1 : from;
    *to = '\0';
    *unclosed = quote;
    return word;
}

static sw_status read_flags(sw_arena *arena, sw_job *job, sw_tree *root, const sw_tree *flags) {
    if (flags->kind == SW_TREE_LIST) {
        for (int i = 0; i < flags->children.count; i++)
            SW_TRY(read_flags(arena, job, root, flags->children.items[i]));
        return SW_OK;
    }
    if (flags->kind != SW_TREE_STRING)
        return sw_tree_error(flags,
                             "%s: found %s, expected a string such as \"--opt_level=3 --dump_as_text\"",
                             flags_key, sw_tree_describe(arena, flags));
    char *rest = sw_arena_string(arena, flags->text);
    bool unclosed = false;
    for (char *word; (word = next_word(&rest, &unclosed));) {
        if (unclosed)
            return sw_tree_error(flags, "%s: the quote in '%s' is never closed", flags_key, word);
        SW_TRY(read_flag(arena, job, root, flags, word));
    }
    return SW_OK;
}

sw_status sw_job_unify(sw_arena *arena, sw_job *job, sw_tree *root) {
    for (int i = 0; sw_job_key_number(i); i++) {
        const sw_job_key *key = sw_job_key_number(i);
        const sw_tree *node = key->same_as ? sw_job_find(root, key->path) : NULL;
        if (node)
            SW_TRY(give(arena, job, root, key, key->path, sw_arena_copy(arena, node, sizeof *node)));
    }
    const sw_tree *flags = sw_job_find(root, flags_key);
    return flags ? read_flags(arena, job, root, flags) : SW_OK;
}

static sw_status read_nothing(const sw_job_slot *slot, const sw_tree *node) {
    (void)slot, (void)node;
    return SW_OK;
}

const sw_job_kind sw_job_spelling = {read_nothing, NULL};
