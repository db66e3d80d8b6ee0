/* Models of allocation, character classes and option parsing, and the functions that need none. */
#include "models.h"

#include <malloc.h>
#include <unistd.h>

enum { LOWEST_CHARACTER = -128, CHARACTERS = 384, MAX_CHARACTER_TABLES = 16, MAX_OPTION_BYTES = 256 };

extern int __sanitizer_get_ownership(const volatile void *pointer) __attribute__((weak));

static bool before_realloc(struct call *call) {
    void *old = as_pointer(call->arguments[0].value);
    /* The size of a bad pointer is not asked for, so that it is `realloc` that reports it. */
    bool is_valid = __sanitizer_get_ownership ? __sanitizer_get_ownership(old) : inquest_readable((uintptr_t)old, 1) != 0;
    call->size = is_valid ? malloc_usable_size(old) : 0;
    return call->size != 0;
}

static expr after_realloc(struct call *call) {
    if (call->result && call->result != call->arguments[0].value) {
        uint64_t size = smaller(call->size, malloc_usable_size(as_pointer(call->result)));
        inquest_shadow_copy(call->result, call->arguments[0].value, size);
    }
    return 0;
}

static expr after_calloc(struct call *call) {
    if (call->result) {
        inquest_shadow_write(call->result, call->arguments[0].value * call->arguments[1].value, 0);
    }
    return 0;
}

/* A function of one character becomes the table of its results. */
static expr after_character(struct call *call) {
    static struct {
        void *callee;
        uint32_t list;
    } tables[MAX_CHARACTER_TABLES];
    expr character = call->arguments[0].expr;
    if (!character || (uint64_t)(as_signed(call->arguments[0].value, 32) - LOWEST_CHARACTER) >= CHARACTERS) {
        return 0;
    }
    size_t slot = 0;
    while (slot + 1 < MAX_CHARACTER_TABLES && tables[slot].callee && tables[slot].callee != call->callee) {
        slot++;
    }
    if (tables[slot].callee != call->callee) {
        tables[slot].callee = call->callee;
        expr *entries = inquest_list(CHARACTERS, &tables[slot].list);
        for (int index = 0; entries && index < CHARACTERS; index++) {
            entries[index] = inquest_constant((unsigned)((int (*)(int))call->callee)(index + LOWEST_CHARACTER), 32);
        }
    }
    expr index = inquest_add_constant(inquest_extend(OP_SEXT, character, 64), -LOWEST_CHARACTER);
    return inquest_node(OP_TABLE, 32, index, tables[slot].list, 0, call->result);
}

/* The byte that names this short option in an argument, if it comes from the input. */
static expr option_letter(const char *argument, int letter) {
    uint64_t start = (uintptr_t)argument, size = inquest_string_bytes(start, MAX_OPTION_BYTES);
    for (uint64_t index = 1; index < size && argument[0] == '-' && argument[1] != '-'; index++) {
        if (byte_at(start + index) == letter) {
            return inquest_shadow_read(start + index, 1, letter);
        }
    }
    return 0;
}

/* A short option's result is its letter, so that the `switch` on it leads to the other options. */
static expr after_getopt(struct call *call) {
    int count = (int)call->arguments[0].value, letter = (int)call->result;
    char **vector = (char **)as_pointer(call->arguments[1].value);
    /* The option is in the current argument, or before it and perhaps before its own value. */
    for (int index = optind - 2; letter > 0 && index <= optind; index++) {
        expr byte = index >= 1 && index < count ? option_letter(vector[index], letter) : 0;
        if (byte) {
            return inquest_extend(OP_ZEXT, byte, 32);
        }
    }
    return 0;
}

/* Their results tell nothing about the input, so as closed boxes they would only be noise. */
#define IGNORED(name) {name, 0, NULL, NULL, 0}
#define CHARACTER(name) {name, 1, NULL, after_character, 0}

const struct model inquest_library_models[] = {
    {"realloc", 2, before_realloc, after_realloc, 0},
    {"reallocarray", 3, before_realloc, after_realloc, 0},
    {"calloc", 2, NULL, after_calloc, 0},
    {"getopt", 3, NULL, after_getopt, 0},
    {"posix_getopt", 3, NULL, after_getopt, 0},
    {"getopt_long", 5, NULL, after_getopt, 0},
    {"getopt_long_only", 5, NULL, after_getopt, 0},
    CHARACTER("tolower"), CHARACTER("toupper"), CHARACTER("isalnum"), CHARACTER("isalpha"), CHARACTER("isblank"),
    CHARACTER("iscntrl"), CHARACTER("isdigit"), CHARACTER("isgraph"), CHARACTER("islower"), CHARACTER("isprint"),
    CHARACTER("ispunct"), CHARACTER("isspace"), CHARACTER("isupper"), CHARACTER("isxdigit"),
    IGNORED("malloc"), IGNORED("free"), IGNORED("_Znwm"), IGNORED("_Znam"), IGNORED("_ZdlPv"), IGNORED("_ZdlPvm"),
    IGNORED("_ZdaPv"), IGNORED("printf"), IGNORED("fprintf"), IGNORED("dprintf"), IGNORED("vprintf"),
    IGNORED("vfprintf"), IGNORED("puts"), IGNORED("fputs"), IGNORED("putc"), IGNORED("fputc"), IGNORED("putchar"),
    IGNORED("overflow"), IGNORED("fwrite"), IGNORED("write"), IGNORED("fflush"), IGNORED("fclose"), IGNORED("feof"),
    IGNORED("ferror"), IGNORED("ungetc"), IGNORED("perror"), IGNORED("error"), IGNORED("exit"), IGNORED("setjmp"),
    IGNORED("_setjmp"), IGNORED("sigsetjmp"),
    {0},
};
