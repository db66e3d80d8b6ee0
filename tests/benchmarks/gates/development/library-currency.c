/* A multibyte character. */
#include "../gate.h"

#include <locale.h>
#include <wchar.h>

static bool opens(char *text, size_t size) {
    mbstate_t state = {0};
    wchar_t sign;
    if (!setlocale(LC_CTYPE, "C.UTF-8")) {
        return false;
    }
    size_t length = mbrtowc(&sign, text, size, &state);
    return length <= size && sign == 0x20ac && isdigit(byte(text + length));
}
