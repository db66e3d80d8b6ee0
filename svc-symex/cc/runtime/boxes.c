/* Closed boxes: calls of code that is neither traced nor modelled, kept as terms with their witnesses. */
#include "models.h"

/* How far a box is assumed to read behind a pointer. */
enum { MAX_SIZED_BYTES = 1024, MAX_STRING_BYTES = 256, MAX_NUMBER_BYTES = 32 };
enum variant { ANY_FUNCTION, PARSES_NUMBER, SCANS_STRING };

static bool is_pointer(const struct argument *argument) { return argument->width && argument->kind == KIND_POINTER; }

/* Whether the byte is the NUL of a command-line argument, after which the next one starts. */
static bool ends_argument(uint64_t address) {
    expr byte = byte_at(address) ? 0 : inquest_shadow_read(address, 1, 0);
    return byte && node_of(byte)->op == OP_INPUT && node_of(byte)->a >= STREAM_FIRST_ARG;
}

/* Guesses how much the box reads: as much as an integer after the pointer says, or else a string and any
 * input that directly follows it. */
static uint64_t extent(const struct call *call, unsigned position) {
    uint64_t address = call->arguments[position].value;
    if (call->model->variant == PARSES_NUMBER) {
        return inquest_string_bytes(address, position == 0 ? MAX_NUMBER_BYTES : 1);
    }
    const struct argument *next = position + 1 < call->count ? &call->arguments[position + 1] : NULL;
    if (next && next->kind == KIND_INTEGER && next->width >= 32 && next->value - 1 < MAX_SIZED_BYTES) {
        return inquest_readable(address, next->value);
    }
    uint64_t size = inquest_string_bytes(address, MAX_STRING_BYTES);
    uint64_t limit = call->model->variant == ANY_FUNCTION ? inquest_readable(address, MAX_STRING_BYTES) : size;
    while (size && size < limit && inquest_depends_on_input(address + size - 1, 2) && !ends_argument(address + size - 1)) {
        size++;
    }
    return size;
}

static bool reads_input(const struct call *call, unsigned position) {
    uint64_t address = call->arguments[position].value;
    return is_pointer(&call->arguments[position]) && inquest_may_have_shadow(address, MAX_STRING_BYTES) &&
           inquest_depends_on_input(address, extent(call, position));
}

/* Remembers the bytes behind a pointer, as far as the next argument's, to see what the box changes. */
static void open_window(struct call *call, unsigned position) {
    struct window *window = &call->windows[position];
    uint64_t address = call->arguments[position].value, size = OUTPUT_WINDOW;
    for (unsigned other = 0; other < call->count; other++) {
        if (is_pointer(&call->arguments[other]) && call->arguments[other].value > address) {
            size = smaller(size, call->arguments[other].value - address);
        }
    }
    window->size = inquest_readable(address, size);
    /* A changed byte is taken for part of an `int`, unless the box edits its input in place. */
    window->step = reads_input(call, position) || window->size < sizeof(int) ? 1 : sizeof(int);
    for (unsigned index = 0; index < window->size; index++) {
        window->bytes[index] = byte_at(address + index);
    }
}

static bool open_box(struct call *call) {
    bool depends_on_input = false;
    /* A function that parses text only writes behind its other pointers. */
    unsigned inputs = call->model->variant == ANY_FUNCTION ? call->count : 1;
    for (unsigned position = 0; position < call->count; position++) {
        const struct argument *argument = &call->arguments[position];
        if (is_pointer(argument)) {
            inquest_check_range(call->site, argument->value, argument->expr, 1, 0);
            depends_on_input |= position < inputs && reads_input(call, position);
        } else {
            depends_on_input |= argument->expr != 0;
        }
    }
    if (!depends_on_input) {
        return false;
    }
    call->box.is_callable = true;
    for (unsigned position = 0; position < call->count; position++) {
        const struct argument *argument = &call->arguments[position];
        struct box_argument *kept = &call->box.arguments[position];
        uint64_t size = is_pointer(argument) ? extent(call, position) : 0;
        call->windows[position].size = 0;
        call->box.is_callable &= argument->width != 0;
        if (size) {
            bool is_format = call->model->variant == SCANS_STRING && position == 1;
            uint32_t list = inquest_byte_list(argument->value, position < inputs || is_format ? size : 0);
            *kept = (struct box_argument){KIND_POINTER, list, argument->value};
            open_window(call, position);
        } else {
            expr operand = inquest_operand(argument->expr, argument->value, argument->width ? argument->width : 64);
            *kept = (struct box_argument){argument->kind == KIND_FLOAT ? KIND_FLOAT : KIND_INTEGER, operand, 0};
        }
    }
    call->box.argument_count = call->count;
    return true;
}

/* Adds the box to the trace. Its outputs and its result then refer to it as the last one. */
static bool publish(struct call *call) {
    uint32_t count = inquest_shared->report.box_count;
    if (!inquest_symbolic || count >= MAX_BOXES) {
        return false;
    }
    call->box.site = (uintptr_t)call->site - (uintptr_t)__start_inquest_map;
    call->box.result = call->result;
    call->box.result_width = call->result_width;
    inquest_shared->boxes[count] = call->box;
    __atomic_store_n(&inquest_shared->report.box_count, count + 1, __ATOMIC_RELEASE);
    return true;
}

static expr box_result(const struct call *call) {
    uint32_t box = inquest_shared->report.box_count - 1;
    return call->result_width ? inquest_node(OP_BOXRESULT, call->result_width, box, 0, 0, call->result) : 0;
}

static void mark_output(const struct call *call, unsigned position, unsigned offset, unsigned size) {
    uint64_t address = call->arguments[position].value + offset;
    if (is_pointer(&call->arguments[position]) && inquest_readable(address, size) == size) {
        uint32_t box = inquest_shared->report.box_count - 1;
        uint64_t value = inquest_read_integer(address, size);
        inquest_shadow_write(address, size, inquest_node(OP_BOXOUTPUT, 8 * size, box, position, offset, value));
    }
}

static void mark_changes(const struct call *call, unsigned position) {
    const struct window *window = &call->windows[position];
    uint64_t address = call->arguments[position].value, size = inquest_readable(address, window->size);
    for (unsigned offset = 0; size && offset + window->step <= size; offset += window->step) {
        uint64_t before = inquest_read_integer((uintptr_t)&window->bytes[offset], window->step);
        if (before != inquest_read_integer(address + offset, window->step)) {
            mark_output(call, position, offset, window->step);
        }
    }
}

static bool is_one_of(char letter, const char *letters) {
    while (*letters && *letters != letter) {
        letters++;
    }
    return *letters;
}

/* Steps over one conversion of a `scanf` format, and returns the bytes that it stores: zero for a string. */
static unsigned conversion_size(const char **format) {
    unsigned longs = 0, shorts = 0;
    const char *at = *format;
    for (; is_one_of(*at, "0123456789*'hlLjztqm"); at++) {
        longs += is_one_of(*at, "lLjztqm");
        shorts += *at == 'h';
    }
    char letter = *at;
    if (letter == '[') {
        at += at[1] == '^' ? 2 : 1;
        for (at += *at == ']'; *at && *at != ']';) {
            at++;
        }
    }
    *format = at + (*at != 0);
    if (longs || letter == 'p') {
        return 8;
    }
    if (letter == 's' || letter == '[') {
        return 0;
    }
    return letter == 'c' ? 1 : 4U >> smaller(shorts, 2);
}

/* The format tells what was stored, even where the new value equals the old. */
static void mark_scanned(const struct call *call, unsigned format_position) {
    const char *format = as_pointer(call->arguments[format_position].value);
    int64_t remaining = as_signed(call->result, 32);
    for (unsigned position = format_position + 1; *format && position < call->count;) {
        if (*format++ != '%') {
            continue;
        }
        bool is_stored = *format != '*' && *format != '%';
        unsigned size = conversion_size(&format);
        if (!is_stored) {
            continue;
        }
        if (format[-1] != 'n' && remaining-- <= 0) {
            return;
        }
        uint64_t bytes = size ? size : inquest_string_bytes(call->arguments[position].value, OUTPUT_WINDOW);
        for (unsigned offset = 0; offset < bytes; offset += size ? size : 1) {
            mark_output(call, position, offset, size ? size : 1);
        }
        position++;
    }
}

static expr close_box(struct call *call) {
    if (!publish(call)) {
        return 0;
    }
    if (call->model->variant == SCANS_STRING) {
        mark_scanned(call, 1);
    } else if (call->model->variant == ANY_FUNCTION) {
        for (unsigned position = 0; position < call->count; position++) {
            mark_changes(call, position);
        }
    } else if (call->count > 1) {
        mark_output(call, 1, 0, sizeof(char *));
    }
    return box_result(call);
}

expr inquest_box_scanned(struct call *call, uint32_t text, unsigned format) {
    call->box.is_callable = false;
    call->box.argument_count = 1;
    call->box.arguments[0] = (struct box_argument){KIND_POINTER, text, 0};
    if (!publish(call)) {
        return 0;
    }
    mark_scanned(call, format);
    return box_result(call);
}

#define NUMBER_PARSER(name) {name, 1, open_box, close_box, PARSES_NUMBER}

const struct model inquest_closed_box = {"", 0, open_box, close_box, ANY_FUNCTION};

/* These are closed boxes too, but what they read and write is known. */
const struct model inquest_box_models[] = {
    NUMBER_PARSER("atoi"),     NUMBER_PARSER("atol"),      NUMBER_PARSER("atoll"),     NUMBER_PARSER("atof"),
    NUMBER_PARSER("strtol"),   NUMBER_PARSER("strtoll"),   NUMBER_PARSER("strtoul"),   NUMBER_PARSER("strtoull"),
    NUMBER_PARSER("strtod"),   NUMBER_PARSER("strtof"),    NUMBER_PARSER("strtold"),   NUMBER_PARSER("strtod_l"),
    NUMBER_PARSER("strtold_l"), NUMBER_PARSER("strtoimax"), NUMBER_PARSER("strtoumax"),
    {"sscanf", 2, open_box, close_box, SCANS_STRING},
    {0},
};
