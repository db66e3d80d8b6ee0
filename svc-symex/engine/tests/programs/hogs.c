// Exceeds one of four resource limits, or crashes. If no limit stops the program, it exits with UNCHECKED.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { UNCHECKED = 99, SECONDS = 30, PROCESSES = 1000, MIB = 1 << 20, MEMORY_MIB = 3072, DISK_MIB = 4096, FILE_MIB = 8 };

static int loop(void) {
    for (time_t start = time(NULL); time(NULL) - start < SECONDS;) {
    }
    return UNCHECKED;
}

static int fork_on(void) {
    for (int count = 0; count < PROCESSES && fork() != 0; count++) {
    }
    sleep(SECONDS);
    return UNCHECKED;
}

static int fill_disk(void) {
    static char block[FILE_MIB * MIB];
    for (int size = 0; size < DISK_MIB; size += FILE_MIB) {
        char name[] = "fill-XXXXXX";
        int file = mkstemp(name);
        if (file < 0 || write(file, block, sizeof block) < 0 || close(file) != 0) return 1;
    }
    sleep(SECONDS);
    return UNCHECKED;
}

static int eat_memory(void) {
    static char *volatile blocks[MEMORY_MIB];
    for (int index = 0; index < MEMORY_MIB; index++) {
        blocks[index] = malloc(MIB);
        if (blocks[index]) memset(blocks[index], 1, MIB);
    }
    sleep(SECONDS);
    return UNCHECKED;
}

int main(void) {
    char word[5] = {0};
    if (read(STDIN_FILENO, word, 4) != 4) return 0;
    if (word[0] == 'l') return loop();
    if (word[0] == 'f') return fork_on();
    if (word[0] == 'd') return fill_disk();
    if (word[0] == 'm') return eat_memory();
    if (strcmp(word, "stop") == 0) abort();
    return 0;
}
