/* A replacement for libFuzzer. It is linked only into programs whose `main` is src/link/fuzzer_main.c. */
#include "runtime.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_OPEN_DIRECTORIES = 16 };

extern int LLVMFuzzerInitialize(int *count, char ***vector) __attribute__((weak));

static bool reads_files;
static char **files;
static int file_count;

static _Noreturn void give_up(const char *path) {
    perror(path);
    exit(EXIT_FAILURE);
}

static int add_file(const char *path, const struct stat *status, int kind) {
    (void)status;
    if (kind == FTW_D) {
        return 0;
    }
    char **longer = (char **)realloc((void *)files, (file_count + 1) * sizeof *files);
    if (!longer) {
        return -1;
    }
    files = longer;
    files[file_count] = strdup(path);
    return files[file_count++] ? 0 : -1;
}

/* The runtime is linked last, so this runs after the program's own constructors, and before `main` starts
 * the fork server. */
__attribute__((constructor)) static void initialize(int count, char **vector) {
    /* The target may keep pointers to these. */
    static int kept_count;
    static char **kept_vector;
    kept_count = count;
    kept_vector = vector;
    if (LLVMFuzzerInitialize) {
        LLVMFuzzerInitialize(&kept_count, &kept_vector);
    }
    if (getenv(SERVER_VARIABLE)) {
        return;
    }
    for (int index = 1; index < kept_count; index++) {
        /* Ignore libFuzzer's options. */
        if (kept_vector[index][0] != '-') {
            reads_files = true;
            if (ftw(kept_vector[index], add_file, MAX_OPEN_DIRECTORIES) != 0) {
                give_up(kept_vector[index]);
            }
        }
    }
    if (!reads_files && isatty(STDIN_FILENO)) {
        fputs("Reading one input from the terminal. Name files to run, or use `inquest explore`.\n", stderr);
    }
}

/* Opens input number `index` as standard input. Returns zero if there are no more inputs. */
int __inquest_open_input(int index) {
    if (!reads_files) {
        return index == 0;
    }
    if (index == file_count) {
        return 0;
    }
    fprintf(stderr, "Running: %s\n", files[index]);
    if (!freopen(files[index], "rb", stdin)) {
        give_up(files[index]);
    }
    return 1;
}

/* A target's custom mutator may refer to this function. Custom mutators are never called. */
__attribute__((weak)) size_t LLVMFuzzerMutate(const uint8_t *data, size_t size, size_t max_size) {
    (void)data;
    return smaller(size, max_size);
}
