/* A probability from a score. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double value;
    memcpy(&value, text, sizeof value);
    double probability = 1 / (1 + exp(-value));
    return size >= 8 && fabs(probability - 0.731) < 1e-4;
}
