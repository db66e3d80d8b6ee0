/* Splits the bytes from AFL++ into arguments, a file and standard input, as split.rs describes.
 * It is linked with --wrap=main, and does nothing unless SPLIT_INPUT holds the bounds. */
#include <fcntl.h>
#include <ftw.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STDIN_COPY_FD = 101, MAX_INPUT_BYTES = 1 << 18, MAX_OPEN_DIRECTORIES = 16, SPLIT_FAILED = 125 };

int __real_main(int argc, char **argv, char **environment);

static unsigned char input[MAX_INPUT_BYTES];
static size_t position;
static size_t length;

static unsigned next_byte(void) { return position < length ? input[position++] : 0; }

static size_t wrap(size_t number, size_t most) {
    size_t choices = most + 1;
    return choices == 0 ? number : number % choices;
}

static void require(int holds) {
    if (!holds) {
        _exit(SPLIT_FAILED);
    }
}

static int remove_below_top(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    if (place->level > 0) {
        remove(path);
    }
    return 0;
}

static void copy_to(int file, size_t limit) {
    size_t count = length - position < limit ? length - position : limit;
    require(pwrite(file, input + position, count, 0) == (ssize_t)count);
    position += count;
}

int __wrap_main(int argc, char **argv, char **environment) {
    static char *arguments[UINT8_MAX + 2];
    static char texts[UINT8_MAX * (UINT8_MAX + 1)];

    char *bounds = getenv("SPLIT_INPUT");
    if (bounds == NULL) {
        return __real_main(argc, argv, environment);
    }
    size_t max_args = strtoul(bounds, &bounds, 10);
    size_t arg_bytes = strtoul(bounds, &bounds, 10);
    size_t stdin_bytes = strtoul(bounds, &bounds, 10);
    size_t file_bytes = strtoul(bounds, &bounds, 10);
    ssize_t received = read(STDIN_FILENO, input, sizeof input);
    require(received >= 0);
    length = (size_t)received;

    size_t count = max_args > 0 ? wrap(next_byte(), max_args) : 0;
    char *text = texts;
    arguments[0] = argv[0];
    for (size_t index = 1; index <= count; index++) {
        arguments[index] = text;
        for (size_t used = 0; used < arg_bytes && (*text = (char)next_byte()) != '\0'; used++) {
            text++;
        }
        text++;
    }

    require(chdir("work") == 0);
    nftw(".", remove_below_top, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    if (file_bytes > 0) {
        size_t size = next_byte();
        size |= next_byte() << 8;
        int file = open("A", O_WRONLY | O_CREAT | O_TRUNC, 0644);
        copy_to(file, wrap(size, file_bytes));
        close(file);
    }

    size_t start = position;
    copy_to(STDIN_COPY_FD, stdin_bytes);
    require(ftruncate(STDIN_COPY_FD, (off_t)(position - start)) == 0);
    require(dup2(STDIN_COPY_FD, STDIN_FILENO) == STDIN_FILENO && lseek(STDIN_FILENO, 0, SEEK_SET) == 0);
    return __real_main((int)count + 1, arguments, environment);
}
