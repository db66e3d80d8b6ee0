/* Splits the bytes from AFL++ into arguments, files, variables and standard input, as peer.rs describes.
 * It is linked with --wrap=main, and does nothing unless SPLIT_RECORDS is set. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STDIN_COPY_FD = 101, MAX_INPUT_BYTES = 1 << 18, MAX_ARGS = 64, MAX_OPEN_DIRECTORIES = 16, SPLIT_FAILED = 125 };
enum { RECORD_MARK = 0x1e, NAME_END = 0x1f };

int __real_main(int argc, char **argv, char **environment);

static int remove_below_top(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    if (place->level > 0) {
        remove(path);
    }
    return 0;
}

static void write_all(int file, const char *start, const char *end) {
    if (pwrite(file, start, end - start, 0) != end - start || ftruncate(file, end - start) != 0) {
        _exit(SPLIT_FAILED);
    }
}

int __wrap_main(int argc, char **argv, char **environment) {
    static char input[MAX_INPUT_BYTES + 1], *arguments[MAX_ARGS + 2];
    if (getenv("SPLIT_RECORDS") == NULL) {
        return __real_main(argc, argv, environment);
    }
    ssize_t length = read(STDIN_FILENO, input, MAX_INPUT_BYTES);
    if (length < 0 || chdir("work") != 0) {
        _exit(SPLIT_FAILED);
    }
    nftw(".", remove_below_top, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    write_all(STDIN_COPY_FD, input, input);
    int count = 0;
    arguments[count++] = argv[0];
    for (char *record = input, *end; record < input + length; record = end + 1) {
        end = memchr(record, RECORD_MARK, input + length - record);
        end = end ? end : input + length;
        *end = '\0';
        char *name_end = memchr(record, NAME_END, end - record);
        if (*record == 'a' && count <= MAX_ARGS) {
            arguments[count++] = record + 1;
        } else if (*record == 'i') {
            write_all(STDIN_COPY_FD, record + 1, end);
        } else if (*record == 'e' && name_end) {
            *name_end = '\0';
            setenv(record + 1, name_end + 1, 1);
        } else if (*record == 'f' && name_end) {
            *name_end = '\0';
            int file = strchr(record, '/') ? -1 : open(record + 1, O_WRONLY | O_CREAT, 0644);
            if (file >= 0) {
                write_all(file, name_end + 1, end);
                close(file);
            }
        }
    }
    if (dup2(STDIN_COPY_FD, STDIN_FILENO) != STDIN_FILENO || lseek(STDIN_FILENO, 0, SEEK_SET) != 0) {
        _exit(SPLIT_FAILED);
    }
    return __real_main(count, arguments, environ);
}
