// A library that is preloaded into a user's test. When a process crashes, it appends the trace, in a sanitizer's
// format, to the file that INQUEST_CRASH_FILE names. It then raises the signal again.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    MAX_FRAMES = 80,
    // The frames of the handler and of the signal trampoline.
    OWN_FRAMES = 2,
    STACK_BYTES = 128 * 1024,
    // A bad access within this distance of the stack pointer is a stack overflow.
    STACK_REACH = 64 * 1024,
};

static const struct {
    int number;
    const char *name;
} SIGNALS[] = {{SIGSEGV, "SEGV"}, {SIGBUS, "BUS"}, {SIGFPE, "FPE"}, {SIGILL, "ILL"}, {SIGABRT, "ABRT"}};

static char crash_file[PATH_MAX];
static char executable[PATH_MAX];
static char handler_stack[STACK_BYTES];

static const char *kind_of(const siginfo_t *info, const ucontext_t *context) {
#if defined(__x86_64__)
    uintptr_t stack = (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
#else
    uintptr_t stack = (uintptr_t)context->uc_mcontext.sp;
#endif
    if (info->si_signo == SIGSEGV && (uintptr_t)info->si_addr - (stack - STACK_REACH) < 2UL * STACK_REACH) {
        return "stack-overflow";
    }
    size_t index = 0;
    while (SIGNALS[index].number != info->si_signo) {
        index++;
    }
    return SIGNALS[index].name;
}

static void write_frame(int file, int depth, void *address) {
    Dl_info symbol;
    struct link_map *module = NULL;
    if (dladdr1(address, &symbol, (void **)&module, RTLD_DL_LINKMAP) == 0) {
        return;
    }
    // A return address points after its call, possibly into the next line, so subtract one.
    uintptr_t offset = (uintptr_t)address - module->l_addr - (depth > 0);
    const char *path = module->l_name[0] != '\0' ? module->l_name : executable;
    (void)dprintf(file, "    #%d %p  (%s+%#lx)\n", depth, address, path, (unsigned long)offset);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    int file = open(crash_file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file >= 0) {
        (void)dprintf(file, "==1==ERROR: Inquest: %s\n", kind_of(info, context));
        for (int index = OWN_FRAMES; index < count; index++) {
            write_frame(file, index - OWN_FRAMES, frames[index]);
        }
        close(file);
    }
    (void)raise(number);
}

__attribute__((constructor)) static void install(void) {
    const char *path = getenv("INQUEST_CRASH_FILE");
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the executable's path as a number.
    if (path == NULL || realpath((const char *)getauxval(AT_EXECFN), executable) == NULL) {
        return;
    }
    (void)snprintf(crash_file, sizeof crash_file, "%s", path);
    // The first call loads the unwinder, which is not safe in a handler.
    void *first = NULL;
    backtrace(&first, 1);
    stack_t stack = {0};
    if (sigaltstack(NULL, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
        stack = (stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
        sigaltstack(&stack, NULL);
    }
    for (size_t index = 0; index < sizeof SIGNALS / sizeof *SIGNALS; index++) {
        struct sigaction action = {0};
        // Keep an existing handler: a sanitizer's own handler prints a better report.
        if (sigaction(SIGNALS[index].number, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
            action.sa_sigaction = on_signal;
            action.sa_flags = (int)(SA_SIGINFO | SA_ONSTACK | SA_RESETHAND);
            sigaction(SIGNALS[index].number, &action, NULL);
        }
    }
}
