/* Two parsed coordinates near a point. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    double latitude, longitude;
    if (sscanf(text, "%lf,%lf", &latitude, &longitude) != 2) {
        return false;
    }
    return hypot(latitude - 48.8584, longitude - 2.2945) < 0.001;
}
