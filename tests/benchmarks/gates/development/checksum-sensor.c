/* A CRC-8 whose loop branches on each bit. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 9) {
        return false;
    }
    uint8_t crc = 0;
    for (int index = 0; index < 8; index++) {
        crc ^= byte(text + index);
        for (int bit = 0; bit < 8; bit++) {
            if (crc & 0x80) {
                crc = crc << 1 ^ 7;
            } else {
                crc <<= 1;
            }
        }
    }
    return crc == byte(text + 8) && text[0] == 0x7e && text[1] == 3 && big16(text + 2) == 0x1020;
}
