/* A number after a keyword that may be anywhere. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    const char *field = strstr(text, "Length: ");
    if (!field) {
        return false;
    }
    char *end;
    long length = strtol(field + 8, &end, 10);
    return *end == ';' && length == 48213;
}
