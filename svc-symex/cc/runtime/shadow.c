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
    struct chunk *chunk = first_part(address, size) == size ? find_chunk(address) : NULL;
    for (uint32_t position = 0; position < size; position++) {
        if (chunk) {
            chunk->cells[address % CHUNK_BYTES + position] = id << POSITION_BITS | position;
        } else {
            set_cell(address + position, id << POSITION_BITS | position);
        }
    }
}

void inquest_shadow_write_each(uint64_t address, uint64_t size, const expr *bytes) {
    for (uint64_t part; inquest_symbolic && size; address += part, bytes += part, size -= part) {
        part = first_part(address, size);
        /* This makes the chunk. */
        set_cell(address, 1);
        struct chunk *chunk = find_chunk(address);
        for (uint64_t index = 0; chunk && index < part; index++) {
            chunk->cells[address % CHUNK_BYTES + index] = bytes[index] << POSITION_BITS;
        }
    }
}

/* Copies the cells of up to eight bytes, and tells whether any is set. */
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

/* Where the run of bytes ends that are concrete, or neighbours in one expression. */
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
    /* Most reads take back just what one write left. */
    const struct node *first_node = node_of(cell_expr(cells[0]));
    if (cells[0] && first_node->width == 8 * size && !cell_shift(cells[0]) && cells[size - 1] == cells[0] + size - 1 &&
        first_node->value == value) {
        return cell_expr(cells[0]);
    }
    /* One changed byte makes its whole run stale: the others agree by chance, as high zeros do. */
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

bool inquest_was_overwritten(uint64_t address) { return get_cell(address) && !live_cell(address, byte_at(address)); }

expr inquest_byte(uint64_t address) {
    return inquest_operand(inquest_shadow_read(address, 1, byte_at(address)), byte_at(address), 8);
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
