/* Models of allocation, file system and byte order functions, and the list of functions that need no model. */
#include "models.h"

#include <malloc.h>

enum { MAX_PATH_BYTES = 256 };

extern int __sanitizer_get_ownership(const volatile void *pointer) __attribute__((weak));

static expr after_release(struct call *call) {
    (void)call;
    inquest_forget_pages();
    return 0;
}

static bool before_realloc(struct call *call) {
    void *old = as_pointer(call->arguments[0].value);
    /* Do not ask for the size of an invalid pointer, so that `realloc` itself reports the error. */
    bool is_valid = __sanitizer_get_ownership ? __sanitizer_get_ownership(old) : inquest_readable((uintptr_t)old, 1) != 0;
    call->size = is_valid ? malloc_usable_size(old) : 0;
    return call->size != 0;
}

static expr after_realloc(struct call *call) {
    if (call->result && call->result != call->arguments[0].value) {
        uint64_t size = smaller(call->size, malloc_usable_size(as_pointer(call->result)));
        inquest_shadow_copy(call->result, call->arguments[0].value, size);
    }
    return after_release(call);
}

static expr after_calloc(struct call *call) {
    if (call->result) {
        inquest_shadow_write(call->result, call->arguments[0].value * call->arguments[1].value, 0);
    }
    return 0;
}

/* Models `htonl` and related functions, which optimised code inlines. */
static expr after_swapping_bytes(struct call *call) {
    expr word = call->arguments[0].expr, swapped = word ? inquest_extract(word, 0, 8) : 0;
    for (unsigned width = 16; word && width <= call->arguments[0].width; width += 8) {
        expr next = inquest_extract(word, width - 8, 8);
        swapped = inquest_node(OP_CONCAT, width, swapped, next, 0, node_of(swapped)->value << 8 | node_of(next)->value);
    }
    return swapped;
}

/* Suggests paths that exist, because a search would not find them. The model's variant is the position of the path
 * argument. */
static bool before_path(struct call *call) {
    uint64_t path = call->arguments[call->model->variant].value, size = inquest_string_bytes(path, MAX_PATH_BYTES);
    inquest_note_lookup(LOOKUP_FILE, path);
    if (inquest_depends_on_input(path, size)) {
        uint32_t list = inquest_byte_list(path, size);
        inquest_suggest_text(call->site, list, INPUT_FILE);
        inquest_suggest_text(call->site, list, ".");
    }
    return false;
}

#define SWAPS(name) {name, 1, NULL, after_swapping_bytes, 0}
#define RELEASES(name) {name, 0, NULL, after_release, 0}
#define PATH(name, position) {name, (position) + 1, before_path, NULL, position}
/* These functions are not recorded as black-box calls, because their results do not depend on the input or they have
 * side effects. */
#define IGNORED(name) {name, 0, NULL, NULL, 0}

const struct model inquest_ignored = IGNORED("");

const struct model inquest_library_models[] = {
    {"realloc", 2, before_realloc, after_realloc, 0},
    {"reallocarray", 3, before_realloc, after_realloc, 0},
    {"calloc", 2, NULL, after_calloc, 0},
    SWAPS("htons"), SWAPS("htonl"), SWAPS("ntohs"), SWAPS("ntohl"),
    RELEASES("free"), RELEASES("_ZdlPv"), RELEASES("_ZdlPvm"), RELEASES("_ZdaPv"), RELEASES("fclose"),
    RELEASES("munmap"), RELEASES("mremap"), RELEASES("mprotect"),
    PATH("open", 0), PATH("open_2", 0), PATH("openat", 1), PATH("creat", 0), PATH("fopen", 0), PATH("freopen", 0),
    PATH("opendir", 0), PATH("stat", 0), PATH("lstat", 0), PATH("fstatat", 1), PATH("statx", 1), PATH("statfs", 0),
    PATH("statvfs", 0), PATH("access", 0), PATH("euidaccess", 0), PATH("faccessat", 1), PATH("chdir", 0),
    PATH("readlink", 0), PATH("readlinkat", 1), PATH("realpath", 0), PATH("unlink", 0), PATH("unlinkat", 1),
    PATH("remove", 0), PATH("rmdir", 0), PATH("mkdir", 0), PATH("mkdirat", 1), PATH("mkfifo", 0), PATH("mknod", 0),
    PATH("rename", 0), PATH("renameat", 1), PATH("renameat2", 1), PATH("link", 0), PATH("linkat", 1),
    PATH("symlink", 0), PATH("symlinkat", 0), PATH("chmod", 0), PATH("fchmodat", 1), PATH("chown", 0),
    PATH("lchown", 0), PATH("fchownat", 1), PATH("truncate", 0), PATH("utimensat", 1), PATH("chroot", 0),
    IGNORED("malloc"), IGNORED("aligned_alloc"), IGNORED("posix_memalign"), IGNORED("_Znwm"), IGNORED("_Znam"),
    IGNORED("printf"), IGNORED("fprintf"), IGNORED("dprintf"), IGNORED("vprintf"), IGNORED("vfprintf"),
    IGNORED("puts"), IGNORED("fputs"), IGNORED("putc"), IGNORED("fputc"), IGNORED("putchar"), IGNORED("overflow"),
    IGNORED("fwrite"), IGNORED("write"), IGNORED("fflush"), IGNORED("feof"), IGNORED("ferror"), IGNORED("fileno"),
    IGNORED("clearerr"), IGNORED("ungetc"), IGNORED("perror"), IGNORED("error"), IGNORED("exit"), IGNORED("setjmp"),
    IGNORED("_setjmp"), IGNORED("sigsetjmp"), IGNORED("errno_location"), IGNORED("ctype_b_loc"),
    IGNORED("ctype_tolower_loc"), IGNORED("ctype_toupper_loc"), IGNORED("ctype_get_mb_cur_max"), IGNORED("mbsinit"),
    IGNORED("gettext"), IGNORED("dcgettext"), IGNORED("ngettext"), IGNORED("dcngettext"), IGNORED("kill"),
    IGNORED("raise"), IGNORED("sleep"), IGNORED("usleep"), IGNORED("nanosleep"), IGNORED("alarm"), IGNORED("system"),
    IGNORED("execv"), IGNORED("execvp"), IGNORED("execve"), IGNORED("lseek"), IGNORED("fseek"), IGNORED("fseeko"),
    IGNORED("ftruncate"), IGNORED("fchmod"), IGNORED("fchown"), IGNORED("qsort"),
    {0},
};
