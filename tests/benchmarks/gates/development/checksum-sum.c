/* A record whose bytes add up to zero, as in Intel HEX. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 5 || size != byte(text) + 5) {
        return false;
    }
    unsigned sum = 0;
    for (size_t index = 0; index < size; index++) {
        sum += byte(text + index);
    }
    if (sum % 256 != 0) {
        return false;
    }
    return byte(text) == 4 && big16(text + 1) == 0x1234 && byte(text + 3) == 5;
}
