/* Records the coverage of a program that is run directly, for `inquest spectra collect`.
 *
 * The counters are mapped onto a file, so they survive however the process ends. The file's header has one character
 * for the outcome, followed by NUL-terminated strings: the executable, the test and the arguments. */
#include "runtime.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define DIRECTORY_VARIABLE "INQUEST_SPECTRA"
#define TEST_VARIABLE "INQUEST_SPECTRA_TEST"

enum { HEAD_BYTES = 65536, SKIPPED_STATUS = 77 };

static char *head;
static size_t used = 1;
static pid_t owner;

static void append(const char *text) {
    while (*text && used < HEAD_BYTES - 2) {
        head[used++] = *text++;
    }
    used += used < HEAD_BYTES - 1;
}

/* Records the outcome. A forked child shares the counters, but its exit status is ignored. */
static void note_exit(int status, void *unused) {
    (void)unused;
    if (getpid() == owner) {
        head[0] = (char)(status == 0 ? 'p' : status == SKIPPED_STATUS ? 's' : 'f');
    }
}

static bool map_counters(int file) {
    int access = PROT_READ | PROT_WRITE;
    size_t bytes = (size_t)(__stop_inquest_counters - __start_inquest_counters);
    if (ftruncate(file, (off_t)(HEAD_BYTES + bytes)) != 0) {
        return false;
    }
    head = mmap(NULL, HEAD_BYTES, access, MAP_SHARED, file, 0);
    return head != MAP_FAILED && inquest_map_counters(file, HEAD_BYTES);
}

void inquest_record_if_asked(int count, char **vector) {
    static char path[PATH_MAX], executable[PATH_MAX];
    const char *directory = getenv(DIRECTORY_VARIABLE);
    if (owner || !directory) {
        return;
    }
    int earlier_errno = errno;
    owner = getpid();
    int file = snprintf(path, sizeof path, "%s/counters-XXXXXX", directory) < PATH_MAX ? mkstemp(path) : -1;
    if (file >= 0 && map_counters(file) && readlink("/proc/self/exe", executable, sizeof executable - 1) > 0) {
        /* If no test is named, this process counts as a test, and the programs that it starts belong to that test. */
        setenv(TEST_VARIABLE, path, 0);
        append(executable);
        const char *test = getenv(TEST_VARIABLE);
        append(test ? test : path);
        for (int index = 0; vector && index < count; index++) {
            append(vector[index]);
        }
        on_exit(note_exit, NULL);
    }
    if (file >= 0) {
        close(file);
    }
    errno = earlier_errno;
}
