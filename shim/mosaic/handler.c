// The target of the custom calls that python/rocshim_companion/mosaic/launch.py writes. XLA calls it on a thread of
// the device, which is then HIP's current one.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "shim/log.h"
#include "shim/mosaic/code.h"
#include "shim/mosaic/meeting.h"
#include "shim/mosaic/prints.h"
#include "shim/mosaic/ranks.h"

static bool spells(struct ffi_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && !memcmp(bytes.start, text, bytes.size);
}

static const void *attribute(const struct ffi_attributes *attributes, const char *name, int kind) {
    for (int64_t index = 0; index < attributes->count; index++)
        if (attributes->kinds[index] == kind && spells(*attributes->names[index], name))
            return attributes->values[index];
    return NULL;
}

static bool read_attributes(struct call *call, const struct ffi_attributes *attributes) {
    const struct {
        const char *name;
        struct ffi_bytes *text;
        int64_t *number;
    } fields[] = {
        {"name", .text = &call->name},        {"symbol", .text = &call->symbol},
        {"chip", .text = &call->chip},        {"code", .text = &call->code},
        {"digest", .text = &call->digest},    {"formats", .text = &call->formats},
        {"grid_x", .number = &call->grid[0]}, {"grid_y", .number = &call->grid[1]},
        {"grid_z", .number = &call->grid[2]}, {"threads", .number = &call->threads},
        {"lds", .number = &call->lds},        {"reads_rank", .number = &call->reads_rank},
        {"ranks", .number = &call->ranks},    {"spans_processes", .number = &call->spans_processes},
        {"waits", .number = &call->waits},    {"print_words", .number = &call->print_words},
    };
    for (__auto_type field = fields; field < fields + sizeof fields / sizeof *fields; field++) {
        const struct ffi_bytes *text = field->text ? attribute(attributes, field->name, FFI_STRING) : NULL;
        const struct ffi_scalar *number = field->number ? attribute(attributes, field->name, FFI_SCALAR) : NULL;
        if (text)
            *field->text = *text;
        else if (!number || number->type != FFI_S64 || (*field->number = *(const int64_t *)number->value) < 0)
            return call_fail(call, "its call has no valid `%s`; compile it with this version of rocshim", field->name);
    }
    return true;
}

// The rank is the last operand, and the prints are the last result.
static bool read_buffers(struct call *call, const struct ffi_frame *frame) {
    int64_t operands = frame->operands.count - !!call->reads_rank, results = frame->results.count - !!call->print_words;
    int64_t most = MOST_BUFFERS / (1 + (uint64_t)call->ranks);
    if (operands < 0 || results < 0 || operands + results > most)
        return call_fail(call, "it has %" PRId64 " operands and results, and the limit is %" PRId64, operands + results,
                         most);
    call->operand_count = operands;
    call->buffer_count = operands + results;
    for (int64_t index = 0; index < operands + results; index++) {
        call->buffers[index] =
            index < operands ? frame->operands.buffers[index] : frame->results.buffers[index - operands];
        call->argument.buffers[index] = call->buffers[index]->data;
    }
    call->argument.rank = call->reads_rank ? frame->operands.buffers[operands]->data : NULL;
    call->argument.prints = call->print_words ? frame->results.buffers[results]->data : NULL;
    return true;
}

static bool check_device(struct call *call) {
    if (!settings()->mosaic)
        return call_fail(call, "ROCSHIM_MOSAIC is off");
    call->device = HIP(hipGetStreamDeviceId)(call->stream);
    const struct gpu *gpu = hip_device_gpu(call->device);
    if (!gpu)
        return call_fail(call, "rocshim does not see its device");
    call->card = gpu->chip;
    if (!spells(call->chip, call->card->name))
        return call_fail(call, "it was compiled for %.*s, and device %d is a %s", TEXT(call->chip), call->device,
                         call->card->name);
    return call_try(call, "choose its device", HIP(hipSetDevice)(call->device));
}

// A packet counts work-items along each axis in 32 bits. Some versions of HIP let more wrap around.
static bool check_sizes(struct call *call) {
    if (call->lds > chip_mosaic_lds(call->card))
        return call_fail(call, "it needs %" PRId64 " bytes of LDS, and the limit is %u; ROCSHIM_LDS sets it", call->lds,
                         chip_mosaic_lds(call->card));
    if (!call->threads || call->threads > 1024)
        return call_fail(call, "its workgroup has %" PRId64 " threads, and the limit is 1024", call->threads);
    for (int axis = 0; axis < 3; axis++) {
        int64_t most = axis ? UINT16_MAX : UINT32_MAX / call->threads;
        if (call->grid[axis] > most)
            return call_fail(call, "its grid has %" PRId64 " workgroups along %c, and the limit is %" PRId64,
                             call->grid[axis], "xyz"[axis], most);
    }
    return true;
}

// Workgroups that wait for each other need the card's turn even if they reach no peer, so they meet as a mesh of one.
static bool run(struct call *call) {
    call->reaches_peers = call->ranks;
    call->ranks = call->ranks ?: !!call->waits;
    if (!call->grid[0] || !call->grid[1] || !call->grid[2])
        return true;
    struct loaded_code *code = check_device(call) && check_sizes(call) ? code_hold(call) : NULL;
    bool ran = code && prints_prepare(call);
    ran = call->ranks ? ranks_run(call) : ran && prints_launch_alone(call);
    if (code)
        code_release(code);
    return ran;
}

// XLA may unload a failed executable at once, with the code and the constants that its earlier work still needs.
static struct ffi_error *report(struct call *call, const struct ffi_api *api) {
    meeting_call_off(call);
    call_await(call);
    char message[2 * CAUSE_BYTES];
    snprintf(message, sizeof message, "rocshim: Mosaic kernel %.*s: %s",
             call->name.size < 256 ? (int)call->name.size : 256, call->name.start ?: "", call->cause);
    log_warn("%s", message + strlen("rocshim: "));
    return api->create_error(
        &(struct ffi_new_error){{.struct_size = sizeof(struct ffi_new_error)}, message, FFI_FAILED_PRECONDITION});
}

// It claims no traits, so XLA never captures it in a graph.
EXPORTED struct ffi_error *rocshim_mosaic_handler(const struct ffi_frame *frame);
struct ffi_error *rocshim_mosaic_handler(const struct ffi_frame *frame) {
    if (frame->head.extension && frame->head.extension->type == FFI_METADATA_EXTENSION) {
        struct ffi_metadata *metadata = ((struct ffi_metadata_extension *)frame->head.extension)->metadata;
        metadata->version = (struct ffi_version){{.struct_size = sizeof metadata->version}, FFI_MAJOR, FFI_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    struct ffi_question stream = {{.struct_size = sizeof stream}, .context = frame->context}, run_id = stream;
    struct ffi_error *error = frame->api->get_stream(&stream) ?: frame->api->get_run_id(&run_id);
    if (error)
        return error;
    struct call call = {.stream = stream.answer.stream, .run_id = run_id.answer.run_id};
    return read_attributes(&call, &frame->attributes) && read_buffers(&call, frame) && run(&call)
               ? NULL
               : report(&call, frame->api);
}
