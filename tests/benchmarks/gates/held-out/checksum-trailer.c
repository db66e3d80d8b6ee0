/* A length, so many bytes, and their sum. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    unsigned length = byte(text), sum = 0;
    if (length + 2 > size) {
        return false;
    }
    for (unsigned index = 1; index <= length; index++) {
        sum += byte(text + index);
    }
    return sum % 256 == byte(text + length + 1) && length > 10;
}
