/* One wave that runs assembly text, with no driver or runtime. */
#include "tests/sim/lone_wave.h"

#include "sim/engine/control.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CODE_ADDRESS = 0x100000, CODE_BYTES = 1 << 18, WAVE32_PROPERTY = 1 << 10, DENORMALS_ON = 0xf << 16 };
enum { DX10_CLAMP = 1 << 21, IEEE = 1 << 23 };

struct bench {
    struct dispatch dispatch;
    struct gpu gpu;
    struct fault_exit exit;
    size_t used;
    uint8_t code[CODE_BYTES];
};

static void describe(struct bench *bench, const struct isa_target *target, unsigned lanes, unsigned vgprs) {
    struct isa_descriptor descriptor = {
        .rsrc1 = DENORMALS_ON | (target->generation < ISA_GFX12 ? DX10_CLAMP | IEEE : 0),
        .properties = lanes == 32 ? WAVE32_PROPERTY : 0,
    };
    unsigned agprs = isa_is_cdna(target) && !vgprs ? 256 : 0;
    cr_assert(isa_descriptor_set_registers(target, &descriptor, vgprs ? vgprs : 256, agprs, target->sgprs));
    bench->gpu = (struct gpu){.name = target->name, .compute_units = 2, .dies = 1, .lds_bytes = target->lds_bytes};
    bench->dispatch = (struct dispatch){
        .gpu = &bench->gpu,
        .grid_size = {lanes, 1, 1},
        .workgroup_size = {lanes, 1, 1},
        .group_segment_size = 1 << 16,
        .private_segment_size = 256,
    };
    memcpy(&bench->dispatch.descriptor, &descriptor, sizeof descriptor);
}

struct wave *lone_wave_with(const char *target, unsigned lanes, struct lone_options options) {
    struct bench *bench = calloc(1, sizeof *bench);
    describe(bench, isa_target_named(target), lanes, options.vgprs);
    struct kernel *kernel =
        kernel_create(&bench->dispatch, options.strict, options.pick_simd ? options.simd : host_simd_level());
    kernel->code = (struct memory_region){CODE_ADDRESS, CODE_BYTES, bench->code, MEMORY_EXECUTABLE};
    struct group_host host = {memory_port_create(), &bench->dispatch.counts, &bench->exit};
    struct group *group = group_allocate(kernel, &bench->dispatch, &host);
    group_start(group, (uint32_t[3]){0}, &(uint64_t){1});
    group->waves[0]->place = (struct placement){0};
    return group->waves[0];
}

static size_t assemble(const struct wave *wave, const char *assembly, uint8_t *code, size_t room) {
    int source = memfd_create("source", 0);
    char command[400];
    dprintf(source, "%s\ns_endpgm\n", assembly);
    snprintf(command, sizeof command,
             "llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu=%s -mattr=+wavefrontsize%u%s -filetype=obj /dev/fd/%d | "
             "llvm-objcopy-22 -O binary -j .text - -",
             wave->target->name, wave->lanes, strstr(assembly, ".l") || strstr(assembly, ".h") ? ",+real-true16" : "",
             source);
    FILE *output = popen(command, "r"); // NOLINT(bugprone-command-processor)
    size_t size = fread(code, 1, room, output);
    cr_assert(pclose(output) == 0 && size > 0 && size < room, "cannot assemble: %s", assembly);
    close(source);
    return size;
}

const struct dispatch_fault *lone_try(struct wave *wave, const char *assembly) {
    struct bench *bench = (struct bench *)wave->dispatch;
    wave->pc = CODE_ADDRESS + bench->used;
    bench->used += assemble(wave, assembly, bench->code + bench->used, CODE_BYTES - bench->used);
    wave->control->state = WAVE_RUNNING;
    wave->control->group->live_waves = 1;
    if (_setjmp(bench->exit.jump))
        return &bench->exit.fault;
    while (wave->control->state == WAVE_RUNNING || wave->control->state == WAVE_YIELDING) {
        wave->control->state = WAVE_RUNNING;
        wave_run(wave, 1000);
    }
    wave->memory = NULL;
    return NULL;
}

void lone_run(struct wave *wave, const char *format, ...) {
    char *assembly;
    va_list arguments;
    va_start(arguments, format);
    cr_assert_geq(vasprintf(&assembly, format, arguments), 0);
    va_end(arguments);
    const struct dispatch_fault *fault = lone_try(wave, assembly);
    cr_assert_null(fault, "%s: %s", fault ? fault->instruction : "", fault ? fault->cause : "");
    free(assembly);
}
