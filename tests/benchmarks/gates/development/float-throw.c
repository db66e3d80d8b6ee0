/* A speed and an angle that hit a target after a given time. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float speed, angle;
    memcpy(&speed, text, sizeof speed);
    memcpy(&angle, text + 4, sizeof angle);
    if (size < 8 || !(speed > 0 && speed < 100 && angle > 0 && angle < 1.5F)) {
        return false;
    }
    float flight = 2 * speed * sinf(angle) / 9.81F;
    return fabsf(flight - 4) < 0.01F && fabsf(flight * speed * cosf(angle) - 120) < 0.1F;
}
