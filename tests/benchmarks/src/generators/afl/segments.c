/* Emulates System V shared memory, which the sandbox blocks, with parts of one inherited in-memory file.
 * afl-fuzz gets these functions by LD_PRELOAD, and its targets are linked with them. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

enum { SEGMENTS_FD = 100, SEGMENT_BYTES = 128 << 20, MAX_SEGMENTS = 32 };

/* Keeps this library out of the targets, where it would slow each fork. */
__attribute__((constructor)) static void stop_preloading(void) { unsetenv("LD_PRELOAD"); }

int shmget(key_t key, size_t size, int flags) {
    static int count;
    (void)flags;
    if (key != IPC_PRIVATE || size > SEGMENT_BYTES || count == MAX_SEGMENTS) {
        errno = EINVAL;
        return -1;
    }
    return count++;
}

void *shmat(int id, const void *address, int flags) {
    (void)flags;
    off_t start = (off_t)id * SEGMENT_BYTES;
    return mmap((void *)address, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, SEGMENTS_FD, start);
}

int shmdt(const void *address) { return munmap((void *)address, SEGMENT_BYTES); }

/* AFL++ calls this only to remove segments, and they are all freed with the file. */
int shmctl(int id, int command, struct shmid_ds *status) {
    (void)id, (void)command, (void)status;
    return 0;
}
