/* A number in base 64. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    return a64l(text) == 0x12345;
}
