/* Shadow memory: for each byte, the expression that it is part of and its position in it.
 *
 * It is a hash table of chunks and claims no fixed addresses, so it coexists with any sanitizer. Code that
 * is not traced overwrites bytes without telling us, so every read checks a shadow against the real byte. */
#include "runtime.h"

enum { CHUNK_BYTES = 512, BUCKETS = 1024, MAX_CHUNKS = 1 << 16, POSITION_BITS = 3 };

typedef uint32_t cell;

struct chunk {
    uint64_t number;
    struct chunk *next;
    cell cells[CHUNK_BYTES];
};

static struct chunk *buckets[BUCKETS];
static struct chunk *chunks;
static size_t chunk_count;

static struct chunk *find_chunk(uint64_t address) {
    struct chunk *chunk = buckets[address / CHUNK_BYTES % BUCKETS];
    while (chunk && chunk->number != address / CHUNK_BYTES) {
        chunk = chunk->next;
    }
    return chunk;
}

static cell get_cell(uint64_t address) {
    const struct chunk *chunk = find_chunk(address);
    return chunk ? chunk->cells[address % CHUNK_BYTES] : 0;
}

static void set_cell(uint64_t address, cell value) {
    struct chunk *chunk = find_chunk(address);
    if (!chunk) {
        if (!value) {
            return;
        }
        if (chunk_count == MAX_CHUNKS) {
            inquest_truncate();
            return;
        }
        if (!chunks) {
            chunks = inquest_reserve(MAX_CHUNKS * sizeof *chunks);
        }
        struct chunk **bucket = &buckets[address / CHUNK_BYTES % BUCKETS];
        chunk = &chunks[chunk_count++];
        chunk->number = address / CHUNK_BYTES;
        chunk->next = *bucket;
        *bucket = chunk;
    }
    chunk->cells[address % CHUNK_BYTES] = value;
}

static expr cell_expr(cell value) { return value >> POSITION_BITS; }
static unsigned cell_shift(cell value) { return 8 * (value % (1 << POSITION_BITS)); }

static cell live_cell(uint64_t address, uint8_t byte) {
    cell value = get_cell(address);
    return value && (uint8_t)(node_of(cell_expr(value))->value >> cell_shift(value)) == byte ? value : 0;
}

/* How much of a range lies in the chunk where it starts. */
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

expr inquest_shadow_read(uint64_t address, uint64_t size, uint64_t value) {
    if (size > sizeof value || !inquest_may_have_shadow(address, size)) {
        return 0;
    }
    cell cells[sizeof value];
    cell any = 0;
    for (unsigned index = 0; index < size; index++) {
        any |= cells[index] = live_cell(address + index, value >> 8 * index);
    }
    expr whole = 0;
    /* Each run of bytes that are concrete, or neighbours in one expression, becomes one part. */
    for (unsigned start = 0, end; any && start < size; start = end) {
        cell first = cells[start];
        for (end = start + 1; end < size; end++) {
            bool follows = cells[end] == first + (end - start) && cell_expr(cells[end]) == cell_expr(first);
            if (first ? !follows : cells[end] != 0) {
                break;
            }
        }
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
    for (uint64_t step = 0; step < size; step++) {
        uint64_t index = to < from ? step : size - 1 - step;
        set_cell(to + index, get_cell(from + index));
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

uint32_t inquest_byte_list(uint64_t address, uint32_t size) {
    uint32_t list;
    expr *entries = inquest_list(size, &list);
    for (uint32_t index = 0; entries && index < size; index++) {
        uint8_t byte = byte_at(address + index);
        entries[index] = inquest_operand(inquest_shadow_read(address + index, 1, byte), byte, 8);
    }
    return list;
}
