/* A remainder within a narrow band. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double value;
    memcpy(&value, text, sizeof value);
    double phase = fmod(value, 360);
    return size >= 8 && value > 1000 && phase > 89.9 && phase < 90.1;
}
