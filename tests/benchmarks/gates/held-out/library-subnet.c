/* An address within one network. */
#include "../gate.h"

#include <arpa/inet.h>

static bool opens(char *text, size_t size) {
    (void)size;
    in_addr_t address = inet_addr(text);
    return (ntohl(address) & 0xfff00000) == 0xac100000;
}
