/* Fails in the way that its first argument names. */
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The bugs are deliberate. NOLINTBEGIN */
#if __has_attribute(noipa)
#define KEPT __attribute__((noipa))
#else
#define KEPT __attribute__((noinline))
#endif

static volatile int sink;
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static volatile pid_t auditor;

KEPT static void read_at(uintptr_t address) { sink = *(volatile int *)address; }

KEPT static void check_balance(int balance) {
    assert(balance > 0);
    sink++;
}

KEPT static void descend(void) {
    volatile char frame[256];
    frame[0] = 1;
    descend();
    sink = frame[0];
}

KEPT static void call_back(void (*callback)(void)) {
    callback();
    sink++;
}

KEPT static void smash(size_t length) {
    char buffer[16];
    memset(buffer, 'A', length);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

static void give_up(int number) {
    sink = number;
    abort();
}

static void *work(void *nothing) {
    read_at((uintptr_t)nothing);
    return NULL;
}

KEPT static void post(void) {
    pthread_mutex_lock(&journal);
    sink++;
}

KEPT static void *audit(void *nothing) {
    pthread_setname_np(pthread_self(), "auditor");
    pthread_mutex_lock(&journal);
    auditor = gettid();
    pthread_mutex_lock(&accounts);
    return nothing;
}

static int is_in_futex(pid_t thread) {
    char text[64];
    int call = 0;
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    FILE *file = fopen(text, "r");
    const int found = file && fscanf(file, "%d", &call) == 1;
    return file && fclose(file) == 0 && found && call == 202;
}

/* Stops the process for the debugger once both threads are waiting. */
static void *watch(void *nothing) {
    while (!is_in_futex(getpid()) || !is_in_futex(auditor)) {
        usleep(1000);
    }
    tgkill(getpid(), getpid(), SIGSTOP);
    return nothing;
}

int main(int argc, char **argv) {
    static char other_stack[1 << 16];
    const char *how = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (!strcmp(how, "assert")) {
        check_balance(-argc);
    } else if (!strcmp(how, "overflow")) {
        descend();
    } else if (!strcmp(how, "null-call")) {
        call_back(NULL);
    } else if (!strcmp(how, "smash")) {
        smash(64);
    } else if (!strcmp(how, "flip")) {
        read_at((uintptr_t)&sink ^ (1ULL << atoi(argv[2])));
    } else if (!strcmp(how, "handler")) {
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = give_up, .sa_flags = SA_ONSTACK}, NULL);
        read_at(8);
    } else if (!strcmp(how, "thread")) {
        pthread_create(&thread, NULL, work, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(how, "deadlock") || !strcmp(how, "join")) {
        pthread_t watcher;
        pthread_mutex_lock(&accounts);
        pthread_create(&thread, NULL, audit, NULL);
        while (!auditor) {
            usleep(1000);
        }
        if (argc > 2) {
            pthread_create(&watcher, NULL, watch, NULL);
        }
        if (!strcmp(how, "join")) {
            pthread_join(thread, NULL);
        }
        post();
    }
    return sink;
}
/* NOLINTEND */
