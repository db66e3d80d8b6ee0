/* Many runs in one process. After each, its memory and all else that it changed are put back.
 *
 * Pages are write-protected to learn which of them runs change, and the kernel hands every system call to us
 * first. A run that does what cannot be undone goes on as a plain child of the fork server, and takes the
 * process with it. Nothing here calls the C library, whose memory is among what is put back. */
#ifndef INQUEST_REWIND_H
#define INQUEST_REWIND_H

#include "runtime.h"

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { PAGE_BYTES = 4096, LAST_ERROR = 4095 };

/* The processor's clock raises this, to end a run that takes too long. */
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
    /* It was made, and its effect will outlast the run. */
    CALL_MADE_FOR_GOOD,
    /* It was not made, and the program has to make it itself. */
    CALL_REFUSED,
    /* It would sleep for longer than the run may take. */
    CALL_TOO_SLOW,
};

/* rewind.c */
/* The only way to the kernel that is not intercepted. An error is a negative number. */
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
/* Zeroed memory that is not put back. It must be taken before the survey. */
void *inquest_reserve_lasting(size_t size);
bool inquest_survey_memory(void);
/* Makes the memory as it is now the state to go back to. It must be called by the function to go back to. */
bool inquest_protect_memory(void);
void inquest_release_memory(void);
/* Whether this address is one that we have protected. */
bool inquest_is_tracked(uint64_t address);
/* Saves pages and lets them be written. Returns how many that took, or -1 if there is no room for more. */
int inquest_open_pages(uint64_t address, uint64_t size);
enum verdict inquest_memory_call(struct system_call *call);
/* It must not run on the program's stack. */
void inquest_restore_memory(void);

/* rewind_calls.c */
void inquest_prepare_calls(void);
bool inquest_save_process(void);
void inquest_release_process(void);
enum verdict inquest_intercept(struct system_call *call, ucontext_t *context);
void inquest_restore_process(void);

#endif
