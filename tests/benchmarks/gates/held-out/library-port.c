/* A number in decimal. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    return strtol(text, NULL, 10) == 8443;
}
