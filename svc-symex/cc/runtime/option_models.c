/* Models of `getopt` and related functions. `optarg` needs no model, because it points into an argument. */
#include "models.h"

#include <getopt.h>

enum { MAX_OPTION_BYTES = 256, MAX_OPTIONS = 256 };

/* Suggests `dashes`, the first `length` bytes of `name`, and `value`, joined. */
static void suggest_option(const struct call *call, uint32_t argument, const char *dashes, const char *name,
                           size_t length, const char *value) {
    char text[MAX_OPTION_BYTES];
    size_t used = 0;
    while (*dashes) {
        text[used++] = *dashes++;
    }
    while (*name && length-- && used < sizeof text / 2) {
        text[used++] = *name++;
    }
    do {
        text[used++] = *value;
    } while (*value++);
    inquest_suggest_text(call->site, argument, text);
}

static void suggest_options(const struct call *call, uint32_t argument) {
    for (const char *letter = as_pointer(call->arguments[2].value); letter && *letter; letter++) {
        if (*letter != ':' && *letter != '+' && *letter != '-') {
            suggest_option(call, argument, "-", letter, 1, letter[1] == ':' ? "1" : "");
        }
    }
    const struct option *options = call->count > 3 ? as_pointer(call->arguments[3].value) : NULL;
    for (size_t index = 0; options && index < MAX_OPTIONS && options[index].name; index++) {
        if (options[index].has_arg != required_argument) {
            suggest_option(call, argument, "--", options[index].name, SIZE_MAX, "");
        }
        if (options[index].has_arg != no_argument) {
            suggest_option(call, argument, "--", options[index].name, SIZE_MAX, "=1");
        }
    }
}

/* Suggests each declared option as the first argument that the parser looks at. */
static bool before_getopt(struct call *call) {
    static const char *last_site;
    int next = optind ? optind : 1;
    if (last_site != call->site && next < (int)call->arguments[0].value) {
        uint64_t argument = inquest_read_word(call->arguments[1].value + next * sizeof(char *));
        uint64_t size = inquest_string_bytes(argument, MAX_OPTION_BYTES);
        if (inquest_depends_on_input(argument, size)) {
            last_site = call->site;
            suggest_options(call, inquest_byte_list(argument, size));
        }
    }
    return true;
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

/* The result for a short option is the expression of its letter, so solving the `switch` on it finds the other
 * options. */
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

const struct model inquest_option_models[] = {
    {"getopt", 3, before_getopt, after_getopt, 0},
    {"posix_getopt", 3, before_getopt, after_getopt, 0},
    {"getopt_long", 5, before_getopt, after_getopt, 0},
    {"getopt_long_only", 5, before_getopt, after_getopt, 0},
    {0},
};
