/* The main loop of a rewound process: its signal handlers, the end of a run and the start of the next run. */
#include "rewind.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#if defined(__x86_64__)

/* Linux 5.11 and later have this, though the headers may not. */
enum { USER_DISPATCH = 59, DISPATCH_OFF = 0, DISPATCH_ON = 1, DISPATCHED_CALL = 2, HAS_RESTORER = 0x04000000 };
enum { SYSCALL_INSTRUCTION_BYTES = 2, SIGNAL_STACK_BYTES = 1 << 18, TICK_NANOSECONDS = 1000000 };
enum { LARGEST_SIZE_CLASS = 128 << 10 };

/* Unwinders recognise the return from a signal handler by exactly these instructions. */
__asm__(".pushsection .text\n"
        ".globl inquest_gate, inquest_signal_return, inquest_gate_end\n"
        ".hidden inquest_gate, inquest_signal_return, inquest_gate_end\n"
        "inquest_gate:\n"
        "  mov %rdi, %rax\n  mov (%rsi), %rdi\n  mov 16(%rsi), %rdx\n  mov 24(%rsi), %r10\n"
        "  mov 32(%rsi), %r8\n  mov 40(%rsi), %r9\n  mov 8(%rsi), %rsi\n  syscall\n  ret\n  nop\n"
        "inquest_signal_return:\n"
        "  movq $15, %rax\n  syscall\n  ud2\n"
        "inquest_gate_end:\n"
        ".popsection");
LINKER_SYMBOL const char inquest_signal_return[], inquest_gate_end[];

extern void *__asan_get_current_fake_stack(void) __attribute__((weak));

static struct resident {
    /* This field is first because AddressSanitizer needs it aligned. */
    uint8_t signal_stack[SIGNAL_STACK_BYTES];
    void *start[5];
    uint32_t sse_control;
    uint16_t x87_control;
    int timer, wait_status;
    bool is_resident;
    /* Set while the program's code runs, and cleared while the runtime handles a fault or a system call. */
    volatile bool is_interruptible;
    volatile bool is_overdue;
    /* The thread's processor time at the run's first tick, or zero. */
    volatile uint64_t first_tick;
    uint32_t core;
} *resident;

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
    uint64_t flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | HAS_RESTORER;
    struct kernel_action action = {(void *)handler, flags, inquest_signal_return, 0};
    KERNEL(SYS_rt_sigaction, signal, address_of(&action), 0, sizeof action.mask);
}

/* Stops rewinding. From here on, this process is a plain child of the fork server. */
static void leave(void) {
    resident->is_resident = false;
    KERNEL(SYS_prctl, USER_DISPATCH, DISPATCH_OFF);
    KERNEL(SYS_timer_delete, resident->timer);
    handle(SIGSYS, NULL);
    inquest_release_memory();
    inquest_release_process();
}

static _Noreturn void end_run(int status) {
    resident->is_interruptible = false;
    resident->wait_status = (status & 0xff) << 8;
    inquest_restore_process();
    inquest_restore_memory();
    __builtin_longjmp(resident->start, 1);
}

static _Noreturn void end_overdue_run(void) {
    inquest_shared->report.ending = ENDING_OVERDUE;
    end_run(RUNTIME_EXIT);
}

/* The runtime's own code cannot be interrupted, so check whether the time limit expired while it ran. */
static void return_to_program(bool was_interruptible) {
    bool has_crashed = inquest_shared->report.ending != ENDING_UNKNOWN;
    if (resident->is_resident && was_interruptible && resident->is_overdue && !has_crashed) {
        end_overdue_run();
    }
    resident->is_interruptible = was_interruptible;
}

static void on_system_call(int signal, siginfo_t *info, void *opaque) {
    ucontext_t *context = opaque;
    greg_t *registers = context->uc_mcontext.gregs;
    if (info->si_code != DISPATCHED_CALL) {
        leave();
        raise(signal);
        return;
    }
    bool was_interruptible = resident->is_interruptible;
    resident->is_interruptible = false;
    struct system_call call = {
        registers[REG_RAX],
        {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX], registers[REG_R10], registers[REG_R8], registers[REG_R9]},
        0,
    };
    if (call.number == SYS_exit_group || call.number == SYS_exit) {
        end_run((int)call.arguments[0]);
    }
    enum verdict verdict = inquest_intercept(&call, context);
    if (verdict == CALL_TOO_SLOW) {
        end_overdue_run();
    }
    if (verdict == CALL_REFUSED) {
        registers[REG_RIP] -= SYSCALL_INSTRUCTION_BYTES;
    } else {
        registers[REG_RAX] = call.result;
    }
    if (verdict != CALL_MADE && resident->is_resident) {
        leave();
    }
    return_to_program(was_interruptible);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    bool was_interruptible = resident->is_interruptible;
    resident->is_interruptible = false;
    bool is_ours = resident->is_resident && info->si_code == SEGV_ACCERR && inquest_is_tracked(address_of(info->si_addr));
    int opened = is_ours ? inquest_open_pages(address_of(info->si_addr), 1) : 0;
    if (opened == 0) {
        inquest_on_fatal_signal(signal, info, context);
    } else if (opened < 0) {
        leave();
    }
    /* Restart the clock, because the time for saving pages must not count against the run. */
    resident->first_tick = 0;
    return_to_program(was_interruptible);
}

static void on_tick(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    struct timespec time = {0, 0};
    KERNEL(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, address_of(&time));
    uint64_t microseconds = (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
    if (resident->first_tick == 0) {
        resident->first_tick = microseconds;
    } else if (microseconds - resident->first_tick >= inquest_shared->request.limit_microseconds) {
        resident->is_overdue = true;
        return_to_program(resident->is_interruptible);
    }
}

/* An allocator's first use costs system calls, which every run would otherwise repeat. */
static void warm_up_allocator(void) {
    free(malloc(1));
    if (__asan_get_current_fake_stack) {
        __asan_get_current_fake_stack();
        for (size_t size = 1; size <= LARGEST_SIZE_CLASS; size += size / 16 + 16) {
            free(malloc(size));
        }
    }
}

bool inquest_prepare_rewinding(void) {
    static bool is_prepared, is_possible;
    if (!is_prepared) {
        is_prepared = true;
        warm_up_allocator();
        resident = inquest_reserve_lasting(sizeof *resident);
        inquest_prepare_calls();
        is_possible = inquest_survey_memory();
    }
    return is_possible;
}

static bool take_over(void) {
    stack_t stack = {.ss_sp = resident->signal_stack, .ss_size = sizeof resident->signal_stack};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL};
    struct itimerspec period = {{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}};
    uint64_t gate = (uintptr_t)inquest_gate;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(resident->sse_control), "=m"(resident->x87_control));
    resident->is_resident = true;
    handle(SIGSYS, on_system_call);
    handle(SIGSEGV, on_fault);
    handle(TICK_SIGNAL, on_tick);
    return KERNEL(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, address_of(&event), address_of(&resident->timer)) == 0 &&
           KERNEL(SYS_timer_settime, resident->timer, 0, address_of(&period)) == 0 &&
           KERNEL(SYS_sigaltstack, address_of(&stack)) == 0 && inquest_save_process() &&
           KERNEL(SYS_prctl, USER_DISPATCH, DISPATCH_ON, gate, address_of(inquest_gate_end) - gate) == 0;
}

static void await_order(void) {
    struct reply reply = {.wait_status = resident->wait_status, .is_rewound = 1};
    char order;
    if (KERNEL(SYS_write, CONTROL_FD, address_of(&reply), sizeof reply) != sizeof reply ||
        KERNEL(SYS_read, CONTROL_FD, address_of(&order), 1) != 1) {
        KERNEL(SYS_exit_group, 0);
    }
    inquest_shared->report.has_begun = 1;
}

void inquest_stay_resident(void) {
    if (__builtin_setjmp(resident->start)) {
        __asm__ volatile("ldmxcsr %0; fldcw %1" : : "m"(resident->sse_control), "m"(resident->x87_control));
        await_order();
    } else if (!take_over() || !inquest_protect_memory()) {
        leave();
        return;
    }
    if (inquest_shared->request.core != resident->core) {
        resident->core = inquest_shared->request.core;
        struct core_set cores = only_core(resident->core);
        KERNEL(SYS_sched_setaffinity, 0, sizeof cores, address_of(&cores));
    }
    resident->first_tick = 0;
    resident->is_overdue = false;
    resident->is_interruptible = true;
}

#else

bool inquest_prepare_rewinding(void) { return false; }
void inquest_stay_resident(void) {}

#endif
