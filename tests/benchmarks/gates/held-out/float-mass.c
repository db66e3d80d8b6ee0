/* An index from two numbers in text. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    char *rest;
    double kilograms = strtod(text, &rest), metres = strtod(rest, NULL);
    return metres > 1.5 && metres < 2 && fabs(kilograms / (metres * metres) - 25) < 0.01;
}
