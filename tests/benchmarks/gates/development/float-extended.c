/* A parsed long double. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    char *end;
    long double step = strtold(text, &end);
    if (end == text) {
        return false;
    }
    long double last = 2.5L + 40 * step;
    return last > 1000.25L && last < 1000.26L;
}
