/* Trigonometry on a binary angle. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double angle;
    memcpy(&angle, text, sizeof angle);
    if (size < sizeof angle || !(angle > 0 && angle < 7)) {
        return false;
    }
    return fabs(sin(angle) - 0.6) < 1e-4 && cos(angle) < 0;
}
