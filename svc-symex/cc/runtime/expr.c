/* The expression builders that are not inline. */
#include "expr.h"

struct recent inquest_recent[1 << RECENT_BITS];
expr inquest_small_constants[WIDTH_CLASSES][SMALL_CONSTANTS];

void inquest_truncate(void) {
    inquest_shared->report.truncated = 1;
    inquest_symbolic = false;
    /* No more expressions can be recorded, so later calls use the fast function bodies. */
    __inquest_tracing = 0;
}

expr inquest_make_constant(uint64_t value, unsigned width) {
    expr *known = small_constant(value, width);
    return known ? *known = inquest_new_node(OP_CONST, width, 0, 0, 0, value) : inquest_node(OP_CONST, width, 0, 0, 0, value);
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
