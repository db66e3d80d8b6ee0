/* Tracks the input-dependent state that third-party shared libraries may keep between calls. */
#include "models.h"

#include <link.h>

enum { MAX_LIBRARIES = 32 };

static struct {
    uint64_t start, end;
    expr state;
} libraries[MAX_LIBRARIES];
static size_t library_count;

/* Skips the program and the standard libraries, whose calls are treated as independent of each other. */
static int note_library(struct dl_phdr_info *object, size_t size, void *unused) {
    static const char *const standard[] = {"/libc.so", "/libm.so", "/libstdc++.", "/libc++", "/libgcc_s.", "/ld-", "vdso"};
    (void)size;
    (void)unused;
    for (size_t index = 0; index < COUNT_OF(standard); index++) {
        if (!*object->dlpi_name || inquest_contains(object->dlpi_name, standard[index])) {
            return 0;
        }
    }
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && library_count < MAX_LIBRARIES) {
            libraries[library_count].start = object->dlpi_addr + segment->p_vaddr;
            libraries[library_count++].end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    }
    return 0;
}

void inquest_index_libraries(void) { dl_iterate_phdr(note_library, NULL); }

expr *inquest_library_state(const void *function) {
    for (size_t index = 0; index < library_count; index++) {
        if ((uintptr_t)function >= libraries[index].start && (uintptr_t)function < libraries[index].end) {
            return &libraries[index].state;
        }
    }
    return NULL;
}
