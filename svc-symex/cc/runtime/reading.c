/* Reads the program's memory without causing a fault that the program would not have had. */
#include "runtime.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALLEST_PAGE = 4096, KERNEL_SIGSET_BYTES = 8, REMEMBERED_PAGES = 64 };

/* A cache of readable pages. An entry is valid until the program may have unmapped memory. */
static struct {
    uint64_t page, epoch;
} readable_pages[REMEMBERED_PAGES];
static uint64_t epoch = 1;

void inquest_forget_pages(void) { epoch++; }

/* The kernel copies the signal set before it rejects the invalid request, so the error code shows whether the page
 * is readable. */
static bool is_page_readable(uint64_t page) {
    size_t slot = page / SMALLEST_PAGE % REMEMBERED_PAGES;
    if (readable_pages[slot].page == page && readable_pages[slot].epoch == epoch) {
        return true;
    }
    int saved = errno;
    bool readable = page && syscall(SYS_rt_sigprocmask, -1, page, NULL, KERNEL_SIGSET_BYTES) && errno != EFAULT;
    errno = saved;
    if (readable) {
        readable_pages[slot].page = page;
        readable_pages[slot].epoch = epoch;
    }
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

uint64_t inquest_read_word(uint64_t address) {
    return inquest_readable(address, sizeof address) == sizeof address ? inquest_read_integer(address, sizeof address) : 0;
}

const char *inquest_after(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) {
        text++;
        prefix++;
    }
    return *prefix ? NULL : text;
}

bool inquest_contains(const char *text, const char *part) {
    while (*text && !inquest_after(text, part)) {
        text++;
    }
    return *text;
}
