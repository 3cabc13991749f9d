// Fault messages and the lines of ROCSIM_STATS.
#include "sim/driver/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/json.h"
#include "common/output.h"
#include "isa.h"
#include "sim/address_space.h"
#include "sim/log.h"
#include "sim/origin.h"
#include "sim/settings.h"

static const char *const fault_titles[] = {
    [FAULT_MEMORY] = "memory fault", [FAULT_INSTRUCTION] = "illegal instruction", [FAULT_TRAP] = "trap",
    [FAULT_STRICT] = "strict mode",  [FAULT_PACKET] = "invalid dispatch",         [FAULT_DEADLOCK] = "deadlock",
};

static void put_original(const struct dispatch *dispatch, const struct origins_header *header, int64_t origin,
                         struct text *place) {
    enum { WAVE32 = 1 << 10 };
    const struct isa_target *target = isa_target_for_mach(header->original_mach);
    uint64_t address = header->original_entry + origin;
    struct memory_region region;
    struct isa_inst inst;
    char text[ISA_TEXT_BYTES];
    if (target && address_space_find(dispatch->gpu->index, address, &region) &&
        isa_decode(target, !isa_is_cdna(target) && dispatch->descriptor.kernel_code_properties & WAVE32 ? 32 : 64,
                   region.host + (address - region.base), region.size - (address - region.base), &inst))
        text_printf(place, ", `%s`", isa_print(&inst, text));
}

static void put_origin(const struct dispatch *dispatch, struct text *place) {
    struct origins_header header;
    const struct origins_stretch *stretch = origin_of(dispatch, dispatch->fault.pc, &header);
    if (!stretch)
        return;
    int64_t origin = origin_within(stretch, dispatch->fault.pc - dispatch->entry);
    text_printf(place, ", %s%s %s0x%" PRIx64, stretch->inserted_by ? "inserted at " : "",
                stretch->is_foreign ? "another code object's address" : "the original's offset", origin < 0 ? "-" : "",
                origin < 0 ? -(uint64_t)origin : (uint64_t)origin);
    if (!stretch->is_foreign)
        put_original(dispatch, &header, origin, place);
}

// The offset is from the kernel's entry. The address in the code object is the one that llvm-objdump shows.
void report_fault(const struct dispatch *dispatch, const struct kernel_name *name) {
    const struct dispatch_fault *fault = &dispatch->fault;
    char storage[640] = "";
    struct text place = text_in(storage, sizeof storage);
    if (fault->pc) {
        bool before = fault->pc < dispatch->entry;
        text_printf(&place, " at offset %s0x%" PRIx64, before ? "-" : "",
                    before ? dispatch->entry - fault->pc : fault->pc - dispatch->entry);
        if (name && name->load_address && fault->pc >= name->load_address)
            text_printf(&place, " (0x%" PRIx64 " in its code object)", fault->pc - name->load_address);
    }
    if (fault->instruction[0])
        text_printf(&place, ", `%s`", fault->instruction);
    if (fault->pc)
        put_origin(dispatch, &place);
    sim_log("GPU %u (%s): %s in kernel %s%s: %s", dispatch->gpu->index, dispatch->gpu->name, fault_titles[fault->kind],
            name ? name->text : "(unknown)", storage, fault->cause);
}

void report_unchecked(const struct kernel_name *name) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (sim_settings()->strict && !atomic_flag_test_and_set(&said))
        sim_log("strict mode checks no hazards in Tensile's hand-scheduled kernels, such as %s", name->text);
}

static uint32_t bin_count(const struct dispatch *dispatch) {
    return (dispatch->group_segment_size + LDS_BIN_BYTES - 1) / LDS_BIN_BYTES;
}

_Atomic uint64_t *report_lds_bins(const struct dispatch *dispatch) {
    bool wanted =
        sim_settings()->stats_path && dispatch->group_segment_size > isa_target_named(dispatch->gpu->name)->lds_bytes;
    return wanted ? calloc(bin_count(dispatch), sizeof *dispatch->lds_bins) : NULL;
}

void report_stats(const struct dispatch *dispatch, const struct kernel_name *name) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    const char *path = sim_settings()->stats_path;
    if (!path)
        return;
    const struct dispatch_counts *counts = &dispatch->counts;
    struct json line = {0};
    json_open_object(&line, NULL);
    json_put_string(&line, "kernel", name ? name->text : NULL);
    json_put_number(&line, "gpu", dispatch->gpu->index);
    json_put_bool(&line, "internal", dispatch->internal);
    json_put_bool(&line, "hazards_checked", sim_settings()->strict && !dispatch->hand_written);
    json_put_number(&line, "group_segment_size", dispatch->group_segment_size);
    json_put_number(&line, "private_segment_size", dispatch->private_segment_size);
#define COUNT(field) json_put_number(&line, #field, counts->field)
    COUNT(instructions);
    COUNT(lds_instructions);
    COUNT(global_instructions);
    COUNT(lds_bytes);
    COUNT(lds_bytes_beyond_chip);
    COUNT(global_bytes);
    COUNT(full_drains);
#undef COUNT
    if (dispatch->lds_bins) {
        json_open_array(&line, "lds_bytes_by_address");
        for (uint32_t bin = 0; bin < bin_count(dispatch); bin++)
            json_put_number(&line, NULL, dispatch->lds_bins[bin]);
        json_close(&line);
    }
    json_close(&line);
    int error = line.text.truncated ? 0 : output_to_file(path, O_APPEND, line.text.data, line.text.length);
    if (error && !atomic_flag_test_and_set(&warned))
        sim_log("ROCSIM_STATS: cannot write %s: %s", path, strerror(error));
    text_free(&line.text);
}
