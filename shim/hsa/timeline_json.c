// A GPU is a process to the viewer, and each of its hardware queues a thread. Slices on one thread must nest, and
// Perfetto may drop one that does not, so launches that overlap on a queue go to further threads: its lanes.
#include "shim/hsa/timeline_json.h"

#include <inttypes.h>
#include <stdio.h>

#include "shim/hsa/gpu_list.h"

static void open_event(struct timeline_writer *writer, const char *name, const char *category, const char *phase,
                       unsigned gpu) {
    json_open_object(&writer->json, NULL);
    json_put_string(&writer->json, "name", name);
    if (category)
        json_put_string(&writer->json, "cat", category);
    json_put_string(&writer->json, "ph", phase);
    json_put_number(&writer->json, "pid", gpu + 1);
}

// Integers only, since the host's locale may write a decimal comma.
static void put_microseconds(struct timeline_writer *writer, const char *key, uint64_t ticks) {
    uint64_t nanoseconds = (unsigned __int128)ticks * 1000000000 / writer->ticks_per_second;
    json_put_spelt(&writer->json, key, "%" PRIu64 ".%03" PRIu64, nanoseconds / 1000, nanoseconds % 1000);
}

// A thread whose id equals a process's would count as that process's main thread.
static void put_thread(struct timeline_writer *writer, size_t lane) {
    json_put_number(&writer->json, "tid", MOST_CHIPS + 1 + lane);
}

static void close_with_name(struct timeline_writer *writer, const char *name) {
    json_open_object(&writer->json, "args");
    json_put_string(&writer->json, "name", name);
    json_close(&writer->json);
    json_close(&writer->json);
}

static void name_gpu(struct timeline_writer *writer, const struct gpu *gpu) {
    char name[64];
    snprintf(name, sizeof name, gpu->is_virtual ? "GPU %u (virtual, on GPU %u)" : "GPU %u", gpu->index,
             gpu->chip->index);
    open_event(writer, "process_name", NULL, "M", gpu->index);
    close_with_name(writer, name);
}

static void name_lane(struct timeline_writer *writer, const struct timed_launch *launch, size_t lane, bool is_further) {
    char name[64];
    snprintf(name, sizeof name, "queue %" PRIu64 "%s", launch->queue_serial, is_further ? " (overlapping)" : "");
    open_event(writer, "thread_name", NULL, "M", launch->gpu);
    put_thread(writer, lane);
    close_with_name(writer, name);
}

// The queue's first lane that is free for the launch. An instant nests anywhere.
static size_t take_lane(struct timeline_writer *writer, const struct timed_launch *launch) {
    bool is_further = false;
    for (size_t index = 0; index < writer->lanes.count; index++) {
        struct lane *lane = &writer->lanes.items[index];
        if (lane->queue_serial != launch->queue_serial)
            continue;
        is_further = true;
        if (launch->end && lane->busy_until > launch->start)
            continue;
        lane->busy_until = launch->end ? launch->end : lane->busy_until;
        return index;
    }
    size_t index = writer->lanes.count;
    writer->json.text.truncated |= !ARRAY_PUSH(&writer->lanes, (struct lane){launch->queue_serial, launch->end});
    name_lane(writer, launch, index, is_further);
    return index;
}

void timeline_json_add(struct timeline_writer *writer, const struct timed_launch *launch) {
    size_t lane = take_lane(writer, launch);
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
}

void timeline_json_open(struct timeline_writer *writer, uint64_t ticks_per_second) {
    text_free(&writer->json.text);
    free(writer->lanes.items);
    *writer = (struct timeline_writer){.json = {.lined_depth = 2}, .ticks_per_second = ticks_per_second};
    json_open_object(&writer->json, NULL);
    json_open_array(&writer->json, "traceEvents");
    for (const struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        name_gpu(writer, gpu);
}

void timeline_json_close(struct timeline_writer *writer) {
    json_close(&writer->json);
    json_close(&writer->json);
}
