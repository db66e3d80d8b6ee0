/* Models of character classes and of the conversion of multibyte characters. */
#include "models.h"

#include <stdlib.h>
#include <wchar.h>

enum { LOWEST_CHARACTER = -128, CHARACTERS = 384, MAX_CHARACTER_TABLES = 32, MAX_CHARACTER_BYTES = 4 };

static bool is_in_table(const struct call *call) {
    return (uint64_t)(as_signed(call->arguments[0].value, 32) - LOWEST_CHARACTER) < CHARACTERS;
}

/* A wide character beyond the table makes the call a black-box call. */
static bool before_character(struct call *call) {
    if (!call->arguments[0].expr || is_in_table(call)) {
        return call->arguments[0].expr != 0;
    }
    call->model = &inquest_closed_box;
    return call->model->before(call);
}

/* Models a function of one character as a lookup in a table of its results. */
static expr after_character(struct call *call) {
    static struct {
        void *callee;
        uint32_t list;
    } tables[MAX_CHARACTER_TABLES];
    size_t slot = 0;
    while (slot + 1 < MAX_CHARACTER_TABLES && tables[slot].callee && tables[slot].callee != call->callee) {
        slot++;
    }
    if (tables[slot].callee != call->callee) {
        tables[slot].callee = call->callee;
        expr *entries = inquest_list(CHARACTERS, &tables[slot].list);
        for (int index = 0; entries && index < CHARACTERS; index++) {
            entries[index] = inquest_constant((unsigned)((int (*)(int))call->callee)(index + LOWEST_CHARACTER), 32);
        }
    }
    expr index = inquest_add_constant(inquest_extend(OP_SEXT, call->arguments[0].expr, 64), -LOWEST_CHARACTER);
    return inquest_node(OP_TABLE, 32, index, tables[slot].list, 0, call->result);
}

/* The number of bytes that a character has in UTF-8, or zero for NUL. */
static expr encoded_length(expr character, unsigned width) {
    static const uint64_t firsts[] = {1, 0x80, 0x800, 0x10000};
    expr length = inquest_constant(COUNT_OF(firsts), width);
    for (size_t bytes = COUNT_OF(firsts); bytes--;) {
        expr is_shorter = inquest_less(character, inquest_constant(firsts[bytes], 32));
        length = inquest_choose(is_shorter, inquest_constant(bytes, width), length);
    }
    return length;
}

/* Models `mbrtowc`. In a single-byte locale, the character is the byte. Otherwise it is the output of a black-box
 * call, which the engine can encode back into UTF-8. */
static expr after_decoding(struct call *call) {
    uint64_t target = call->arguments[0].value, source = call->arguments[1].value;
    uint64_t size = inquest_readable(source, smaller(call->arguments[2].value, MAX_CHARACTER_BYTES));
    if (!target || !size || !inquest_depends_on_input(source, 1) || as_signed(call->result, call->result_width) < 0) {
        return 0;
    }
    expr character = inquest_extend(OP_ZEXT, inquest_byte(source), 32);
    if (MB_CUR_MAX > 1) {
        bool is_published = inquest_box_read(call, inquest_byte_list(source, size), 0);
        character = is_published ? inquest_box_output(call, 0, 0, sizeof(wchar_t)) : 0;
    }
    inquest_shadow_write(target, sizeof(wchar_t), character);
    return character ? encoded_length(character, call->result_width) : 0;
}

#define CHARACTER(name) {name, 1, before_character, after_character, 0}
#define CLASS(name) CHARACTER("is" name), CHARACTER("isw" name)

const struct model inquest_character_models[] = {
    CLASS("alnum"), CLASS("alpha"), CLASS("blank"), CLASS("cntrl"), CLASS("digit"), CLASS("graph"),
    CLASS("lower"), CLASS("print"), CLASS("punct"), CLASS("space"), CLASS("upper"), CLASS("xdigit"),
    CHARACTER("tolower"), CHARACTER("toupper"), CHARACTER("towlower"), CHARACTER("towupper"),
    CHARACTER("wcwidth"), CHARACTER("btowc"), CHARACTER("wctob"),
    {"mbrtowc", 4, NULL, after_decoding, 0},
    {"mbrtoc32", 4, NULL, after_decoding, 0},
    {"mbtowc", 3, NULL, after_decoding, 0},
    {0},
};
