/* Creates the input's expressions: for arguments, environment variables, and reads from standard input and files. */
#include "models.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SCANNED_BYTES = 64 };
enum variant { AT_CURSOR, AT_OFFSET, FROM_STDIN, FROM_FIRST, FROM_LAST };

static struct source {
    dev_t device;
    ino_t inode;
    uint64_t length;
    /* The expression of each byte, made when it is first read. */
    expr *bytes;
    /* The end offset of the data that was last seen in stdio's buffer. */
    uint64_t buffered_end;
} sources[STREAM_END];

/* The streams that have a source. */
static stream_id readable_streams[STREAM_FIRST_ARG + MAX_FILES];
static size_t readable_count;

static expr argument_count;

static void add_source(stream_id stream, const struct stat *status, uint64_t length) {
    expr *bytes = inquest_reserve((length + 1) * sizeof *bytes);
    sources[stream] = (struct source){status->st_dev, status->st_ino, length, bytes, 0};
    readable_streams[readable_count++] = stream;
}

static void add_named_files(void) {
    const char *path = inquest_shared->file_paths;
    for (uint32_t index = 0; index < smaller(inquest_shared->file_count, MAX_FILES); index++) {
        struct stat status;
        if (stat(path, &status) == 0) {
            add_source(STREAM_FIRST_NAMED_FILE + index, &status, smaller(status.st_size, MAX_INPUT_BYTES));
        }
        path += inquest_string_bytes((uintptr_t)path, MAX_NAME_BYTES);
    }
}

/* Marks a string's bytes, including its NUL, as the bytes of an input stream. */
static void trace_string(stream_id stream, const char *text) {
    uint64_t start = (uintptr_t)text;
    uint32_t offset = 0;
    do {
        inquest_shadow_write(start + offset, 1, inquest_node(OP_INPUT, 8, stream, offset, 0, byte_at(start + offset)));
    } while (byte_at(start + offset++));
}

void inquest_trace_variables(char **assignments, uint32_t count) {
    for (uint32_t index = 0; index < count; index++) {
        const char *sign = assignments[index];
        while (*sign && *sign != '=') {
            sign++;
        }
        trace_string(STREAM_FIRST_VARIABLE + index, *sign ? sign + 1 : sign);
    }
}

void inquest_begin_input(char **generated_args, uint32_t count) {
    inquest_symbolic = true;
    inquest_shared->nodes[0] = (struct node){OP_CONST, 1, 0, 0, 0, 0};
    inquest_shared->report.node_count = 1;
    struct stat status;
    if (fstat(STDIN_FILENO, &status) == 0) {
        add_source(STREAM_STDIN, &status, inquest_shared->request.stdin_bytes);
    }
    if (stat(INPUT_FILE, &status) == 0) {
        add_source(STREAM_FILE, &status, inquest_shared->request.file_bytes);
    }
    add_named_files();
    for (uint32_t index = 0; index < count; index++) {
        trace_string(STREAM_FIRST_ARG + index, generated_args[index]);
    }
    argument_count = inquest_node(OP_ARGCOUNT, 32, 0, 0, 0, count);
}

expr __inquest_argument_count(uint64_t value) {
    /* Only the first call of `main` gets the expression. Any later call comes from the program itself. */
    expr generated = argument_count;
    argument_count = 0;
    return generated ? inquest_add_constant(generated, value - node_of(generated)->value) : 0;
}

static expr input_byte(stream_id stream, uint64_t offset, uint8_t value) {
    if (offset > sources[stream].length) {
        return 0;
    }
    expr *byte = &sources[stream].bytes[offset];
    if (!live(*byte, value, 8)) {
        *byte = inquest_new_node(OP_INPUT, 8, stream, offset, 0, value);
    }
    return *byte;
}

static void mark(stream_id stream, uint64_t offset, uint64_t address, uint64_t size) {
    uint64_t known = offset <= sources[stream].length ? smaller(size, sources[stream].length + 1 - offset) : 0;
    for (uint64_t index = 0; index < known; index++) {
        input_byte(stream, offset + index, byte_at(address + index));
    }
    inquest_shadow_write_each(address, known, sources[stream].bytes + (known ? offset : 0));
    inquest_shadow_write(address + known, size - known, 0);
}

static expr length_of(stream_id stream) { return inquest_node(OP_LENGTH, 64, stream, 0, 0, sources[stream].length); }

/* The byte count of a read that stopped at the end of the input. */
static expr remaining_length(const struct call *call) { return inquest_add_constant(length_of(call->stream), -call->position); }

/* The result of a read at the end of the input. It would be `otherwise` if the input were longer. */
static expr unless_longer(const struct call *call, expr otherwise) {
    expr has_more = inquest_less(inquest_constant(call->position, 64), length_of(call->stream));
    return inquest_choose(has_more, otherwise, inquest_constant(call->result, call->result_width));
}

static bool is_at_end(const struct call *call) { return call->position == sources[call->stream].length; }

static bool find_stream(struct call *call, int descriptor) {
    struct stat status;
    if (descriptor < 0 || !call->result_width || fstat(descriptor, &status) != 0) {
        return false;
    }
    for (size_t index = 0; index < readable_count; index++) {
        stream_id stream = readable_streams[index];
        if (sources[stream].device == status.st_dev && sources[stream].inode == status.st_ino) {
            call->stream = stream;
            return true;
        }
    }
    return false;
}

uint64_t inquest_peek(struct call *call, int descriptor, uint64_t position, uint8_t *bytes, uint64_t most) {
    ssize_t size = find_stream(call, descriptor) ? pread(descriptor, bytes, most, (off_t)position) : -1;
    if (size == 0) {
        inquest_record_suggestion(call->site, inquest_less(inquest_constant(position, 64), length_of(call->stream)));
    }
    if (size > 0) {
        mark(call->stream, position, (uintptr_t)bytes, size);
    }
    return size > 0 ? size : 0;
}

static bool before_read(struct call *call) {
    int descriptor = (int)call->arguments[0].value;
    if (!find_stream(call, descriptor)) {
        return false;
    }
    call->position = call->model->variant == AT_OFFSET ? call->arguments[3].value : (uint64_t)lseek(descriptor, 0, SEEK_CUR);
    return true;
}

static expr after_read(struct call *call) {
    if ((int64_t)call->result < 0) {
        return 0;
    }
    mark(call->stream, call->position, call->arguments[1].value, call->result);
    return call->result < call->arguments[2].value ? remaining_length(call) : 0;
}

static expr after_mmap(struct call *call) {
    uint64_t offset = call->arguments[5].value;
    if (as_pointer(call->result) != MAP_FAILED && find_stream(call, (int)call->arguments[4].value) &&
        offset < sources[call->stream].length) {
        uint64_t size = smaller(call->arguments[1].value, sources[call->stream].length - offset);
        mark(call->stream, offset, call->result, inquest_readable(call->result, size));
    }
    return 0;
}

static FILE *file_of(const struct call *call) {
    if (call->model->variant == FROM_STDIN) {
        return stdin;
    }
    return as_pointer(call->arguments[call->model->variant == FROM_FIRST ? 0 : call->count - 1].value);
}

static bool before_stdio(struct call *call) {
    FILE *file = file_of(call);
    if (inquest_readable((uintptr_t)file, 1) == 0 || !find_stream(call, fileno(file))) {
        return false;
    }
    call->position = ftello(file);
    return (int64_t)call->position >= 0;
}

/* Returns how many bytes the call consumed. It also marks stdio's buffer, which an inlined `getc` reads directly. */
static uint64_t consumed(const struct call *call) {
    FILE *file = file_of(call);
    int64_t position = ftello(file);
    if (position < (int64_t)call->position) {
        return 0;
    }
#ifdef __GLIBC__
    uint64_t ahead = file->_IO_read_end - file->_IO_read_ptr;
    if (sources[call->stream].buffered_end != position + ahead || call->position == 0) {
        sources[call->stream].buffered_end = position + ahead;
        mark(call->stream, position, (uintptr_t)file->_IO_read_ptr, ahead);
    }
#endif
    return position - call->position;
}

/* Most bytes come from the already marked part of stdio's buffer, in which case no system call is needed. */
static bool before_getc(struct call *call) {
    call->size = 0;
#ifdef __GLIBC__
    const FILE *file = file_of(call);
    if (inquest_readable((uintptr_t)file, 1) && file->_IO_read_ptr < file->_IO_read_end) {
        const struct node *next = node_of(inquest_shadow_read((uintptr_t)file->_IO_read_ptr, 1, (uint8_t)*file->_IO_read_ptr));
        if (next->op == OP_INPUT && next->a < STREAM_END && sources[next->a].bytes && call->result_width) {
            call->stream = next->a;
            call->position = next->b;
            call->size = 1;
        }
    }
#endif
    return call->size || before_stdio(call);
}

static expr after_getc(struct call *call) {
    if (call->size || consumed(call)) {
        return inquest_extend(OP_ZEXT, input_byte(call->stream, call->position, call->result), call->result_width);
    }
    if (!is_at_end(call)) {
        return 0;
    }
    return unless_longer(call, inquest_extend(OP_ZEXT, input_byte(call->stream, call->position, 0), call->result_width));
}

static expr after_fread(struct call *call) {
    uint64_t size = call->arguments[call->count - 3].value, count = call->arguments[call->count - 2].value;
    mark(call->stream, call->position, call->arguments[0].value, smaller(consumed(call), size * count));
    if (call->result >= count || size == 0) {
        return 0;
    }
    expr remaining = remaining_length(call);
    if (size == 1) {
        return remaining;
    }
    return inquest_node(OP_UDIV, 64, remaining, inquest_constant(size, 64), 0, node_of(remaining)->value / size);
}

static void mark_line(const struct call *call, uint64_t line) {
    uint64_t size = consumed(call);
    mark(call->stream, call->position, line, size);
    inquest_shadow_write(line + size, 1, 0);
}

static expr after_fgets(struct call *call) {
    if (call->result) {
        mark_line(call, call->result);
    }
    return is_at_end(call) ? unless_longer(call, inquest_constant(call->arguments[0].value, call->result_width)) : 0;
}

static expr after_getline(struct call *call) {
    if ((int64_t)call->result > 0) {
        mark_line(call, inquest_read_integer(call->arguments[0].value, sizeof(char *)));
    }
    return is_at_end(call) ? unless_longer(call, inquest_constant(1, call->result_width)) : 0;
}

/* Records a black-box call whose argument is the scanned text and a few bytes after it. */
static expr after_scanf(struct call *call) {
    uint8_t text[MAX_SCANNED_BYTES];
    uint64_t size = smaller(consumed(call) + sizeof(uint64_t), sizeof text);
    uint64_t length = inquest_peek(call, fileno(file_of(call)), call->position, text, size);
    if (!length) {
        return is_at_end(call) ? unless_longer(call, inquest_constant(0, call->result_width)) : 0;
    }
    uint32_t list = inquest_byte_list((uintptr_t)text, length);
    inquest_shadow_write((uintptr_t)text, length, 0);
    return inquest_box_scanned(call, list, call->model->variant == FROM_FIRST);
}

const struct model inquest_input_models[] = {
    {"read", 3, before_read, after_read, AT_CURSOR},
    {"pread", 4, before_read, after_read, AT_OFFSET},
    {"mmap", 6, NULL, after_mmap, AT_OFFSET},
    {"getchar", 0, before_getc, after_getc, FROM_STDIN},
    {"getc", 1, before_getc, after_getc, FROM_LAST},
    {"fgetc", 1, before_getc, after_getc, FROM_LAST},
    {"uflow", 1, before_getc, after_getc, FROM_LAST},
    {"fread", 4, before_stdio, after_fread, FROM_LAST},
    {"fgets", 3, before_stdio, after_fgets, FROM_LAST},
    {"getline", 3, before_stdio, after_getline, FROM_LAST},
    {"getdelim", 4, before_stdio, after_getline, FROM_LAST},
    {"scanf", 1, before_stdio, after_scanf, FROM_STDIN},
    {"fscanf", 2, before_stdio, after_scanf, FROM_FIRST},
    {0},
};
