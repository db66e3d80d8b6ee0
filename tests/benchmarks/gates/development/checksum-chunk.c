/* A PNG chunk: length, type, data and a CRC-32 by table. */
#include "../gate.h"

static uint32_t crc32(const char *bytes, size_t count) {
    static uint32_t table[256];
    for (uint32_t index = 0; index < 256; index++) {
        uint32_t entry = index;
        for (int bit = 0; bit < 8; bit++) {
            entry = entry & 1 ? 0xedb88320 ^ entry >> 1 : entry >> 1;
        }
        table[index] = entry;
    }
    uint32_t crc = UINT32_MAX;
    for (size_t index = 0; index < count; index++) {
        crc = table[(crc ^ byte(bytes + index)) & 0xff] ^ crc >> 8;
    }
    return ~crc;
}

static bool opens(char *text, size_t size) {
    uint32_t length = big32(text);
    if (size < 12 || length > size - 12 || crc32(text + 4, length + 4) != big32(text + 8 + length)) {
        return false;
    }
    return memcmp(text + 4, "IHDR", 4) == 0 && length >= 4 && big32(text + 8) == 70000;
}
