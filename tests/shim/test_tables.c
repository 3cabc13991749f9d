// The address map, the ledger, the list of visible GPUs and the trace's tables.
#include <criterion/criterion.h>

#include "shim/address_map.h"
#include "shim/gpus/handles.h"
#include "shim/ledger.h"
#include "shim/trace/signatures.h"
#include "shim/trace/trace.h"

static size_t node_count(struct address_map *map) {
    size_t count = 0;
    for (size_t bucket = 0; bucket < 1 << ADDRESS_MAP_BITS; bucket++)
        for (struct address_node *node = map->buckets[bucket]; node; node = node->next)
            count++;
    return count;
}

Test(address_map, keeps_entries_and_reuses_nodes) {
    enum { COUNT = 20000 };
    static struct address_map map;
    for (unsigned round = 0; round < 2; round++) {
        unsigned wrong = 0;
        for (uintptr_t key = 64; key <= 64 * COUNT; key += 64)
            wrong += !address_map_put(&map, key, (void *)(key + round));
        for (uintptr_t key = 64; key <= 64 * COUNT; key += 64) {
            wrong += address_map_get(&map, key) != (void *)(key + round) || address_map_get(&map, key + 1);
            wrong += address_map_remove(&map, key) != (void *)(key + round) || address_map_get(&map, key);
        }
        cr_expect_eq(wrong, 0);
        cr_expect_eq(node_count(&map), COUNT);
    }
    cr_expect_null(address_map_get(&map, 0));
}

Test(ledger, equal_entries_merge_and_add_up) {
    char name[] = "first";
    struct ledger_facts spilled = {
        .kernel = name, .target = "gfx942", .lds_size = 100, .counts = {[EMU_PASS_SPILL] = 40, [EMU_PASS_ATOMICS] = 2}};
    struct ledger_facts refused = {.kernel = name, .target = "gfx942", .lds_size = 100, .refusal = "no"};
    ledger_count(ledger_entry(&spilled));
    ledger_count(ledger_entry(&refused));
    ledger_count(ledger_entry(&spilled));
    name[0] = 'x';
    cr_expect_str_eq(ledger_first()->facts.kernel, "first");
    cr_expect_null(ledger_first()->next->next);
    cr_expect(counter_value(COUNTER_SPILLED_LAUNCHES) == 2 && counter_value(COUNTER_SPILLED_BYTES) == 80);
    cr_expect(counter_value(COUNTER_ATOMICS_LAUNCHES) == 2 && counter_value(COUNTER_REFUSED_LAUNCHES) == 1);
}

static const char *visible(const char *list) {
    static const struct gpu all[] = {
        {.index = 0, .uuid = "GPU-XX"}, {.index = 1, .uuid = "GPU-ab12"}, {.index = 2, .uuid = "GPU-ab34"}};
    static char digits[4];
    const struct gpu *chosen[3];
    unsigned count = choose_visible(list, all, 3, chosen);
    for (digits[count] = '\0'; count--;)
        digits[count] = '0' + chosen[count]->index;
    return digits;
}

Test(visible_devices, follows_rocr) {
    static const char *const cases[][2] = {
        {NULL, "012"}, {"", ""},   {" 2 , 0", "20"}, {"1,3,0", "1"},   {"1,1,0", "1"},      {"-1", ""},
        {"0,,1", "0"}, {"1x", ""}, {"GPU-ab", ""},   {"GPU-XX,1", ""}, {"gpu-AB3,0", "20"}, {"GPU-ab123", ""},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
        cr_expect_str_eq(visible(cases[index][0]), cases[index][1], "%s", cases[index][0]);
}

Test(trace, filters) {
    cr_expect(trace_filter_passes(NULL, "hipFree") && trace_filter_passes("-hsa_*", "hipFree"));
    cr_expect(trace_filter_passes("hipmalloc hipF*", "hipFree") && trace_filter_passes("hipmalloc,", "hipMalloc"));
    cr_expect(!trace_filter_passes("hipMalloc", "hipMallocAsync") && !trace_filter_passes("hip*,-*Free", "hipFree"));
}

Test(trace, signatures) {
    const struct signature_row *launch = signature_named("hipLaunchKernel");
    cr_assert(launch && parameter_count(launch) == 6 && launch->kind == KIND_HIP_ERROR);
    cr_expect(launch[2].kind == KIND_RECORD && launch[2].size == 12 && launch[6].kind == KIND_POINTER);
    const struct signature_row *create = signature_named("hsa_queue_create");
    cr_assert(create && parameter_count(create) == 8);
    cr_expect_str_eq(create[4].name, "callback");
    cr_expect_eq(signature_named("hsa_signal_load_relaxed")->kind, KIND_SIGNED);
    cr_expect_eq(signature_named("hipTexRefSetMipmapLevelBias")[2].kind, KIND_FLOAT);
    cr_expect_eq(parameter_count(signature_named("hipDeviceSynchronize")), 0);
    cr_expect_null(signature_named("hipNonsense"));
}
