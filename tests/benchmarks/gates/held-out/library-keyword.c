/* A word that the library looks up in a table. */
#include "../gate.h"

static int compare(const void *key, const void *word) { return strcmp(key, word); }

static bool opens(char *text, size_t size) {
    (void)size;
    static const char words[][12] = {"break", "case", "default", "extern", "register", "volatile", "while"};
    return bsearch(text, words, 7, sizeof words[0], compare) == words[5];
}
