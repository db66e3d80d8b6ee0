/* Fletcher-16 after a block. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 10) {
        return false;
    }
    unsigned low = 0, high = 0;
    for (int index = 0; index < 8; index++) {
        low = (low + byte(text + index)) % 255;
        high = (high + low) % 255;
    }
    return big16(text + 8) == (high << 8 | low) && memcmp(text, "DATA", 4) == 0 && big16(text + 4) == 512;
}
