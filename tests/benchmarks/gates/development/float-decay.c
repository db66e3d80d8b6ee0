/* The number of rounds that an iteration takes. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    float rate;
    memcpy(&rate, text, sizeof rate);
    if (size < sizeof rate || !(rate > 0 && rate < 1)) {
        return false;
    }
    int rounds = 0;
    for (double level = 1; level > 0.5 && rounds < 100; rounds++) {
        level *= rate;
    }
    return rounds == 23;
}
