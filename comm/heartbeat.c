#include "comm/heartbeat.h"

#include "comm/internal.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

enum { FIRST_BEAT_MILLISECONDS = 1000, MOST_DATAGRAMS = 1024 };

static void close_sockets(void *resource) {
    const sw_heartbeat *h = resource;
    if (h->ear >= 0)
        (void)close(h->ear);
    if (h->mouth >= 0)
        (void)close(h->mouth);
}

// The neighbour sends to all of them, since only it can know which it reaches.
static void list_addresses(sw_listener *listener) {
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces))
        return;
    for (const struct ifaddrs *at = interfaces; at && listener->count < SW_MOST_ADDRESSES; at = at->ifa_next)
        if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET &&
            (at->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING)
            listener->addresses[listener->count++] = ((const struct sockaddr_in *)at->ifa_addr)->sin_addr;
    freeifaddrs(interfaces);
}

static int open_socket(bool is_local, in_port_t *port) {
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(is_local ? INADDR_LOOPBACK : INADDR_ANY)}};
    socklen_t length = sizeof address;
    int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool is_bound = descriptor >= 0 && !bind(descriptor, (struct sockaddr *)&address, length) &&
                    !getsockname(descriptor, (struct sockaddr *)&address, &length);
    *port = is_bound ? address.sin_port : 0;
    return descriptor;
}

static void listen_for(sw_heartbeat *h, bool is_local) {
    h->ear = open_socket(is_local, &h->own.port);
    if (getrandom(&h->own.token, sizeof h->own.token, GRND_NONBLOCK) < 0)
        h->own.token = (uint64_t)getpid();
    if (is_local)
        h->own.addresses[h->own.count++].s_addr = htonl(INADDR_LOOPBACK);
    else
        list_addresses(&h->own);
}

// Collective.
static sw_status meet_neighbours(sw_arena *arena, sw_arena *scratch, const sw_group *world, sw_heartbeat *h) {
    int next = (world->rank + 1) % world->size;
    char(*hosts)[sizeof world->host] = sw_arena_alloc(scratch, (size_t)world->size, sizeof *hosts);
    sw_listener *listeners = SW_NEW(scratch, sw_listener, world->size);
    SW_TRY(sw_all_gather(world, world->host, sizeof *hosts, hosts));
    h->watched_host = sw_arena_string(arena, hosts[h->watched]);
    listen_for(h, !strcmp(hosts[h->watched], world->host));
    h->mouth = open_socket(!strcmp(hosts[next], world->host), &(in_port_t){0});
    SW_TRY(sw_all_gather(world, &h->own, sizeof h->own, listeners));
    h->next = listeners[next];
    sw_heartbeat_send(h);
    return sw_sleeping_barrier(world);
}

sw_status sw_heartbeat_connect(sw_arena *arena, const sw_group *world, sw_heartbeat *heartbeat,
                               const char **obstacle) {
    *heartbeat = (sw_heartbeat){-1, -1, .watched = (world->rank + world->size - 1) % world->size};
    if (world->size == 1)
        return SW_OK;
    sw_arena_defer(arena, close_sockets, heartbeat);
    sw_arena *scratch = sw_arena_create();
    sw_status status = meet_neighbours(arena, scratch, world, heartbeat);
    sw_arena_destroy(scratch);
    SW_TRY(status);
    (void)poll(&(struct pollfd){heartbeat->ear, POLLIN, 0}, 1, FIRST_BEAT_MILLISECONDS);
    (void)sw_heartbeat_is_missed(heartbeat);
    if (!heartbeat->has_heard)
        *obstacle =
            sw_arena_format(arena,
                            "no UDP datagram arrives from rank %d on %s, so it will not be named if it "
                            "stops; let the job's nodes exchange UDP over IPv4",
                            heartbeat->watched, heartbeat->watched_host);
    return SW_OK;
}

void sw_heartbeat_send(const sw_heartbeat *heartbeat) {
    const sw_listener *next = &heartbeat->next;
    for (int i = 0; next->port && i < next->count; i++) {
        struct sockaddr_in address = {AF_INET, .sin_port = next->port, .sin_addr = next->addresses[i]};
        (void)sendto(heartbeat->mouth, &next->token, sizeof next->token, 0, (struct sockaddr *)&address,
                     sizeof address);
    }
}

bool sw_heartbeat_is_missed(sw_heartbeat *heartbeat) {
    bool is_heard = false;
    ssize_t bytes = 0;
    for (int i = 0; heartbeat->ear >= 0 && bytes >= 0 && i < MOST_DATAGRAMS; i++) {
        uint64_t token = 0;
        bytes = recv(heartbeat->ear, &token, sizeof token, 0);
        is_heard = is_heard || (bytes == sizeof token && token == heartbeat->own.token);
    }
    heartbeat->has_heard = heartbeat->has_heard || is_heard;
    return heartbeat->has_heard && !is_heard;
}
