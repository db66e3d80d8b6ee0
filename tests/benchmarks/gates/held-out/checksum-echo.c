/* A message whose words add up to all ones, as ICMP's do. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    uint32_t sum = 0;
    for (int index = 0; index < 12; index += 2) {
        sum += big16(text + index);
    }
    while (sum >> 16) {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return size >= 12 && sum == 0xffff && big16(text) == 0x0d00;
}
