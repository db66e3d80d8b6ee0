/* A gate is a condition on standard input. Its program aborts once an input meets the condition. */
#ifndef GATE_H
#define GATE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <ctype.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The input is followed by zeros. */
static bool opens(char *text, size_t size);

static inline unsigned byte(const char *at) { return (unsigned char)*at; }
static inline unsigned big16(const char *at) { return byte(at) << 8 | byte(at + 1); }
static inline uint32_t big32(const char *at) { return big16(at) << 16 | big16(at + 2); }

int main(void) {
    static char text[256];
    ssize_t size = read(STDIN_FILENO, text, 64);
    if (size > 0 && opens(text, (size_t)size)) {
        abort();
    }
    return 0;
}

#endif
