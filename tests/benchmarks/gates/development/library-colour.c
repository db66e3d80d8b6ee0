/* Fields of a fixed width in hexadecimal. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    unsigned red, green, blue;
    int used = 0;
    if (sscanf(text, "#%2x%2x%2x%n", &red, &green, &blue, &used) != 3 || used != 7) {
        return false;
    }
    return red == 0xc8 && green + blue == 300 && blue > green;
}
