/* A ten-digit ISBN whose check digit is X. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 10 || strspn(text, "0123456789") != 9) {
        return false;
    }
    unsigned sum = 0;
    for (unsigned index = 0; index < 9; index++) {
        sum += (10 - index) * (byte(text + index) - '0');
    }
    return text[9] == 'X' && (sum + 10) % 11 == 0;
}
