// A GPU is a process to the viewer, and each of its hardware queues a thread. Slices on one thread must nest, and
// Perfetto may drop one that does not, so launches that overlap on a queue go to further threads: its lanes.
#include "shim/hsa/timeline_json.h"

#include <inttypes.h>

#include "emu/array.h"
#include "shim/gpus/gpus.h"

struct lane {
    uint64_t busy_until;
    size_t next; // of the same queue, or 0
    bool named;
};

struct writer {
    struct text *json;
    uint64_t ticks_per_second;
    bool has_events;
    ARRAY(struct lane) lanes; // a queue's first lane is at its serial number
};

static void open_event(struct writer *writer, const char *name) {
    text_printf(writer->json, "%s\n{\"name\": ", writer->has_events ? "," : "");
    text_json_string(writer->json, name);
    writer->has_events = true;
}

// Integers only, since the host's locale may write a decimal comma.
static void print_microseconds(const struct writer *writer, const char *key, uint64_t ticks) {
    uint64_t nanoseconds = (unsigned __int128)ticks * 1000000000 / writer->ticks_per_second;
    text_printf(writer->json, ", \"%s\": %" PRIu64 ".%03" PRIu64, key, nanoseconds / 1000, nanoseconds % 1000);
}

// A thread whose id equals a process's would count as that process's main thread.
static void print_place(const struct writer *writer, const struct timed_launch *launch, size_t lane) {
    text_printf(writer->json, ", \"pid\": %u, \"tid\": %zu", launch->gpu + 1, MOST_CHIPS + lane);
}

static void name_gpu(struct writer *writer, const struct gpu *gpu) {
    open_event(writer, "process_name");
    text_printf(writer->json, ", \"ph\": \"M\", \"pid\": %u, \"args\": {\"name\": \"GPU %u", gpu->index + 1,
                gpu->index);
    if (gpu->is_virtual)
        text_printf(writer->json, " (virtual, on GPU %u)", gpu->chip->index);
    text_printf(writer->json, "\"}}");
}

static void name_lane(struct writer *writer, const struct timed_launch *launch, size_t lane) {
    open_event(writer, "thread_name");
    text_printf(writer->json, ", \"ph\": \"M\"");
    print_place(writer, launch, lane);
    text_printf(writer->json, ", \"args\": {\"name\": \"queue %" PRIu64 "%s\"}}", launch->queue_serial,
                lane == launch->queue_serial ? "" : " (overlapping)");
    writer->lanes.items[lane].named = true;
}

// Returns 0 when memory runs out.
static size_t add_lane(struct writer *writer) {
    return ARRAY_PUSH(&writer->lanes, (struct lane){0}) ? writer->lanes.count - 1 : 0;
}

// The queue's first lane that is free for the launch, or 0. An instant nests anywhere.
static size_t take_lane(struct writer *writer, const struct timed_launch *launch) {
    size_t lane = launch->queue_serial;
    while (lane && launch->end && writer->lanes.items[lane].busy_until > launch->start) {
        size_t next = writer->lanes.items[lane].next ? writer->lanes.items[lane].next : add_lane(writer);
        lane = writer->lanes.items[lane].next = next;
    }
    if (launch->end)
        writer->lanes.items[lane].busy_until = launch->end;
    return lane;
}

static bool print_launch(struct writer *writer, const struct timed_launch *launch) {
    size_t lane = take_lane(writer, launch);
    if (!lane)
        return false;
    if (!writer->lanes.items[lane].named)
        name_lane(writer, launch, lane);
    const char *category = launch->rewritten ? "emulated" : "kernel";
    open_event(writer, launch->name);
    text_printf(writer->json, ", \"cat\": \"%s\", \"ph\": \"%s\"", launch->refused ? "refused" : category,
                launch->end ? "X" : "i");
    print_place(writer, launch, lane);
    print_microseconds(writer, "ts", launch->start);
    if (launch->end)
        print_microseconds(writer, "dur", launch->end - launch->start);
    text_printf(writer->json, ", \"args\": {\"lds_bytes\": %u}}", launch->lds_size);
    return true;
}

void timeline_json(struct text *json, const struct timed_launch *(*launch_at)(size_t index), size_t count,
                   uint64_t ticks_per_second) {
    struct writer writer = {json, ticks_per_second, .has_events = false};
    bool has_memory = true;
    for (size_t index = 0; index < count; index++)
        while (has_memory && writer.lanes.count <= launch_at(index)->queue_serial)
            has_memory = ARRAY_PUSH(&writer.lanes, (struct lane){0});
    text_printf(json, "{\"traceEvents\": [");
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        name_gpu(&writer, gpu);
    for (size_t index = 0; index < count && has_memory; index++)
        has_memory = print_launch(&writer, launch_at(index));
    text_printf(json, "\n]}\n");
    json->truncated |= !has_memory;
    free(writer.lanes.items);
}
