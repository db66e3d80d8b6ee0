/* Near a root of a polynomial, in single precision. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float x;
    memcpy(&x, text, sizeof x);
    return size >= sizeof x && fabsf(x * x - 37.5F * x + 301.25F) < 0.01F;
}
