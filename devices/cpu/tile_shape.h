// How large a CPU makes a tiled kernel's tiles.
#pragma once

#include "graph/nest.h"
#include "graph/target.h"

// Whether the tile domain's last axis is a carried loop.
bool sw_has_carried_loop(const sw_kernel *kernel);

// The bytes of a local buffer that one tile of that shape reaches.
size_t sw_local_bytes(const sw_kernel *kernel, int buffer, const sw_shape *tile);

// Claims scratch memory for the local buffers, and sets `starts` by buffer. One takes over the memory of
// another that is dead by then, which is still in cache.
void sw_place_locals(const sw_kernel *kernel, const sw_shape *tile, size_t *scratch_bytes, size_t *starts);

// An extent for each axis of the tile domain. The tile is 2^scale times the usual size.
sw_shape sw_choose_tile(const sw_kernel *kernel, const sw_target *target, int scale);
