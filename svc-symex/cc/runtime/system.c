/* The runtime's state, and its careful use of memory. */
#include "runtime.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALLEST_PAGE = 4096, KERNEL_SIGSET_BYTES = 8 };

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
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        inquest_exit(RUNTIME_EXIT);
    }
    return memory;
}

/* The kernel copies the signal set before it rejects the request, so the error tells if it is readable. */
static bool is_page_readable(uint64_t page) {
    int saved = errno;
    bool readable = page && syscall(SYS_rt_sigprocmask, -1, page, NULL, KERNEL_SIGSET_BYTES) && errno != EFAULT;
    errno = saved;
    return readable;
}

uint64_t inquest_readable(uint64_t address, uint64_t size) {
    uint64_t checked = 0;
    while (checked < size) {
        uint64_t within = (address + checked) % SMALLEST_PAGE;
        if (!is_page_readable(address + checked - within)) {
            break;
        }
        checked += SMALLEST_PAGE - within;
    }
    return smaller(checked, size);
}

uint64_t inquest_string_bytes(uint64_t address, uint64_t limit) {
    for (uint64_t length = 0; length < limit; length++) {
        bool starts_page = length == 0 || (address + length) % SMALLEST_PAGE == 0;
        if (starts_page && !inquest_readable(address + length, 1)) {
            return length;
        }
        if (byte_at(address + length) == 0) {
            return length + 1;
        }
    }
    return limit;
}

uint64_t inquest_read_integer(uint64_t address, uint64_t size) {
    uint64_t value = 0;
    while (size--) {
        value = value << 8 | byte_at(address + size);
    }
    return value;
}
