/* Preloaded into a program under test. On a crash it acts like a crash reporter's client: it sends
 * the signal's context to another process, and waits to be dumped. */
#define _GNU_SOURCE
#include <signal.h>
#include <stddef.h>
#include <sys/signalfd.h>
#include <ucontext.h>
#include <unistd.h>

/* The layout of `crash_context::CrashContext`. */
struct crash {
    ucontext_t context;
    struct _libc_fpstate floats;
    struct signalfd_siginfo signal;
    pid_t process;
    pid_t thread;
};

static void hand_over(int number, siginfo_t *info, void *context) {
    static struct crash crash;
    crash.context = *(ucontext_t *)context;
    crash.signal.ssi_signo = (unsigned)number;
    crash.signal.ssi_code = info->si_code;
    crash.signal.ssi_addr = info->si_code > 0 ? (size_t)info->si_addr : 0;
    crash.process = getpid();
    crash.thread = gettid();
    if (write(STDOUT_FILENO, &crash, sizeof crash) != sizeof crash) {
        _exit(1);
    }
    for (;;) {
        pause();
    }
}

__attribute__((constructor)) static void install(void) {
    static char memory[1 << 16];
    const stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
    const struct sigaction action = {.sa_sigaction = hand_over, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    const int signals[] = {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigaltstack(&stack, NULL);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        sigaction(signals[i], &action, NULL);
    }
}
