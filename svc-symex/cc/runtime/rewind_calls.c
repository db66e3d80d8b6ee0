/* Intercepts the program's system calls: makes them on its behalf, and undoes their effects on the process after the
 * run. */
#include "rewind.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)

/* Copies of the standard streams, and then the working directory, follow the runner's descriptors. */
enum { STANDARD_STREAMS = 3, FIRST_COPY_FD = STDERR_FD + 1, DIRECTORY_FD = FIRST_COPY_FD + STANDARD_STREAMS };
enum { MAX_DESCRIPTORS = 64, SIGNALS = 64, READ_BYTES = 2 << 20, STRUCTURE_BYTES = 512, MAX_WRITTEN_BYTES = 1 << 16 };

enum effect {
    /* If the call succeeds, the process cannot be rewound. */
    UNKNOWN,
    NONE,
    /* The runner has to clean the working directory. */
    FILES,
    /* The call cannot be made from a signal handler, or it may write only part of its result. */
    UNSUITED,
};

/* `output` and `size` are the positions, counted from 1, of a buffer that the kernel fills and of its size. */
static const struct rule {
    uint8_t effect, output, size;
} rules[] = {
    [SYS_access] = {NONE, 0, 0},        [SYS_clock_getres] = {NONE, 2, 0}, [SYS_clock_gettime] = {NONE, 2, 0},
    [SYS_fadvise64] = {NONE, 0, 0},     [SYS_faccessat] = {NONE, 0, 0},    [SYS_faccessat2] = {NONE, 0, 0},
    [SYS_fdatasync] = {NONE, 0, 0},     [SYS_fgetxattr] = {NONE, 3, 4},    [SYS_flistxattr] = {NONE, 2, 3},
    [SYS_fstat] = {NONE, 2, 0},         [SYS_fstatfs] = {NONE, 2, 0},      [SYS_fsync] = {NONE, 0, 0},
    [SYS_futex] = {NONE, 0, 0},         [SYS_getcwd] = {NONE, 1, 2},       [SYS_getdents64] = {NONE, 2, 3},
    [SYS_getegid] = {NONE, 0, 0},       [SYS_geteuid] = {NONE, 0, 0},      [SYS_getgid] = {NONE, 0, 0},
    [SYS_getgroups] = {NONE, 2, 0},     [SYS_getpgid] = {NONE, 0, 0},      [SYS_getpgrp] = {NONE, 0, 0},
    [SYS_getpid] = {NONE, 0, 0},        [SYS_getppid] = {NONE, 0, 0},      [SYS_getpriority] = {NONE, 0, 0},
    [SYS_getrandom] = {NONE, 1, 2},     [SYS_getrlimit] = {NONE, 2, 0},    [SYS_getrusage] = {NONE, 2, 0},
    [SYS_getsid] = {NONE, 0, 0},        [SYS_gettid] = {NONE, 0, 0},       [SYS_gettimeofday] = {NONE, 1, 0},
    [SYS_getuid] = {NONE, 0, 0},        [SYS_getxattr] = {NONE, 3, 4},     [SYS_lgetxattr] = {NONE, 3, 4},
    [SYS_listxattr] = {NONE, 2, 3},     [SYS_llistxattr] = {NONE, 2, 3},   [SYS_lseek] = {NONE, 0, 0},
    [SYS_lstat] = {NONE, 2, 0},         [SYS_newfstatat] = {NONE, 3, 0},   [SYS_poll] = {NONE, 1, 0},
    [SYS_pwrite64] = {NONE, 0, 0},      [SYS_readlink] = {NONE, 2, 3},     [SYS_readlinkat] = {NONE, 3, 4},
    [SYS_sched_getaffinity] = {NONE, 3, 2}, [SYS_sched_yield] = {NONE, 0, 0}, [SYS_stat] = {NONE, 2, 0},
    [SYS_statfs] = {NONE, 2, 0},        [SYS_statx] = {NONE, 5, 0},        [SYS_sync] = {NONE, 0, 0},
    [SYS_syncfs] = {NONE, 0, 0},        [SYS_sysinfo] = {NONE, 1, 0},      [SYS_times] = {NONE, 1, 0},
    [SYS_uname] = {NONE, 1, 0},         [SYS_write] = {NONE, 0, 0},        [SYS_writev] = {NONE, 0, 0},
    [SYS_copy_file_range] = {NONE, 0, 0}, [SYS_ftruncate] = {NONE, 0, 0},

    [SYS_chmod] = {FILES, 0, 0},        [SYS_chown] = {FILES, 0, 0},       [SYS_fchmod] = {FILES, 0, 0},
    [SYS_fchmodat] = {FILES, 0, 0},     [SYS_fchown] = {FILES, 0, 0},      [SYS_fchownat] = {FILES, 0, 0},
    [SYS_lchown] = {FILES, 0, 0},       [SYS_link] = {FILES, 0, 0},        [SYS_linkat] = {FILES, 0, 0},
    [SYS_mkdir] = {FILES, 0, 0},        [SYS_mkdirat] = {FILES, 0, 0},     [SYS_mknod] = {FILES, 0, 0},
    [SYS_mknodat] = {FILES, 0, 0},      [SYS_rename] = {FILES, 0, 0},      [SYS_renameat] = {FILES, 0, 0},
    [SYS_renameat2] = {FILES, 0, 0},    [SYS_rmdir] = {FILES, 0, 0},       [SYS_symlink] = {FILES, 0, 0},
    [SYS_symlinkat] = {FILES, 0, 0},    [SYS_truncate] = {FILES, 0, 0},    [SYS_unlink] = {FILES, 0, 0},
    [SYS_unlinkat] = {FILES, 0, 0},     [SYS_utimensat] = {FILES, 0, 0},

    [SYS_arch_prctl] = {UNSUITED, 0, 0}, [SYS_clone] = {UNSUITED, 0, 0},   [SYS_clone3] = {UNSUITED, 0, 0},
    [SYS_close_range] = {UNSUITED, 0, 0}, [SYS_fork] = {UNSUITED, 0, 0},   [SYS_preadv] = {UNSUITED, 0, 0},
    [SYS_preadv2] = {UNSUITED, 0, 0},   [SYS_readv] = {UNSUITED, 0, 0},    [SYS_rt_sigreturn] = {UNSUITED, 0, 0},
    [SYS_vfork] = {UNSUITED, 0, 0},     [SYS_kill] = {UNSUITED, 0, 0},     [SYS_prctl] = {UNSUITED, 0, 0},

    [SYS_ioctl] = {UNKNOWN, 3, 0},      [SYS_pipe] = {UNKNOWN, 1, 0},      [SYS_pipe2] = {UNKNOWN, 1, 0},
    [SYS_prlimit64] = {UNKNOWN, 4, 0},  [SYS_rt_sigaction] = {UNKNOWN, 3, 0}, [SYS_rt_sigprocmask] = {UNKNOWN, 3, 0},
    [SYS_sigaltstack] = {UNKNOWN, 2, 0},
};

static struct process {
    uint8_t read_buffer[READ_BYTES];
    struct kernel_action actions[SIGNALS];
    uint64_t signal_mask, file_mask;
    /* What the run has changed. Descriptors and signals have a bit each. */
    struct changes {
        uint64_t descriptors, signals, slept_microseconds;
        bool directory, file_mask, files;
    } changes;
} *process;

static uint64_t bit(uint64_t position) { return UINT64_C(1) << position; }

/* The signals that must reach the runtime's own handlers. */
static uint64_t own_signals(void) { return bit(SIGSYS - 1) | bit(SIGSEGV - 1) | bit(TICK_SIGNAL - 1); }

static void change_signal_mask(int how, const uint64_t *mask, uint64_t *former) {
    KERNEL(SYS_rt_sigprocmask, how, address_of(mask), address_of(former), sizeof *mask);
}

void inquest_prepare_calls(void) { process = inquest_reserve_lasting(sizeof *process); }

bool inquest_save_process(void) {
    uint64_t own = own_signals();
    change_signal_mask(SIG_UNBLOCK, &own, &process->signal_mask);
    process->signal_mask &= ~own;
    process->file_mask = KERNEL(SYS_umask, 0);
    KERNEL(SYS_umask, process->file_mask);
    int64_t directory = KERNEL(SYS_open, address_of("."), O_PATH);
    bool is_saved = KERNEL(SYS_dup3, directory, DIRECTORY_FD, O_CLOEXEC) == DIRECTORY_FD;
    KERNEL(SYS_close, directory);
    for (int stream = 0; stream < STANDARD_STREAMS; stream++) {
        is_saved &= KERNEL(SYS_dup3, stream, FIRST_COPY_FD + stream, O_CLOEXEC) >= 0;
    }
    return is_saved && KERNEL(SYS_fcntl, CONTROL_FD, F_SETFD, FD_CLOEXEC) == 0;
}

void inquest_release_process(void) {
    KERNEL(SYS_close, CONTROL_FD);
    for (int copy = FIRST_COPY_FD; copy <= DIRECTORY_FD; copy++) {
        KERNEL(SYS_close, copy);
    }
}

void inquest_restore_process(void) {
    struct changes changes = process->changes;
    for (uint64_t rest = changes.descriptors; rest; rest &= rest - 1) {
        int descriptor = __builtin_ctzll(rest);
        if (descriptor < STANDARD_STREAMS) {
            KERNEL(SYS_dup2, FIRST_COPY_FD + descriptor, descriptor);
        } else {
            KERNEL(SYS_close, descriptor);
        }
    }
    for (uint64_t rest = changes.signals; rest; rest &= rest - 1) {
        const struct kernel_action *action = &process->actions[__builtin_ctzll(rest)];
        KERNEL(SYS_rt_sigaction, __builtin_ctzll(rest) + 1, address_of(action), 0, sizeof action->mask);
    }
    if (changes.directory) {
        KERNEL(SYS_fchdir, DIRECTORY_FD);
    }
    if (changes.file_mask) {
        KERNEL(SYS_umask, process->file_mask);
    }
    change_signal_mask(SIG_SETMASK, &process->signal_mask, NULL);
    inquest_shared->report.left_files_alone = !changes.files;
    process->changes = (struct changes){0};
}

static enum verdict made(struct system_call *call) {
    make(call);
    return CALL_MADE;
}

static enum verdict adopt(uint32_t descriptor) {
    if (descriptor >= MAX_DESCRIPTORS) {
        return CALL_MADE_FOR_GOOD;
    }
    process->changes.descriptors |= bit(descriptor);
    return CALL_MADE;
}

static enum verdict make_descriptor(struct system_call *call) { return make(call) ? adopt(call->result) : CALL_MADE; }

/* Refuses to change a descriptor that was open before `main`, other than the standard streams, because it could not
 * be restored. */
static enum verdict change_descriptor(struct system_call *call, uint32_t descriptor) {
    bool is_known = descriptor < STANDARD_STREAMS || (descriptor < MAX_DESCRIPTORS && process->changes.descriptors & bit(descriptor));
    if (!is_known && KERNEL(SYS_fcntl, descriptor, F_GETFD) >= 0) {
        return CALL_REFUSED;
    }
    return make(call) ? adopt(descriptor) : CALL_MADE;
}

static enum verdict open_file(struct system_call *call, uint64_t flags) {
    enum verdict verdict = make_descriptor(call);
    process->changes.files |= !has_failed(call->result) && flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    return verdict;
}

static enum verdict open_pipe(struct system_call *call) {
    const int *ends = as_pointer(call->arguments[0]);
    return !make(call) || (adopt(ends[0]) == CALL_MADE && adopt(ends[1]) == CALL_MADE) ? CALL_MADE : CALL_MADE_FOR_GOOD;
}

static enum verdict control_descriptor(struct system_call *call) {
    switch ((int)call->arguments[1]) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return make_descriptor(call);
    case F_SETFD:
        return change_descriptor(call, call->arguments[0]);
    case F_GETFD:
    case F_GETFL:
        return made(call);
    default:
        return CALL_REFUSED;
    }
}

/* Reads through a private buffer. The program's buffer is often far larger than the data, so this saves only the
 * pages that are written. */
static enum verdict read_file(struct system_call *call) {
    uint64_t buffer = call->arguments[1];
    if (call->arguments[2] > READ_BYTES) {
        return CALL_REFUSED;
    }
    call->arguments[1] = address_of(process->read_buffer);
    if (make(call)) {
        /* This write faults like the program's own writes, which saves the pages. */
        copy_bytes(buffer, address_of(process->read_buffer), call->result);
    }
    return CALL_MADE;
}

static enum verdict set_signal_action(struct system_call *call) {
    uint64_t index = call->arguments[0] - 1;
    if (index < SIGNALS && call->arguments[1] && !(process->changes.signals & bit(index))) {
        if (own_signals() & bit(index)) {
            return CALL_REFUSED;
        }
        KERNEL(SYS_rt_sigaction, index + 1, 0, address_of(&process->actions[index]), sizeof process->signal_mask);
        process->changes.signals |= bit(index);
    }
    return made(call);
}

/* Also updates the context, because returning from the signal handler restores the mask stored there. */
static enum verdict set_signal_mask(struct system_call *call, ucontext_t *context) {
    uint64_t own = own_signals(), mask = 0;
    make(call);
    change_signal_mask(SIG_UNBLOCK, &own, &mask);
    context->uc_sigmask.__val[0] = mask & ~own;
    return CALL_MADE;
}

/* `abort` is common, so it must not prevent rewinding. Its signal is blocked until the program's stack is in use
 * again. */
static enum verdict raise_signal(struct system_call *call) {
    uint64_t mask = bit(SIGABRT - 1);
    if (call->arguments[2] != SIGABRT || process->changes.signals & mask || (int)call->arguments[0] != KERNEL(SYS_getpid, 0)) {
        return CALL_REFUSED;
    }
    change_signal_mask(SIG_BLOCK, &mask, NULL);
    return made(call);
}

static enum verdict tell_signal_stack(struct system_call *call, const ucontext_t *context) {
    if (call->arguments[0] || !call->arguments[1]) {
        return CALL_REFUSED;
    }
    *(stack_t *)as_pointer(call->arguments[1]) = (stack_t){context->uc_stack.ss_sp, 0, context->uc_stack.ss_size};
    return CALL_MADE;
}

/* Skips a sleep, because nothing else runs in the sandbox. The time only counts against a limit. */
static enum verdict skip_sleep(uint64_t duration) {
    const struct timespec *time = as_pointer(duration);
    process->changes.slept_microseconds += smaller(time->tv_sec, UINT32_MAX) * 1000000 + (uint64_t)time->tv_nsec / 1000;
    return process->changes.slept_microseconds > inquest_shared->request.sleep_microseconds ? CALL_TOO_SLOW : CALL_MADE;
}

static enum verdict make_by_rule(struct system_call *call, enum effect effect) {
    if (effect == UNSUITED) {
        return CALL_REFUSED;
    }
    bool has_succeeded = make(call);
    process->changes.files |= has_succeeded && effect == FILES;
    return has_succeeded && effect == UNKNOWN ? CALL_MADE_FOR_GOOD : CALL_MADE;
}

static enum verdict dispatch(struct system_call *call, ucontext_t *context, enum effect effect) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_read:
    case SYS_pread64:
        return read_file(call);
    case SYS_open:
        return open_file(call, arguments[1]);
    case SYS_openat:
        return open_file(call, arguments[2]);
    case SYS_creat:
        return open_file(call, O_CREAT);
    case SYS_dup:
        return make_descriptor(call);
    case SYS_close:
        return change_descriptor(call, arguments[0]);
    case SYS_dup2:
    case SYS_dup3:
        return change_descriptor(call, arguments[1]);
    case SYS_fcntl:
        return control_descriptor(call);
    case SYS_pipe:
    case SYS_pipe2:
        return open_pipe(call);
    case SYS_ioctl:
        return make_by_rule(call, arguments[1] == FIONREAD ? NONE : UNKNOWN);
    case SYS_prlimit64:
        return make_by_rule(call, arguments[2] ? UNKNOWN : NONE);
    case SYS_brk:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
        return inquest_memory_call(call);
    case SYS_chdir:
    case SYS_fchdir:
        process->changes.directory = true;
        return made(call);
    case SYS_umask:
        process->changes.file_mask = true;
        return made(call);
    case SYS_rt_sigaction:
        return set_signal_action(call);
    case SYS_rt_sigprocmask:
        return set_signal_mask(call, context);
    case SYS_tgkill:
        return raise_signal(call);
    case SYS_sigaltstack:
        return tell_signal_stack(call, context);
    case SYS_nanosleep:
        return skip_sleep(arguments[0]);
    case SYS_clock_nanosleep:
        return arguments[1] & TIMER_ABSTIME ? CALL_REFUSED : skip_sleep(arguments[2]);
    default:
        return make_by_rule(call, effect);
    }
}

enum verdict inquest_intercept(struct system_call *call, ucontext_t *context) {
    struct rule rule = call->number < COUNT_OF(rules) ? rules[call->number] : (struct rule){UNKNOWN, 0, 0};
    uint64_t size = rule.size ? call->arguments[rule.size - 1] : STRUCTURE_BYTES;
    bool names_our_descriptor = call->arguments[0] >= CONTROL_FD && call->arguments[0] <= DIRECTORY_FD;
    if (names_our_descriptor || size > MAX_WRITTEN_BYTES ||
        (rule.output && inquest_open_pages(call->arguments[rule.output - 1], size) < 0)) {
        return CALL_REFUSED;
    }
    enum verdict verdict = dispatch(call, context, rule.effect);
    /* EFAULT may mean that the kernel hit a write-protected page. It is expected from `rt_sigprocmask`, which the
     * tracer uses to probe pages. */
    return call->result == -EFAULT && call->number != SYS_rt_sigprocmask ? CALL_REFUSED : verdict;
}

#endif
