/* Crashes on one option together with a file that starts in one way. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    if (argc != 3 || strcmp(argv[1], "--strict") != 0) {
        return 2;
    }
    FILE *file = fopen(argv[2], "r");
    if (!file) {
        return 1;
    }
    if (getc(file) == '#' && getc(file) == '!') {
        abort();
    }
    fclose(file);
    return 0;
}
