/* Two of Jenkins's hashes, the outer over the inner and the payload. */
#include "../gate.h"

static uint32_t jenkins(const char *bytes, size_t count) {
    uint32_t hash = 0;
    for (size_t index = 0; index < count; index++) {
        hash += byte(bytes + index);
        hash += hash << 10;
        hash ^= hash >> 6;
    }
    hash += hash << 3;
    hash ^= hash >> 11;
    return hash + (hash << 15);
}

static bool opens(char *text, size_t size) {
    if (size < 12 || big32(text) != jenkins(text + 4, 8)) {
        return false;
    }
    return big32(text + 4) == jenkins(text + 8, 4) && memcmp(text + 8, "PING", 4) == 0;
}
