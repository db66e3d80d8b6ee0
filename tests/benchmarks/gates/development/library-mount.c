/* Suboptions, of which one has a value. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    static char *const names[] = {"ro", "uid", "mode", NULL};
    bool is_read_only = false;
    long mode = 0;
    for (char *value; *text;) {
        int option = getsubopt(&text, names, &value);
        is_read_only |= option == 0;
        if (option == 2 && value) {
            mode = strtol(value, NULL, 8);
        }
    }
    return is_read_only && mode == 0750;
}
