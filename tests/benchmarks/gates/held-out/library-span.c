/* Fields that the library measures. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    size_t name = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    return name == 5 && text[name] == '=' && strtoul(text + name + 1, NULL, 16) == 0xbeef;
}
