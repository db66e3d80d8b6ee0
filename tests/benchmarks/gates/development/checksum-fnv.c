/* A 64-bit FNV-1a hash before a payload whose mark is checked first. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 16 || memcmp(text + 8, "SAVE", 4) != 0) {
        return false;
    }
    uint64_t stored, hash = 0xcbf29ce484222325;
    memcpy(&stored, text, sizeof stored);
    for (size_t index = 8; index < size; index++) {
        hash = (hash ^ byte(text + index)) * 0x100000001b3;
    }
    return hash == stored;
}
