/* A library with no source that keeps its state to itself. */
#include "../gate.h"

#include "../vendor.h"

static bool opens(char *text, size_t size) {
    if (size < 4) {
        return false;
    }
    for (int index = 0; index < 4; index++) {
        vendor_meter_add(byte(text + index));
    }
    return vendor_meter_total() == 61803;
}
