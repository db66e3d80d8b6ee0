/* Binary fields that are formatted and then compared as text. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    if (size < 4) {
        return false;
    }
    char label[32];
    snprintf(label, sizeof label, "%04x-%u", big16(text), big16(text + 2));
    return strcmp(label, "c0de-31415") == 0;
}
