/* A Modbus frame: a CRC-16, bit by bit, over the frame and its own value leaves zero. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 8) {
        return false;
    }
    unsigned crc = 0xffff;
    for (int index = 0; index < 8; index++) {
        crc ^= byte(text + index);
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (-(crc & 1) & 0xa001);
        }
    }
    if (crc != 0) {
        return false;
    }
    return byte(text) == 17 && byte(text + 1) == 6 && big16(text + 2) == 40001;
}
