/* A library with no source that returns its results through a pointer. */
#include "../gate.h"

#include "../vendor.h"

static bool opens(char *text, size_t size) {
    struct vendor_reading reading;
    if (vendor_decode(text, size, &reading) != 0) {
        return false;
    }
    return reading.channel == 117 && reading.millivolts > 3300000 && reading.millivolts < 3300400;
}
