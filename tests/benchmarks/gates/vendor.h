/* A third party's shared library. The plain compiler builds it, so neither tool sees inside. */
#ifndef VENDOR_H
#define VENDOR_H

#include <stddef.h>
#include <stdint.h>

struct vendor_reading {
    int32_t channel, millivolts;
};

/* Decodes six bytes. Returns zero if they are a reading. */
int vendor_decode(const char *frame, size_t size, struct vendor_reading *reading);

/* The meter keeps its total between calls. */
void vendor_meter_add(unsigned pulses);
long vendor_meter_total(void);

uint32_t vendor_digest(const char *bytes, size_t size);

struct vendor_lexer *vendor_lexer_open(void);
void vendor_lexer_feed(struct vendor_lexer *lexer, const char *text);
unsigned vendor_lexer_score(const struct vendor_lexer *lexer);

double vendor_dew_point(double celsius, double humidity);

#endif
