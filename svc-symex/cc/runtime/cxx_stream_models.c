/* Models of libstdc++'s input streams. Before a read, they copy the upcoming bytes of the string or input file.
 * After the read, they find the result among those bytes. */
#include "models.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_UPCOMING_BYTES = 256, MAX_NUMBER_BYTES = 32 };
enum variant { AS_THEY_COME, AFTER_BLANKS };

/* The layout of `std::basic_ios` and `std::basic_streambuf`, which their binary interface fixes. */
enum {
    IOS_STATE = 32,
    IOS_BUFFER = 232,
    FAIL_BIT = 4,
    BUFFER_START = 8,
    BUFFER_NEXT = 16,
    BUFFER_END = 24,
    BUFFER_WRITTEN = 40,
    SYNCED_FILE = 64,
    OWN_FILE = 64 + sizeof(pthread_mutex_t),
};

/* A NUL-terminated copy of the upcoming bytes, with their expressions. */
static uint8_t upcoming[MAX_UPCOMING_BYTES + 1];

static uint64_t ios_of(uint64_t stream) { return stream + inquest_read_word(inquest_read_word(stream) - 3 * sizeof(void *)); }

static uint64_t buffer_of(uint64_t stream) { return inquest_read_word(ios_of(stream) + IOS_BUFFER); }

static bool is_of_class(uint64_t object, const char *part_of_name) {
    uint64_t type = inquest_read_word(inquest_read_word(object) - sizeof(void *));
    uint64_t name = inquest_read_word(type + sizeof(void *));
    return inquest_readable(name, 1) && inquest_contains(as_pointer(name), part_of_name);
}

static void peek_at_string(struct call *call, uint64_t buffer) {
    uint64_t next = inquest_read_word(buffer + BUFFER_NEXT), end = inquest_read_word(buffer + BUFFER_END);
    uint64_t written = inquest_read_word(buffer + BUFFER_WRITTEN);
    call->size = inquest_readable(next, smaller((written > end ? written : end) - next, MAX_UPCOMING_BYTES));
    for (uint64_t index = 0; index < call->size; index++) {
        upcoming[index] = byte_at(next + index);
    }
    inquest_shadow_copy((uintptr_t)upcoming, next, call->size);
}

static void peek_at_file(struct call *call, uint64_t buffer) {
    bool is_synced = is_of_class(buffer, "stdio_sync_filebuf");
    FILE *file = as_pointer(inquest_read_word(buffer + (is_synced ? SYNCED_FILE : OWN_FILE)));
    if (inquest_readable((uintptr_t)file, 1)) {
        uint64_t ahead = inquest_read_word(buffer + BUFFER_END) - inquest_read_word(buffer + BUFFER_NEXT);
        uint64_t position = is_synced ? (uint64_t)ftello(file) : lseek(fileno(file), 0, SEEK_CUR) - ahead;
        call->size = inquest_peek(call, fileno(file), position, upcoming, MAX_UPCOMING_BYTES);
    }
}

static bool has_failed(const struct call *call) {
    return inquest_read_word(ios_of(call->arguments[0].value) + IOS_STATE) & FAIL_BIT;
}

static bool before_reading(struct call *call) {
    uint64_t buffer = has_failed(call) ? 0 : buffer_of(call->arguments[0].value);
    call->size = 0;
    if (is_of_class(buffer, "basic_stringbufIc")) {
        peek_at_string(call, buffer);
    } else if (is_of_class(buffer, "filebufIc")) {
        peek_at_file(call, buffer);
    }
    upcoming[call->size] = 0;
    inquest_shadow_write((uintptr_t)upcoming + call->size, 1, 0);
    call->position = 0;
    while (call->model->variant == AFTER_BLANKS && isspace(upcoming[call->position])) {
        call->position++;
    }
    return inquest_depends_on_input((uintptr_t)upcoming, call->size);
}

static struct text remaining(const struct call *call) {
    return (struct text){(uintptr_t)upcoming + call->position, call->size - call->position};
}

/* If the read consumed all remaining text, suggests inputs that have more fields. */
static void suggest_more(const struct call *call, uint64_t taken, char separator) {
    struct text text = remaining(call);
    if (taken + 1 >= text.size) {
        inquest_suggest_fields(call->site, inquest_byte_list(text.address, smaller(taken, text.size) + 1), separator);
    }
}

static expr after_string(struct call *call) {
    inquest_forget_pages();
    struct text string = inquest_cxx_string(call->arguments[1].value), text = remaining(call);
    inquest_shadow_write(string.address, string.size + 1, 0);
    inquest_shadow_copy(string.address, text.address, smaller(string.size, text.size));
    inquest_note_cxx_length(call->arguments[1].value);
    uint64_t separator = call->count > 2 ? call->arguments[2].value : '\n';
    suggest_more(call, string.size, (char)(call->model->variant == AFTER_BLANKS ? ' ' : separator));
    return 0;
}

/* Copies expressions to the array, for as many bytes as match the upcoming text. */
static expr after_array(struct call *call) {
    struct text text = remaining(call);
    uint64_t array = call->arguments[1].value, size = 0;
    uint64_t most = inquest_readable(array, smaller(text.size, call->count > 2 ? call->arguments[2].value : 1));
    while (size < most && byte_at(array + size) == byte_at(text.address + size)) {
        size++;
    }
    inquest_shadow_copy(array, text.address, size);
    return 0;
}

static expr after_letter(struct call *call) {
    return inquest_extend(OP_ZEXT, inquest_byte(remaining(call).address), call->result_width);
}

/* Returns the size of the number type in the mangled name, or zero for an unknown type. */
static unsigned number_size(const struct call *call) {
    const char *type = inquest_after(call->name + sizeof "_ZNSi" - 1, call->model->name);
    switch (type ? *type : 0) {
    case 's':
    case 't':
        return sizeof(short);
    case 'i':
    case 'j':
    case 'f':
        return sizeof(int);
    case 'l':
    case 'm':
    case 'x':
    case 'y':
    case 'd':
        return sizeof(long);
    default:
        return 0;
    }
}

static expr after_number(struct call *call) {
    struct text text = remaining(call);
    uint64_t word = 0;
    while (word < smaller(text.size, MAX_NUMBER_BYTES) && !isspace(byte_at(text.address + word))) {
        word++;
    }
    uint32_t list = inquest_byte_list(text.address, word);
    suggest_more(call, word, ' ');
    if (has_failed(call)) {
        inquest_suggest_text(call->site, list, "1");
    } else if (number_size(call) && inquest_box_read(call, list, 0)) {
        inquest_box_output(call, 1, 0, number_size(call));
    }
    return 0;
}

/* Copies a string's expressions into the stream that was created from it. */
static expr after_filling(struct call *call) {
    uint64_t object = call->arguments[0].value;
    uint64_t buffer = is_of_class(object, "basic_stringbufIc") ? object : buffer_of(object);
    struct text string = inquest_cxx_string(call->arguments[1].value);
    if (is_of_class(buffer, "basic_stringbufIc")) {
        inquest_shadow_copy(inquest_read_word(buffer + BUFFER_START), string.address, string.size);
    }
    return 0;
}

#define READS(name, arguments, after, variant) {name, arguments, before_reading, after, variant}

const struct model inquest_cxx_istream_models[] = {
    READS("rsER", 2, after_number, AFTER_BLANKS),    READS("10_M_extractI", 2, after_number, AFTER_BLANKS),
    READS("3getEv", 1, after_letter, AS_THEY_COME),  READS("4peekEv", 1, after_letter, AS_THEY_COME),
    READS("3getERc", 2, after_array, AS_THEY_COME),  READS("4readEPc", 3, after_array, AS_THEY_COME),
    READS("7getlineEPc", 3, after_array, AS_THEY_COME),
    {0},
};

const struct model inquest_cxx_function_models[] = {
    READS("7getlineIcSt11char_traitsIcESaIcEE", 2, after_string, AS_THEY_COME),
    READS("rsIcSt11char_traitsIcESaIcEE", 2, after_string, AFTER_BLANKS),
    READS("rsIcSt11char_traitsIcEE", 2, after_array, AFTER_BLANKS),
    {"lsI", 0, NULL, NULL, 0},
    {"16__ostream_insertI", 0, NULL, NULL, 0},
    {0},
};

const struct model inquest_cxx_stringstream_models[] = {
    {"C1ERKNS_12basic_string", 2, NULL, after_filling, 0},
    {"C2ERKNS_12basic_string", 2, NULL, after_filling, 0},
    {"3strERKNS_12basic_string", 2, NULL, after_filling, 0},
    {0},
};
