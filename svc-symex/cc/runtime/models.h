/* Models of library functions. The real function always runs, and a model only describes how expressions flow
 * through it. */
#ifndef INQUEST_MODELS_H
#define INQUEST_MODELS_H

#include "shadow.h"

#define INPUT_FILE "A"

struct text {
    uint64_t address, size;
};

struct argument {
    uint64_t value;
    /* A live expression, or zero if the argument is concrete. */
    expr expr;
    /* A width of zero marks a value that is not a scalar. */
    uint8_t kind, width;
};

/* A call from traced code into untraced code. Callbacks can start more calls before it returns. */
struct call {
    uint32_t ticket;
    const char *site;
    void *callee;
    const char *name;
    const struct model *model;
    unsigned count, result_kind, result_width;
    struct argument arguments[MAX_CALL_ARGUMENTS];
    uint64_t result;

    /* Data that `before` saves for `after`. */
    stream_id stream;
    uint64_t position, size;
    struct box box;
    struct window {
        uint8_t size, step;
        uint8_t bytes[OUTPUT_WINDOW];
    } windows[MAX_CALL_ARGUMENTS];
};

struct model {
    /* The name without the C library's prefixes and suffixes: `fread` also matches `__fread_unlocked_chk`. For C++,
     * the part of the mangled name after the class. */
    const char *name;
    /* A call with fewer arguments is assumed to be to another function of the same name. */
    unsigned least_arguments;
    /* Runs before the call, and returns whether `after` is needed. If this is null, `after` always runs. */
    bool (*before)(struct call *);
    /* Runs after the call, and returns the expression of the result. If this is null, the result is concrete. */
    expr (*after)(struct call *);
    /* Distinguishes the functions that share `before` and `after`. */
    int variant;
};

/* Each list ends with an entry that has no name. */
extern const struct model inquest_input_models[], inquest_string_models[], inquest_search_models[],
    inquest_character_models[], inquest_option_models[], inquest_library_models[], inquest_box_models[],
    inquest_cxx_string_models[], inquest_cxx_istream_models[], inquest_cxx_stringstream_models[],
    inquest_cxx_function_models[], inquest_cxx_ifstream_models[], inquest_lookup_models[];
extern const struct model inquest_closed_box, inquest_ignored;

/* catalogue.c */
const struct model *inquest_model_named(const char *name);
const char *inquest_name_behind_pointer(const void *callee);

/* boxes.c */
/* Records a finished call as a black-box call that read the list `text`. `format` is the address of its format
 * string, or zero. */
bool inquest_box_read(struct call *call, uint32_t text, uint64_t format);
/* Marks bytes of an argument's buffer as output of the last black-box call. */
expr inquest_box_output(const struct call *call, unsigned position, unsigned offset, unsigned size);
/* Finishes a call of the `scanf` family that read this text from a stream. */
expr inquest_box_scanned(struct call *call, uint32_t text, unsigned format);

/* libraries.c */
void inquest_index_libraries(void);
/* Returns the location of the expression that represents the state of a function's library, or null. */
expr *inquest_library_state(const void *function);

/* suggestions.c. `own` is a list of bytes from the input. */
void inquest_suggest_text(const char *site, uint32_t own, const char *text);
void inquest_suggest_fields(const char *site, uint32_t own, char separator);

/* lookups.c */
void inquest_note_lookup(enum lookup kind, uint64_t name);

/* input_models.c */
/* Copies bytes with their expressions if the descriptor reads the input, and returns how many. */
uint64_t inquest_peek(struct call *call, int descriptor, uint64_t position, uint8_t *bytes, uint64_t most);

/* string_models.c and search_models.c. Each function returns the expression of a position, or zero if no input is
 * involved. */
expr inquest_find(uint64_t address, uint64_t size, expr needle, uint8_t needle_value);
/* `position` is where the needle was found. */
expr inquest_search(struct text haystack, struct text needle, uint64_t position, bool ignores_case);
expr inquest_find_member(struct text text, struct text set, bool is_member);

/* cxx_string_models.c */
struct text inquest_cxx_string(uint64_t object);
/* Sets the expression of a string's length field to the expression that `strlen` would return. */
void inquest_note_cxx_length(uint64_t object);

#endif
