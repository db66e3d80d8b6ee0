/* One key in a million lands just past the table. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 1000000 };

int main(void) {
    uint32_t key;
    if (fread(&key, sizeof key, 1, stdin) != 1) {
        return 2;
    }
    volatile char *counts = calloc(SLOTS, 1);
    uint32_t slot = (key ^ 0x5bd1e995U) % (SLOTS + 1);
    if (counts) {
        counts[slot]++;
    }
    free((void *)counts);
    return 0;
}
