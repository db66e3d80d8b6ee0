/* A Belgian account number: ten digits, and their remainder by 97 in two more. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    uint64_t number = 0;
    for (int index = 0; index < 12; index++) {
        if (!isdigit(byte(text + index))) {
            return false;
        }
        number = number * 10 + byte(text + index) - '0';
    }
    return number / 100 % 97 == number % 100 && number / 1000000000 == 539;
}
