/* Records the decisions and the dangerous operations that depend on the input. */
#include "expr.h"

/* A hot loop must not crowd out the rest of the run. */
enum { MAX_DECISIONS_A_SITE = 256, MAX_CHECKS_A_SITE = 16, OBJECT_NAME_BYTES = 16 };

struct site_state {
    uint32_t executions, records;
};

extern const char *__asan_locate_address(void *address, char *name, size_t name_size, void **start, size_t *size)
    __attribute__((weak));

static struct site_state *sites;
/* The site that ends a probe. Other runs have none. */
static const char *probed;

void inquest_begin_records(void) {
    sites = inquest_reserve(((uintptr_t)__stop_inquest_map - (uintptr_t)__start_inquest_map) * sizeof *sites);
    probed = inquest_mode == MODE_PROBE ? __start_inquest_map + inquest_shared->request.probe_site : NULL;
}

static uint32_t site_number(const char *site) { return (uintptr_t)site - (uintptr_t)__start_inquest_map; }

static bool has_room(const char *site, uint32_t limit) {
    return inquest_symbolic && site && sites[site_number(site)].records < limit;
}

static inline void append(const char *site, struct record record) {
    uint32_t count = inquest_shared->report.record_count;
    if (count >= MAX_RECORDS) {
        inquest_truncate();
        return;
    }
    record.site = site_number(site);
    sites[record.site].records++;
    *(struct record *)touched(&inquest_shared->records[count]) = record;
    __atomic_store_n(&inquest_shared->report.record_count, count + 1, __ATOMIC_RELEASE);
}

static inline void append_check(const char *site, struct record record) {
    if (has_room(site, MAX_CHECKS_A_SITE)) {
        record.occurrence = sites[site_number(site)].executions++;
        append(site, record);
    }
}

/* Ends the run if this is the execution that the probe asked for. */
OUT_OF_LINE void answer_probe(uint32_t occurrence, bool taken, uint64_t left, uint64_t right) {
    if (inquest_shared->request.probe_occurrence == occurrence) {
        struct report *report = &inquest_shared->report;
        report->probe_taken = taken;
        report->probe_left = left;
        report->probe_right = right;
        report->ending = ENDING_PROBED;
        inquest_exit(RUNTIME_EXIT);
    }
}

/* Counts an execution of a branch or a switch. */
static inline uint32_t pass(const char *site, bool taken, uint64_t left, uint64_t right) {
    uint32_t occurrence = sites[site_number(site)].executions++;
    if (UNLIKELY(site == probed)) {
        answer_probe(occurrence, taken, left, right);
    }
    return occurrence;
}

void __inquest_branch(const char *site, expr condition, uint64_t taken, uint64_t left, uint64_t right) {
    uint32_t occurrence = pass(site, taken, left, right);
    if (live(condition, taken, 1) && has_room(site, MAX_DECISIONS_A_SITE)) {
        append(site, (struct record){.occurrence = occurrence, .kind = RECORD_BRANCH, .expr = condition});
    }
}

/* Returns the expression of a comparison's operand, after applying the extension that the instrumentation deferred. */
static expr widened(expr id, enum op extension, uint64_t value, unsigned width) {
    return live(id && extension != OP_CONST && node_of(id)->width < width ? inquest_extend(extension, id, width) : id, value, width);
}

OUT_OF_LINE void record_comparison(const char *site, uint64_t shape, expr a, expr b, uint64_t left, uint64_t right) {
    bool taken = shape >> 40, is_swapped = (shape >> 32) & 1;
    uint32_t occurrence = pass(site, taken, left, right);
    if (!(a | b) || !has_room(site, MAX_DECISIONS_A_SITE)) {
        return;
    }
    unsigned width = field_of(shape, 1);
    a = widened(a, field_of(shape, 2), left, width);
    b = widened(b, field_of(shape, 3), right, width);
    if (a | b) {
        a = a ? a : inquest_constant(left, width);
        b = b ? b : inquest_constant(right, width);
        expr condition = inquest_node(field_of(shape, 0), 1, is_swapped ? b : a, is_swapped ? a : b, 0, taken);
        if (condition) {
            append(site, (struct record){.occurrence = occurrence, .kind = RECORD_BRANCH, .expr = condition});
        }
    }
}

void __inquest_compare(const char *site, uint64_t shape, expr a, expr b, uint64_t left, uint64_t right) {
    struct site_state *state = &sites[site_number(site)];
    if (site == probed || (a | b && state->records < MAX_DECISIONS_A_SITE)) {
        record_comparison(site, shape, a, b, left, right);
    } else {
        state->executions++;
    }
}

void __inquest_switch(const char *site, expr chosen, uint64_t value) {
    uint32_t occurrence = pass(site, false, value, 0);
    if (chosen && node_of(chosen)->value == value && has_room(site, MAX_DECISIONS_A_SITE)) {
        append(site, (struct record){.occurrence = occurrence, .kind = RECORD_SWITCH, .expr = chosen});
    }
}

void __inquest_divisor(const char *site, expr divisor, uint64_t value) {
    if (divisor && node_of(divisor)->value == value) {
        append_check(site, (struct record){.kind = RECORD_DIVISOR, .expr = divisor});
    }
}

void inquest_record_suggestion(const char *site, expr condition) {
    if (live(condition, 0, 1) && has_room(site, MAX_DECISIONS_A_SITE)) {
        uint32_t occurrence = sites[site_number(site)].executions++;
        append(site, (struct record){.occurrence = occurrence, .kind = RECORD_SUGGESTION, .expr = condition});
    }
}

void inquest_record_index(const char *site, expr index, uint64_t count) {
    append_check(site, (struct record){.kind = RECORD_INDEX, .expr = index, .size = count});
}

void inquest_record_access(const char *site, expr address, uint64_t size, uint64_t inside, bool pinned) {
    if (!has_room(site, MAX_CHECKS_A_SITE)) {
        return;
    }
    struct record record = {.kind = pinned ? RECORD_PINNEDACCESS : RECORD_ACCESS, .expr = address, .size = size};
    if (__asan_locate_address && inquest_readable(inside, 1)) {
        char name[OBJECT_NAME_BYTES];
        void *start = NULL;
        size_t bytes = 0;
        __asan_locate_address(as_pointer(inside), name, sizeof name, &start, &bytes);
        /* The sanitizer names the nearest object, even if the address is not in it. */
        if (start && inside - (uintptr_t)start < bytes) {
            record.object_start = (uintptr_t)start;
            record.object_end = (uintptr_t)start + bytes;
        }
    }
    append_check(site, record);
}
