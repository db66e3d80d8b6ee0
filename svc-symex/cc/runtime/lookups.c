/* Records the files and environment variables that a traced run looks up, so that the search can provide them. */
#include "models.h"

void inquest_note_lookup(enum lookup kind, uint64_t name) {
    uint64_t size = inquest_string_bytes(name, MAX_NAME_BYTES), used = inquest_shared->lookup_bytes;
    if (size < 2 || byte_at(name + size - 1) != 0 || used + 1 + size > NAMES_BYTES) {
        return;
    }
    inquest_shared->lookups[used] = (char)kind;
    for (uint64_t index = 0; index < size; index++) {
        inquest_shared->lookups[used + 1 + index] = (char)byte_at(name + index);
    }
    inquest_shared->lookup_bytes = used + 1 + size;
}

static bool before_getenv(struct call *call) {
    inquest_note_lookup(LOOKUP_VARIABLE, call->arguments[0].value);
    return false;
}

static bool before_opening_by_pointer(struct call *call) {
    inquest_note_lookup(LOOKUP_FILE, call->arguments[1].value);
    return false;
}

static bool before_opening_by_string(struct call *call) {
    inquest_note_lookup(LOOKUP_FILE, inquest_cxx_string(call->arguments[1].value).address);
    return false;
}

const struct model inquest_lookup_models[] = {
    {"getenv", 1, before_getenv, NULL, 0},
    {"secure_getenv", 1, before_getenv, NULL, 0},
    {0},
};

const struct model inquest_cxx_ifstream_models[] = {
    {"C1EPKc", 2, before_opening_by_pointer, NULL, 0},
    {"4openEPKc", 2, before_opening_by_pointer, NULL, 0},
    {"C1ERKNSt7__cxx1112basic_string", 2, before_opening_by_string, NULL, 0},
    {"4openERKNSt7__cxx1112basic_string", 2, before_opening_by_string, NULL, 0},
    {0},
};
