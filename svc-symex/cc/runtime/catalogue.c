/* Finds the model of a function by its name. */
#include "models.h"

#include <stdlib.h>
#include <string.h>

#define OF_CHARS "IcSt11char_traitsIcESaIcEE"

static const char *skip_any(const char *text, const char *const *parts) {
    for (; *parts; parts++) {
        const char *rest = inquest_after(text, *parts);
        text = rest ? rest : text;
    }
    return text;
}

/* Returns the member whose name is a prefix of the rest of a mangled name, or else `otherwise`. */
static const struct model *member_named(const char *name, const struct model *members, const struct model *otherwise) {
    while (members && members->name && !inquest_after(name, members->name)) {
        members++;
    }
    return members && members->name ? members : otherwise;
}

static const struct model *cxx_model_named(const char *name) {
    static const struct {
        const char *prefix;
        const struct model *members, *otherwise;
    } scopes[] = {
        {"_ZNSt7__cxx1112basic_string" OF_CHARS, inquest_cxx_string_models, &inquest_ignored},
        {"_ZNKSt7__cxx1112basic_string" OF_CHARS, inquest_cxx_string_models, &inquest_ignored},
        {"_ZNSt7__cxx1119basic_istringstream" OF_CHARS, inquest_cxx_stringstream_models, &inquest_ignored},
        {"_ZNSt7__cxx1118basic_stringstream" OF_CHARS, inquest_cxx_stringstream_models, &inquest_ignored},
        {"_ZNSt7__cxx1115basic_stringbuf" OF_CHARS, inquest_cxx_stringstream_models, &inquest_ignored},
        {"_ZNSt14basic_ifstreamIcSt11char_traitsIcEE", inquest_cxx_ifstream_models, &inquest_closed_box},
        {"_ZNSi", inquest_cxx_istream_models, &inquest_ignored},
        {"_ZSt", inquest_cxx_function_models, &inquest_closed_box},
        {"_ZNSo", NULL, &inquest_ignored},
        {"_ZNSaIcE", NULL, &inquest_ignored},
    };
    for (size_t index = 0; index < COUNT_OF(scopes); index++) {
        const char *member = inquest_after(name, scopes[index].prefix);
        if (member) {
            return member_named(member, scopes[index].members, scopes[index].otherwise);
        }
    }
    return &inquest_closed_box;
}

const struct model *inquest_model_named(const char *name) {
    static const char *const prefixes[] = {"__isoc99_", "__isoc23_", "_IO_", "__", NULL};
    static const char *const suffixes[] = {"64", "_unlocked", "_chk", NULL};
    static const struct model *const lists[] = {
        inquest_input_models,  inquest_string_models, inquest_search_models,  inquest_character_models,
        inquest_option_models, inquest_box_models,    inquest_library_models, inquest_lookup_models,
    };
    const char *bare = skip_any(name, prefixes);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (const struct model *model = lists[list]; model->name; model++) {
            const char *rest = inquest_after(bare, model->name);
            if (rest && !*skip_any(rest, suffixes)) {
                return model;
            }
        }
    }
    return cxx_model_named(name);
}

/* Returns the name of a function that programs often call through a pointer: as an allocation hook, as a comparator
 * or from `std::stoi`. */
const char *inquest_name_behind_pointer(const void *callee) {
#define NAMED(function) {(const void *)(function), #function}
    const struct {
        const void *function;
        const char *name;
    } common[] = {NAMED(malloc),  NAMED(calloc),  NAMED(realloc),    NAMED(free),    NAMED(strcmp),
                  NAMED(memcmp),  NAMED(strncmp), NAMED(strcasecmp), NAMED(strtol),  NAMED(strtoul),
                  NAMED(strtoll), NAMED(strtod),  NAMED(strtoull),   NAMED(strtof),  NAMED(strtold)};
    for (size_t index = 0; index < COUNT_OF(common); index++) {
        if (common[index].function == callee) {
            return common[index].name;
        }
    }
    return NULL;
}
