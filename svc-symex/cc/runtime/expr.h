/* Builds expressions in the shared arena. The functions that nearly every traced operation needs are inline. Once
 * the arena is full, all builders return zero. */
#ifndef INQUEST_EXPR_H
#define INQUEST_EXPR_H

#include "runtime.h"

enum { RECENT_BITS = 10, SMALL_CONSTANTS = 256, WIDTH_CLASSES = 4 };

#pragma GCC visibility push(hidden)

/* Recently built nodes, indexed by hash. Loops build the same nodes repeatedly. */
extern struct recent {
    expr id;
    /* More bits of the hash, which avoid most comparisons with the node. */
    uint32_t check;
} inquest_recent[1 << RECENT_BITS];
extern expr inquest_small_constants[WIDTH_CLASSES][SMALL_CONSTANTS];

void inquest_truncate(void);
expr inquest_make_constant(uint64_t value, unsigned width);
expr inquest_extract(expr from, unsigned low, unsigned width);
expr inquest_extend(enum op op, expr from, unsigned width);
expr inquest_add(expr a, expr b);
expr inquest_add_constant(expr a, uint64_t addend);
expr inquest_equal(expr a, expr b);
expr inquest_less(expr a, expr b);
expr inquest_choose(expr condition, expr a, expr b);
/* Allocates a list. Returns a pointer to its entries, or null if the arena is full. */
expr *inquest_list(uint32_t length, uint32_t *list);

#pragma GCC visibility pop

static inline const struct node *node_of(expr id) { return &inquest_shared->nodes[id]; }

/* Reads shared memory before a write. A read fault maps many pages at once, whereas a write fault maps only one. */
static inline void *touched(void *shared) {
    (void)*(volatile char *)shared;
    return shared;
}

/* Adds a node without looking for an equal one. */
static inline expr inquest_new_node(enum op op, unsigned width, uint32_t a, uint32_t b, uint32_t c, uint64_t value) {
    struct shared *shared = inquest_shared;
    expr id = shared->report.node_count;
    if (UNLIKELY(id >= MAX_NODES || !inquest_symbolic)) {
        if (id >= MAX_NODES) {
            inquest_truncate();
        }
        return 0;
    }
    *(struct node *)touched(&shared->nodes[id]) = (struct node){op, width, a, b, c, value};
    /* The run can be killed at any moment, so the count is updated only after the node is written. */
    __atomic_store_n(&shared->report.node_count, id + 1, __ATOMIC_RELEASE);
    return id;
}

static inline expr inquest_node(enum op op, unsigned width, uint32_t a, uint32_t b, uint32_t c, uint64_t value) {
    value &= mask_of(width);
    uint64_t hash = (value + ((uint64_t)a << 21) + ((uint64_t)b << 41) + ((op << 8 | width) << 7)) * UINT64_C(0x9e3779b97f4a7c15);
    struct recent *slot = &inquest_recent[hash >> (64 - RECENT_BITS)];
    if (slot->check == (uint32_t)(hash >> 16) && slot->id && inquest_symbolic) {
        const struct node *old = node_of(slot->id);
        if (old->value == value && old->a == a && old->b == b && old->c == c && old->op == op && old->width == width) {
            return slot->id;
        }
    }
    slot->check = hash >> 16;
    return slot->id = inquest_new_node(op, width, a, b, c, value);
}

/* Returns the cache slot for a small constant of a common width, or null for any other constant. */
static inline expr *small_constant(uint64_t value, unsigned width) {
    bool is_small = value < SMALL_CONSTANTS && width >= 8 && !(width & (width - 1));
    return is_small ? &inquest_small_constants[__builtin_ctz(width / 8)][value] : NULL;
}

static inline expr inquest_constant(uint64_t value, unsigned width) {
    const expr *known = small_constant(value, width);
    return known && *known && inquest_symbolic ? *known : inquest_make_constant(value, width);
}

/* Returns `id` if it is live, meaning that its concrete value and width still match. Otherwise returns zero. */
static inline expr live(expr id, uint64_t value, unsigned width) {
    return id && node_of(id)->value == value && node_of(id)->width == width ? id : 0;
}

/* `id` if it is live, otherwise a constant. */
static inline expr inquest_operand(expr id, uint64_t value, unsigned width) {
    return live(id, value, width) ? id : inquest_constant(value, width);
}

#endif
