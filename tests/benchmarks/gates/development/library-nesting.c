/* A library with no source that keeps its state behind a handle. */
#include "../gate.h"

#include "../vendor.h"

static bool opens(char *text, size_t size) {
    (void)size;
    struct vendor_lexer *lexer = vendor_lexer_open();
    vendor_lexer_feed(lexer, text);
    return vendor_lexer_score(lexer) == 53;
}
