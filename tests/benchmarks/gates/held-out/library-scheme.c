/* A prefix in either case, and a character after it. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    return strncasecmp(text, "https://", 8) == 0 && strchr(text + 8, '@');
}
