// Bounds on a value over some of its elements, found from the ops that make it and with no element computed.
// They are what tells a causal mask, in whichever way an exporter has spelt it.
#pragma once

#include "graph/ops.h"

// Of the last two axes. The axes before them take all their positions.
typedef enum { SW_ABOVE_DIAGONAL, SW_UP_TO_DIAGONAL, SW_ON_DIAGONAL } sw_triangle;

// From -infinity to infinity if nothing is known, and only then may an element be NaN.
typedef struct {
    double lowest, highest;
} sw_bounds;

// For a node of two axes or more, with at least one element in that part.
sw_bounds sw_find_bounds(const sw_node *node, sw_triangle part);
