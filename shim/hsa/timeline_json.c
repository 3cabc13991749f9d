// A GPU is a process to the viewer, and each of its hardware queues a thread. Slices on one thread must nest, and
// Perfetto may drop one that does not, so launches that overlap on a queue go to further threads: its lanes.
#include "shim/hsa/timeline_json.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/json.h"
#include "emu/array.h"
#include "shim/hsa/gpu_list.h"

struct lane {
    uint64_t busy_until;
    size_t next; // of the same queue, or 0
    bool named;
};

struct writer {
    struct json json;
    uint64_t ticks_per_second;
    ARRAY(struct lane) lanes; // a queue's first lane is at its serial number
};

static void open_event(struct writer *writer, const char *name, const char *category, const char *phase, unsigned gpu) {
    json_open_object(&writer->json, NULL);
    json_put_string(&writer->json, "name", name);
    if (category)
        json_put_string(&writer->json, "cat", category);
    json_put_string(&writer->json, "ph", phase);
    json_put_number(&writer->json, "pid", gpu + 1);
}

// Integers only, since the host's locale may write a decimal comma.
static void put_microseconds(struct writer *writer, const char *key, uint64_t ticks) {
    uint64_t nanoseconds = (unsigned __int128)ticks * 1000000000 / writer->ticks_per_second;
    json_put_spelt(&writer->json, key, "%" PRIu64 ".%03" PRIu64, nanoseconds / 1000, nanoseconds % 1000);
}

// A thread whose id equals a process's would count as that process's main thread.
static void put_thread(struct writer *writer, size_t lane) { json_put_number(&writer->json, "tid", MOST_CHIPS + lane); }

static void close_with_name(struct writer *writer, const char *name) {
    json_open_object(&writer->json, "args");
    json_put_string(&writer->json, "name", name);
    json_close(&writer->json);
    json_close(&writer->json);
}

static void name_gpu(struct writer *writer, const struct gpu *gpu) {
    char name[64];
    snprintf(name, sizeof name, gpu->is_virtual ? "GPU %u (virtual, on GPU %u)" : "GPU %u", gpu->index,
             gpu->chip->index);
    open_event(writer, "process_name", NULL, "M", gpu->index);
    close_with_name(writer, name);
}

static void name_lane(struct writer *writer, const struct timed_launch *launch, size_t lane) {
    char name[64];
    snprintf(name, sizeof name, "queue %" PRIu64 "%s", launch->queue_serial,
             lane == launch->queue_serial ? "" : " (overlapping)");
    open_event(writer, "thread_name", NULL, "M", launch->gpu);
    put_thread(writer, lane);
    close_with_name(writer, name);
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
    open_event(writer, launch->name, launch->refused ? "refused" : category, launch->end ? "X" : "i", launch->gpu);
    put_thread(writer, lane);
    put_microseconds(writer, "ts", launch->start);
    if (launch->end)
        put_microseconds(writer, "dur", launch->end - launch->start);
    json_open_object(&writer->json, "args");
    json_put_number(&writer->json, "lds_bytes", launch->lds_size);
    json_close(&writer->json);
    json_close(&writer->json);
    return true;
}

void timeline_json(struct text *json, const struct timed_launch *(*launch_at)(size_t index), size_t count,
                   uint64_t ticks_per_second) {
    struct writer writer = {.json = {*json, .lined_depth = 2}, .ticks_per_second = ticks_per_second};
    bool has_memory = true;
    for (size_t index = 0; index < count; index++)
        while (has_memory && writer.lanes.count <= launch_at(index)->queue_serial)
            has_memory = ARRAY_PUSH(&writer.lanes, (struct lane){0});
    json_open_object(&writer.json, NULL);
    json_open_array(&writer.json, "traceEvents");
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        name_gpu(&writer, gpu);
    for (size_t index = 0; index < count && has_memory; index++)
        has_memory = print_launch(&writer, launch_at(index));
    json_close(&writer.json);
    json_close(&writer.json);
    *json = writer.json.text;
    json->truncated |= !has_memory;
    free(writer.lanes.items);
}
