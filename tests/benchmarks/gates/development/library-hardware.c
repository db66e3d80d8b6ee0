/* An Ethernet address, returned in a static structure. */
#include "../gate.h"

#include <netinet/ether.h>

static bool opens(char *text, size_t size) {
    (void)size;
    const struct ether_addr *address = ether_aton(text);
    return address && address->ether_addr_octet[0] == 0x52 && address->ether_addr_octet[5] == 0x17;
}
