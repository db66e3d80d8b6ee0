/* Never ends if its input holds a word in brackets that is not closed. */
#include <stdio.h>

static void skip_word(void) {
    while (getchar() != ']') {
    }
}

int main(void) {
    for (int byte = getchar(); byte != EOF; byte = getchar()) {
        if (byte == '[') {
            skip_word();
        }
    }
    return 0;
}
