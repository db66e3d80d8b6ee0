/* Runs a subject's driver on many inputs in one process: screen MUTANT FILE...
 * It is linked with --wrap=main. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#define MAX_MICROSECONDS_PER_INPUT 300000

int chosen_mutant;

int __real_main(void);

int __wrap_main(int argc, char **argv) {
    const struct itimerval limit = {.it_value = {.tv_usec = MAX_MICROSECONDS_PER_INPUT}};

    chosen_mutant = (int)strtol(argv[1], NULL, 10);
    for (int i = 2; i < argc; i++) {
        if (freopen(argv[i], "rb", stdin) == NULL || setitimer(ITIMER_VIRTUAL, &limit, NULL) != 0) {
            perror(argv[i]);
            return EXIT_FAILURE;
        }
        int status = __real_main();
        printf("status %d\n== end of input ==\n", status);
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
