/* Adler-32 after the payload, which is looked at only if it matches. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 12) {
        return false;
    }
    uint32_t low = 1, high = 0;
    for (size_t index = 0; index < size - 4; index++) {
        low = (low + byte(text + index)) % 65521;
        high = (high + low) % 65521;
    }
    if ((high << 16 | low) != big32(text + size - 4)) {
        return false;
    }
    return memcmp(text, "PUT ", 4) == 0;
}
