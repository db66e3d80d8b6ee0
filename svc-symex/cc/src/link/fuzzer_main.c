/* The `main` of a program that has only libFuzzer's entry point. runtime/fuzzer.c chooses its inputs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int __inquest_open_input(int index);

static uint8_t *resized(uint8_t *block, size_t size) {
    uint8_t *moved = realloc(block, size);
    if (!moved) {
        perror("cannot allocate memory for the input");
        exit(EXIT_FAILURE);
    }
    return moved;
}

/* The runner recognises a fuzz target by this function's name. */
__attribute__((noinline)) static void inquest_run_fuzz_target(void) {
    uint8_t *block = NULL;
    size_t size = 0, capacity = 0;
    while (size == capacity) {
        size_t filled = capacity;
        capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
        block = resized(block, capacity);
        size = filled + fread(block + filled, 1, capacity - filled, stdin);
    }
    /* The input ends at the end of its allocation, even if it is empty, so AddressSanitizer detects every overrun. */
    if (size == 0) {
        block = resized(block, 1);
        LLVMFuzzerTestOneInput(block + 1, 0);
    } else {
        block = resized(block, size);
        LLVMFuzzerTestOneInput(block, size);
    }
    free(block);
}

int main(void) {
    for (int index = 0; __inquest_open_input(index); index++) {
        inquest_run_fuzz_target();
    }
    return 0;
}
