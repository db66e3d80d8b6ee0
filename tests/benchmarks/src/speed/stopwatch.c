/* Times a plain build as a fork server would run it. It is linked with --wrap=main.
 * With STOPWATCH_RUNS set, it forks that many runs and prints the nanoseconds of the fastest. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int __real_main(int argc, char **argv, char **environment);

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int __wrap_main(int argc, char **argv, char **environment) {
    const char *runs = getenv("STOPWATCH_RUNS");
    if (runs == NULL) {
        return __real_main(argc, argv, environment);
    }
    int results = dup(STDOUT_FILENO);
    int nowhere = open("/dev/null", O_WRONLY);
    if (results < 0 || nowhere < 0 || dup2(nowhere, STDOUT_FILENO) < 0) {
        return EXIT_FAILURE;
    }
    int64_t quickest = INT64_MAX;
    for (long left = strtol(runs, NULL, 10); left > 0; left--) {
        lseek(STDIN_FILENO, 0, SEEK_SET);
        int64_t start = nanoseconds();
        pid_t child = fork();
        if (child == 0) {
            return __real_main(argc, argv, environment);
        }
        int status = 0;
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0) {
            return EXIT_FAILURE;
        }
        int64_t time = nanoseconds() - start;
        quickest = time < quickest ? time : quickest;
    }
    dprintf(results, "%lld\n", (long long)quickest);
    _exit(EXIT_SUCCESS);
}
