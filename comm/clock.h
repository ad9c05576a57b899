// One time for all ranks, whose nodes each have a clock of their own.
#pragma once

#include "comm/group.h"

// Collective. Adding *offset to this rank's `now` gives rank 0's, to within the time of one short collective.
// It is exactly 0 where the two may be the same clock.
SW_NODISCARD sw_status sw_clock_offset(const sw_group *group, double (*now)(void), double *offset);
