/* Suggestions: inputs that a model knows a library function treats differently, although no traced branch shows
 * that. */
#include "models.h"

enum { MAX_SUGGESTED_BYTES = 16 };

void inquest_suggest_text(const char *site, uint32_t own, const char *text) {
    uint32_t other = inquest_byte_list((uintptr_t)text, inquest_string_bytes((uintptr_t)text, MAX_NAME_BYTES));
    if (!inquest_symbolic) {
        return;
    }
    const uint32_t *bytes = &inquest_shared->lists[own + 1], size = bytes[-1];
    for (uint32_t index = 0; index < size; index++) {
        uint8_t left = node_of(bytes[index])->value, right = text[index];
        if (left != right) {
            expr order = inquest_node(OP_STRCMP, 32, own, other, 0, left < right ? UINT64_MAX : 1);
            inquest_record_suggestion(site, inquest_equal(order, inquest_constant(0, 32)));
        }
        if (left != right || !left) {
            return;
        }
    }
}

void inquest_suggest_fields(const char *site, uint32_t own, char separator) {
    /* One more field may not add coverage if the program needs several, so suggest a few counts. */
    static const size_t counts[] = {2, 3, 4, 8};
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        char text[MAX_SUGGESTED_BYTES];
        for (size_t field = 0; field < counts[index]; field++) {
            text[2 * field] = '1';
            text[2 * field + 1] = separator;
        }
        text[2 * counts[index] - 1] = 0;
        inquest_suggest_text(site, own, text);
    }
}
