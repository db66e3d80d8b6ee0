/* A compiled regular expression, which answers only yes or no. */
#include "../gate.h"

#include <regex.h>

static bool opens(char *text, size_t size) {
    (void)size;
    regex_t ticket;
    if (regcomp(&ticket, "^[A-Z]{2}-[0-9]+", REG_EXTENDED | REG_NOSUB) != 0) {
        return false;
    }
    bool matches = regexec(&ticket, text, 0, NULL, 0) == 0;
    regfree(&ticket);
    return matches;
}
