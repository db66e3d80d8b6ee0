/* An EAN-13 from one maker. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    int sum = 0;
    for (int index = 0; index < 13; index++) {
        if (text[index] < '0' || text[index] > '9') {
            return false;
        }
        sum += (text[index] - '0') * (index % 2 ? 3 : 1);
    }
    return sum % 10 == 0 && strncmp(text, "4006381", 7) == 0;
}
