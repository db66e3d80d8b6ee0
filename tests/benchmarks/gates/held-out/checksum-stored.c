/* A name's hash, stored before it. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    uint32_t hash = 5381, stored;
    for (size_t index = 4; index < size; index++) {
        hash = hash * 33 + byte(text + index);
    }
    memcpy(&stored, text, sizeof stored);
    return size >= 8 && stored == hash;
}
