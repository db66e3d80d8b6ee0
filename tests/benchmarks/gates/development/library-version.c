/* A variadic function that writes through pointers. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    int major, minor, patch;
    if (sscanf(text, "v%d.%d.%d", &major, &minor, &patch) != 3) {
        return false;
    }
    return major == 12 && minor > 40 && minor < 45 && patch == major * minor;
}
