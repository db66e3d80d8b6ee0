/* A card number. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 16) {
        return false;
    }
    unsigned sum = 0;
    for (int index = 0; index < 16; index++) {
        unsigned digit = byte(text + index) - '0';
        if (digit > 9) {
            return false;
        }
        digit *= index % 2 ? 1 : 2;
        sum += digit > 9 ? digit - 9 : digit;
    }
    if (sum % 10 != 0) {
        return false;
    }
    return memcmp(text, "4242", 4) == 0;
}
