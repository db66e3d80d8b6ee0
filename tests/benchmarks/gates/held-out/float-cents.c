/* An amount with tax, rounded. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    return lround(strtod(text, NULL) * 1.19 * 100) == 2380;
}
