/* Fields in the network's byte order. */
#include "../gate.h"

#include <arpa/inet.h>

static bool opens(char *text, size_t size) {
    struct {
        uint32_t address;
        uint16_t port;
    } peer;
    memcpy(&peer, text, sizeof peer);
    return size >= 6 && ntohl(peer.address) == 0xc0a80101 && ntohs(peer.port) == 443;
}
