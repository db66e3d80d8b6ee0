/* A point on a circle, below the axis. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float point[2];
    memcpy(point, text, sizeof point);
    return size >= 8 && fabsf(hypotf(point[0], point[1]) - 250) < 0.01F && point[1] < -100;
}
