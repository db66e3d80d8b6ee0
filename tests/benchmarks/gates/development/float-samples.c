/* The mean and the variance of eight bytes. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 8) {
        return false;
    }
    double sum = 0, squares = 0;
    for (int index = 0; index < 8; index++) {
        double sample = byte(text + index);
        sum += sample;
        squares += sample * sample;
    }
    double mean = sum / 8, variance = squares / 8 - mean * mean;
    return mean > 199.5 && mean < 200.5 && variance > 99 && variance < 101;
}
