/* The mean of bytes. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    double sum = 0;
    for (int index = 0; index < 8; index++) {
        sum += byte(text + index) / 255.0;
    }
    return size >= 8 && sum / 8 > 0.9 && sum / 8 < 0.91;
}
