/* A temperature in another scale. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    double fahrenheit = strtod(text, NULL) * 9 / 5 + 32;
    return fahrenheit > 100.3 && fahrenheit < 100.5;
}
