// Fault messages and the lines of ROCSIM_STATS.
#include "sim/driver/report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "common/json.h"
#include "common/output.h"
#include "sim/log.h"
#include "sim/settings.h"

static const char *const fault_titles[] = {
    [FAULT_MEMORY] = "memory fault", [FAULT_INSTRUCTION] = "illegal instruction", [FAULT_TRAP] = "trap",
    [FAULT_STRICT] = "strict mode",  [FAULT_PACKET] = "invalid dispatch",
};

// The offset is from the kernel's entry. The address in the code object is the one that llvm-objdump shows.
void report_fault(const struct dispatch *dispatch, const struct kernel_name *name) {
    const struct dispatch_fault *fault = &dispatch->fault;
    char storage[320] = "";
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
    sim_log("GPU %u (%s): %s in kernel %s%s: %s", dispatch->gpu->index, dispatch->gpu->name, fault_titles[fault->kind],
            name ? name->text : "(unknown)", storage, fault->cause);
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
    json_close(&line);
    int error = line.text.truncated ? 0 : output_to_file(path, O_APPEND, line.text.data, line.text.length);
    if (error && !atomic_flag_test_and_set(&warned))
        sim_log("ROCSIM_STATS: cannot write %s: %s", path, strerror(error));
    text_free(&line.text);
}
