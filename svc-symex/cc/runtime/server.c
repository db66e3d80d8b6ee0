/* The fork server. It takes over at the start of `main`, and each of its children continues from there. */
#include "runtime.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#define LARGEST_PAGE 4096
#else
#define LARGEST_PAGE 65536
#endif

/* This aligns both ends of the counters to pages, so that shared memory can be mapped over them. */
__attribute__((section("inquest_counters"), aligned(LARGEST_PAGE), used)) static uint8_t last_page[LARGEST_PAGE];

enum { STACK_BYTES = 64 << 20 };

/* Older C libraries lack these. */
extern pid_t _Fork(void) __attribute__((weak));
extern char __libc_single_threaded __attribute__((weak));

static char **run_vector;

bool inquest_map_counters(int file, long offset) {
    uintptr_t start = (uintptr_t)__start_inquest_counters;
    uintptr_t end = (uintptr_t)last_page + sizeof last_page;
    return end == (uintptr_t)__stop_inquest_counters &&
           mmap(as_pointer(start), end - start, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset) != MAP_FAILED;
}

static void map_shared_memory(void) {
    inquest_shared = mmap(NULL, sizeof *inquest_shared, PROT_READ | PROT_WRITE, MAP_SHARED, SHARED_FD, 0);
    if (inquest_shared == MAP_FAILED || !inquest_map_counters(SHARED_FD, COUNTER_OFFSET)) {
        inquest_exit(RUNTIME_EXIT);
    }
    close(SHARED_FD);
}

/* Raises the stack limit. The traced bodies make frames larger, so recursion needs more stack than in a plain build. */
static void enlarge_stack(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) == 0) {
        limit.rlim_cur = smaller(STACK_BYTES, limit.rlim_max);
        setrlimit(RLIMIT_STACK, &limit);
    }
}

static void send_to_runner(const void *message, size_t size) {
    if (write(CONTROL_FD, message, size) != (ssize_t)size) {
        inquest_exit(RUNTIME_EXIT);
    }
}

/* Reaps the processes that have ended, and returns whether any are still running. */
static bool has_strays(void) {
    pid_t ended;
    do {
        ended = waitpid(-1, NULL, WNOHANG);
    } while (ended > 0);
    return ended == 0;
}

/* Uses `_Fork` if there is only one thread. `fork` takes locks that only other threads could hold, and
 * AddressSanitizer's locks are spread over megabytes of memory. */
static pid_t fork_plainly(void) { return _Fork && &__libc_single_threaded && __libc_single_threaded ? _Fork() : fork(); }

static void follow_runner(void) {
    static uint32_t core;
    if (inquest_shared->request.core != core) {
        core = inquest_shared->request.core;
        struct core_set cores = only_core(core);
        syscall(SYS_sched_setaffinity, 0, sizeof cores, &cores);
    }
}

/* The server's loop, which returns only in a child. A rewound child replies to the runner itself for as long as it
 * lives. */
static void serve(void) {
    for (;;) {
        char order;
        if (read(CONTROL_FD, &order, 1) != 1) {
            inquest_exit(0);
        }
        inquest_shared->report.has_begun = 1;
        follow_runner();
        bool rewinds = order == ORDER_REWIND && inquest_prepare_rewinding();
        pid_t child = fork_plainly();
        if (child == 0) {
            inquest_own_crashes();
            if (rewinds) {
                inquest_stay_resident();
            } else {
                close(CONTROL_FD);
            }
            return;
        }
        struct reply reply = {0};
        if (child < 0 || waitpid(child, &reply.wait_status, 0) != child) {
            inquest_exit(RUNTIME_EXIT);
        }
        reply.has_strays = has_strays();
        reply.has_begun = inquest_shared->report.has_begun != 0;
        /* The runner shares these flags, and could not write the next input in append mode. */
        fcntl(STDIN_FILENO, F_SETFL, 0);
        send_to_runner(&reply, sizeof reply);
    }
}

/* Copies the generated arguments out of shared memory, and stores them consecutively as the kernel would. */
static void copy_arguments(char **vector, uint32_t count) {
    static char text[sizeof inquest_shared->args];
    size_t used = 0;
    for (uint32_t index = 0; index < count; index++) {
        vector[index] = text + used;
        do {
            text[used] = inquest_shared->args[used];
        } while (text[used++]);
    }
}

/* Sets the input's variables. The environment points into our copy of them, so their bytes can be traced. */
static void set_variables(char **assignments, uint32_t count) {
    static char text[sizeof inquest_shared->variables];
    size_t used = 0;
    for (uint32_t index = 0; index < count; index++) {
        assignments[index] = text + used;
        do {
            text[used] = inquest_shared->variables[used];
        } while (text[used++]);
        putenv(assignments[index]);
    }
}

static void stop_tracing(void) {
    __inquest_tracing = 0;
    inquest_symbolic = false;
    inquest_mode = MODE_FAST;
}

static int begin_run(int fixed_count) {
    const struct request *request = &inquest_shared->request;
    inquest_mode = request->mode;
    if (request->samples_hang) {
        inquest_sample_hang(request->limit_microseconds);
    }
    if (inquest_mode == MODE_CALL) {
        inquest_call_natively(inquest_find_native());
    }
    copy_arguments(run_vector + fixed_count, request->arg_count);
    char *assignments[MAX_VARIABLES];
    uint32_t variable_count = smaller(inquest_shared->variable_count, MAX_VARIABLES);
    set_variables(assignments, variable_count);
    if (inquest_mode == MODE_REPLAY) {
        dup2(STDOUT_FD, STDOUT_FILENO);
        dup2(STDERR_FD, STDERR_FILENO);
    } else if (inquest_mode != MODE_FAST) {
        pthread_atfork(NULL, NULL, stop_tracing);
        inquest_begin_records();
        if (inquest_mode == MODE_TRACE) {
            inquest_begin_input(run_vector + fixed_count, request->arg_count);
            inquest_trace_variables(assignments, variable_count);
        }
        __inquest_tracing = 1;
    }
    errno = 0;
    return fixed_count + (int)request->arg_count;
}

int __inquest_start(int count, char **vector) {
    if (inquest_shared) {
        return count;
    }
    if (!getenv(SERVER_VARIABLE)) {
        inquest_record_if_asked(count, vector);
        return count;
    }
    unsetenv(SERVER_VARIABLE);
    map_shared_memory();
    int fixed_count = vector ? count : 0;
    run_vector = (char **)inquest_reserve((fixed_count + MAX_ARGS + 1) * sizeof *run_vector);
    for (int index = 0; index < fixed_count; index++) {
        run_vector[index] = vector[index];
    }
    enlarge_stack();
    inquest_index_functions();
    inquest_watch_for_crashes();
    /* Standard error was open only for the dynamic loader's errors. Redirect it to standard output, which is
     * discarded. */
    dup2(STDOUT_FILENO, STDERR_FILENO);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    uint32_t version = FORMAT_VERSION;
    send_to_runner(&version, sizeof version);
    serve();
    return count - fixed_count + begin_run(fixed_count);
}

char **__inquest_argument_vector(char **vector) {
    /* A program may call its own `main` again, with arguments of its choice. */
    char **chosen = run_vector ? run_vector : vector;
    run_vector = NULL;
    return chosen;
}
