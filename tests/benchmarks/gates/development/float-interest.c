/* Compound interest from two integers. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    unsigned basis_points = big16(text), years = byte(text + 2);
    if (size < 3 || basis_points > 2000 || years < 5 || years > 40) {
        return false;
    }
    double balance = 1000 * pow(1 + basis_points / 10000.0, years);
    return balance > 2718 && balance < 2719;
}
