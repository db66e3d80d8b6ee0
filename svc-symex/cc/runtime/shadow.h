/* Shadow memory: for each byte, the expression that it is part of and its position in that expression.
 *
 * It is a hash table of chunks with no fixed addresses, so it coexists with any sanitizer. Untraced code overwrites
 * bytes without updating their shadows, so every read checks the shadow against the real byte. */
#ifndef INQUEST_SHADOW_H
#define INQUEST_SHADOW_H

#include "expr.h"

enum { CHUNK_BYTES = 512, BUCKETS = 1024, POSITION_BITS = 3 };

typedef uint32_t cell;

struct chunk {
    uint64_t number;
    struct chunk *next;
    cell cells[CHUNK_BYTES];
};

#pragma GCC visibility push(hidden)

extern struct chunk *inquest_chunks[BUCKETS];

bool inquest_may_have_shadow(uint64_t address, uint64_t size);
/* Stores an expression of `size` bytes in shadow memory. An id of zero makes the bytes concrete. */
void inquest_shadow_write(uint64_t address, uint64_t size, expr id);
/* Gives each of `size` bytes its own expression. */
void inquest_shadow_write_each(uint64_t address, uint64_t size, const expr *bytes);
/* The expression of up to eight bytes that hold `value`, or zero. */
expr inquest_shadow_read(uint64_t address, uint64_t size, uint64_t value);
void inquest_shadow_copy(uint64_t to, uint64_t from, uint64_t size);
bool inquest_depends_on_input(uint64_t address, uint64_t size);
/* Whether a byte had an expression until code that is not traced changed it. */
bool inquest_was_overwritten(uint64_t address);
/* The expression of a byte in memory, which may be a constant. */
expr inquest_byte(uint64_t address);
uint32_t inquest_byte_list(uint64_t address, uint32_t size);

#pragma GCC visibility pop

static inline struct chunk *find_chunk(uint64_t address) {
    struct chunk *chunk = inquest_chunks[address / CHUNK_BYTES % BUCKETS];
    while (chunk && chunk->number != address / CHUNK_BYTES) {
        chunk = chunk->next;
    }
    return chunk;
}

static inline expr cell_expr(cell value) { return value >> POSITION_BITS; }
static inline unsigned cell_shift(cell value) { return 8 * (value % (1 << POSITION_BITS)); }

/* Like `inquest_shadow_read`, but faster if the size is a constant. */
static inline expr read_word_shadow(uint64_t address, unsigned size, uint64_t value) {
    if (UNLIKELY(address % CHUNK_BYTES + size > CHUNK_BYTES)) {
        return inquest_shadow_read(address, size, value);
    }
    const struct chunk *chunk = find_chunk(address);
    if (!chunk) {
        return 0;
    }
    const cell *cells = &chunk->cells[address % CHUNK_BYTES];
    cell any = 0;
#pragma GCC unroll 8
    for (unsigned index = 0; index < size; index++) {
        any |= cells[index];
    }
    if (!any) {
        return 0;
    }
    /* Most reads load exactly what one write stored. */
    bool is_whole = !cell_shift(cells[0]) && cells[size - 1] == cells[0] + size - 1;
    expr whole = is_whole && inquest_symbolic ? live(cell_expr(cells[0]), value, 8 * size) : 0;
    return whole ? whole : inquest_shadow_read(address, size, value);
}

/* Like `inquest_shadow_write`, but faster if the size is a constant. */
static inline void write_word_shadow(uint64_t address, unsigned size, expr id) {
    struct chunk *chunk = find_chunk(address);
    if (UNLIKELY(address % CHUNK_BYTES + size > CHUNK_BYTES || (id && (!chunk || node_of(id)->width != 8 * size)))) {
        inquest_shadow_write(address, size, id);
    } else if (chunk) {
#pragma GCC unroll 8
        for (unsigned position = 0; position < size; position++) {
            chunk->cells[address % CHUNK_BYTES + position] = id ? id << POSITION_BITS | position : 0;
        }
    }
}

#endif
