/* A number within wide bounds. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double value;
    memcpy(&value, text, sizeof value);
    return size >= 8 && value > 1000 && value < 1e6;
}
