/* Models of the functions that search for a substring, for the last occurrence of a byte, or for any byte of a set. */
#include "models.h"

enum { MAX_SEARCHED_BYTES = 1024, BYTE_VALUES = 256, REMEMBERED_SETS = 8 };
enum variant { OF_STRINGS = 0, RAW_BYTES = 1, IGNORES_CASE = 2, SKIPS_MEMBERS = 4, GIVES_POINTER = 8 };

static bool is(const struct call *call, enum variant variant) { return call->model->variant & variant; }

/* A string with its NUL. */
static struct text whole_string(uint64_t address) {
    return (struct text){address, inquest_string_bytes(address, MAX_SEARCHED_BYTES + 1)};
}

static struct text sized(const struct call *call, unsigned address, unsigned size) {
    uint64_t start = call->arguments[address].value;
    return (struct text){start, inquest_readable(start, smaller(call->arguments[size].value, MAX_SEARCHED_BYTES + 1))};
}

static bool is_searchable(struct text text) {
    return text.size <= MAX_SEARCHED_BYTES && inquest_depends_on_input(text.address, text.size);
}

/* The address at a position, or null if the position is `end` or later. */
static expr address_or_null(expr position, uint64_t end, expr address) {
    return inquest_choose(inquest_less(position, inquest_constant(end, 64)), address, inquest_constant(0, 64));
}

expr inquest_search(struct text haystack, struct text needle, uint64_t position, bool ignores_case) {
    if (haystack.size > MAX_SEARCHED_BYTES || needle.size - 1 >= MAX_SEARCHED_BYTES ||
        !(is_searchable(haystack) || is_searchable(needle))) {
        return 0;
    }
    uint32_t within = inquest_byte_list(haystack.address, haystack.size);
    uint32_t sought = inquest_byte_list(needle.address, needle.size);
    return inquest_node(OP_SEARCH, 64, within, sought, ignores_case, smaller(position, haystack.size));
}

static expr after_substring(struct call *call) {
    struct text haystack = is(call, RAW_BYTES) ? sized(call, 0, 1) : whole_string(call->arguments[0].value);
    struct text needle = is(call, RAW_BYTES) ? sized(call, 2, 3) : whole_string(call->arguments[1].value);
    needle.size -= !is(call, RAW_BYTES);
    uint64_t found = call->result ? call->result - haystack.address : haystack.size;
    expr position = inquest_search(haystack, needle, found, is(call, IGNORES_CASE));
    return position ? address_or_null(position, haystack.size, inquest_add_constant(position, haystack.address)) : 0;
}

/* The last occurrence of a byte is modelled as the first occurrence in the reversed list. */
static expr after_last(struct call *call) {
    struct text text = is(call, RAW_BYTES) ? sized(call, 0, 2) : whole_string(call->arguments[0].value);
    uint32_t list;
    expr *entries = is_searchable(text) ? inquest_list(text.size, &list) : NULL;
    if (!entries) {
        return 0;
    }
    uint64_t last = text.address + text.size - 1;
    for (uint64_t index = 0; index < text.size; index++) {
        entries[index] = inquest_byte(last - index);
    }
    expr needle = inquest_constant(call->arguments[1].value, 8);
    expr back = inquest_node(OP_FIND, 64, needle, list, 0, call->result ? last - call->result : text.size);
    expr address = inquest_node(OP_SUB, 64, inquest_constant(last, 64), back, 0, last - node_of(back)->value);
    return address_or_null(back, text.size, address);
}

/* The table that has a one for each byte at which a search stops. */
static uint32_t table_of(const uint8_t stops[BYTE_VALUES], uint64_t hash) {
    static struct {
        uint64_t hash;
        uint32_t list;
    } known[REMEMBERED_SETS];
    size_t slot = hash % REMEMBERED_SETS;
    if (known[slot].hash != hash) {
        known[slot].hash = hash;
        expr *entries = inquest_list(BYTE_VALUES, &known[slot].list);
        expr bits[] = {inquest_constant(0, 8), inquest_constant(1, 8)};
        for (int value = 0; entries && value < BYTE_VALUES; value++) {
            entries[value] = bits[stops[value]];
        }
    }
    return known[slot].list;
}

expr inquest_find_member(struct text text, struct text set, bool is_member) {
    if (!is_searchable(text)) {
        return 0;
    }
    uint8_t stops[BYTE_VALUES];
    uint64_t hash = 1 + is_member, position = text.size;
    for (int value = 0; value < BYTE_VALUES; value++) {
        stops[value] = !is_member;
    }
    for (uint64_t index = 0; index < set.size; index++) {
        stops[byte_at(set.address + index)] = is_member;
        hash = hash * UINT64_C(0x100000001b3) + byte_at(set.address + index);
    }
    uint32_t table = table_of(stops, hash), list;
    expr *entries = inquest_list(text.size, &list);
    for (uint64_t index = text.size; entries && index--;) {
        uint8_t stop = stops[byte_at(text.address + index)];
        expr byte = inquest_extend(OP_ZEXT, inquest_byte(text.address + index), 64);
        entries[index] = inquest_node(OP_TABLE, 8, byte, table, 0, stop);
        position = stop ? index : position;
    }
    return inquest_node(OP_FIND, 64, inquest_constant(1, 8), list, 0, position);
}

static expr after_span(struct call *call) {
    struct text text = whole_string(call->arguments[0].value), set = whole_string(call->arguments[1].value);
    /* The NUL ends either kind of span. */
    set.size -= set.size && is(call, SKIPS_MEMBERS);
    expr position = inquest_find_member(text, set, !is(call, SKIPS_MEMBERS));
    if (!position || !is(call, GIVES_POINTER)) {
        return position;
    }
    return address_or_null(position, text.size - 1, inquest_add_constant(position, text.address));
}

/* A token's bytes keep their expressions. If this is the last token, suggest inputs with more fields. */
static expr after_token(struct call *call) {
    uint64_t separators = call->arguments[1].value;
    struct text token = whole_string(call->result);
    if (!token.size || !is_searchable(token) || !inquest_readable(separators, 1) || !byte_at(separators)) {
        return 0;
    }
    if (!inquest_was_overwritten(token.address + token.size - 1)) {
        inquest_suggest_fields(call->site, inquest_byte_list(token.address, token.size), (char)byte_at(separators));
    }
    return 0;
}

const struct model inquest_search_models[] = {
    {"strstr", 2, NULL, after_substring, OF_STRINGS},
    {"strcasestr", 2, NULL, after_substring, IGNORES_CASE},
    {"memmem", 4, NULL, after_substring, RAW_BYTES},
    {"strrchr", 2, NULL, after_last, OF_STRINGS},
    {"memrchr", 3, NULL, after_last, RAW_BYTES},
    {"strspn", 2, NULL, after_span, SKIPS_MEMBERS},
    {"strcspn", 2, NULL, after_span, OF_STRINGS},
    {"strpbrk", 2, NULL, after_span, GIVES_POINTER},
    {"strtok", 2, NULL, after_token, OF_STRINGS},
    {"strtok_r", 3, NULL, after_token, OF_STRINGS},
    {"strsep", 2, NULL, after_token, OF_STRINGS},
    {0},
};
