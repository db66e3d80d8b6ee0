/* A quotient and a remainder that are returned together. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    div_t time = div((int)big16(text), 60);
    return size >= 2 && time.quot == 23 && time.rem == 59;
}
