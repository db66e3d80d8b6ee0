/* The hooks for addresses, loads and stores. */
#include "runtime.h"

/* A longer fill is concrete. */
enum { MAX_SYMBOLIC_FILL = 4096 };

expr __inquest_index(const char *site, expr offset, expr index, uint64_t value, uint64_t stride, uint64_t count) {
    if (!live(index, value, 64)) {
        return offset;
    }
    if (count) {
        inquest_record_index(site, index, count);
        inquest_note_bound(index, count);
    }
    expr scaled = stride == 1 ? index : inquest_node(OP_MUL, 64, index, inquest_constant(stride, 64), 0, value * stride);
    return offset ? inquest_add(offset, scaled) : scaled;
}

expr __inquest_address(expr base, uint64_t base_value, expr offset, uint64_t result) {
    base = live(base, base_value, 64);
    expr varying = base && offset ? inquest_add(base, offset) : base | offset;
    return varying ? inquest_add_constant(varying, result - node_of(varying)->value) : 0;
}

expr __inquest_load(const char *site, uint64_t address, expr pointer, uint64_t size, uint64_t value) {
    if (!inquest_symbolic) {
        return 0;
    }
    if (live(pointer, address, 64)) {
        expr entry = inquest_table_load(pointer, size, value);
        inquest_record_access(site, pointer, size, address, !entry);
        if (entry) {
            return entry;
        }
    }
    return inquest_shadow_read(address, size, value);
}

void __inquest_store(const char *site, uint64_t address, expr pointer, uint64_t size, expr stored) {
    if (live(pointer, address, 64)) {
        inquest_record_access(site, pointer, size, address, true);
    }
    inquest_shadow_write(address, size, stored);
}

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
