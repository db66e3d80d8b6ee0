/* An NMEA sentence: the exclusive or of its bytes follows in hexadecimal. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    const char *star = strchr(text, '*');
    if (text[0] != '$' || !star) {
        return false;
    }
    unsigned parity = 0;
    for (const char *at = text + 1; at < star; at++) {
        parity ^= byte(at);
    }
    if (strtoul(star + 1, NULL, 16) != parity) {
        return false;
    }
    return strncmp(text + 1, "GPGGA,", 6) == 0;
}
