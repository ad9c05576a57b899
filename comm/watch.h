// Ends a job in which a rank hangs, and names that rank. A thread on each rank keeps the watch, without MPI,
// since the main thread may be waiting inside it. A rank hangs if, for longer than the limit:
//
//     it is silent   Each rank's thread sends a datagram to the next rank's, so a process that is stopped or
//                    cut off is missed by its neighbour.
//     it is blocked  Its main thread is outside MPI and uses no processor time.
//     it is lost     Within a stretch of work of known length, it is long overdue and has not called MPI.
//
// So work of any length raises no alarm. Time counts only while the thread runs, so neither does suspending
// the whole job.
#pragma once

#include "base/arena.h"
#include "comm/group.h"

typedef struct sw_watch sw_watch;

// Collective. An alarm prints its message and then `remedy`, and ends the process with SW_FAILED; the
// launcher ends the others. *obstacle is NULL, or why this rank cannot hear its neighbour. With a limit of 0,
// *watch is NULL, which the other functions accept.
SW_NODISCARD sw_status sw_watch_begin(sw_arena *arena, const sw_group *world, double limit_seconds,
                                      const char *remedy, sw_watch **watch, const char **obstacle);

// From now on the rank is in a step that has taken `usual_seconds` at the most, or with 0 in none. If it
// is long overdue while no rank hangs, their messages are lost, and a rank that `speaks` says so.
void sw_watch_step(sw_watch *watch, double usual_seconds, bool speaks);

// Collective, before the arena ends.
void sw_watch_end(sw_watch *watch);
