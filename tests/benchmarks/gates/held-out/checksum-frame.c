/* A CRC-32 before a command. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (int index = 4; index < 12; index++) {
        crc ^= byte(text + index);
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        }
    }
    return size >= 12 && ~crc == big32(text) && memcmp(text + 4, "HALT", 4) == 0;
}
