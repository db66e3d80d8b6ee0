/* A digest from a library with no source, checked before the payload. */
#include "../gate.h"

#include "../vendor.h"

static bool opens(char *text, size_t size) {
    if (size < 12 || vendor_digest(text + 4, 8) != big32(text)) {
        return false;
    }
    return memcmp(text + 4, "boot", 4) == 0 && big32(text + 8) == 9;
}
