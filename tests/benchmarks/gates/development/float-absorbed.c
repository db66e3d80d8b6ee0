/* A positive number that is lost in a sum, but not in its square root. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double small;
    memcpy(&small, text, sizeof small);
    return size >= sizeof small && small > 1e-17 && 1 + small == 1 && 1 + sqrt(small) > 1;
}
