/* A formula in a library with no source, on two fixed-point fields. */
#include "../gate.h"

#include "../vendor.h"

static bool opens(char *text, size_t size) {
    double celsius = (int16_t)big16(text) / 100.0, humidity = big16(text + 2) / 100.0;
    if (size < 4 || humidity < 20 || humidity > 100) {
        return false;
    }
    return fabs(vendor_dew_point(celsius, humidity) - 12.25) < 0.002;
}
