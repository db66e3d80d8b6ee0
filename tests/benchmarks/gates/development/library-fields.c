/* A tokeniser that keeps its place between calls. */
#include "../gate.h"

static bool opens(char *text, size_t size) {
    (void)size;
    const char *verb = strtok(text, " ,");
    const char *key = strtok(NULL, " ,");
    const char *value = strtok(NULL, " ,");
    if (!verb || !key || !value) {
        return false;
    }
    return strcasecmp(verb, "set") == 0 && strcmp(key, "volume") == 0 && strlen(value) == 3;
}
