/* Each gate hides a crash behind a use of the C library. The first argument names the gate. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <assert.h>
#include <getopt.h>
#include <locale.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <wchar.h>
#include <wctype.h>

#define KEEP __attribute__((noinline))

static char text[128];
static int word_count;
static char **words;

static uint32_t word_at(size_t offset) {
    uint32_t word;
    memcpy(&word, text + offset, sizeof word);
    return word;
}

static void extended(void) {
    static volatile long double kept;
    kept = strtold(text, NULL) * 3;
    assert(!(-kept > 700.25L && -kept < 700.26L));
}

static void wide(void) {
    wchar_t letter = 0;
    if (setlocale(LC_CTYPE, "C.UTF-8") && mbrtowc(&letter, text, sizeof text, NULL) == 2 && iswprint(letter)) {
        assert(letter != 0x3a9);
    }
}

static void searches(void) {
    const char *key = strstr(text, "key:");
    const char *slash = key ? strrchr(key, '/') : NULL;
    const char *mark = slash ? strpbrk(slash, "?#") : NULL;
    assert(!mark || strspn(mark + 1, "xyz") < 2);
}

static void options(void) {
    static const struct option known[] = {{"quiet", no_argument, NULL, 'q'}, {"width", required_argument, NULL, 300}, {0}};
    for (int option; (option = getopt_long(word_count, words, "q", known, NULL)) != -1;) {
        assert(option != 300 || atoi(optarg) != 8191);
    }
}

static void arguments(void) { assert(word_count != 13 || strlen(words[12]) != 17); }

static void printed(void) {
    char line[64];
    snprintf(line, sizeof line, "%d/%x", (int)word_at(0), word_at(4));
    assert(strcmp(line, "-271828/feed") != 0);
}

static void calendar(void) {
    time_t moment = word_at(0);
    const struct tm *date = gmtime(&moment);
    assert(!date || date->tm_year != 177);
}

KEEP static long last_of(int count, ...) {
    long last = 0;
    va_list list;
    va_start(list, count);
    while (count--) {
        last = va_arg(list, long);
    }
    va_end(list);
    return last;
}

static void variadic(void) {
    assert(last_of(2, 1L, (long)word_at(0)) != 0x51525354 || last_of(7, 1L, 2L, 3L, 4L, 5L, 6L, (long)word_at(4)) != 0x61626365);
}

struct range {
    long start, end;
};

KEEP struct range range_of(uint32_t start, uint32_t length) { return (struct range){start, (long)start + length}; }

static void pair(void) {
    struct range range = range_of(word_at(0), word_at(4));
    assert(range.start != 1000003 || range.end != 2000003);
}

static void overflow(void) {
    unsigned long product;
    assert(!__builtin_mul_overflow(strtoul(text, NULL, 10), 1024UL, &product));
}

static void scanning(void) {
    int day;
    char month[4];
    assert(scanf("%d of %3s", &day, month) != 2 || day != 29 || month[0] != 'F');
}

static void null(void) {
    static const char *volatile names[] = {"zero", "one", "two", NULL};
    long number = strtol(text, NULL, 10);
    putchar(*names[number > 86000 && number < 86100 ? number % 4 : 0]);
}

static void beyond(void) {
    static volatile char marks[100];
    long number = strtol(text, NULL, 10);
    if (number < 0 || number % 1000 != 321) {
        return;
    }
    marks[number / 1000] = 1;
}

static const struct {
    const char *name;
    void (*pass)(void);
} gates[] = {
    {"extended", extended}, {"wide", wide},         {"searches", searches}, {"options", options}, {"arguments", arguments},
    {"printed", printed},   {"calendar", calendar}, {"variadic", variadic}, {"pair", pair},       {"overflow", overflow},
    {"scanning", scanning}, {"null", null},         {"beyond", beyond},
};

int main(int argc, char **argv) {
    word_count = argc - 1;
    words = argv + 1;
    for (size_t index = 0; index < sizeof gates / sizeof *gates; index++) {
        if (strcmp(argv[1], gates[index].name) == 0) {
            fread(text, 1, gates[index].pass == scanning ? 0 : sizeof text - 1, stdin);
            gates[index].pass();
        }
    }
    return 0;
}
