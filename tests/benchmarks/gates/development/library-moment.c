/* Fields that a library turns into one number. */
#include "../gate.h"

#include <time.h>

static bool opens(char *text, size_t size) {
    struct tm date = {.tm_year = (int)byte(text), .tm_mon = (int)byte(text + 1), .tm_mday = (int)byte(text + 2)};
    return size >= 3 && timegm(&date) == 1709164800;
}
