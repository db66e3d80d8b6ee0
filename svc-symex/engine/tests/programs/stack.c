/* A stack machine. One rare scale clears the weight, and a later `mean` divides by it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CAPACITY = 8 };

struct machine {
    long values[CAPACITY];
    int depth;
    long weight;
};

static void push(struct machine *machine, long value) {
    if (machine->depth < CAPACITY) {
        machine->values[machine->depth++] = value;
    }
}

static void scale(struct machine *machine, double factor) {
    if (factor > 1250.25 && factor < 1250.5) {
        machine->weight = 0;
    } else if (factor >= 1 && factor < 100) {
        machine->weight = (long)factor;
    }
}

static long mean(const struct machine *machine) {
    long total = 0;
    for (int index = 0; index < machine->depth; index++) {
        total += machine->values[index] % 1000;
    }
    return total / machine->weight;
}

void step(struct machine *machine, char *line) {
    char *operand = strchr(line, ' ');
    if (operand) {
        *operand++ = '\0';
    }
    if (operand && strcmp(line, "push") == 0) {
        push(machine, strtol(operand, NULL, 10));
    } else if (operand && strcmp(line, "scale") == 0) {
        scale(machine, strtod(operand, NULL));
    } else if (strcmp(line, "drop") == 0 && machine->depth > 0) {
        machine->depth--;
    } else if (strcmp(line, "mean") == 0) {
        printf("%ld\n", mean(machine));
    } else {
        puts("?");
    }
}

int main(void) {
    struct machine machine = {.weight = 1};
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        step(&machine, line);
    }
    return 0;
}
