/* The runtime's global state, and exit and allocation functions that bypass the sanitizers. */
#include "runtime.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local uint8_t __inquest_tracing;
const uint8_t *volatile __inquest_current_block;
struct shared *inquest_shared;
enum mode inquest_mode;
bool inquest_symbolic;

void inquest_exit(int status) {
    /* A sanitizer's `_exit` would do work of its own first. */
    syscall(SYS_exit_group, status);
    __builtin_unreachable();
}

void *inquest_reserve(size_t size) {
    /* A sanitizer's `mmap` would clear the sanitizer's shadow of the whole range, which cannot be rewound. */
    long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = as_pointer(syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE), flags, -1L, 0L));
    if (memory == MAP_FAILED) {
        inquest_exit(RUNTIME_EXIT);
    }
    return memory;
}
