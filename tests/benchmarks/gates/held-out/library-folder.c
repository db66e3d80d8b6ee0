/* A path that the library cuts in place. */
#include "../gate.h"

#include <libgen.h>

static bool opens(char *text, size_t size) {
    (void)size;
    return strcmp(dirname(text), "/var/log") == 0;
}
