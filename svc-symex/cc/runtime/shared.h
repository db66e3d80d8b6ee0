/* The memory shared with the runner. svc-symex/abi/src documents every name here. */
#ifndef INQUEST_SHARED_H
#define INQUEST_SHARED_H

#include <stdint.h>

#define SERVER_VARIABLE "INQUEST_FORK_SERVER"

enum {
    FORMAT_VERSION = 1,
    CONTROL_FD = 198,
    SHARED_FD = 199,
    STDOUT_FD = 200,
    STDERR_FD = 201,
    MAX_ARGS = 256,
    MAX_INPUT_BYTES = 1 << 20,
    MAX_FILES = 64,
    MAX_VARIABLES = 16,
    NAMES_BYTES = 1 << 15,
    MAX_NODES = 1 << 19,
    MAX_LIST_WORDS = 1 << 21,
    MAX_RECORDS = 1 << 16,
    MAX_BOXES = 1 << 12,
    MAX_CALL_ARGUMENTS = 16,
    MAX_FRAMES = 128,
    MAX_NAME_BYTES = 256,
    MAX_NATIVE_CALLS = 1024,
    NATIVE_BUFFER_BYTES = 1 << 20,
    INTEGER_REGISTERS = 6,
    FLOAT_REGISTERS = 8,
    OUTPUT_WINDOW = 64,
    COUNTER_OFFSET = 1 << 25,
};

enum mode { MODE_FAST, MODE_REPLAY, MODE_LINES, MODE_PROBE, MODE_TRACE, MODE_CALL };

enum record_kind {
    RECORD_BRANCH, RECORD_SWITCH, RECORD_DIVISOR, RECORD_INDEX, RECORD_ACCESS, RECORD_PINNEDACCESS, RECORD_SUGGESTION,
};

enum ending { ENDING_UNKNOWN, ENDING_SIGNAL, ENDING_STACKOVERFLOW, ENDING_SANITIZER, ENDING_PROBED, ENDING_OVERDUE };

enum order { ORDER_FORK, ORDER_REWIND };

enum value_kind { KIND_INTEGER, KIND_FLOAT, KIND_POINTER };

enum lookup { LOOKUP_NOTHING, LOOKUP_FILE, LOOKUP_VARIABLE };

/* Each argument, variable and named file has a stream of its own, counted from the first of its kind. */
typedef uint32_t stream_id;

enum {
    STREAM_STDIN = 0,
    STREAM_FILE = 1,
    STREAM_FIRST_ARG = 2,
    STREAM_FIRST_VARIABLE = STREAM_FIRST_ARG + MAX_ARGS,
    STREAM_FIRST_NAMED_FILE = STREAM_FIRST_VARIABLE + MAX_VARIABLES,
    STREAM_END = STREAM_FIRST_NAMED_FILE + MAX_FILES,
};

enum op {
    OP_CONST, OP_INPUT, OP_LENGTH, OP_ARGCOUNT,
    OP_ADD, OP_SUB, OP_MUL, OP_UDIV, OP_SDIV, OP_UREM, OP_SREM,
    OP_SHL, OP_LSHR, OP_ASHR, OP_AND, OP_OR, OP_XOR,
    OP_EQ, OP_NE, OP_ULT, OP_ULE, OP_SLT, OP_SLE,
    OP_ZEXT, OP_SEXT, OP_EXTRACT, OP_CONCAT, OP_ITE,
    OP_FADD, OP_FSUB, OP_FMUL, OP_FDIV, OP_FCMP, OP_FPTOSI, OP_FPTOUI, OP_SITOFP, OP_UITOFP, OP_FPRESIZE,
    OP_TABLE, OP_FIND, OP_SEARCH, OP_MEMCMP, OP_STRCMP, OP_STRCASECMP, OP_BOXRESULT, OP_BOXOUTPUT,
};

/* An index into the nodes. Zero stands for a value that does not depend on the input. */
typedef uint32_t expr;

struct reply {
    int32_t wait_status;
    uint8_t has_strays, is_rewound, has_begun, unused;
};

struct request {
    uint32_t mode, arg_count, stdin_bytes, file_bytes;
    uint32_t probe_site, probe_occurrence;
    uint32_t call_count, returns_float;
    uint64_t call_address;
    uint64_t limit_microseconds, sleep_microseconds;
    uint32_t core, samples_hang;
};

struct report {
    uint32_t ending, signal, frame_count, crashed_counter;
    uint32_t node_count, list_words, record_count, box_count, truncated;
    uint32_t probe_taken;
    uint64_t probe_left, probe_right;
    uint64_t native_buffer_address;
    uint32_t left_files_alone, has_begun;
};

struct node {
    uint16_t op, width;
    uint32_t a, b, c;
    uint64_t value;
};

struct record {
    uint32_t site, occurrence, kind;
    expr expr;
    uint64_t size, object_start, object_end;
};

struct box_argument {
    uint32_t kind, operand;
    uint64_t address;
};

struct box {
    uint32_t site;
    uint16_t argument_count;
    uint8_t result_width, is_callable;
    uint64_t result;
    struct box_argument arguments[MAX_CALL_ARGUMENTS];
};

struct native_call {
    uint64_t integers[INTEGER_REGISTERS];
    double floats[FLOAT_REGISTERS];
    uint32_t buffer_mask, has_returned;
    uint64_t result;
};

struct shared {
    struct request request;
    struct report report;
    uint64_t frames[MAX_FRAMES];
    char name[MAX_NAME_BYTES];
    char args[MAX_INPUT_BYTES + MAX_ARGS];
    struct node nodes[MAX_NODES];
    uint32_t lists[MAX_LIST_WORDS];
    struct record records[MAX_RECORDS];
    struct box boxes[MAX_BOXES];
    struct native_call native_calls[MAX_NATIVE_CALLS];
    uint8_t native_buffers[NATIVE_BUFFER_BYTES];
    uint32_t file_count, variable_count, lookup_bytes;
    char file_paths[NAMES_BYTES];
    char variables[MAX_INPUT_BYTES + 2 * MAX_VARIABLES];
    char lookups[NAMES_BYTES];
};

#endif
