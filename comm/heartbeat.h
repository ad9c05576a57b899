// Signs of life around a ring of the ranks, as UDP datagrams, so that any thread can send and hear them. For
// comm/watch.c alone.
#pragma once

#include "base/arena.h"
#include "comm/group.h"

#include <netinet/in.h>

enum { SW_MOST_ADDRESSES = 8 };

// Where a rank listens. Ranks exchange these as bytes.
typedef struct {
    uint64_t token; // a datagram with anything else is not for it
    in_port_t port; // 0 if it does not listen
    int count;
    struct in_addr addresses[SW_MOST_ADDRESSES];
} sw_listener;

typedef struct {
    int ear, mouth; // sockets, or -1
    sw_listener own, next;
    int watched; // the rank before this one
    const char *watched_host;
    bool has_heard;
} sw_heartbeat;

// Collective. Only a rank whose neighbour is on another host listens beyond the loopback interface. *obstacle
// is NULL, or why this rank hears nothing. The sockets close with the arena.
SW_NODISCARD sw_status sw_heartbeat_connect(sw_arena *arena, const sw_group *world, sw_heartbeat *heartbeat,
                                            const char **obstacle);

void sw_heartbeat_send(const sw_heartbeat *heartbeat);

// Whether the watched rank has been heard, but not since the last call.
bool sw_heartbeat_is_missed(sw_heartbeat *heartbeat);
