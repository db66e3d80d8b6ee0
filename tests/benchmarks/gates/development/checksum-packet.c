/* An IPv4 header with its ones' complement sum. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 20 || byte(text) != 0x45) {
        return false;
    }
    uint32_t sum = 0;
    for (int index = 0; index < 20; index += 2) {
        sum += big16(text + index);
    }
    sum = (sum & 0xffff) + (sum >> 16);
    if (sum != 0xffff) {
        return false;
    }
    return byte(text + 9) == 17 && big32(text + 16) == 0xc0000202;
}
