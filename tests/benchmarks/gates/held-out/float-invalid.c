/* A number that is not one. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float value;
    memcpy(&value, text, sizeof value);
    return size >= 4 && isnan(value * 2);
}
