/* Rewinding: many runs in one process, whose memory and other state are restored from a snapshot after each run.
 *
 * Pages are write-protected to detect which ones a run changes, and every system call is intercepted. A run that
 * does something that cannot be undone continues as a plain child of the fork server, and the process ends with it.
 * This code never calls the C library, because the library's memory is restored too. */
#ifndef INQUEST_REWIND_H
#define INQUEST_REWIND_H

#include "runtime.h"

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { PAGE_BYTES = 4096, LAST_ERROR = 4095 };

/* The processor-time timer raises this signal, to end a run that takes too long. */
enum { TICK_SIGNAL = 63 };

struct system_call {
    uint64_t number, arguments[6];
    int64_t result;
};

/* `struct sigaction` as the kernel has it. */
struct kernel_action {
    void *handler;
    uint64_t flags;
    const void *restorer;
    uint64_t mask;
};

enum verdict {
    CALL_MADE,
    /* The call was made, and its effect cannot be undone. */
    CALL_MADE_FOR_GOOD,
    /* The call was not made. The program must make it itself, without interception. */
    CALL_REFUSED,
    /* The call would sleep for longer than the run may take. */
    CALL_TOO_SLOW,
};

/* rewind.c */
/* Makes a system call that is not intercepted. An error is returned as a negative number. */
int64_t inquest_gate(uint64_t number, const uint64_t arguments[6]);
#define KERNEL(number, ...) inquest_gate(number, (const uint64_t[6]){__VA_ARGS__})

static inline bool has_failed(int64_t result) { return result < 0 && result >= -LAST_ERROR; }
static inline uint64_t address_of(const volatile void *pointer) { return (uintptr_t)pointer; }

static inline bool make(struct system_call *call) {
    call->result = inquest_gate(call->number, call->arguments);
    return !has_failed(call->result);
}

#if defined(__x86_64__)
static inline void copy_bytes(uint64_t to, uint64_t from, uint64_t size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}
#endif

/* rewind_memory.c */
/* Allocates zeroed memory that is not restored after a run. Call this before `inquest_survey_memory`. */
void *inquest_reserve_lasting(size_t size);
bool inquest_survey_memory(void);
/* Takes the snapshot of memory. The caller must be the function in which each run resumes. */
bool inquest_protect_memory(void);
void inquest_release_memory(void);
/* Whether this address is in a region that is restored after each run. */
bool inquest_is_tracked(uint64_t address);
/* Saves pages and makes them writable. Returns the number of pages saved, or -1 if there is no room for more. */
int inquest_open_pages(uint64_t address, uint64_t size);
enum verdict inquest_memory_call(struct system_call *call);
/* Restores the snapshot. This must not run on the program's stack. */
void inquest_restore_memory(void);

/* rewind_calls.c */
void inquest_prepare_calls(void);
bool inquest_save_process(void);
void inquest_release_process(void);
enum verdict inquest_intercept(struct system_call *call, ucontext_t *context);
void inquest_restore_process(void);

#endif
