/* Aborts if one group of standard input holds three settings, as in {mode=fast,size=big,...}. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PAIRS = 16 };

static struct {
    const char *key, *value;
} pairs[MAX_PAIRS];
static int count;

static int has(const char *key, const char *value) {
    for (int index = 0; index < count; index++) {
        if (strcmp(pairs[index].key, key) == 0) {
            return strcmp(pairs[index].value, value) == 0;
        }
    }
    return 0;
}

int main(void) {
    static char text[128];
    char *end = strchr(fgets(text, sizeof text, stdin) ? text : "", '}');
    if (text[0] != '{' || !end) {
        return 1;
    }
    *end = 0;
    for (char *pair = strtok(text + 1, ","); pair && count < MAX_PAIRS; pair = strtok(NULL, ",")) {
        char *sign = strchr(pair, '=');
        if (!sign) {
            return 2;
        }
        *sign = 0;
        pairs[count].key = pair;
        pairs[count++].value = sign + 1;
    }
    if (has("mode", "fast") && has("size", "big") && has("colour", "red")) {
        abort();
    }
    return 0;
}
