/* Each gate hides a crash behind a condition that random inputs do not meet. The argument names the gate. */
#include <math.h>
#include <netinet/ether.h>
#include <regex.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char text[128];
static size_t length;

static void magic(void) {
    uint32_t word;
    memcpy(&word, text, sizeof word);
    if (length >= 11 && (word ^ 0x11111111U) == 0x405f586eU && memcmp(text + 4, "keyword", 7) == 0) {
        abort();
    }
}

static void password(void) {
    const char *expected = "aaaaaaaaaabbbbbbbbbbcccc";
    if (length < strlen(expected)) {
        return;
    }
    for (size_t index = 0; expected[index]; index++) {
        if (text[index] != expected[index]) {
            return;
        }
    }
    abort();
}

static void checksum(void) {
    uint32_t sum = 5381, stored;
    for (size_t index = 0; index < 8; index++) {
        sum = sum * 33 + (unsigned char)text[index];
    }
    memcpy(&stored, text + 8, sizeof stored);
    if (length >= 12 && sum == stored && text[0] == 'O' && text[1] == 'K') {
        abort();
    }
}

static void sealed(void) {
    uint32_t word, stored;
    memcpy(&stored, text, sizeof stored);
    memcpy(&word, text + 4, sizeof word);
    if (length >= 8 && (uint32_t)(cbrt(word) * 1e6) == stored && memcmp(text + 4, "OPEN", 4) == 0) {
        abort();
    }
}

static void equations(void) {
    double point[2];
    memcpy(point, text, sizeof point);
    if (fabs(point[0] * point[0] + point[1] * point[1] - 625) < 1e-3 && fabs(point[0] - 3 * point[1] - 3) < 1e-3) {
        abort();
    }
}

static void seeded(void) {
    srand((unsigned char)text[0]);
    if (rand() % 16 == 5) {
        abort();
    }
}

static void floating(void) {
    double value;
    memcpy(&value, text, sizeof value);
    double cubed = value * value * value + 0.5;
    if (cubed > 1234.5 && cubed < 1234.5001) {
        abort();
    }
}

static void decimal(void) {
    char *end;
    double celsius = strtod(text, &end);
    double fahrenheit = celsius * 1.8 + 32;
    if (end != text && fahrenheit > 451.01 && fahrenheit < 451.02) {
        abort();
    }
}

static void scanned(void) {
    int first, second;
    if (sscanf(text, "%d:%d", &first, &second) == 2 && first == 4711 && second * 3 == -270630) {
        abort();
    }
}

static void logarithm(void) {
    double exponent = log(strtod(text, NULL));
    if (exponent > 17.25 && exponent < 17.2501) {
        abort();
    }
}

static void pattern(void) {
    regex_t digits;
    if (regcomp(&digits, "^(id|key)-[0-9]{3}", REG_EXTENDED | REG_NOSUB) == 0 && regexec(&digits, text, 0, NULL, 0) == 0) {
        abort();
    }
}

static void record(void) {
    unsigned char sum = 0;
    for (size_t index = 0; length == (size_t)text[0] + 5 && index < length; index++) {
        sum += text[index];
    }
    if (length == (size_t)text[0] + 5 && sum == 0 && text[0] == 4) {
        abort();
    }
}

static void octal(void) {
    if (strtoul(text, NULL, 8) == 0755) {
        abort();
    }
}

static void hardware(void) {
    if (ether_aton(text)) {
        abort();
    }
}

static void moment(void) {
    struct tm date = {.tm_year = 100, .tm_mday = text[0]};
    if (timegm(&date) == 946684800 + 20 * 86400) {
        abort();
    }
}

static void quotient(void) { printf("%ld\n", 1000 / (strtol(text, NULL, 10) - 7654321)); }

static void endless(void) {
    for (volatile unsigned round = 0;; round++) {
    }
}

static const struct {
    const char *name;
    void (*pass)(void);
} gates[] = {
    {"magic", magic},       {"password", password}, {"checksum", checksum},   {"floating", floating},
    {"decimal", decimal},   {"scanned", scanned},   {"logarithm", logarithm}, {"pattern", pattern},
    {"quotient", quotient}, {"endless", endless},   {"sealed", sealed},       {"equations", equations},
    {"seeded", seeded},     {"record", record},     {"octal", octal},         {"hardware", hardware},
    {"moment", moment},
};

int main(int argc, char **argv) {
    length = fread(text, 1, sizeof text - 1, stdin);
    for (size_t index = 0; argc > 1 && index < sizeof gates / sizeof *gates; index++) {
        if (strcmp(argv[1], gates[index].name) == 0) {
            gates[index].pass();
        }
    }
    return 0;
}
