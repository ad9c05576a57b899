// The names that a graph, a subgraph or a call of a function sees, and the unique ones that the document has
// for them. The main graph's stay as they are.
#pragma once

#include "base/map.h"

typedef struct sw_scope sw_scope;
struct sw_scope {
    sw_arena *arena;
    sw_map *taken;         // the document's names, shared by all scopes
    const char *prefix;    // of new names; NULL in the main graph
    const sw_scope *outer; // whose names a subgraph also sees
    sw_map visible;        // by a name here: the document's
    sw_map promised;       // likewise, for values to come: a function's outputs have its caller's names
};

// A name in the document for a value that is about to be defined. "" stays as it is.
char *sw_scope_new_name(sw_scope *scope, char *name);
SW_NODISCARD sw_status sw_scope_define(sw_scope *scope, const char *name, char *unique);
// NULL if nothing defines it. "" stays as it is.
char *sw_scope_find(const sw_scope *scope, char *name);
