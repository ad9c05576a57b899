#include "fusion/op_key.h"

#include "base/numbers.h"

#include <string.h>

static void *intern(sw_arena *arena, sw_map *map, const void *key, size_t bytes, void *offer) {
    void *held = sw_map_get(map, key, bytes);
    if (!held)
        sw_map_put(arena, map, key, bytes, offer);
    return held ? held : offer;
}

void sw_start_op_key(sw_arena *arena, sw_map *contents, const sw_node *node, sw_op_key *key) {
    const sw_attrs *a = node->attrs;
    const sw_shape *lists[] = {&a->shape, &a->order,  &a->starts,  &a->steps,    &a->before,
                               &a->after, &a->window, &a->strides, &a->dilations};
    int64_t real = 0;
    memcpy(&real, &a->real, sizeof real);
    const void *data =
        a->data ? intern(arena, contents, a->data, sw_type_bytes(&node->type), (void *)a->data) : NULL;
    int64_t words[] = {(intptr_t)node->op, a->dtype,           a->axes, a->axis,       a->space,   a->index,
                       a->groups,          a->count,           a->mode, a->rank_group, a->integer, real,
                       (intptr_t)data,     (intptr_t)a->custom};
    key->count = 0;
    for (int i = 0; i < SW_COUNT(words); i++)
        SW_PUSH(arena, key, words[i]);
    for (int i = 0; i < SW_COUNT(lists); i++) {
        SW_PUSH(arena, key, lists[i]->rank);
        for (int axis = 0; axis < lists[i]->rank; axis++)
            SW_PUSH(arena, key, lists[i]->dims[axis]);
    }
}

void *sw_intern_op_key(sw_arena *arena, sw_map *map, const sw_op_key *key, void *offer) {
    return intern(arena, map, key->items, (size_t)key->count * sizeof(int64_t), offer);
}
