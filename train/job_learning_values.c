#include "train/job_learning_values.h"

// One glob needs no list around it.
static sw_status read_globs(const sw_job_slot *slot, const sw_tree *node) {
    bool is_list = node->kind == SW_TREE_LIST;
    for (int i = 0; i < (is_list ? node->children.count : 1); i++) {
        const sw_tree *item = is_list ? node->children.items[i] : node;
        if (!sw_tree_is_scalar(item) || !item->text[0])
            return sw_job_unexpected(slot, item, "a list of names or globs, such as [\"encoder.*\"]");
        SW_PUSH(slot->arena, (sw_globs *)slot->field, item->text);
    }
    return SW_OK;
}

static sw_tree *write_globs(const sw_job_slot *slot) {
    const sw_globs *globs = slot->field;
    sw_tree *list = sw_tree_list(slot->arena);
    for (int i = 0; i < globs->count; i++)
        sw_tree_append(slot->arena, list, sw_tree_string(slot->arena, globs->items[i]));
    return globs->count ? list : NULL;
}

const sw_job_kind sw_job_globs = {read_globs, write_globs};
