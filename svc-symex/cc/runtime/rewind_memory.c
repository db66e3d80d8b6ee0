/* Saves and restores memory: the pages that runs write to, the stack, and the mappings that a run adds. */
#include "rewind.h"

#include <fcntl.h>
#include <sys/mman.h>

#if defined(__x86_64__)

enum { MAX_REGIONS = 2048, MAX_PAGES = 8192, MAX_MAPPINGS = 256, MAX_LASTING = 4, MAX_STACK_BYTES = 8 << 20 };
enum { MAP_TEXT_BYTES = 1 << 19, PAGE_SLOTS = 4 * MAX_PAGES, MAX_CLEARED_BYTES = 4 << 20 };
/* The first SETTLING_RUNS runs show how many pages a run typically writes. One page fault costs as much as
 * COPIES_A_FAULT page copies. */
enum { SETTLING_RUNS = 8, COPIES_A_FAULT = 256, MAX_RUNS_BETWEEN_PRUNINGS = 4096 };

enum region_kind {
    /* Memory that is read-only, shared, or owned by the rewinding code. */
    REGION_UNTOUCHED,
    REGION_TRACKED,
    /* Empty address space that an allocator has reserved and may start to use. */
    REGION_RESERVED,
};

struct range {
    uint64_t start, end;
};

struct region {
    uint64_t start, end;
    enum region_kind kind;
    int access;
    bool has_file;
};

/* The kernel may write to the thread's `rseq` area at any time, so that area must never be write-protected. */
extern const ptrdiff_t __rseq_offset __attribute__((weak));

static struct range lasting[MAX_LASTING];
static unsigned lasting_count;

static struct memory {
    /* The contents of `pages` before any run. */
    uint8_t saved[MAX_PAGES][PAGE_BYTES];
    uint8_t saved_stack[MAX_STACK_BYTES];
    char map_text[MAP_TEXT_BYTES];
    uint64_t pages[MAX_PAGES];
    /* A hash set of `pages`. */
    uint64_t page_slots[PAGE_SLOTS];
    struct region regions[MAX_REGIONS];
    /* What the run has mapped, each with the kind of region that was there before. */
    struct region mappings[MAX_MAPPINGS];
    uint32_t page_count, region_count, mapping_count;
    struct range stack, thread;
    uint64_t heap_end;
    bool has_heap_grown;
    uint64_t runs, usual_pages, wasted_copies;
} *memory;

static uint64_t page_of(uint64_t address) { return address & ~(uint64_t)(PAGE_BYTES - 1); }

void *inquest_reserve_lasting(size_t size) {
    void *start = inquest_reserve(size);
    lasting[lasting_count++] = (struct range){address_of(start), page_of(address_of(start) + size + PAGE_BYTES - 1)};
    return start;
}

static bool add_region(struct region region) {
    if (region.start < region.end && memory->region_count < MAX_REGIONS) {
        memory->regions[memory->region_count++] = region;
    }
    return memory->region_count < MAX_REGIONS;
}

/* Adds a region without the runtime's own memory, which the kernel may have merged with adjacent mappings. */
static bool add_writable_region(struct region region) {
    for (unsigned index = 0; index < lasting_count; index++) {
        struct range hole = lasting[index];
        if (region.start < region.end && hole.start < region.end && region.start < hole.end) {
            struct region before = region, after = region;
            before.end = hole.start > region.start ? hole.start : region.start;
            after.start = smaller(hole.end, region.end);
            return add_writable_region(before) && add_region((struct region){.start = before.end, .end = after.start}) &&
                   add_writable_region(after);
        }
    }
    return add_region(region);
}

static uint64_t read_hex(const char **text) {
    uint64_t value = 0;
    for (; **text != ' ' && **text != '-' && **text != ':' && **text != '\n'; ++*text) {
        value = value << 4 | (uint64_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    }
    ++*text;
    return value;
}

/* Reads a line such as `7f00-7f20 rw-p 00000000 00:00 0   [name]`. */
static bool add_line(const char *line) {
    struct region region = {.kind = REGION_UNTOUCHED};
    region.start = read_hex(&line);
    region.end = read_hex(&line);
    region.access = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) | (line[2] == 'x' ? PROT_EXEC : 0);
    bool is_private = line[3] == 'p';
    line += sizeof "rw-p";
    for (int field = 0; field < 4; field++) {
        region.has_file |= read_hex(&line) != 0;
    }
    if (address_of(&region) - region.start < region.end - region.start) {
        memory->stack.end = region.end;
    } else if (is_private && region.access & PROT_WRITE) {
        region.kind = REGION_TRACKED;
        return add_writable_region(region);
    } else if (is_private && region.access == PROT_NONE && !region.has_file) {
        region.kind = REGION_RESERVED;
    }
    return add_region(region);
}

bool inquest_survey_memory(void) {
    memory = inquest_reserve_lasting(sizeof *memory);
    uint64_t area = address_of(__builtin_thread_pointer()) + (&__rseq_offset ? __rseq_offset : 0);
    memory->thread = lasting[lasting_count++] = (struct range){page_of(area), page_of(area) + PAGE_BYTES};
    memory->heap_end = KERNEL(SYS_brk, 0);

    int64_t file = KERNEL(SYS_open, address_of("/proc/self/maps"), O_RDONLY), size = 0, part = 0;
    while ((part = KERNEL(SYS_read, file, address_of(memory->map_text + size), MAP_TEXT_BYTES - size)) > 0) {
        size += part;
    }
    KERNEL(SYS_close, file);
    bool is_whole = part == 0 && size < MAP_TEXT_BYTES;
    for (int64_t at = 0; is_whole && at < size; at++) {
        if (at == 0 || memory->map_text[at - 1] == '\n') {
            is_whole = add_line(memory->map_text + at);
        }
    }
    return is_whole && memory->stack.end;
}

/* The first region that overlaps a range. */
static const struct region *region_in(uint64_t start, uint64_t size) {
    uint32_t low = 0, high = memory->region_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (memory->regions[middle].end <= start) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const struct region *region = &memory->regions[low];
    return low < memory->region_count && (region->start <= start || region->start - start < size) ? region : NULL;
}

static bool set_tracked_access(int mask) {
    bool is_set = true;
    for (const struct region *region = memory->regions; region < memory->regions + memory->region_count; region++) {
        if (region->kind == REGION_TRACKED) {
            is_set &= KERNEL(SYS_mprotect, region->start, region->end - region->start, region->access & mask) == 0;
        }
    }
    return is_set;
}

static void save_page(uint64_t page) {
    copy_bytes(address_of(memory->saved[memory->page_count]), page, PAGE_BYTES);
    memory->pages[memory->page_count++] = page;
}

__attribute__((noinline)) bool inquest_protect_memory(void) {
    memory->stack.start = address_of(__builtin_frame_address(0));
    if (memory->stack.end - memory->stack.start > MAX_STACK_BYTES) {
        return false;
    }
    copy_bytes(address_of(memory->saved_stack), memory->stack.start, memory->stack.end - memory->stack.start);
    save_page(memory->thread.start);
    return set_tracked_access(~PROT_WRITE);
}

void inquest_release_memory(void) { set_tracked_access(~0); }

bool inquest_is_tracked(uint64_t address) {
    const struct region *region = region_in(address, 1);
    return region && region->kind == REGION_TRACKED;
}

static uint64_t *slot_of(uint64_t page) {
    uint64_t index = page * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    while (memory->page_slots[index % PAGE_SLOTS] && memory->page_slots[index % PAGE_SLOTS] != page) {
        index++;
    }
    return &memory->page_slots[index % PAGE_SLOTS];
}

int inquest_open_pages(uint64_t address, uint64_t size) {
    int opened = 0;
    for (uint64_t page = page_of(address); size && page < address + size; page += PAGE_BYTES) {
        if (!inquest_is_tracked(page) || *slot_of(page)) {
            continue;
        }
        if (memory->page_count == MAX_PAGES || KERNEL(SYS_mprotect, page, PAGE_BYTES, region_in(page, 1)->access) != 0) {
            return -1;
        }
        *slot_of(page) = page;
        save_page(page);
        opened++;
    }
    return opened;
}

static void note_mapping(uint64_t start, uint64_t size, const struct region *former) {
    for (uint32_t index = 0; index < memory->mapping_count; index++) {
        if (memory->mappings[index].start == start && memory->mappings[index].end == start + size) {
            return;
        }
    }
    enum region_kind kind = former ? former->kind : REGION_UNTOUCHED;
    memory->mappings[memory->mapping_count++] = (struct region){.start = start, .end = start + size, .kind = kind};
}

/* AddressSanitizer clears large parts of its shadow memory with `mmap` or `madvise`. Write zeros instead, which can
 * be undone. */
static bool clear_instead(struct system_call *call, const struct region *region) {
    uint64_t start = call->arguments[0], size = page_of(call->arguments[1] + PAGE_BYTES - 1);
    bool is_mapping = call->number == SYS_mmap && call->arguments[3] & MAP_ANONYMOUS && (int)call->arguments[2] == region->access;
    bool is_advice = call->number == SYS_madvise && !region->has_file;
    if (region->kind != REGION_TRACKED || !(is_mapping || is_advice) || start < region->start || start != page_of(start) ||
        size > smaller(region->end - start, MAX_CLEARED_BYTES)) {
        return false;
    }
    for (uint64_t *word = as_pointer(start); (is_mapping || call->arguments[2] == MADV_DONTNEED) && address_of(word) < start + size; word++) {
        if (*word) {
            *word = 0;
        }
    }
    call->result = is_mapping ? (int64_t)start : 0;
    return true;
}

/* Handles a memory system call. A run may change any address space that was free, or reserved and empty. */
enum verdict inquest_memory_call(struct system_call *call) {
    uint64_t start = call->arguments[0], size = call->arguments[1], flags = call->arguments[3];
    if (call->number == SYS_brk) {
        if (start && start < memory->heap_end) {
            return CALL_REFUSED;
        }
        memory->has_heap_grown = true;
        make(call);
        return CALL_MADE;
    }
    const struct region *region = call->number != SYS_mmap || flags & MAP_FIXED ? region_in(start, size) : NULL;
    if (region && clear_instead(call, region)) {
        return CALL_MADE;
    }
    bool is_reserved = region && region->kind == REGION_RESERVED && region->start <= start && size <= region->end - start;
    bool frees_range = call->number == SYS_munmap || call->number == SYS_mremap;
    if ((region && (!is_reserved || frees_range)) || (call->number == SYS_mremap && flags & MREMAP_FIXED) ||
        memory->mapping_count == MAX_MAPPINGS) {
        return CALL_REFUSED;
    }
    if (!make(call)) {
        return CALL_MADE;
    }
    if (call->number == SYS_mmap || call->number == SYS_mremap) {
        note_mapping(call->result, call->number == SYS_mmap ? size : call->arguments[2], region);
    } else if (region) {
        note_mapping(start, size, region);
    }
    return CALL_MADE;
}

/* Write-protects all pages again if too much time goes to restoring pages that only some earlier run wrote. */
static void prune_pages(void) {
    if (++memory->runs <= SETTLING_RUNS) {
        memory->usual_pages = memory->page_count;
    }
    memory->wasted_copies += memory->page_count - memory->usual_pages;
    if (memory->wasted_copies < 4 * memory->usual_pages * COPIES_A_FAULT && memory->runs < MAX_RUNS_BETWEEN_PRUNINGS) {
        return;
    }
    /* Removing in reverse order keeps the hash set's probe sequences intact. The first page is the thread's own, and
     * stays. */
    while (memory->page_count > 1) {
        *slot_of(memory->pages[--memory->page_count]) = 0;
    }
    memory->runs = memory->wasted_copies = 0;
    if (!set_tracked_access(~PROT_WRITE)) {
        KERNEL(SYS_exit_group, RUNTIME_EXIT);
    }
}

void inquest_restore_memory(void) {
    while (memory->mapping_count) {
        struct region mapping = memory->mappings[--memory->mapping_count];
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
        if (mapping.kind == REGION_RESERVED) {
            KERNEL(SYS_mmap, mapping.start, mapping.end - mapping.start, PROT_NONE, flags, UINT64_MAX);
        } else {
            KERNEL(SYS_munmap, mapping.start, mapping.end - mapping.start);
        }
    }
    if (memory->has_heap_grown) {
        memory->has_heap_grown = false;
        KERNEL(SYS_brk, memory->heap_end);
    }
    for (uint32_t index = 0; index < memory->page_count; index++) {
        copy_bytes(memory->pages[index], address_of(memory->saved[index]), PAGE_BYTES);
    }
    copy_bytes(memory->stack.start, address_of(memory->saved_stack), memory->stack.end - memory->stack.start);
    prune_pages();
}

#endif
