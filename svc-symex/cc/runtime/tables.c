/* Models loads at an input-dependent index from small tables whose contents do not depend on the input. */
#include "shadow.h"

enum { MAX_TABLE_ENTRIES = 512, MAX_STRIDE = 256, MAX_RANGE_DEPTH = 6, REMEMBERED = 64, MAX_VERSIONS = 8 };

/* The values that an expression can have when read as signed. */
struct range {
    int64_t low, high;
};

struct table {
    uint64_t start, stride, size, count;
    uint32_t list, versions;
};

static struct {
    expr index;
    uint64_t count;
} bounds[REMEMBERED];
static struct table tables[REMEMBERED];

void inquest_note_bound(expr index, uint64_t count) {
    bounds[index % REMEMBERED].index = index;
    bounds[index % REMEMBERED].count = count;
}

static struct range full_range(unsigned width) {
    int64_t high = (int64_t)(mask_of(width) >> 1);
    return (struct range){-high - 1, high};
}

static struct range range_of(expr id, int depth);

static struct range unsigned_range(expr id, int depth) {
    struct range range = range_of(id, depth);
    return range.low >= 0 ? range : (struct range){0, (int64_t)smaller(mask_of(node_of(id)->width), INT64_MAX)};
}

/* The range of an operation whose second operand is a constant, if that narrows it. */
static struct range range_with_constant(const struct node *node, int64_t constant, int depth) {
    struct range full = full_range(node->width), a = range_of(node->a, depth), sum;
    switch (node->op) {
    case OP_ADD:
        if (__builtin_add_overflow(a.low, constant, &sum.low) || __builtin_add_overflow(a.high, constant, &sum.high)) {
            return full;
        }
        return sum.low >= full.low && sum.high <= full.high ? sum : full;
    case OP_AND:
        return constant >= 0 ? (struct range){0, constant} : full;
    case OP_UREM:
        return constant > 0 ? (struct range){0, constant - 1} : full;
    case OP_SREM:
        return constant > 0 ? (struct range){a.low >= 0 ? 0 : 1 - constant, constant - 1} : full;
    case OP_LSHR:
    case OP_ASHR:
        if (constant <= 0 || constant >= node->width) {
            return full;
        }
        if (node->op == OP_LSHR && a.low < 0) {
            return (struct range){0, (int64_t)(mask_of(node->width) >> constant)};
        }
        return (struct range){a.low >> constant, a.high >> constant};
    default:
        return full;
    }
}

static struct range range_of(expr id, int depth) {
    const struct node *node = node_of(id);
    if (node->op == OP_CONST) {
        return (struct range){as_signed(node->value, node->width), as_signed(node->value, node->width)};
    }
    if (++depth > MAX_RANGE_DEPTH) {
        return full_range(node->width);
    }
    if (node->op == OP_ZEXT) {
        return unsigned_range(node->a, depth);
    }
    if (node->op == OP_SEXT) {
        return range_of(node->a, depth);
    }
    if (node->op == OP_XOR || node->op == OP_OR) {
        struct range a = range_of(node->a, depth), b = range_of(node->b, depth);
        if (a.low >= 0 && b.low >= 0) {
            return (struct range){0, (int64_t)mask_of(64 - __builtin_clzll(a.high | b.high | 1))};
        }
    }
    if (node->op == OP_ITE) {
        struct range a = range_of(node->b, depth), b = range_of(node->c, depth);
        return (struct range){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
    }
    if (node->op >= OP_ADD && node->op <= OP_XOR && node_of(node->b)->op == OP_CONST) {
        return range_with_constant(node, as_signed(node_of(node->b)->value, node->width), depth);
    }
    return full_range(node->width);
}

static uint64_t entry_of(const struct table *table, uint64_t index) {
    return inquest_read_integer(table->start + index * table->stride, table->size);
}

/* Finds or creates the list of a table's entries. The list is rebuilt if the entry that was read has changed, but at
 * most MAX_VERSIONS times. */
static bool find_list(struct table *table, uint64_t index, uint64_t value) {
    struct table *known = &tables[(table->start / 8 + table->count) % REMEMBERED];
    if (known->start != table->start || known->stride != table->stride || known->size != table->size ||
        known->count != table->count) {
        *known = *table;
    } else if (known->versions >= MAX_VERSIONS) {
        return false;
    } else if (node_of(inquest_shared->lists[known->list + 1 + index])->value == value) {
        table->list = known->list;
        return true;
    }
    uint64_t bytes = (table->count - 1) * table->stride + table->size;
    bool is_constant = inquest_readable(table->start, bytes) == bytes && !inquest_depends_on_input(table->start, bytes);
    expr *entries = is_constant ? inquest_list(table->count, &known->list) : NULL;
    for (uint64_t entry = 0; entries && entry < table->count; entry++) {
        entries[entry] = inquest_constant(entry_of(table, entry), 8 * table->size);
    }
    known->versions = entries ? known->versions + 1 : MAX_VERSIONS;
    table->list = known->list;
    return entries && known->versions < MAX_VERSIONS;
}

/* If `*id` is this operation on a constant, steps to its other operand and returns the constant. */
static uint64_t peel(expr *id, enum op op, uint64_t otherwise) {
    const struct node *node = node_of(*id);
    if (node->op != op || node_of(node->b)->op != OP_CONST) {
        return otherwise;
    }
    *id = node->a;
    return node_of(node->b)->value;
}

expr inquest_table_load(expr pointer, uint64_t size, uint64_t value) {
    expr index = pointer;
    uint64_t base = peel(&index, OP_ADD, 0);
    uint64_t stride = peel(&index, OP_MUL, 1);
    struct range range = range_of(index, 0);
    if (bounds[index % REMEMBERED].index == index) {
        int64_t last = (int64_t)bounds[index % REMEMBERED].count - 1;
        range = (struct range){range.low > 0 ? range.low : 0, range.high < last ? range.high : last};
    }
    int64_t witness = (int64_t)node_of(index)->value;
    uint64_t span = (uint64_t)range.high - (uint64_t)range.low;
    if (witness < range.low || witness > range.high || span >= MAX_TABLE_ENTRIES || stride > MAX_STRIDE) {
        return 0;
    }
    struct table table = {base + range.low * stride, stride, size, span + 1, 0, 0};
    if (!find_list(&table, witness - range.low, value)) {
        return 0;
    }
    return inquest_node(OP_TABLE, 8 * size, inquest_add_constant(index, -(uint64_t)range.low), table.list, 0, value);
}
