/* Inquest generated this program from one of the project's tests or examples. Its first argument names the test to run.
 * Each literal is read from the file with its name, if that file exists, and failed assertions are ignored. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
struct inquest_sink {
    template <class Message> inquest_sink operator<<(const Message &) const { return *this; }
};
/* The base class of GoogleTest fixtures. */
namespace testing {
struct Test {
    virtual ~Test() {}
    virtual void SetUp() {}
    virtual void TearDown() {}
};
}
#define INQUEST_SECTION(...) if (true)
#define INQUEST_TEXT(name, original) ((const char *)inquest_text(name, original))
#define INQUEST_EVALUATE(...) ((void)(__VA_ARGS__), inquest_sink())
#define INQUEST_ATTEMPT(statement, ...) try { statement; } catch (INQUEST_CAUGHT) {} inquest_sink()
#define INQUEST_REQUIRE(condition, ...) ((condition) ? (void)0 : exit(0), inquest_sink())
#define INQUEST_RUN(...) { try { __VA_ARGS__ } catch (INQUEST_CAUGHT) {} }
#define INQUEST_LINKAGE extern "C"
#else
#define INQUEST_TEXT(name, original) inquest_text(name, original)
#define INQUEST_EVALUATE(...) ((void)(__VA_ARGS__))
#define INQUEST_REQUIRE(condition, ...) ((condition) ? (void)0 : exit(0))
#define INQUEST_RUN(...) { __VA_ARGS__ }
#define INQUEST_LINKAGE
#endif
/* C linkage lets a test be called from outside its namespace. */
#define INQUEST_ENTRY(name) INQUEST_LINKAGE void name(int argc, char **argv)

/* Reads a file into a block of exactly its size, so that an overrun is detected. A text ends at its first NUL. */
static inline char *inquest_read(FILE *file, int is_text, size_t *size) {
    static char buffer[1 << 20];
    *size = fread(buffer, 1, sizeof buffer - 1, file);
    buffer[*size] = 0;
    if (is_text) {
        *size = strlen(buffer) + 1;
    }
    return (char *)memcpy(malloc(*size), buffer, *size);
}

static inline char *inquest_text(const char *name, const char *original) {
    FILE *file = fopen(name, "rb");
    size_t size = strlen(original) + 1;
    if (!file) {
        return (char *)memcpy(malloc(size), original, size);
    }
    char *text = inquest_read(file, 1, &size);
    fclose(file);
    return text;
}

static inline int inquest_number(const char *name, const char *original) {
    return (int)strtol(inquest_text(name, original), NULL, 10);
}

/* The file "calls" has one letter for each optional call. The call is skipped unless its letter is "y". */
static inline int inquest_runs(size_t call) {
    static const char *letters;
    letters = letters ? letters : inquest_text("calls", "");
    return call >= strlen(letters) || letters[call] == 'y';
}

/* Limits a length that a test passes with a text to the length of the replacement text. */
static inline size_t inquest_length(const char *text, size_t most) {
    size_t length = strlen(text);
    return length < most ? length : most;
}
