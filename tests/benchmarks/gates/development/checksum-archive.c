/* The sum of a header's bytes follows it in octal, as in tar. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 20) {
        return false;
    }
    unsigned long sum = 0;
    for (int index = 0; index < 16; index++) {
        sum += byte(text + index);
    }
    if (strtoul(text + 16, NULL, 8) != sum) {
        return false;
    }
    return text[12] == '5' && strcmp(text, "etc/passwd") == 0;
}
