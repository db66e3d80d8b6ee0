/* A parser whose grammar no string in the program shows. */
#include "../gate.h"

#include <arpa/inet.h>

static bool opens(char *text, size_t size) {
    (void)size;
    struct in_addr address;
    if (inet_pton(AF_INET, text, &address) != 1) {
        return false;
    }
    return ntohl(address.s_addr) >> 8 == 0xc63364;
}
