/* A double in a range. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double altitude;
    memcpy(&altitude, text, sizeof altitude);
    return size >= sizeof altitude && altitude > 8848.0 && altitude < 8849.0;
}
