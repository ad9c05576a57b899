#include "formats/onnx/scope.h"

char *sw_scope_new_name(sw_scope *scope, char *name) {
    if (!name[0] || !scope->prefix)
        return name;
    char *unique = sw_map_get_name(&scope->promised, name);
    if (unique)
        return unique;
    unique = sw_arena_format(scope->arena, "%s%s", scope->prefix, name);
    while (sw_map_get_name(scope->taken, unique))
        unique = sw_arena_format(scope->arena, "%s#%zu", unique, scope->taken->count);
    sw_map_put_name(scope->arena, scope->taken, unique, unique);
    return unique;
}

sw_status sw_scope_define(sw_scope *scope, const char *name, char *unique) {
    if (!name[0])
        return SW_OK;
    if (sw_map_get_name(&scope->visible, name))
        return sw_error(SW_INVALID, "'%s' is defined twice, and each value needs a name of its own", name);
    sw_map_put_name(scope->arena, &scope->visible, name, unique);
    return SW_OK;
}

char *sw_scope_find(const sw_scope *scope, char *name) {
    char *unique = name[0] ? NULL : name;
    for (; scope && !unique; scope = scope->outer)
        unique = sw_map_get_name(&scope->visible, name);
    return unique;
}
