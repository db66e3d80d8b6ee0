/* The hooks for calls. They pass expressions to traced functions, and choose a model for any other function. */
#include "models.h"

#include <errno.h>

enum { MAX_PENDING_CALLS = 32, KNOWN_CALLEES = 128 };
/* A ticket links `before_call` to `after_call`. These special tickets are for calls that need no saved state. */
enum { TICKET_TRACED, TICKET_CONCRETE, FIRST_TICKET };

LINKER_SYMBOL void *const __start_inquest_functions[], *const __stop_inquest_functions[];

expr __inquest_passed[MAX_CALL_ARGUMENTS];
expr __inquest_returned[2];

static struct argument arguments[MAX_CALL_ARGUMENTS];
static unsigned argument_count;
/* The calls in progress. This is a ring buffer, because some calls never return after `longjmp` or an exception. */
static struct call pending[MAX_PENDING_CALLS];
static uint32_t next_ticket = FIRST_TICKET;

static void **traced_functions;
static size_t traced_mask;
static struct callee {
    const void *key;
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
    inquest_index_libraries();
}

/* Looks up a function's model. The name is the cache key if there is one, because `memcpy` and `memmove` may share
 * an address. */
static const struct model *model_of(void *callee, const char *name) {
    const void *key = name ? (const void *)name : callee;
    struct callee *slot = &known[hash_of(key) % KNOWN_CALLEES];
    if (slot->key != key || !slot->model) {
        name = name ? name : inquest_name_behind_pointer(callee);
        *slot = (struct callee){key, name ? inquest_model_named(name) : &inquest_closed_box};
    }
    return slot->model;
}

void __inquest_argument(uint32_t shape, expr argument, uint64_t value) {
    unsigned width = field_of(shape, 2);
    argument_count = field_of(shape, 0) + 1;
    arguments[argument_count - 1] = (struct argument){value, live(argument, value, width), field_of(shape, 1), width};
}

/* Stores the expressions of the last call's variadic arguments where `va_arg` will read them. */
void __inquest_variadic(uint64_t list, uint64_t named) {
#if defined(__x86_64__)
    enum { SLOT = 8, FLOAT_SLOT = 16, INTEGERS_END = 48, FLOATS_END = 176 };
    struct {
        uint32_t integer_offset, float_offset;
        uint64_t stack, registers;
    } cursor = *(const __typeof__(cursor) *)as_pointer(list);
    inquest_shadow_write(cursor.registers, FLOATS_END, 0);
    for (const struct argument *argument = arguments + named; argument < arguments + argument_count; argument++) {
        __inquest_passed[argument - arguments] = 0;
        bool is_float = argument->kind == KIND_FLOAT;
        uint32_t *offset = is_float ? &cursor.float_offset : &cursor.integer_offset;
        bool is_in_register = *offset < (is_float ? FLOATS_END : INTEGERS_END);
        inquest_shadow_write(is_in_register ? cursor.registers + *offset : cursor.stack, argument->width / 8, argument->expr);
        *offset += is_float ? FLOAT_SLOT : SLOT;
        cursor.stack += is_in_register ? 0 : SLOT;
    }
#else
    (void)list;
    (void)named;
#endif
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
    if (!model->before && !model->after) {
        return TICKET_CONCRETE;
    }
    struct call *call = &pending[next_ticket % MAX_PENDING_CALLS];
    call->ticket = next_ticket;
    call->name = name;
    call->site = site;
    call->callee = callee;
    call->model = model;
    call->count = count;
    call->result_kind = field_of(shape, 1);
    call->result_width = field_of(shape, 2);
    for (unsigned index = 0; index < count; index++) {
        call->arguments[index] = arguments[index];
    }
    int saved = errno;
    bool needs_after = (!model->before || model->before(call)) && model->after;
    if (model == &inquest_closed_box) {
        /* An unknown function may unmap memory. */
        inquest_forget_pages();
    }
    errno = saved;
    return needs_after ? next_ticket++ : TICKET_CONCRETE;
}

expr __inquest_after_call(uint32_t ticket, uint64_t result) {
    if (ticket == TICKET_TRACED) {
        return __inquest_returned[0];
    }
    __inquest_returned[1] = 0;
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
