/* A command with SMBus's CRC-8. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    uint8_t crc = 0;
    for (int index = 0; index < 4; index++) {
        crc ^= byte(text + index);
        for (int bit = 0; bit < 8; bit++) {
            crc = (uint8_t)(crc << 1 ^ (crc & 0x80 ? 7 : 0));
        }
    }
    return size >= 5 && crc == byte(text + 4) && big16(text) == 0x5a07;
}
