/* Models of the functions of <string.h>. */
#include "models.h"

/* Searches and comparisons of more bytes than this are concrete. */
enum { MAX_LIST_BYTES = 4096, LOOKAHEAD_BYTES = 32 };
enum variant { UNLIMITED = 0, LIMITED = 1, IGNORES_CASE = 2, RAW_BYTES = 4, APPENDS = 8, NEVER_NULL = 16 };

static uint64_t value_of(const struct call *call, unsigned position) { return call->arguments[position].value; }

static bool is(const struct call *call, enum variant variant) { return call->model->variant & variant; }

static void pin(const struct call *call, unsigned position) {
    inquest_check_range(call->site, value_of(call, position), call->arguments[position].expr, 1, 0);
}

/* Returns the size limit. It is the last of the arguments that every variant of the function has. */
static uint64_t limit_of(const struct call *call) {
    return is(call, LIMITED) ? value_of(call, call->model->least_arguments - 1) : UINT64_MAX;
}

/* Returns how many bytes of an argument's buffer the function may read, up to one more than a list can hold. */
static uint64_t extent_within(const struct call *call, unsigned position, uint64_t most) {
    uint64_t limit = smaller(smaller(limit_of(call), most), MAX_LIST_BYTES + 1), address = value_of(call, position);
    return is(call, RAW_BYTES) ? inquest_readable(address, limit) : inquest_string_bytes(address, limit);
}

/* If the input decides how much of a constant keyword is compared, the whole keyword is listed, so that the solver
 * can copy it. */
static uint64_t compared_extent(const struct call *call, unsigned position) {
    uint64_t size = extent_within(call, position, UINT64_MAX), address = value_of(call, position);
    bool is_cut_by_input = is(call, LIMITED) && !is(call, RAW_BYTES) && call->arguments[2].expr;
    return is_cut_by_input && !inquest_depends_on_input(address, size) ? inquest_string_bytes(address, MAX_NAME_BYTES) : size;
}

expr inquest_find(uint64_t address, uint64_t size, expr needle, uint8_t needle_value) {
    if (size > MAX_LIST_BYTES || !(needle || inquest_depends_on_input(address, size))) {
        return 0;
    }
    uint64_t position = 0;
    while (position < size && byte_at(address + position) != needle_value) {
        position++;
    }
    needle = inquest_operand(needle, needle_value, 8);
    return inquest_node(OP_FIND, 64, needle, inquest_byte_list(address, size), 0, position);
}

static expr after_length(struct call *call) {
    pin(call, 0);
    return inquest_find(value_of(call, 0), smaller(call->result + 1, limit_of(call)), 0, 0);
}

static expr after_search(struct call *call) {
    pin(call, 0);
    /* A search for each line's end must not list all the lines that follow. */
    uint64_t start = value_of(call, 0);
    uint64_t size = extent_within(call, 0, call->result ? call->result - start + 1 + LOOKAHEAD_BYTES : UINT64_MAX);
    expr needle = call->arguments[1].expr;
    expr position = inquest_find(start, size, needle ? inquest_extract(needle, 0, 8) : 0, value_of(call, 1));
    if (!position) {
        return 0;
    }
    expr is_found = inquest_less(position, inquest_constant(size, 64));
    expr found = inquest_add_constant(position, start);
    return inquest_choose(is_found, found, inquest_constant(is(call, NEVER_NULL) ? start + size - 1 : 0, 64));
}

static expr after_compare(struct call *call) {
    pin(call, 0);
    pin(call, 1);
    uint64_t left = value_of(call, 0), right = value_of(call, 1);
    uint64_t left_size = compared_extent(call, 0), right_size = compared_extent(call, 1);
    uint64_t shorter = smaller(smaller(left_size, right_size), limit_of(call));
    if (shorter > MAX_LIST_BYTES || !(inquest_depends_on_input(left, shorter) || inquest_depends_on_input(right, shorter))) {
        return 0;
    }
    uint32_t left_list = inquest_byte_list(left, left_size), right_list = inquest_byte_list(right, right_size);
    enum op string_op = is(call, IGNORES_CASE) ? OP_STRCASECMP : OP_STRCMP;
    return inquest_node(is(call, RAW_BYTES) ? OP_MEMCMP : string_op, call->result_width, left_list, right_list, 0, call->result);
}

static expr after_memcpy(struct call *call) {
    const struct argument *to = &call->arguments[0], *from = &call->arguments[1], *size = &call->arguments[2];
    __inquest_copy(call->site, to->value, to->expr, size->value, size->expr, from->value, from->expr);
    return to->expr;
}

static expr after_memset(struct call *call) {
    const struct argument *to = &call->arguments[0], *byte = &call->arguments[1], *size = &call->arguments[2];
    expr low_byte = byte->expr ? inquest_extract(byte->expr, 0, 8) : 0;
    __inquest_fill(call->site, to->value, to->expr, size->value, size->expr, (uint8_t)byte->value, low_byte);
    return to->expr;
}

static bool before_strcpy(struct call *call) {
    pin(call, 1);
    call->position = value_of(call, 0);
    if (is(call, APPENDS)) {
        call->position += inquest_string_bytes(call->position, UINT64_MAX) - 1;
    }
    call->size = inquest_string_bytes(value_of(call, 1), limit_of(call));
    if (is(call, LIMITED)) {
        inquest_check_range(call->site, call->position, call->arguments[0].expr, limit_of(call), call->arguments[2].expr);
    } else {
        expr length = inquest_find(value_of(call, 1), call->size, 0, 0);
        length = length ? inquest_add_constant(length, 1) : 0;
        inquest_check_range(call->site, call->position, call->arguments[0].expr, call->size, length);
    }
    return true;
}

static expr after_strcpy(struct call *call) {
    if (is(call, LIMITED)) {
        /* `strncpy` pads with zeros, and `strncat` adds one. */
        inquest_shadow_write(call->position, is(call, APPENDS) ? call->size + 1 : limit_of(call), 0);
    }
    inquest_shadow_copy(call->position, value_of(call, 1), call->size);
    return call->arguments[0].expr;
}

static expr after_strdup(struct call *call) {
    pin(call, 0);
    if (call->result) {
        inquest_shadow_copy(call->result, value_of(call, 0), inquest_string_bytes(value_of(call, 0), limit_of(call)));
    }
    return 0;
}

const struct model inquest_string_models[] = {
    {"strlen", 1, NULL, after_length, UNLIMITED},
    {"strnlen", 2, NULL, after_length, LIMITED},
    {"strchr", 2, NULL, after_search, UNLIMITED},
    {"strchrnul", 2, NULL, after_search, NEVER_NULL},
    {"rawmemchr", 2, NULL, after_search, RAW_BYTES},
    {"memchr", 3, NULL, after_search, LIMITED | RAW_BYTES},
    {"strcmp", 2, NULL, after_compare, UNLIMITED},
    {"strcoll", 2, NULL, after_compare, UNLIMITED},
    {"strncmp", 3, NULL, after_compare, LIMITED},
    {"strcasecmp", 2, NULL, after_compare, IGNORES_CASE},
    {"strncasecmp", 3, NULL, after_compare, LIMITED | IGNORES_CASE},
    {"memcmp", 3, NULL, after_compare, LIMITED | RAW_BYTES},
    {"bcmp", 3, NULL, after_compare, LIMITED | RAW_BYTES},
    {"memcpy", 3, NULL, after_memcpy, LIMITED},
    {"memmove", 3, NULL, after_memcpy, LIMITED},
    {"mempcpy", 3, NULL, after_memcpy, LIMITED},
    {"memset", 3, NULL, after_memset, LIMITED},
    {"strcpy", 2, before_strcpy, after_strcpy, UNLIMITED},
    {"stpcpy", 2, before_strcpy, after_strcpy, UNLIMITED},
    {"strncpy", 3, before_strcpy, after_strcpy, LIMITED},
    {"stpncpy", 3, before_strcpy, after_strcpy, LIMITED},
    {"strcat", 2, before_strcpy, after_strcpy, APPENDS},
    {"strncat", 3, before_strcpy, after_strcpy, LIMITED | APPENDS},
    {"strdup", 1, NULL, after_strdup, UNLIMITED},
    {"strndup", 2, NULL, after_strdup, LIMITED},
    {0},
};
