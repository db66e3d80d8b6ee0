/* Friday the thirteenth. */
#include "../gate.h"

#include <time.h>

static bool opens(char *text, size_t size) {
    (void)size;
    struct tm date = {0};
    return strptime(text, "%d %b %Y", &date) && date.tm_mday == 13 && date.tm_wday == 5;
}
