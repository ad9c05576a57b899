// Each kind of value in a job file: how it is read into its field, and written back.
#include "base/numbers.h"
#include "base/text.h"
#include "formats/file.h"
#include "train/job_keys.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static const char *describe(const sw_job_slot *slot, const sw_tree *node) {
    return sw_tree_describe(slot->arena, node);
}

sw_status sw_job_unexpected(const sw_job_slot *slot, const sw_tree *node, const char *expected) {
    return sw_tree_error(node, "%s: found %s, expected %s", slot->key->path, describe(slot, node), expected);
}

bool sw_job_is_word(const sw_tree *node, const char *word) {
    return node->kind == SW_TREE_STRING && !strcasecmp(node->text, word);
}

bool sw_job_as_size(const sw_tree *node, int64_t *bytes) {
    bool is_fraction = node->kind == SW_TREE_REAL && node->real <= 1; // as in 0.5 for a half
    return !is_fraction && sw_tree_as_bytes(node, bytes) && *bytes > 0;
}

static int count_words(const char *const *words) {
    int count = 0;
    while (words && words[count])
        count++;
    return count;
}

// -1 when the node is none of them.
static int find_word(const char *const *words, const sw_tree *node) {
    for (int i = 0; i < count_words(words) && sw_tree_is_scalar(node); i++)
        if (!strcasecmp(words[i], node->text))
            return i;
    return -1;
}

// "a, b or c"
static const char *alternatives(sw_arena *arena, const char *const *words) {
    sw_text text = sw_text_in(arena);
    for (int i = 0; words[i]; i++)
        sw_text_add(&text, "%s%s", !i ? "" : words[i + 1] ? ", " : " or ", words[i]);
    return text.chars;
}

static sw_status read_flag(const sw_job_slot *slot, const sw_tree *node) {
    return sw_tree_as_bool(node, slot->field) ? SW_OK : sw_job_unexpected(slot, node, "true or false");
}

static sw_tree *write_flag(const sw_job_slot *slot) {
    return sw_tree_bool(slot->arena, *(bool *)slot->field);
}

const sw_job_kind sw_job_flag = {read_flag, write_flag};

static bool in_range(const sw_job_key *key, double value) {
    return key->range ? value >= key->range->low && value <= key->range->high : isfinite(value);
}

static sw_status bad_number(const sw_job_slot *slot, const sw_tree *node, const char *noun) {
    const sw_job_key *key = slot->key;
    sw_text expected = sw_text_in(slot->arena);
    sw_text_add(&expected, "%s", noun);
    if (key->range)
        sw_text_add(&expected, " %s", key->range->text);
    if (key->words)
        sw_text_add(&expected, ", or %s", key->words[0]);
    if (node->kind == SW_TREE_STRING && strchr(node->text, ','))
        sw_text_add(&expected, "; write it without a comma, as in 0.5 or 1_000");
    else if (!key->fallback && !key->derive && !key->required)
        sw_text_add(&expected, "; to leave it unset, remove the key or write null");
    return sw_job_unexpected(slot, node, expected.chars);
}

static sw_status parse_integer(const sw_job_slot *slot, const sw_tree *node, int64_t *value) {
    bool ok = sw_tree_as_integer(node, value) && in_range(slot->key, (double)*value);
    return ok ? SW_OK : bad_number(slot, node, "an integer");
}

static sw_status parse_real(const sw_job_slot *slot, const sw_tree *node, double *value) {
    bool ok = sw_tree_as_real(node, value) && in_range(slot->key, *value);
    return ok ? SW_OK : bad_number(slot, node, "a number");
}

// The field is an int64_t, an int or an enumeration.
static void store(const sw_job_slot *slot, int64_t value) {
    int narrow = (int)value;
    memcpy(slot->field, slot->key->size == sizeof value ? (void *)&value : &narrow, slot->key->size);
}

static int64_t load(const sw_job_slot *slot) {
    return slot->key->size == sizeof(int64_t) ? *(int64_t *)slot->field : *(int *)slot->field;
}

static sw_status read_integer(const sw_job_slot *slot, const sw_tree *node) {
    int64_t value = 0;
    if (find_word(slot->key->words, node) < 0)
        SW_TRY(parse_integer(slot, node, &value));
    store(slot, value);
    return SW_OK;
}

static sw_tree *write_integer(const sw_job_slot *slot) {
    if (in_range(slot->key, (double)load(slot)))
        return sw_tree_integer(slot->arena, load(slot));
    return slot->key->words ? sw_tree_string(slot->arena, slot->key->words[0]) : NULL;
}

const sw_job_kind sw_job_integer = {read_integer, write_integer};

static sw_status read_real(const sw_job_slot *slot, const sw_tree *node) {
    return parse_real(slot, node, slot->field);
}

static sw_tree *write_real(const sw_job_slot *slot) {
    double value = *(double *)slot->field;
    return in_range(slot->key, value) ? sw_tree_real(slot->arena, value) : NULL;
}

const sw_job_kind sw_job_real = {read_real, write_real};

static sw_status parse_choice(const sw_job_slot *slot, const sw_tree *node, int *index) {
    const sw_job_key *key = slot->key;
    int found = find_word(key->words, node);
    if (found >= 0) {
        *index = found;
        return SW_OK;
    }
    const char *expected = alternatives(slot->arena, key->words);
    if (node->kind == SW_TREE_STRING && key->words[1])
        expected = sw_arena_format(slot->arena, "%s; did you mean %s?", expected,
                                   sw_nearest(node->text, key->words, count_words(key->words)));
    return sw_job_unexpected(slot, node, expected);
}

static sw_status read_choice(const sw_job_slot *slot, const sw_tree *node) {
    int index = 0;
    SW_TRY(parse_choice(slot, node, &index));
    store(slot, slot->key->first + index);
    return SW_OK;
}

static sw_tree *write_choice(const sw_job_slot *slot) {
    int64_t index = load(slot) - slot->key->first;
    return index < 0 ? NULL : sw_tree_string(slot->arena, slot->key->words[index]);
}

const sw_job_kind sw_job_choice = {read_choice, write_choice};

// Word i is flag 1 << i. One device needs no list around it.
static sw_status read_devices(const sw_job_slot *slot, const sw_tree *node) {
    int use = 0, index = 0;
    bool is_list = node->kind == SW_TREE_LIST;
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        SW_TRY(parse_choice(slot, is_list ? node->children.items[i] : node, &index));
        use |= 1 << index;
    }
    if (!use)
        return sw_tree_error(node, "%s: found no device; list cpu, cuda or both", slot->key->path);
    store(slot, use);
    return SW_OK;
}

static sw_tree *write_devices(const sw_job_slot *slot) {
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; slot->key->words[i]; i++)
        if (load(slot) & 1 << i)
            sw_tree_append(slot->arena, list, sw_tree_string(slot->arena, slot->key->words[i]));
    return list;
}

const sw_job_kind sw_job_devices = {read_devices, write_devices};

// The field is a built-in model's `widths`, which has its count beside it.
static sw_builtin_spec *spec_of(const sw_job_slot *slot) {
    return (sw_builtin_spec *)((char *)slot->field - offsetof(sw_builtin_spec, widths));
}

static sw_status read_widths(const sw_job_slot *slot, const sw_tree *node) {
    if (node->kind != SW_TREE_LIST || node->children.count < 2)
        return sw_job_unexpected(slot, node, "a list of two or more sizes, such as [784, 256, 10]");
    int64_t *widths = SW_NEW(slot->arena, int64_t, node->children.count);
    for (int i = 0; i < node->children.count; i++)
        SW_TRY(parse_integer(slot, node->children.items[i], &widths[i]));
    spec_of(slot)->widths = widths;
    spec_of(slot)->width_count = node->children.count;
    return SW_OK;
}

static sw_tree *write_widths(const sw_job_slot *slot) {
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; i < spec_of(slot)->width_count; i++)
        sw_tree_append(slot->arena, list, sw_tree_integer(slot->arena, spec_of(slot)->widths[i]));
    return list;
}

const sw_job_kind sw_job_widths = {read_widths, write_widths};

static sw_tree *real_list(sw_arena *arena, const double *values, int count) {
    sw_tree *list = sw_tree_list(arena);
    for (int i = 0; i < count; i++)
        sw_tree_append(arena, list, sw_tree_real(arena, values[i]));
    return list;
}

static sw_status read_betas(const sw_job_slot *slot, const sw_tree *node) {
    double *betas = slot->field;
    if (node->kind != SW_TREE_LIST || node->children.count != 2)
        return sw_job_unexpected(slot, node, "a list of two numbers, such as [0.9, 0.999]");
    SW_TRY(parse_real(slot, node->children.items[0], &betas[0]));
    return parse_real(slot, node->children.items[1], &betas[1]);
}

static sw_tree *write_betas(const sw_job_slot *slot) {
    return real_list(slot->arena, slot->field, 2);
}

const sw_job_kind sw_job_betas = {read_betas, write_betas};

static sw_status read_shares(const sw_job_slot *slot, const sw_tree *node) {
    if (sw_job_is_word(node, "auto"))
        return SW_OK;
    if (node->kind != SW_TREE_LIST)
        return sw_job_unexpected(slot, node, "auto, or a list with a number for each rank, such as [3, 1]");
    double total = 0, share = 0;
    for (int i = 0; i < node->children.count; i++) {
        SW_TRY(parse_real(slot, node->children.items[i], &share));
        SW_PUSH(slot->arena, (sw_job_numbers *)slot->field, share);
        total += share;
    }
    if (total == 0 || !isfinite(total))
        return sw_tree_error(node, "%s: the shares add up to %g, expected a finite sum above 0",
                             slot->key->path, total);
    return SW_OK;
}

static sw_tree *write_shares(const sw_job_slot *slot) {
    const sw_job_numbers *shares = slot->field;
    return shares->count ? real_list(slot->arena, shares->items, shares->count)
                         : sw_tree_string(slot->arena, "auto");
}

const sw_job_kind sw_job_shares = {read_shares, write_shares};

// An override's nodes have no line, and its paths start from the working directory.
sw_status sw_job_parse_path(const sw_job_slot *slot, const sw_tree *node, const char **path) {
    if (!sw_tree_is_scalar(node) || !node->text[0])
        return sw_job_unexpected(slot, node, "a path");
    bool is_override = node->origin && !node->line;
    *path = sw_path_resolve(slot->arena, is_override ? "." : sw_path_directory(slot->arena, slot->job->file),
                            node->text);
    return SW_OK;
}

static sw_status read_path(const sw_job_slot *slot, const sw_tree *node) {
    return sw_job_parse_path(slot, node, slot->field);
}

static sw_tree *write_path(const sw_job_slot *slot) {
    const char *path = *(const char **)slot->field;
    return path ? sw_tree_string(slot->arena, path) : NULL;
}

const sw_job_kind sw_job_path = {read_path, write_path};
