/* Calls a black-box function directly, with arguments that the runner chose.
 *
 * Integers and floats are passed in separate registers, so one prototype that fills all those registers fits any
 * function whose arguments fit in registers. The prototype is variadic so that variadic functions receive their
 * floats. */
#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>

/* The symbol is weak so that no extra link option is needed where `dlsym` is in libdl. */
#pragma weak dlsym

#define ARGUMENTS(i, f) (i)[0], (i)[1], (i)[2], (i)[3], (i)[4], (i)[5], \
                        (f)[0], (f)[1], (f)[2], (f)[3], (f)[4], (f)[5], (f)[6], (f)[7]

void *inquest_find_native(void) {
    uint64_t address = inquest_shared->request.call_address;
    if (address) {
        return as_pointer(address + inquest_load_bias);
    }
    return dlsym ? dlsym(RTLD_DEFAULT, inquest_shared->name) : NULL;
}

static uint64_t call_once(void *function, const struct native_call *call) {
    uint64_t integers[INTEGER_REGISTERS];
    for (int index = 0; index < INTEGER_REGISTERS; index++) {
        bool is_buffer = call->buffer_mask >> index & 1;
        integers[index] = call->integers[index] + (is_buffer ? (uintptr_t)inquest_shared->native_buffers : 0);
    }
    if (!inquest_shared->request.returns_float) {
        return ((uint64_t(*)(uint64_t, ...))function)(ARGUMENTS(integers, call->floats));
    }
    union {
        double value;
        uint64_t bits;
    } result = {((double (*)(uint64_t, ...))function)(ARGUMENTS(integers, call->floats))};
    return result.bits;
}

void inquest_call_natively(void *function) {
    inquest_shared->report.native_buffer_address = (uintptr_t)inquest_shared->native_buffers;
    for (uint32_t index = 0; function && index < inquest_shared->request.call_count; index++) {
        struct native_call *call = &inquest_shared->native_calls[index];
        errno = 0;
        call->result = call_once(function, call);
        call->has_returned = 1;
    }
    inquest_exit(0);
}
