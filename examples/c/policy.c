// Upgrades one node of a rack at a time. Written against sdk/wit/policy.wit, with no SDK and no C library.

#include <stddef.h>
#include <stdint.h>

#define NAME(interface, function) "usher:policy/" interface "@1.0.0#" function
#define EXPORT(interface, function) __attribute__((export_name(NAME(interface, function))))
#define AFTER(interface, function) __attribute__((export_name("cabi_post_" NAME(interface, function))))
#define IMPORT(interface, function) \
    __attribute__((import_module("usher:policy/" interface "@1.0.0"), import_name(function)))

// A string as two arguments, or as the two fields of a `string`.
#define TEXT(literal) literal, sizeof(literal) - 1

// The interface's types, as the canonical ABI lays them out in memory.
typedef struct {
    const char *bytes;
    size_t length;
} string;

typedef struct {
    const uint32_t *items;
    size_t length;
} numbers;

typedef struct {
    uint8_t is_error;
    string text;
} result;

enum { PASS, HOLD };

typedef struct {
    uint8_t kind;
    uint32_t reason;
} verdict;

typedef struct {
    verdict *items;
    size_t length;
} verdicts;

enum { NONE, SOME };
enum { HOLDS_SLOT = 16 };

IMPORT("nodes", "label-column") void label_column(const char *key, size_t key_length, numbers *groups);
IMPORT("nodes", "count")
void count_nodes(int has_plan, uint32_t plan, uint8_t standings, uint8_t states, int has_label, const char *label,
                 size_t label_length, numbers *counts);
IMPORT("say", "reason") uint32_t reason(const char *text, size_t length);

// The host puts arguments and its answers here. Nothing is freed until a hook has returned.
static _Alignas(8) uint8_t heap[1 << 20];
static size_t used;

static void *allocate(size_t size) {
    if (size > sizeof(heap) - used) {
        __builtin_trap();
    }
    void *start = heap + used;
    used += (size + 7) & ~(size_t)7;
    return start;
}

// The host only ever asks for new memory, aligned to at most 8 bytes.
__attribute__((export_name("cabi_realloc"))) void *reallocate(void *, size_t, size_t, size_t size) {
    return allocate(size);
}

EXPORT("setup", "describe") const string *describe(void) {
    static const string description = {TEXT("{\"name\": \"racks-in-c\", \"version\": \"1.0.0\", \"hooks\": [\"admit\"],"
                                            "\"description\": \"Upgrades one node of a rack at a time.\"}")};
    return &description;
}

EXPORT("setup", "check") const result *check(const char *, size_t config_length) {
    static const result needs_no_reads = {0, {TEXT("[]")}};
    static const result refusal = {1, {TEXT("this policy has no settings; remove them")}};
    return config_length == sizeof("{}") - 1 ? &needs_no_reads : &refusal;
}

EXPORT("setup", "configure") const result *configure(const char *, size_t, const char *, size_t) {
    static const result ok;
    return &ok;
}

static verdicts *all_pass(size_t subjects) {
    verdicts *answer = allocate(sizeof(verdicts));
    *answer = (verdicts){allocate(subjects * sizeof(verdict)), subjects};
    for (size_t at = 0; at < subjects; at++) {
        answer->items[at].kind = PASS;
    }
    return answer;
}

EXPORT("admit", "admit-plans") verdicts *admit_plans(const uint32_t *, size_t plans) { return all_pass(plans); }

EXPORT("admit", "admit-nodes") verdicts *admit_nodes(uint32_t, const uint32_t *nodes, size_t length) {
    numbers rack_of, busy;
    label_column(TEXT("rack"), &rack_of);
    count_nodes(NONE, 0, 0, HOLDS_SLOT, SOME, TEXT("rack"), &busy);
    const verdict hold = {HOLD, reason(TEXT("another node of its rack is being upgraded"))};

    verdicts *answer = all_pass(length);
    for (size_t at = 0; at < length; at++) {
        if (busy.items[rack_of.items[nodes[at]]] > 0) {
            answer->items[at] = hold;
        }
    }
    return answer;
}

AFTER("admit", "admit-plans") void after_admit_plans(verdicts *) { used = 0; }
AFTER("admit", "admit-nodes") void after_admit_nodes(verdicts *) { used = 0; }
