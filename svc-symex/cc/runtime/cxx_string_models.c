/* Models of libstdc++'s `std::string`, whose members are compiled into that library.
 *
 * The mangled name shows what a member does and how it takes its text. Every change is modelled as a splice, which
 * replaces some bytes at a position with others. */
#include "models.h"

enum { MAX_STRING_BYTES = 1024, LENGTH_OFFSET = 8 };
enum variant { ASSIGNS, APPENDS, INSERTS, REPLACES, FINDS, FINDS_MEMBER, FINDS_OTHER, IS_SIZE, IS_EMPTY };

/* The expression of each byte that the string will have after a change, or zero for a concrete byte. */
static expr changed[MAX_STRING_BYTES];

struct text inquest_cxx_string(uint64_t object) {
    uint64_t address = inquest_read_word(object), size = inquest_read_word(object + LENGTH_OFFSET);
    return (struct text){address, inquest_readable(address, smaller(size, MAX_STRING_BYTES))};
}

void inquest_note_cxx_length(uint64_t object) {
    struct text text = inquest_cxx_string(object);
    expr length = inquest_find(text.address, inquest_readable(text.address, text.size + 1), 0, 0);
    inquest_shadow_write(object + LENGTH_OFFSET, sizeof(size_t), live(length, text.size, 64));
}

static uint64_t value_of(const struct call *call, unsigned position) {
    return position < call->count ? call->arguments[position].value : 0;
}

static struct text part_of(struct text text, uint64_t start, uint64_t size) {
    start = smaller(start, text.size);
    return (struct text){text.address + start, smaller(size, text.size - start)};
}

/* Returns the mangled parameter types, which follow the member's name in its symbol. */
static const char *parameters_of(const struct call *call) {
    const char *at = call->name;
    while (*at && !inquest_after(at, call->model->name)) {
        at++;
    }
    return *at ? inquest_after(at, call->model->name) : at;
}

/* Returns the text argument of a member. `skipped` size arguments come before the text, and `trailing` unrelated
 * ones after it. */
static struct text given_text(struct call *call, unsigned skipped, unsigned trailing) {
    const char *types = parameters_of(call);
    for (unsigned index = 0; index < skipped; index++) {
        if (*types++ != 'm') {
            return (struct text){0, 0};
        }
    }
    unsigned position = skipped + 1, sizes = 0;
    uint64_t value = value_of(call, position);
    if (*types == 'c') {
        struct argument *letter = &call->arguments[position];
        inquest_shadow_write((uintptr_t)&letter->value, 1, letter->expr);
        return (struct text){(uintptr_t)&letter->value, 1};
    }
    const char *rest = inquest_after(types, "PKc");
    bool is_pointer = rest;
    rest = rest ? rest : inquest_after(types + (*types == 'R' ? 2 : *types == 'O'), "S4_");
    for (; rest && *rest == 'm'; rest++) {
        sizes++;
    }
    if (is_pointer && sizes > trailing) {
        uint64_t size = smaller(value_of(call, position + 1 + trailing), MAX_STRING_BYTES);
        return (struct text){value, inquest_readable(value, size)};
    }
    if (is_pointer) {
        uint64_t size = inquest_string_bytes(value, MAX_STRING_BYTES);
        return (struct text){value, size - (size != 0)};
    }
    struct text text = rest ? inquest_cxx_string(value) : (struct text){0, 0};
    return sizes == 2 ? part_of(text, value_of(call, position + 1), value_of(call, position + 2)) : text;
}

static void gather(struct call *call, struct text text) {
    for (uint64_t address = text.address; address < text.address + text.size && call->size < MAX_STRING_BYTES; address++) {
        changed[call->size++] = inquest_shadow_read(address, 1, byte_at(address));
    }
}

static bool before_change(struct call *call) {
    enum variant variant = call->model->variant;
    struct text old = variant == ASSIGNS ? (struct text){0, 0} : inquest_cxx_string(value_of(call, 0));
    uint64_t start = variant == APPENDS ? old.size : smaller(value_of(call, 1), old.size);
    uint64_t removed = variant == REPLACES ? smaller(value_of(call, 2), old.size) : 0;
    call->size = 0;
    gather(call, part_of(old, 0, start));
    gather(call, given_text(call, variant == REPLACES ? 2 : variant == INSERTS, 0));
    gather(call, part_of(old, start + removed, UINT64_MAX));
    return true;
}

/* The first argument points to the resulting string. */
static bool before_substring(struct call *call) {
    call->size = 0;
    gather(call, part_of(inquest_cxx_string(value_of(call, 1)), value_of(call, 2), value_of(call, 3)));
    return true;
}

static expr after_change(struct call *call) {
    inquest_forget_pages();
    uint64_t address = inquest_read_word(value_of(call, 0));
    for (uint64_t index = 0; index <= call->size; index++) {
        inquest_shadow_write(address + index, 1, index < call->size ? changed[index] : 0);
    }
    inquest_note_cxx_length(value_of(call, 0));
    return 0;
}

/* A list of the bytes, ended by a NUL. */
static uint32_t list_of(struct text text) {
    uint32_t list;
    expr *entries = inquest_list(text.size + 1, &list);
    for (uint64_t index = 0; entries && index <= text.size; index++) {
        entries[index] = index < text.size ? inquest_byte(text.address + index) : inquest_constant(0, 8);
    }
    return list;
}

static expr after_comparison(struct call *call) {
    struct text own = inquest_cxx_string(value_of(call, 0));
    bool is_of_part = *parameters_of(call) == 'm';
    own = is_of_part ? part_of(own, value_of(call, 1), value_of(call, 2)) : own;
    struct text other = given_text(call, is_of_part ? 2 : 0, 0);
    if (!inquest_depends_on_input(own.address, own.size) && !inquest_depends_on_input(other.address, other.size)) {
        return 0;
    }
    uint32_t left = list_of(own), right = list_of(other);
    return inquest_node(OP_STRCMP, call->result_width, left, right, 0, call->result);
}

static expr after_find(struct call *call) {
    struct text whole = inquest_cxx_string(value_of(call, 0)), sought = given_text(call, 0, 1);
    struct text text = part_of(whole, value_of(call, 2), UINT64_MAX);
    uint64_t start = text.address - whole.address;
    expr position = call->model->variant == FINDS ? inquest_search(text, sought, call->result - start, false)
                                                  : inquest_find_member(text, sought, call->model->variant == FINDS_MEMBER);
    if (!position) {
        return 0;
    }
    expr is_found = inquest_less(position, inquest_constant(text.size, 64));
    return inquest_choose(is_found, inquest_add_constant(position, start), inquest_constant(UINT64_MAX, 64));
}

static expr after_size(struct call *call) {
    uint64_t field = value_of(call, 0) + LENGTH_OFFSET;
    expr size = inquest_shadow_read(field, sizeof(size_t), inquest_read_word(field));
    return size && call->model->variant == IS_EMPTY ? inquest_equal(size, inquest_constant(0, 64)) : size;
}

static expr after_setting_length(struct call *call) {
    inquest_shadow_write(value_of(call, 0) + LENGTH_OFFSET, sizeof(size_t), call->arguments[1].expr);
    return 0;
}

static expr after_copying_range(struct call *call) {
    inquest_shadow_copy(value_of(call, 0), value_of(call, 1), value_of(call, 2) - value_of(call, 1));
    return 0;
}

#define CHANGE(name, variant) {name, 1, before_change, after_change, variant}

const struct model inquest_cxx_string_models[] = {
    CHANGE("C1E", ASSIGNS), CHANGE("C2E", ASSIGNS), CHANGE("aSE", ASSIGNS), CHANGE("6assignE", ASSIGNS),
    CHANGE("9_M_assignE", ASSIGNS), CHANGE("pLE", APPENDS), CHANGE("6appendE", APPENDS),
    CHANGE("9_M_appendE", APPENDS), CHANGE("9push_backE", APPENDS), CHANGE("7reserveE", APPENDS),
    CHANGE("6insertE", INSERTS), CHANGE("7replaceE", REPLACES), CHANGE("10_M_replaceE", REPLACES),
    CHANGE("9_M_mutateE", REPLACES), CHANGE("5eraseE", REPLACES), CHANGE("8_M_eraseE", REPLACES),
    {"6substrE", 4, before_substring, after_change, 0},
    {"7compareE", 2, NULL, after_comparison, 0},
    {"4findE", 3, NULL, after_find, FINDS},
    {"13find_first_ofE", 3, NULL, after_find, FINDS_MEMBER},
    {"17find_first_not_ofE", 3, NULL, after_find, FINDS_OTHER},
    {"4sizeE", 1, NULL, after_size, IS_SIZE},
    {"6lengthE", 1, NULL, after_size, IS_SIZE},
    {"5emptyE", 1, NULL, after_size, IS_EMPTY},
    {"13_M_set_lengthE", 2, NULL, after_setting_length, 0},
    {"13_S_copy_charsEPc", 3, NULL, after_copying_range, 0},
    {0},
};
