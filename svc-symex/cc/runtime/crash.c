/* Records the kind and the stack of a crash. The runner converts the addresses into lines. */
#include "runtime.h"

#include <link.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

enum { HANDLER_STACK_BYTES = 1 << 18, MAX_UNWIND_STEPS = 1024, STACK_PROBE_REACH = 1 << 16, MAX_STACK_BYTES = 1 << 30 };
enum { HANG_SAMPLES = 64 };

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define STACK_POINTER(context) ((context)->uc_mcontext.gregs[REG_RSP])
#elif defined(__aarch64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#define STACK_POINTER(context) ((context)->uc_mcontext.sp)
#else
#error "Inquest runs programs on x86-64 and AArch64 only"
#endif

extern const char *__asan_get_report_description(void) __attribute__((weak));

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
static struct sigaction earlier_actions[NSIG];
static uint64_t program_start = UINT64_MAX, program_end, stack_start;
static pid_t run_process;
uint64_t inquest_load_bias;

/* Where the unwinder puts the program's frames. */
struct walk {
    uint64_t *frames;
    uint32_t *count;
    int steps;
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *opaque) {
    struct walk *walk = opaque;
    int is_exact = 0;
    uint64_t address = _Unwind_GetIPInfo(context, &is_exact);
    address -= !is_exact;
    if (address >= program_start && address < program_end && *walk->count < MAX_FRAMES) {
        walk->frames[(*walk->count)++] = address - inquest_load_bias;
    }
    return *walk->count < MAX_FRAMES && ++walk->steps < MAX_UNWIND_STEPS ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Records a crash. A smashed stack can crash the unwinder, so everything else is written first. */
static void note_crash(enum ending ending, int signal) {
    struct report *report = &inquest_shared->report;
    report->ending = ending;
    report->signal = signal;
    if (__inquest_tracing && __inquest_current_block) {
        report->crashed_counter = (uintptr_t)__inquest_current_block - (uintptr_t)__start_inquest_counters + 1;
    }
    report->frame_count = 0;
    _Unwind_Backtrace(note_frame, &(struct walk){inquest_shared->frames, &report->frame_count, 0});
}

/* Samples the stack and keeps the frames that all samples share. They lead to the function that contains the loop. */
static void on_sample(int signal) {
    (void)signal;
    uint64_t sample[MAX_FRAMES], *frames = inquest_shared->frames;
    uint32_t count = 0, known = smaller(inquest_shared->report.frame_count, MAX_FRAMES), shared = 0;
    _Unwind_Backtrace(note_frame, &(struct walk){sample, &count, 0});
    while (shared < count && shared < known && sample[count - 1 - shared] == frames[known - 1 - shared]) {
        shared++;
    }
    uint32_t kept = known ? smaller(shared + 1, smaller(count, known)) : count;
    for (uint32_t index = 0; index < kept; index++) {
        frames[index] = sample[count - kept + index];
    }
    inquest_shared->report.frame_count = kept;
}

static struct timespec as_time(uint64_t microseconds) {
    return (struct timespec){(time_t)(microseconds / 1000000), (long)(microseconds % 1000000 * 1000)};
}

void inquest_sample_hang(uint64_t microseconds) {
    struct sigaction action = {.sa_handler = on_sample, .sa_flags = SA_ONSTACK | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX};
    struct itimerspec times = {as_time(microseconds / 2 / HANG_SAMPLES), as_time(microseconds / 2)};
    int timer = 0;
    if (sigaction(SIGRTMAX, &action, NULL) == 0 && syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0) {
        syscall(SYS_timer_settime, timer, 0, &times, NULL);
    }
}

static bool is_first_crash_of_run(void) {
    return run_process == getpid() && inquest_shared->report.ending == ENDING_UNKNOWN;
}

/* After a call through a bad pointer there is no code to unwind from, so step back into the caller. */
static void return_to_caller(ucontext_t *context) {
#if defined(__x86_64__)
    PROGRAM_COUNTER(context) = (greg_t)inquest_read_integer(STACK_POINTER(context), 8) - 1;
    STACK_POINTER(context) += 8;
#else
    PROGRAM_COUNTER(context) = context->uc_mcontext.regs[30] - 1;
#endif
}

void inquest_on_fatal_signal(int signal, siginfo_t *info, void *opaque) {
    ucontext_t *context = opaque;
    if (is_first_crash_of_run()) {
        uint64_t fault = (uintptr_t)info->si_addr, pc = PROGRAM_COUNTER(context), sp = STACK_POINTER(context);
        bool is_bad_access = signal == SIGSEGV && info->si_code > 0;
        bool is_on_stack = fault < stack_start && fault + STACK_PROBE_REACH > sp && stack_start - sp < MAX_STACK_BYTES;
        if (is_bad_access && fault == pc) {
            return_to_caller(context);
        }
        note_crash(is_bad_access && is_on_stack ? ENDING_STACKOVERFLOW : ENDING_SIGNAL, signal);
        if (inquest_mode != MODE_REPLAY) {
            inquest_exit(RUNTIME_EXIT);
        }
        PROGRAM_COUNTER(context) = (__typeof__(PROGRAM_COUNTER(context)))pc;
        STACK_POINTER(context) = (__typeof__(STACK_POINTER(context)))sp;
    }
    /* Restore the earlier handler. The fault happens again on return, and reaches that handler. */
    sigaction(signal, &earlier_actions[signal], NULL);
    if (info->si_code <= 0 || signal == SIGTRAP) {
        raise(signal);
    }
}

/* AddressSanitizer calls this before it prints a report. */
__attribute__((visibility("default"))) void __asan_on_error(void) {
    if (!is_first_crash_of_run()) {
        return;
    }
    const char *name = __asan_get_report_description();
    size_t length = 0;
    for (; name && name[length] && length + 1 < MAX_NAME_BYTES; length++) {
        inquest_shared->name[length] = name[length];
    }
    inquest_shared->name[length] = 0;
    note_crash(ENDING_SANITIZER, 0);
    if (inquest_mode != MODE_REPLAY) {
        inquest_exit(RUNTIME_EXIT);
    }
}

/* The first object that the loader lists is the program. */
static int note_program_range(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size;
    (void)unused;
    inquest_load_bias = object->dlpi_addr;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD) {
            program_start = smaller(program_start, object->dlpi_addr + segment->p_vaddr);
            program_end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    }
    return 1;
}

void inquest_watch_for_crashes(void) {
    dl_iterate_phdr(note_program_range, NULL);
    stack_start = (uintptr_t)__builtin_frame_address(0);
    stack_t stack = {.ss_sp = inquest_reserve(HANDLER_STACK_BYTES), .ss_size = HANDLER_STACK_BYTES};
    sigaltstack(&stack, NULL);
    struct sigaction action = {.sa_sigaction = inquest_on_fatal_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t index = 0; index < COUNT_OF(fatal_signals); index++) {
        sigaction(fatal_signals[index], &action, &earlier_actions[fatal_signals[index]]);
    }
}

/* Records this process's id, so that crashes of its child processes are ignored. */
void inquest_own_crashes(void) { run_process = getpid(); }
