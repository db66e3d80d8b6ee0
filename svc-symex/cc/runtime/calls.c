/* The hooks for calls: passing expressions to traced functions, and choosing a model for any other. */
#include "models.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PENDING_CALLS = 32, KNOWN_CALLEES = 256 };
/* The tickets of calls that need no state. */
enum { TICKET_TRACED, TICKET_CONCRETE, FIRST_TICKET };

LINKER_SYMBOL void *const __start_inquest_functions[], *const __stop_inquest_functions[];

expr __inquest_passed[MAX_CALL_ARGUMENTS];
expr __inquest_returned;

static struct argument arguments[MAX_CALL_ARGUMENTS];
/* A ring, because `longjmp` and exceptions leave calls that never return. */
static struct call pending[MAX_PENDING_CALLS];
static uint32_t next_ticket = FIRST_TICKET;

static void **traced_functions;
static size_t traced_mask;
static struct {
    void *callee;
    const struct model *model;
} known[KNOWN_CALLEES];

static size_t hash_of(const void *function) { return (uintptr_t)function * UINT64_C(0x9e3779b97f4a7c15) >> 32; }

static void **traced_slot(const void *function) {
    size_t index = hash_of(function);
    while (traced_functions[index & traced_mask] && traced_functions[index & traced_mask] != function) {
        index++;
    }
    return &traced_functions[index & traced_mask];
}

void inquest_index_functions(void) {
    size_t count = ((uintptr_t)__stop_inquest_functions - (uintptr_t)__start_inquest_functions) / sizeof(void *);
    while (traced_mask < 2 * count) {
        traced_mask = 2 * traced_mask + 1;
    }
    traced_functions = (void **)inquest_reserve((traced_mask + 1) * sizeof(void *));
    for (size_t index = 0; index < count; index++) {
        *traced_slot(__start_inquest_functions[index]) = __start_inquest_functions[index];
    }
}

/* What follows the prefix, or null if the text does not start with it. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) {
        text++;
        prefix++;
    }
    return *prefix ? NULL : text;
}

static const char *skip_any(const char *text, const char *const *parts) {
    for (; *parts; parts++) {
        const char *rest = after(text, *parts);
        text = rest ? rest : text;
    }
    return text;
}

static const struct model *model_named(const char *name) {
    static const char *const prefixes[] = {"__isoc99_", "__isoc23_", "_IO_", "__", NULL};
    static const char *const suffixes[] = {"64", "_unlocked", "_chk", NULL};
    static const struct model *const lists[] = {inquest_input_models, inquest_string_models, inquest_library_models,
                                                inquest_box_models};
    name = skip_any(name, prefixes);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (const struct model *model = lists[list]; model->name; model++) {
            const char *rest = after(name, model->name);
            if (rest && !*skip_any(rest, suffixes)) {
                return model;
            }
        }
    }
    return &inquest_closed_box;
}

/* Programs often call these through pointers, as allocation hooks and comparators. */
static const char *name_behind_pointer(const void *callee) {
#define NAMED(function) {(const void *)(function), #function}
    const struct {
        const void *function;
        const char *name;
    } common[] = {NAMED(malloc), NAMED(calloc), NAMED(realloc),    NAMED(free),
                  NAMED(strcmp), NAMED(memcmp), NAMED(strcasecmp), NAMED(strncmp)};
    for (size_t index = 0; index < COUNT_OF(common); index++) {
        if (common[index].function == callee) {
            return common[index].name;
        }
    }
    return NULL;
}

static const struct model *model_of(void *callee, const char *name) {
    name = name ? name : name_behind_pointer(callee);
    size_t slot = hash_of(callee) % KNOWN_CALLEES;
    if (callee && name && known[slot].callee != callee) {
        known[slot].callee = callee;
        known[slot].model = model_named(name);
    }
    return callee && known[slot].callee == callee ? known[slot].model : &inquest_closed_box;
}

void __inquest_entered(void) {
    for (int index = 0; index < MAX_CALL_ARGUMENTS; index++) {
        __inquest_passed[index] = 0;
    }
}

void __inquest_argument(uint32_t shape, expr argument, uint64_t value) {
    unsigned width = field_of(shape, 2);
    arguments[field_of(shape, 0)] = (struct argument){value, live(argument, value, width), field_of(shape, 1), width};
}

uint32_t __inquest_before_call(const char *site, void *callee, const char *name, uint32_t shape) {
    if (!inquest_symbolic) {
        return TICKET_CONCRETE;
    }
    unsigned count = field_of(shape, 0);
    if (*traced_slot(callee)) {
        for (unsigned index = 0; index < count; index++) {
            __inquest_passed[index] = arguments[index].expr;
        }
        return TICKET_TRACED;
    }
    const struct model *model = model_of(callee, name);
    if (count < model->least_arguments) {
        model = &inquest_closed_box;
    }
    struct call *call = &pending[next_ticket % MAX_PENDING_CALLS];
    call->ticket = next_ticket;
    call->site = site;
    call->callee = callee;
    call->model = model;
    call->count = count;
    call->result_width = field_of(shape, 2);
    for (unsigned index = 0; index < count; index++) {
        call->arguments[index] = arguments[index];
    }
    int saved = errno;
    bool needs_after = (!model->before || model->before(call)) && model->after;
    errno = saved;
    return needs_after ? next_ticket++ : TICKET_CONCRETE;
}

expr __inquest_after_call(uint32_t ticket, uint64_t result) {
    if (ticket == TICKET_TRACED) {
        return __inquest_returned;
    }
    struct call *call = &pending[ticket % MAX_PENDING_CALLS];
    if (ticket == TICKET_CONCRETE || call->ticket != ticket || !inquest_symbolic) {
        return 0;
    }
    call->ticket = 0;
    call->result = result;
    int saved = errno;
    expr returned = call->model->after(call);
    errno = saved;
    /* Reusing the slot keeps the ring's other pages untouched. */
    next_ticket -= ticket + 1 == next_ticket;
    return live(returned, result, call->result_width);
}
