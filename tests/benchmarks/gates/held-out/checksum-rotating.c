/* BSD's sum of a block with a version in it. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    uint16_t sum = 0;
    for (int index = 2; index < 18; index++) {
        sum = (uint16_t)((sum >> 1 | sum << 15) + byte(text + index));
    }
    return size >= 18 && sum == big16(text) && text[2] == 3;
}
