/* Two unknowns in two equations. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float sides[2];
    memcpy(sides, text, sizeof sides);
    if (size < sizeof sides || !(fabsf(2 * (sides[0] + sides[1]) - 101) < 0.05F)) {
        return false;
    }
    return fabsf(sides[0] * sides[1] - 410) < 0.5F;
}
