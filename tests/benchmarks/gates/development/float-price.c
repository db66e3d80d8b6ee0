/* A parsed amount, taxed and rounded. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    char *end;
    double net = strtod(text, &end);
    if (end == text || net <= 0 || net > 1e6) {
        return false;
    }
    return lround(net * 1.19 * 100) == 123456;
}
