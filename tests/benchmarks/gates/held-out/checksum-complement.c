/* A length and its complement, as in deflate's stored blocks. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    return size >= 5 && (big16(text + 1) ^ big16(text + 3)) == 0xffff && big16(text + 1) > 0x7000 && text[0] == 1;
}
