/* Reads and writes the shadow memory of ranges of any size. */
#include "shadow.h"

enum { MAX_CHUNKS = 1 << 16 };

struct chunk *inquest_chunks[BUCKETS];
static struct chunk *chunks;
static size_t chunk_count;

static cell get_cell(uint64_t address) {
    const struct chunk *chunk = find_chunk(address);
    return chunk ? chunk->cells[address % CHUNK_BYTES] : 0;
}

/* Returns the chunk for an address, and creates it if necessary. Returns null if there is no room. */
static struct chunk *chunk_at(uint64_t address) {
    struct chunk *chunk = find_chunk(address);
    if (chunk) {
        return chunk;
    }
    if (chunk_count == MAX_CHUNKS) {
        inquest_truncate();
        return NULL;
    }
    if (!chunks) {
        chunks = inquest_reserve(MAX_CHUNKS * sizeof *chunks);
    }
    struct chunk **bucket = &inquest_chunks[address / CHUNK_BYTES % BUCKETS];
    chunk = &chunks[chunk_count++];
    chunk->number = address / CHUNK_BYTES;
    chunk->next = *bucket;
    /* Write first, because a page that is first read and then written faults twice. */
    chunk->cells[CHUNK_BYTES - 1] = 0;
    return *bucket = chunk;
}

static void set_cell(uint64_t address, cell value) {
    struct chunk *chunk = value ? chunk_at(address) : find_chunk(address);
    if (chunk) {
        chunk->cells[address % CHUNK_BYTES] = value;
    }
}

static cell live_cell(uint64_t address, uint8_t byte) {
    cell value = get_cell(address);
    return value && (uint8_t)(node_of(cell_expr(value))->value >> cell_shift(value)) == byte ? value : 0;
}

/* The number of bytes of a range that are in its first chunk. */
static uint64_t first_part(uint64_t address, uint64_t size) { return smaller(size, CHUNK_BYTES - address % CHUNK_BYTES); }

bool inquest_may_have_shadow(uint64_t address, uint64_t size) {
    for (uint64_t part; inquest_symbolic && size; address += part, size -= part) {
        part = first_part(address, size);
        const struct chunk *chunk = find_chunk(address);
        for (uint64_t index = 0; chunk && index < part; index++) {
            if (chunk->cells[address % CHUNK_BYTES + index]) {
                return true;
            }
        }
    }
    return false;
}

static void clear(uint64_t address, uint64_t size) {
    for (uint64_t part; size; address += part, size -= part) {
        part = first_part(address, size);
        struct chunk *chunk = find_chunk(address);
        for (uint64_t index = 0; chunk && index < part; index++) {
            chunk->cells[address % CHUNK_BYTES + index] = 0;
        }
    }
}

void inquest_shadow_write(uint64_t address, uint64_t size, expr id) {
    if (!inquest_symbolic) {
        return;
    }
    if (!id || node_of(id)->width != 8 * size) {
        clear(address, size);
        return;
    }
    for (uint32_t position = 0; position < size; position++) {
        set_cell(address + position, id << POSITION_BITS | position);
    }
}

void inquest_shadow_write_each(uint64_t address, uint64_t size, const expr *bytes) {
    for (uint64_t part; inquest_symbolic && size; address += part, bytes += part, size -= part) {
        part = first_part(address, size);
        struct chunk *chunk = chunk_at(address);
        for (uint64_t index = 0; chunk && index < part; index++) {
            chunk->cells[address % CHUNK_BYTES + index] = bytes[index] << POSITION_BITS;
        }
    }
}

/* Copies the cells of up to eight bytes, and returns whether any is set. */
static bool get_cells(uint64_t address, uint64_t size, cell *cells) {
    const struct chunk *chunk = find_chunk(address);
    bool is_in_one_chunk = first_part(address, size) == size;
    if (!chunk && is_in_one_chunk) {
        return false;
    }
    cell any = 0;
    for (unsigned index = 0; index < size; index++) {
        any |= cells[index] = is_in_one_chunk ? chunk->cells[address % CHUNK_BYTES + index] : get_cell(address + index);
    }
    return any;
}

/* Returns the end of a run of bytes that are all concrete, or are consecutive bytes of one expression. */
static inline unsigned run_end(const cell *cells, unsigned start, unsigned size) {
    unsigned end = start + 1;
    cell first = cells[start];
    while (end < size && (first ? cells[end] == first + (end - start) && cell_shift(cells[end]) : !cells[end])) {
        end++;
    }
    return end;
}

expr inquest_shadow_read(uint64_t address, uint64_t size, uint64_t value) {
    cell cells[sizeof value];
    if (size - 1 >= sizeof value || !inquest_symbolic || !get_cells(address, size, cells)) {
        return 0;
    }
    /* One changed byte makes its whole run stale. The other bytes may match only by chance, as leading zeros often
     * do. */
    cell any = 0;
    for (unsigned start = 0, end; start < size; start = end) {
        end = run_end(cells, start, size);
        uint64_t expected = node_of(cell_expr(cells[start]))->value >> cell_shift(cells[start]);
        bool is_stale = (expected ^ value >> 8 * start) & mask_of(8 * (end - start));
        for (unsigned index = start; is_stale && index < end; index++) {
            cells[index] = 0;
        }
        any |= cells[start];
    }
    expr whole = 0;
    for (unsigned start = 0, end; any && start < size; start = end) {
        cell first = cells[start];
        end = run_end(cells, start, size);
        unsigned width = 8 * (end - start);
        expr part = first ? inquest_extract(cell_expr(first), cell_shift(first), width)
                          : inquest_constant(value >> 8 * start, width);
        whole = start ? inquest_node(OP_CONCAT, 8 * end, part, whole, 0, value) : part;
    }
    return whole;
}

void inquest_shadow_copy(uint64_t to, uint64_t from, uint64_t size) {
    if (!inquest_may_have_shadow(from, size)) {
        inquest_shadow_write(to, size, 0);
        return;
    }
    /* If the ranges overlap and the target is higher, copy backwards. */
    if (to - from < size) {
        while (size--) {
            set_cell(to + size, get_cell(from + size));
        }
        return;
    }
    for (uint64_t part; size; to += part, from += part, size -= part) {
        part = first_part(to, first_part(from, size));
        const struct chunk *source = find_chunk(from);
        struct chunk *target = source ? chunk_at(to) : NULL;
        for (uint64_t index = 0; target && index < part; index++) {
            target->cells[to % CHUNK_BYTES + index] = source->cells[from % CHUNK_BYTES + index];
        }
        if (!source) {
            clear(to, part);
        }
    }
}

bool inquest_depends_on_input(uint64_t address, uint64_t size) {
    if (!inquest_may_have_shadow(address, size)) {
        return false;
    }
    for (uint64_t index = 0; index < size; index++) {
        if (live_cell(address + index, byte_at(address + index))) {
            return true;
        }
    }
    return false;
}

bool inquest_was_overwritten(uint64_t address) { return get_cell(address) && !live_cell(address, byte_at(address)); }

expr inquest_byte(uint64_t address) {
    return inquest_operand(read_word_shadow(address, 1, byte_at(address)), byte_at(address), 8);
}

/* The bytes of a `long double` are not those of its expression, so only the first cell is used. */
expr __inquest_load_extended(uint64_t address, uint64_t value) { return live(cell_expr(get_cell(address)), value, 64); }

void __inquest_store_extended(uint64_t address, expr stored) {
    clear(address, sizeof(long double));
    set_cell(address, stored << POSITION_BITS);
}

uint32_t inquest_byte_list(uint64_t address, uint32_t size) {
    uint32_t list;
    expr *entries = inquest_list(size, &list);
    for (uint32_t index = 0; entries && index < size; index++) {
        entries[index] = inquest_byte(address + index);
    }
    return list;
}
