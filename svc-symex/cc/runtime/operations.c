/* The hooks for arithmetic. */
#include "expr.h"

OUT_OF_LINE expr binary(uint32_t shape, expr a, expr b, uint64_t a_value, uint64_t b_value, uint64_t result) {
    enum op op = field_of(shape, 0);
    unsigned width = field_of(shape, 1);
    a = live(a, a_value, width);
    b = live(b, b_value, width);
    if (!(a | b)) {
        return 0;
    }
    /* Fold constants. Otherwise, a counter that starts from the input would build a chain of one node per iteration. */
    if (!b && (op == OP_ADD || op == OP_SUB)) {
        return inquest_add_constant(a, result - a_value);
    }
    a = a ? a : inquest_constant(a_value, width);
    b = b ? b : inquest_constant(b_value, width);
    return inquest_node(op, field_of(shape, 2), a, b, field_of(shape, 3), result);
}

expr __inquest_binary(uint32_t shape, expr a, expr b, uint64_t a_value, uint64_t b_value, uint64_t result) {
    return a | b ? binary(shape, a, b, a_value, b_value, result) : 0;
}

OUT_OF_LINE expr convert(uint32_t shape, expr a, uint64_t result) {
    enum op op = field_of(shape, 0);
    unsigned width = field_of(shape, 2);
    switch (op) {
    case OP_EXTRACT:
        return inquest_extract(a, 0, width);
    case OP_ZEXT:
    case OP_SEXT:
        return inquest_extend(op, a, width);
    default:
        return inquest_node(op, width, a, 0, 0, result);
    }
}

expr __inquest_convert(uint32_t shape, expr a, uint64_t a_value, uint64_t result) {
    return live(a, a_value, field_of(shape, 1)) ? convert(shape, a, result) : 0;
}

expr __inquest_select(uint32_t width, expr condition, expr a, expr b, uint64_t taken, uint64_t a_value,
                      uint64_t b_value) {
    if (!live(condition, taken, 1)) {
        return taken ? a : b;
    }
    a = inquest_operand(a, a_value, width);
    b = inquest_operand(b, b_value, width);
    return inquest_choose(condition, a, b);
}
