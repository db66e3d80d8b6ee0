/* The hooks that instrumented code calls. A `shape` packs small numbers into its bytes, starting at the lowest byte.
 * A `site` is an address within the unit's map. Values are passed as zero-extended bit patterns. */
#ifndef INQUEST_HOOKS_H
#define INQUEST_HOOKS_H

#include "shared.h"

/* Selects the traced function bodies. It is set only on the main thread, so the runtime needs no locks. */
extern _Thread_local uint8_t __inquest_tracing;
extern const uint8_t *volatile __inquest_current_block;
extern expr __inquest_passed[MAX_CALL_ARGUMENTS];
/* The expression of a function's result. The second entry is used when the result is a pair. */
extern expr __inquest_returned[2];

int __inquest_start(int count, char **vector);
char **__inquest_argument_vector(char **vector);

/* The shape is the operation, the width of its operands, that of its result, and a float comparison's mask. */
expr __inquest_binary(uint32_t shape, expr a, expr b, uint64_t a_value, uint64_t b_value, uint64_t result);
expr __inquest_convert(uint32_t shape, expr a, uint64_t a_value, uint64_t result);
expr __inquest_select(uint32_t width, expr condition, expr a, expr b, uint64_t taken, uint64_t a_value,
                      uint64_t b_value);

void __inquest_branch(const char *site, expr condition, uint64_t taken, uint64_t left, uint64_t right);
/* A branch on an integer comparison that has no other use. Its expression is built only if the branch is recorded.
 * The shape is the operation, the width, each operand's extension, whether the operands are swapped, and the side
 * taken. */
void __inquest_compare(const char *site, uint64_t shape, expr a, expr b, uint64_t left, uint64_t right);
void __inquest_switch(const char *site, expr chosen, uint64_t value);
void __inquest_divisor(const char *site, expr divisor, uint64_t value);

/* Adds an index times its stride to `offset`. `count` is the array's length, or zero if it is unknown. */
expr __inquest_index(const char *site, expr offset, expr index, uint64_t value, uint64_t stride, uint64_t count);
expr __inquest_address(expr base, uint64_t base_value, expr offset, uint64_t result);
/* `base` is the expression of the address, or of one at a fixed distance from it. */
expr __inquest_load(const char *site, uint64_t address, expr base, uint64_t value, uint64_t size);
void __inquest_store(const char *site, uint64_t address, expr base, expr stored, uint64_t size);
/* Faster load and store hooks for the common sizes. */
#define DECLARE_WORD_HOOKS(size)                                                              \
    expr __inquest_load##size(const char *site, uint64_t address, expr base, uint64_t value); \
    void __inquest_store##size(const char *site, uint64_t address, expr base, expr stored)
DECLARE_WORD_HOOKS(1);
DECLARE_WORD_HOOKS(2);
DECLARE_WORD_HOOKS(4);
DECLARE_WORD_HOOKS(8);
void __inquest_copy(const char *site, uint64_t to, expr to_pointer, uint64_t size, expr length, uint64_t from,
                    expr from_pointer);
void __inquest_fill(const char *site, uint64_t to, expr to_pointer, uint64_t size, expr length, uint64_t value,
                    expr byte);

/* A `long double` has the expression of the nearest `double`, whose bits are `value`. */
expr __inquest_load_extended(uint64_t address, uint64_t value);
void __inquest_store_extended(uint64_t address, expr stored);

/* The expression of `argc`. */
expr __inquest_argument_count(uint64_t value);
/* Called after `va_start` has filled `list`, in a function with `named` named parameters. */
void __inquest_variadic(uint64_t list, uint64_t named);
/* The shape is the position, the kind and the width. */
void __inquest_argument(uint32_t shape, expr argument, uint64_t value);
/* The shape is the number of arguments, and the result's kind and width. The ticket goes to `after_call`. */
uint32_t __inquest_before_call(const char *site, void *callee, const char *name, uint32_t shape);
expr __inquest_after_call(uint32_t ticket, uint64_t result);

#endif
