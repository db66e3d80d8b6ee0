/* Black-box calls ("closed boxes", or just "boxes"): calls of code that is neither traced nor modelled. Each call is
 * recorded as a term, with its concrete arguments and result. */
#include "models.h"

/* How many bytes a box is assumed to read through a pointer. */
enum { MAX_SIZED_BYTES = 1024, MAX_STRING_BYTES = 256, MAX_NUMBER_BYTES = 32 };
enum variant { ANY_FUNCTION, IS_RANDOM, PARSES_NUMBER, SCANS_STRING, FORMATS, MATCHES };
enum { REMEMBERED_PATTERNS = 7, BEHIND_RESULT = MAX_CALL_ARGUMENTS };

/* The text of each regular expression that was compiled. */
static struct {
    uint64_t compiled;
    uint32_t list;
} patterns[REMEMBERED_PATTERNS];

static bool is_unknown(const struct call *call) { return call->model->variant <= IS_RANDOM; }

/* Whether the box may read through a pointer argument, as opposed to only writing through it. */
static bool may_read(const struct call *call, unsigned position) {
    switch (call->model->variant) {
    case PARSES_NUMBER:
        return position == 0;
    case SCANS_STRING:
        return position <= 1;
    case FORMATS:
        return position > 0;
    case MATCHES:
        return position == 1;
    default:
        return true;
    }
}

/* Returns the expression that represents all input passed to the box's library so far, or null if the library has no
 * relevant state. */
static expr *state_of(const struct call *call) {
    static expr random_state;
    return call->model->variant == IS_RANDOM ? &random_state : inquest_library_state(call->callee);
}

static bool is_pointer(const struct argument *argument) { return argument->width && argument->kind == KIND_POINTER; }

/* Whether the byte is the NUL of a command-line argument, after which the next one starts. */
static bool ends_argument(uint64_t address) {
    expr byte = byte_at(address) ? 0 : inquest_shadow_read(address, 1, 0);
    return byte && node_of(byte)->op == OP_INPUT && node_of(byte)->a >= STREAM_FIRST_ARG &&
           node_of(byte)->a < STREAM_FIRST_NAMED_FILE;
}

/* Whether the memory looks like a structure. A structure that starts with a small constant resembles a short string,
 * but has a later field that is one integer computed from the input. In nearby text, each byte has its own
 * expression. */
static bool is_structure(uint64_t address, uint64_t string_bytes) {
    uint64_t size = string_bytes <= 2 && address % sizeof(int) == 0 ? inquest_readable(address, OUTPUT_WINDOW / 2) : 0;
    for (uint64_t offset = sizeof(int); offset + sizeof(int) <= size; offset += sizeof(int)) {
        expr field = inquest_shadow_read(address + offset, sizeof(int), inquest_read_integer(address + offset, sizeof(int)));
        if (field) {
            return node_of(field)->op != OP_CONCAT && node_of(field)->op != OP_BOXOUTPUT;
        }
    }
    return false;
}

/* Guesses how many bytes the box reads through a pointer: the size in the next integer argument, or a small
 * structure, or else a string and any input that directly follows it. */
static uint64_t extent(const struct call *call, unsigned position) {
    uint64_t address = call->arguments[position].value;
    if (call->model->variant == PARSES_NUMBER) {
        return inquest_string_bytes(address, position == 0 ? MAX_NUMBER_BYTES : 1);
    }
    if (!is_unknown(call)) {
        return inquest_string_bytes(address, MAX_STRING_BYTES);
    }
    const struct argument *next = position + 1 < call->count ? &call->arguments[position + 1] : NULL;
    if (next && next->kind == KIND_INTEGER && next->width >= 32 && next->value - 1 < MAX_SIZED_BYTES) {
        return inquest_readable(address, next->value);
    }
    uint64_t size = inquest_string_bytes(address, MAX_STRING_BYTES);
    if (size && !inquest_depends_on_input(address, size) && is_structure(address, size)) {
        return inquest_readable(address, OUTPUT_WINDOW);
    }
    uint64_t limit = inquest_readable(address, MAX_STRING_BYTES);
    while (size && size < limit && inquest_depends_on_input(address + size - 1, 2) && !ends_argument(address + size - 1)) {
        size++;
    }
    return size;
}

static bool reads_input(const struct call *call, unsigned position) {
    uint64_t address = call->arguments[position].value;
    return is_pointer(&call->arguments[position]) && may_read(call, position) &&
           inquest_may_have_shadow(address, MAX_STRING_BYTES) && inquest_depends_on_input(address, extent(call, position));
}

/* Saves the bytes that a pointer points to, up to the next argument's buffer, to detect what the box changes. */
static void open_window(struct call *call, unsigned position) {
    struct window *window = &call->windows[position];
    uint64_t address = call->arguments[position].value, size = OUTPUT_WINDOW;
    for (unsigned other = 0; other < call->count; other++) {
        if (is_pointer(&call->arguments[other]) && call->arguments[other].value > address) {
            size = smaller(size, call->arguments[other].value - address);
        }
    }
    window->size = inquest_readable(address, size);
    /* A changed byte is assumed to be part of an `int`, unless the box edits its input in place. */
    window->step = reads_input(call, position) || window->size < sizeof(int) ? 1 : sizeof(int);
    for (unsigned index = 0; index < window->size; index++) {
        window->bytes[index] = byte_at(address + index);
    }
}

static bool open_box(struct call *call) {
    bool depends_on_input = false;
    for (unsigned position = 0; position < call->count; position++) {
        const struct argument *argument = &call->arguments[position];
        if (is_pointer(argument)) {
            inquest_check_range(call->site, argument->value, argument->expr, 1, 0);
            depends_on_input |= reads_input(call, position);
        } else {
            depends_on_input |= argument->expr != 0;
        }
    }
    /* A call whose arguments do not depend on the input may still return input that earlier calls received. */
    const expr *state = depends_on_input ? NULL : state_of(call);
    bool reads_state = state && *state && call->count < MAX_CALL_ARGUMENTS;
    if (!depends_on_input && !reads_state) {
        return false;
    }
    call->box.is_callable = !reads_state;
    for (unsigned position = 0; position < call->count; position++) {
        const struct argument *argument = &call->arguments[position];
        struct box_argument *kept = &call->box.arguments[position];
        uint64_t size = is_pointer(argument) ? extent(call, position) : 0;
        call->windows[position].size = 0;
        call->box.is_callable &= argument->width != 0;
        if (size) {
            uint32_t list = inquest_byte_list(argument->value, may_read(call, position) ? size : 0);
            *kept = (struct box_argument){KIND_POINTER, list, argument->value};
            open_window(call, position);
        } else {
            expr operand = inquest_operand(argument->expr, argument->value, argument->width ? argument->width : 64);
            *kept = (struct box_argument){argument->kind == KIND_FLOAT ? KIND_FLOAT : KIND_INTEGER, operand, 0};
        }
    }
    call->box.argument_count = call->count;
    if (reads_state) {
        call->box.arguments[call->box.argument_count++] = (struct box_argument){KIND_INTEGER, *state, 0};
    }
    return true;
}

static bool note_pattern(struct call *call) {
    uint64_t compiled = call->arguments[0].value, text = call->arguments[1].value;
    size_t slot = compiled / sizeof(void *) % REMEMBERED_PATTERNS;
    patterns[slot].compiled = compiled;
    patterns[slot].list = inquest_byte_list(text, inquest_string_bytes(text, MAX_STRING_BYTES));
    return false;
}

/* Records the text of the regular expression as an argument, so that the engine can generate a matching string. */
static bool open_match(struct call *call) {
    if (!open_box(call)) {
        return false;
    }
    call->box.is_callable = false;
    for (size_t slot = 0; slot < REMEMBERED_PATTERNS; slot++) {
        if (patterns[slot].compiled && patterns[slot].compiled == call->arguments[0].value) {
            call->box.arguments[0] = (struct box_argument){KIND_POINTER, patterns[slot].list, 0};
        }
    }
    return true;
}

/* Adds the box to the execution trace. The nodes for its outputs and its result then refer to the last box. */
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

static expr mark_written(uint64_t start, unsigned position, unsigned offset, unsigned size) {
    if (inquest_readable(start + offset, size) < size) {
        return 0;
    }
    uint32_t box = inquest_shared->report.box_count - 1;
    expr output = inquest_node(OP_BOXOUTPUT, 8 * size, box, position, offset, inquest_read_integer(start + offset, size));
    inquest_shadow_write(start + offset, size, output);
    return output;
}

expr inquest_box_output(const struct call *call, unsigned position, unsigned offset, unsigned size) {
    return is_pointer(&call->arguments[position]) ? mark_written(call->arguments[position].value, position, offset, size) : 0;
}

/* In a structure, the fields before the last one that changed were most likely written too. */
static void mark_changes(const struct call *call, unsigned position) {
    const struct window *window = &call->windows[position];
    uint64_t address = call->arguments[position].value, size = inquest_readable(address, window->size);
    bool is_written = false;
    for (unsigned end = size ? size - size % window->step : 0; end; end -= window->step) {
        unsigned offset = end - window->step;
        uint64_t before = inquest_read_integer((uintptr_t)&window->bytes[offset], window->step);
        is_written = (is_written && window->step > 1) || before != inquest_read_integer(address + offset, window->step);
        if (is_written) {
            inquest_box_output(call, position, offset, window->step);
        }
    }
}

/* Marks the memory that a returned pointer points to as output, as for `gmtime`, unless it points into an argument. */
static void mark_behind_result(const struct call *call) {
    for (unsigned position = 0; position < call->count; position++) {
        if (is_pointer(&call->arguments[position]) && call->result - call->arguments[position].value < MAX_SIZED_BYTES) {
            return;
        }
    }
    for (unsigned offset = 0; call->result && offset < OUTPUT_WINDOW / 2; offset += sizeof(int)) {
        mark_written(call->result, BEHIND_RESULT, offset, sizeof(int));
    }
}

/* Marks the output of `sprintf`. Where a string argument appears in the output, those bytes are copies of it. */
static void mark_formatted(const struct call *call) {
    uint64_t text = call->arguments[0].value;
    uint64_t size = call->arguments[1].value ? inquest_string_bytes(text, OUTPUT_WINDOW) : 0, copied_end = 0;
    for (unsigned offset = 0; offset < size; offset++) {
        inquest_box_output(call, 0, offset, 1);
    }
    for (unsigned position = 1; position < call->count; position++) {
        uint64_t string = call->arguments[position].value;
        uint64_t length = reads_input(call, position) ? inquest_string_bytes(string, MAX_STRING_BYTES) - 1 : 0;
        for (uint64_t offset = copied_end; length && length < size && offset + length < size; offset++) {
            if (inquest_after(as_pointer(text + offset), as_pointer(string))) {
                inquest_shadow_copy(text + offset, string, length);
                copied_end = offset + length;
                break;
            }
        }
    }
}

static bool is_one_of(char letter, const char *letters) {
    while (*letters && *letters != letter) {
        letters++;
    }
    return *letters;
}

/* Skips one conversion of a `scanf` format, and returns the number of bytes that it stores, or zero for a string. */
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

/* Marks the outputs of `scanf`. The format shows what was stored, even where the new value equals the old. */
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
            inquest_box_output(call, position, offset, size ? size : 1);
        }
        position++;
    }
}

static void remember_in_state(const struct call *call, expr result) {
    expr *state = call->box.is_callable ? state_of(call) : NULL;
    if (state) {
        uint32_t box = inquest_shared->report.box_count - 1;
        expr mark = result ? inquest_extract(result, 0, 1) : inquest_node(OP_BOXRESULT, 1, box, 0, 0, 0);
        *state = *state ? inquest_node(OP_XOR, 1, *state, mark, 0, node_of(*state)->value ^ node_of(mark)->value) : mark;
    }
}

static expr close_box(struct call *call) {
    if (!publish(call)) {
        return 0;
    }
    if (call->model->variant == SCANS_STRING) {
        mark_scanned(call, 1);
    } else if (call->model->variant == FORMATS) {
        mark_formatted(call);
    } else if (call->model->variant != PARSES_NUMBER) {
        for (unsigned position = 0; position < call->count; position++) {
            mark_changes(call, position);
        }
    } else if (call->count > 1) {
        inquest_box_output(call, 1, 0, sizeof(char *));
    }
    if (call->result_kind == KIND_POINTER) {
        mark_behind_result(call);
    }
    expr result = box_result(call);
    remember_in_state(call, result);
    return result;
}

bool inquest_box_read(struct call *call, uint32_t text, uint64_t format) {
    call->box.is_callable = false;
    call->box.argument_count = 0;
    call->box.arguments[call->box.argument_count++] = (struct box_argument){KIND_POINTER, text, 0};
    if (format) {
        uint32_t list = inquest_byte_list(format, inquest_string_bytes(format, MAX_STRING_BYTES));
        call->box.arguments[call->box.argument_count++] = (struct box_argument){KIND_POINTER, list, format};
    }
    return publish(call);
}

expr inquest_box_scanned(struct call *call, uint32_t text, unsigned format) {
    if (!inquest_box_read(call, text, call->arguments[format].value)) {
        return 0;
    }
    mark_scanned(call, format);
    return box_result(call);
}

#define RANDOM(name) {name, 0, open_box, close_box, IS_RANDOM}
#define NUMBER_PARSER(name) {name, 1, open_box, close_box, PARSES_NUMBER}

const struct model inquest_closed_box = {"", 0, open_box, close_box, ANY_FUNCTION};

/* Black-box functions whose reads and writes are known. */
const struct model inquest_box_models[] = {
    NUMBER_PARSER("atoi"),     NUMBER_PARSER("atol"),      NUMBER_PARSER("atoll"),     NUMBER_PARSER("atof"),
    NUMBER_PARSER("strtol"),   NUMBER_PARSER("strtoll"),   NUMBER_PARSER("strtoul"),   NUMBER_PARSER("strtoull"),
    NUMBER_PARSER("strtod"),   NUMBER_PARSER("strtof"),    NUMBER_PARSER("strtold"),   NUMBER_PARSER("strtod_l"),
    NUMBER_PARSER("strtold_l"), NUMBER_PARSER("strtoimax"), NUMBER_PARSER("strtoumax"),
    {"sscanf", 2, open_box, close_box, SCANS_STRING},
    {"sprintf", 2, open_box, close_box, FORMATS},
    {"snprintf", 3, open_box, close_box, FORMATS},
    {"regcomp", 3, note_pattern, NULL, MATCHES},
    {"regexec", 5, open_match, close_box, MATCHES},
    RANDOM("srand"), RANDOM("rand"), RANDOM("srandom"), RANDOM("random"), RANDOM("srand48"), RANDOM("lrand48"),
    RANDOM("drand48"),
    {0},
};
