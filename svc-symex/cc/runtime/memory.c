/* The hooks for addresses, loads and stores. */
#include "shadow.h"

/* A longer fill is concrete. */
enum { MAX_SYMBOLIC_FILL = 4096 };
/* An address that is further than this from its base is treated as concrete. */
enum { MAX_FIELD_OFFSET = 1 << 16 };

OUT_OF_LINE expr add_index(const char *site, expr offset, expr index, uint64_t value, uint64_t stride, uint64_t count) {
    if (count) {
        inquest_record_index(site, index, count);
        inquest_note_bound(index, count);
    }
    expr scaled = stride == 1 ? index : inquest_node(OP_MUL, 64, index, inquest_constant(stride, 64), 0, value * stride);
    return offset ? inquest_add(offset, scaled) : scaled;
}

expr __inquest_index(const char *site, expr offset, expr index, uint64_t value, uint64_t stride, uint64_t count) {
    return live(index, value, 64) ? add_index(site, offset, index, value, stride, count) : offset;
}

expr __inquest_address(expr base, uint64_t base_value, expr offset, uint64_t result) {
    if (!(base | offset)) {
        return 0;
    }
    base = live(base, base_value, 64);
    expr varying = base && offset ? inquest_add(base, offset) : base | offset;
    return varying ? inquest_add_constant(varying, result - node_of(varying)->value) : 0;
}

/* The expression of an address that is `base`, or a fixed distance from it. */
static expr pointer_from(expr base, uint64_t address) {
    uint64_t distance = address - node_of(base)->value;
    bool is_near = node_of(base)->width == 64 && distance + MAX_FIELD_OFFSET <= UINT64_C(2) * MAX_FIELD_OFFSET;
    return is_near && inquest_symbolic ? inquest_add_constant(base, distance) : 0;
}

expr __inquest_load(const char *site, uint64_t address, expr base, uint64_t value, uint64_t size) {
    expr pointer = base ? pointer_from(base, address) : 0;
    if (pointer) {
        expr entry = inquest_table_load(pointer, size, value);
        inquest_record_access(site, pointer, size, address, !entry);
        if (entry) {
            return entry;
        }
    }
    return inquest_shadow_read(address, size, value);
}

void __inquest_store(const char *site, uint64_t address, expr base, expr stored, uint64_t size) {
    expr pointer = base ? pointer_from(base, address) : 0;
    if (pointer) {
        inquest_record_access(site, pointer, size, address, true);
    }
    inquest_shadow_write(address, size, stored);
}

#define WORD_HOOKS(size)                                                                                          \
    expr __inquest_load##size(const char *site, uint64_t address, expr base, uint64_t value) {                    \
        return base ? __inquest_load(site, address, base, value, size) : read_word_shadow(address, size, value);  \
    }                                                                                                             \
    void __inquest_store##size(const char *site, uint64_t address, expr base, expr stored) {                      \
        base ? __inquest_store(site, address, base, stored, size) : write_word_shadow(address, size, stored);     \
    }

WORD_HOOKS(1)
WORD_HOOKS(2)
WORD_HOOKS(4)
WORD_HOOKS(8)

void inquest_check_range(const char *site, uint64_t address, expr pointer, uint64_t size, expr length) {
    if (live(pointer, address, 64)) {
        inquest_record_access(site, pointer, size, address, true);
    }
    if (size && live(length, size, 64)) {
        expr last = inquest_add_constant(inquest_add(length, inquest_operand(pointer, address, 64)), -UINT64_C(1));
        inquest_record_access(site, last, 1, address, false);
    }
}

void __inquest_copy(const char *site, uint64_t to, expr to_pointer, uint64_t size, expr length, uint64_t from,
                    expr from_pointer) {
    inquest_check_range(site, to, to_pointer, size, length);
    inquest_check_range(site, from, from_pointer, size, length);
    inquest_shadow_copy(to, from, size);
}

void __inquest_fill(const char *site, uint64_t to, expr to_pointer, uint64_t size, expr length, uint64_t value,
                    expr byte) {
    inquest_check_range(site, to, to_pointer, size, length);
    inquest_shadow_write(to, size, 0);
    for (uint64_t index = 0; live(byte, value, 8) && index < smaller(size, MAX_SYMBOLIC_FILL); index++) {
        inquest_shadow_write(to + index, 1, byte);
    }
}
