/* A byte that makes the bytes before it cancel out. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    unsigned parity = 0;
    for (int index = 0; index < 8; index++) {
        parity ^= byte(text + index);
    }
    return size >= 8 && parity == 0 && text[0] == '!';
}
