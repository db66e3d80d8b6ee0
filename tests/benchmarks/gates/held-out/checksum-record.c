/* A line of Intel HEX that sets the upper address. */
#include "../gate.h"

static int nibble(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    return digit >= 'A' && digit <= 'F' ? digit - 'A' + 10 : -1;
}

static bool opens(char *text, size_t size) {
    (void)size;
    unsigned bytes[7], sum = 0;
    for (size_t index = 0; index < 7; index++) {
        int high = nibble(text[1 + 2 * index]), low = nibble(text[2 + 2 * index]);
        if (text[0] != ':' || high < 0 || low < 0) {
            return false;
        }
        sum += bytes[index] = (unsigned)(high << 4 | low);
    }
    return sum % 256 == 0 && bytes[0] == 2 && bytes[3] == 4;
}
