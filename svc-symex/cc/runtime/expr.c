/* Building expressions in the shared arena. */
#include "runtime.h"

enum { RECENT_BITS = 10, SMALL_CONSTANTS = 128, WIDTH_CLASSES = 4 };

/* Recently built nodes by their hash. Loops build the same ones again and again. */
static struct recent {
    expr id;
    /* More of the hash, which spares most looks at the node. */
    uint32_t check;
} recent[1 << RECENT_BITS];

void inquest_truncate(void) {
    inquest_shared->report.truncated = 1;
    inquest_symbolic = false;
    /* Nothing more can be learned, so later calls take the fast bodies. */
    __inquest_tracing = 0;
}

expr inquest_new_node(struct node node) {
    expr id = inquest_shared->report.node_count;
    if (id >= MAX_NODES) {
        inquest_truncate();
    }
    if (!inquest_symbolic) {
        return 0;
    }
    *(struct node *)touched(&inquest_shared->nodes[id]) = node;
    /* The run can be killed at any moment, so a count never gets ahead of what it counts. */
    __atomic_store_n(&inquest_shared->report.node_count, id + 1, __ATOMIC_RELEASE);
    return id;
}

expr inquest_node(enum op op, unsigned width, uint32_t a, uint32_t b, uint32_t c, uint64_t value) {
    if (!inquest_symbolic) {
        return 0;
    }
    value &= mask_of(width);
    uint64_t hash = (value + ((uint64_t)a << 21) + ((uint64_t)b << 41) + ((op << 8 | width) << 7)) * UINT64_C(0x9e3779b97f4a7c15);
    struct recent *slot = &recent[hash >> (64 - RECENT_BITS)];
    if (slot->check == (uint32_t)(hash >> 16) && slot->id) {
        const struct node *old = node_of(slot->id);
        if (old->value == value && old->a == a && old->b == b && old->c == c && old->op == op && old->width == width) {
            return slot->id;
        }
    }
    slot->check = hash >> 16;
    return slot->id = inquest_new_node((struct node){op, width, a, b, c, value});
}

expr inquest_constant(uint64_t value, unsigned width) {
    static expr small[WIDTH_CLASSES][SMALL_CONSTANTS];
    if (value >= SMALL_CONSTANTS || width < 8 || width & (width - 1) || !inquest_symbolic) {
        return inquest_node(OP_CONST, width, 0, 0, 0, value);
    }
    expr *known = &small[__builtin_ctz(width / 8)][value];
    if (!*known) {
        *known = inquest_new_node((struct node){OP_CONST, width, 0, 0, 0, value});
    }
    return *known;
}

expr inquest_operand(expr id, uint64_t value, unsigned width) {
    return live(id, value, width) ? id : inquest_constant(value, width);
}

expr inquest_extract(expr from, unsigned low, unsigned width) {
    const struct node *node = node_of(from);
    if (low == 0 && width == node->width) {
        return from;
    }
    if (node->op == OP_EXTRACT) {
        return inquest_extract(node->a, node->b + low, width);
    }
    if (node->op == OP_ZEXT || node->op == OP_SEXT) {
        if (low + width <= node_of(node->a)->width) {
            return inquest_extract(node->a, low, width);
        }
        if (low == 0) {
            return inquest_extend(node->op, node->a, width);
        }
    }
    return inquest_node(OP_EXTRACT, width, from, low, 0, node->value >> low);
}

expr inquest_extend(enum op op, expr from, unsigned width) {
    const struct node *node = node_of(from);
    if (width == node->width) {
        return from;
    }
    if (node->op == OP_ZEXT || node->op == op) {
        return inquest_extend(node->op, node->a, width);
    }
    return inquest_node(op, width, from, 0, 0, op == OP_SEXT ? (uint64_t)as_signed(node->value, node->width) : node->value);
}

expr inquest_add(expr a, expr b) {
    return inquest_node(OP_ADD, node_of(a)->width, a, b, 0, node_of(a)->value + node_of(b)->value);
}

expr inquest_add_constant(expr a, uint64_t addend) {
    const struct node *node = node_of(a);
    if (node->op == OP_ADD && node_of(node->b)->op == OP_CONST) {
        addend += node_of(node->b)->value;
        a = node->a;
    }
    return addend & mask_of(node->width) ? inquest_add(a, inquest_constant(addend, node->width)) : a;
}

expr inquest_equal(expr a, expr b) { return inquest_node(OP_EQ, 1, a, b, 0, node_of(a)->value == node_of(b)->value); }

expr inquest_less(expr a, expr b) { return inquest_node(OP_ULT, 1, a, b, 0, node_of(a)->value < node_of(b)->value); }

expr inquest_choose(expr condition, expr a, expr b) {
    return inquest_node(OP_ITE, node_of(a)->width, condition, a, b, node_of(node_of(condition)->value ? a : b)->value);
}

expr *inquest_list(uint32_t length, uint32_t *list) {
    *list = inquest_shared->report.list_words;
    if (!inquest_symbolic) {
        return NULL;
    }
    if ((uint64_t)*list + 1 + length > MAX_LIST_WORDS) {
        inquest_truncate();
        return NULL;
    }
    *(uint32_t *)touched(&inquest_shared->lists[*list]) = length;
    inquest_shared->report.list_words += 1 + length;
    return &inquest_shared->lists[*list + 1];
}
