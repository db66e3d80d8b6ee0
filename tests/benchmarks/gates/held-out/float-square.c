/* Two vectors at a right angle, neither of them short. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float v[4];
    memcpy(v, text, sizeof v);
    return size >= 16 && v[0] > 1 && v[1] > 1 && v[2] > 1 && fabsf(v[0] * v[2] + v[1] * v[3]) < 0.001F;
}
