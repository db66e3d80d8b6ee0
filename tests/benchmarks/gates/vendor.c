#include "vendor.h"

static long meter_total;

int vendor_decode(const char *frame, size_t size, struct vendor_reading *reading) {
    const unsigned char *bytes = (const unsigned char *)frame;
    if (size < 6 || (bytes[0] & 0xf0) != 0xa0) {
        return -1;
    }
    reading->channel = (bytes[1] ^ 0x5a) + 100;
    reading->millivolts = (bytes[2] << 16 | bytes[3] << 8 | bytes[4]) * 3 - 5000 + bytes[5];
    return 0;
}

void vendor_meter_add(unsigned pulses) { meter_total = meter_total * 7 + pulses; }

long vendor_meter_total(void) { return meter_total; }

uint32_t vendor_digest(const char *bytes, size_t size) {
    uint32_t digest = 0x9747b28c;
    for (size_t index = 0; index < size; index++) {
        digest = (digest ^ (unsigned char)bytes[index]) * 0x5bd1e995;
        digest ^= digest >> 15;
    }
    return digest;
}

struct vendor_lexer {
    unsigned depth, deepest, commas;
};

struct vendor_lexer *vendor_lexer_open(void) {
    static struct vendor_lexer only;
    return &only;
}

void vendor_lexer_feed(struct vendor_lexer *lexer, const char *text) {
    for (; *text; text++) {
        lexer->depth += (*text == '(') - (*text == ')' && lexer->depth);
        lexer->deepest = lexer->depth > lexer->deepest ? lexer->depth : lexer->deepest;
        lexer->commas += *text == ',' && lexer->depth;
    }
}

unsigned vendor_lexer_score(const struct vendor_lexer *lexer) { return 10 * lexer->deepest + lexer->commas; }

double vendor_dew_point(double celsius, double humidity) {
    return celsius - (100 - humidity) / 5 + celsius * humidity / 4000;
}
