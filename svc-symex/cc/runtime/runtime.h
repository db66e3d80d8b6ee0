/* Declarations that the parts of the runtime share. The runtime is linked into users' programs, so every name has a
 * prefix.
 *
 * The runtime is not built with AddressSanitizer, and reads the program's memory with its own loops. So it never
 * causes a sanitizer report, and the program's library calls still pass through the sanitizer's checks. */
#ifndef INQUEST_RUNTIME_H
#define INQUEST_RUNTIME_H

#define _GNU_SOURCE

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "hooks.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Marks the slow path of a hook, so that the fast path does not have to save registers. */
#define OUT_OF_LINE static __attribute__((noinline))
#define LINKER_SYMBOL extern __attribute__((visibility("hidden")))

LINKER_SYMBOL const char __start_inquest_map[], __stop_inquest_map[];
LINKER_SYMBOL uint8_t __start_inquest_counters[], __stop_inquest_counters[];

/* The exit status of a run that the runtime ends. The `report` in shared memory has the reason. */
enum { RUNTIME_EXIT = 125 };

static inline void *as_pointer(uint64_t address) { return (void *)(uintptr_t)address; }
static inline uint8_t byte_at(uint64_t address) { return *(const uint8_t *)as_pointer(address); }
static inline uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t mask_of(unsigned width) { return width >= 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1; }
static inline unsigned field_of(uint32_t shape, unsigned index) { return (shape >> (8 * index)) & 0xff; }

static inline int64_t as_signed(uint64_t value, unsigned width) {
    uint64_t sign = UINT64_C(1) << ((width - 1) & 63);
    return (int64_t)((value ^ sign) - sign);
}

struct core_set {
    uint64_t words[16];
};

/* Converts a request's `core` into a CPU set. Zero gives an empty set, which the kernel rejects. */
static inline struct core_set only_core(uint32_t core) {
    struct core_set set = {{0}};
    if (core - 1 < 8 * sizeof set) {
        set.words[(core - 1) / 64] = UINT64_C(1) << (core - 1) % 64;
    }
    return set;
}

#pragma GCC visibility push(hidden)

/* system.c */
extern struct shared *inquest_shared;
extern enum mode inquest_mode;
/* Whether expressions are being built. It is cleared when the arena is full. */
extern bool inquest_symbolic;
_Noreturn void inquest_exit(int status);
/* Allocates zeroed memory that is never freed. */
void *inquest_reserve(size_t size);

/* reading.c */
/* Clears the cache of readable pages. Call this when the program may have unmapped memory. */
void inquest_forget_pages(void);
/* How many of these bytes can be read without a fault. */
uint64_t inquest_readable(uint64_t address, uint64_t size);
/* The number of bytes up to and including the NUL, or as many as can be read within `limit`. */
uint64_t inquest_string_bytes(uint64_t address, uint64_t limit);
/* The little-endian integer in up to eight bytes. */
uint64_t inquest_read_integer(uint64_t address, uint64_t size);
/* The pointer or size at an address, or zero if it cannot be read. */
uint64_t inquest_read_word(uint64_t address);
/* What follows the prefix, or null if the text does not start with it. */
const char *inquest_after(const char *text, const char *prefix);
bool inquest_contains(const char *text, const char *part);

/* crash.c */
extern uint64_t inquest_load_bias;
void inquest_watch_for_crashes(void);
void inquest_own_crashes(void);
void inquest_on_fatal_signal(int signal, siginfo_t *info, void *context);
/* Samples the stack repeatedly during the second half of this time, and keeps the frames that do not change. */
void inquest_sample_hang(uint64_t microseconds);

/* server.c */
/* Maps part of a file over the block counters. */
bool inquest_map_counters(int file, long offset);

/* recording.c */
void inquest_record_if_asked(int count, char **vector);

/* rewind.c */
/* Called in the fork server. Returns whether its children can be rewound. */
bool inquest_prepare_rewinding(void);
/* Called in a child that can be rewound. It returns once for each run that the process executes. */
void inquest_stay_resident(void);

/* native.c */
void *inquest_find_native(void);
_Noreturn void inquest_call_natively(void *function);

/* records.c */
void inquest_begin_records(void);
/* Records that a library function would act differently if this condition held. */
void inquest_record_suggestion(const char *site, expr condition);
void inquest_record_index(const char *site, expr index, uint64_t count);
/* `inside` is an address in the object that the access is meant for. */
void inquest_record_access(const char *site, expr address, uint64_t size, uint64_t inside, bool pinned);

/* tables.c */
void inquest_note_bound(expr index, uint64_t count);
/* Returns the loaded value as a lookup in a small table, or zero if it is not one. */
expr inquest_table_load(expr pointer, uint64_t size, uint64_t value);

/* memory.c */
/* Records the accesses to both ends of a range. */
void inquest_check_range(const char *site, uint64_t address, expr pointer, uint64_t size, expr length);

/* calls.c */
void inquest_index_functions(void);

/* input_models.c */
void inquest_begin_input(char **generated_args, uint32_t count);
/* Each assignment is `NAME=value`. */
void inquest_trace_variables(char **assignments, uint32_t count);

#pragma GCC visibility pop

#endif
