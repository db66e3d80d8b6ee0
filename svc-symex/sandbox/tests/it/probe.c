// Tries one thing, named by its first argument, and exits with 0 if that worked. Every loop is bounded.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, SLEEP_SECONDS = 60, REQUEST_FD = 198, REPLY_FD = 199 };

static int number(const char *text) { return (int)strtol(text, NULL, 10); }

static int reach_port(int kind, int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, kind, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0) return 1;
    // Only the second write shows that nothing has received a datagram.
    if (write(fd, "x", 1) != 1) return 1;
    return write(fd, "y", 1) != 1;
}

// A name that starts with @ is abstract.
static int reach_name(int fd, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path, name, length);
    if (name[0] == '@') address.sun_path[0] = 0;
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + length;
    return fd < 0 || connect(fd, (struct sockaddr *)&address, size) != 0;
}

static int reach_name_from_pair(const char *name) {
    int pair[2];
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) != 0 || reach_name(pair[0], name);
}

static int reach_own_name(const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path, name, strnlen(name, sizeof address.sun_path - 1));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, 1) != 0) return 1;
    return reach_name(socket(AF_UNIX, SOCK_STREAM, 0), name);
}

static int reach_own_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, 1) != 0) return 1;
    if (getsockname(fd, (struct sockaddr *)&address, &size) != 0) return 1;
    return reach_port(SOCK_STREAM, ntohs(address.sin_port));
}

static int hold_memory(int mebibytes, int seconds) {
    size_t size = (size_t)mebibytes * MIB;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return 1;
    memset(memory, 1, size);
    return (int)sleep(seconds);
}

static int hold_processes(int count, int seconds) {
    while (count-- > 0 && fork() != 0) {
    }
    return (int)sleep(seconds);
}

static int fill_files(int count, int deleted) {
    static char block[MIB];
    for (int i = 0; i < count; i++) {
        char name[] = "fill-XXXXXX";
        int fd = mkstemp(name);
        if (fd < 0 || write(fd, block, sizeof block) < 0) return 1;
        if (deleted) unlink(name);
    }
    return (int)sleep(SLEEP_SECONDS);
}

static int overflow(int index) {
    char *volatile buffer = calloc(4, 1);
    int value = buffer ? buffer[index] != 0 : 1;
    free(buffer);
    return value;
}

static int serve_one(char request) {
    switch (request) {
    case 'h':
        return write(REPLY_FD, "\0\0\0", 4) != 4 || sleep(SLEEP_SECONDS) != 0;
    case 'm':
        return hold_memory(128, SLEEP_SECONDS);
    case 'p':
        return hold_processes(40, SLEEP_SECONDS);
    case 'd':
        return fill_files(24, 0);
    case 'o':
        return overflow(4);
    default: {
        unsigned char first = 0;
        int fd = open("A", O_RDWR);
        return fd >= 0 && read(fd, &first, 1) == 1 ? first : 0;
    }
    }
}

// Forks for each request and replies with the child's status.
static int serve(void) {
    char request;
    while (read(REQUEST_FD, &request, 1) == 1) {
        int status;
        pid_t child = fork();
        if (child == 0) _exit(serve_one(request));
        if (waitpid(child, &status, 0) < 0 || write(REPLY_FD, &status, sizeof status) < 0) return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    const char *what = argv[1];
    const char *arg = argc > 2 ? argv[2] : "";
    if (!strcmp(what, "tcp")) return reach_port(SOCK_STREAM, number(arg));
    if (!strcmp(what, "udp")) return reach_port(SOCK_DGRAM, number(arg));
    if (!strcmp(what, "unix")) return reach_name(socket(AF_UNIX, SOCK_STREAM, 0), arg);
    if (!strcmp(what, "pair")) return reach_name_from_pair(arg);
    if (!strcmp(what, "own-unix")) return reach_own_name(arg);
    if (!strcmp(what, "own-tcp")) return reach_own_port();
    if (!strcmp(what, "truncate")) return truncate(arg, 0) != 0;
    if (!strcmp(what, "signal")) return kill(number(arg), SIGKILL) != 0;
    if (!strcmp(what, "memory")) return hold_memory(number(arg), SLEEP_SECONDS);
    if (!strcmp(what, "share")) return hold_memory(number(arg), 0) || hold_processes(8, 1);
    if (!strcmp(what, "processes")) return hold_processes(number(arg), SLEEP_SECONDS);
    if (!strcmp(what, "files")) return fill_files(number(arg), 0);
    if (!strcmp(what, "deleted")) return fill_files(number(arg), 1);
    if (!strcmp(what, "overflow")) return overflow(number(arg));
    if (!strcmp(what, "sync")) return syncfs(-1) != 0;
    if (!strcmp(what, "abort")) abort();
    if (!strcmp(what, "serve")) return serve();
    return 2;
}
