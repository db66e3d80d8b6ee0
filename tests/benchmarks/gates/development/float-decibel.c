/* A logarithm of a parsed number. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    float power = strtof(text, NULL);
    if (!(power > 0)) {
        return false;
    }
    float level = 10 * log10f(power / 0.001F);
    return level > 43.2F && level < 43.21F;
}
