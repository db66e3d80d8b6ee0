/* Models of library functions. The real function always runs; a model only says how expressions flow. */
#ifndef INQUEST_MODELS_H
#define INQUEST_MODELS_H

#include "runtime.h"

struct argument {
    uint64_t value;
    /* Live, or zero. */
    expr expr;
    /* A width of zero marks a value that is no scalar. */
    uint8_t kind, width;
};

/* A call that has left the traced code. Callbacks can make more before it returns. */
struct call {
    uint32_t ticket;
    const char *site;
    void *callee;
    const struct model *model;
    unsigned count, result_width;
    struct argument arguments[MAX_CALL_ARGUMENTS];
    uint64_t result;

    /* What `before` leaves for `after`. */
    enum stream stream;
    uint64_t position, size;
    struct box box;
    struct window {
        uint8_t size, step;
        uint8_t bytes[OUTPUT_WINDOW];
    } windows[MAX_CALL_ARGUMENTS];
};

struct model {
    /* Without the C library's prefixes and suffixes: `fread` also stands for `__fread_unlocked_chk`. */
    const char *name;
    /* A call with fewer is to some other function of that name. */
    unsigned least_arguments;
    /* Returns whether `after` is needed. Without it, `after` always is. */
    bool (*before)(struct call *);
    /* Returns the expression of the result. Without it, the result is concrete. */
    expr (*after)(struct call *);
    /* Tells apart the functions that share this code. */
    int variant;
};

/* Each list ends with an entry that has no name. */
extern const struct model inquest_input_models[], inquest_string_models[], inquest_library_models[],
    inquest_box_models[];
extern const struct model inquest_closed_box;

/* boxes.c */
/* Finishes a call of the `scanf` family that read this text from a stream. */
expr inquest_box_scanned(struct call *call, uint32_t text, unsigned format);

#endif
