// The timeline's file. Perfetto needs the slices of one thread to nest, which launches on one queue need not.
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shim/hsa/timeline_file.h"

static const struct timed_launch launches[] = {
    {"first", .queue_serial = 1, .start = 10, .end = 30},
    {"across its end", .queue_serial = 1, .start = 20, .end = 50},
    {"within both", .queue_serial = 1, .start = 25, .end = 26},
    {"refused", .queue_serial = 1, .start = 27, .refused = true},
    {"after the first", .queue_serial = 1, .start = 30, .end = 40},
    {"on another queue", .queue_serial = 2, .gpu = 3, .start = 15, .end = 35},
};

Test(timeline, launches_that_overlap_get_named_tracks_of_their_own) {
    static const char *const expected[] = {
        "\"first\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": 1, \"tid\": 129, \"ts\": 10.000, \"dur\": 20.000",
        "\"across its end\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": 1, \"tid\": 130,",
        "\"within both\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": 1, \"tid\": 131,",
        "\"refused\", \"cat\": \"refused\", \"ph\": \"i\", \"pid\": 1, \"tid\": 129,",
        "\"after the first\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": 1, \"tid\": 129,",
        "\"on another queue\", \"cat\": \"kernel\", \"ph\": \"X\", \"pid\": 4, \"tid\": 132,",
        "\"pid\": 1, \"tid\": 130, \"args\": {\"name\": \"queue 1 (overlapping)\"}",
        "\"pid\": 4, \"tid\": 132, \"args\": {\"name\": \"queue 2\"}",
    };
    struct timeline_writer writer = {0};
    timeline_json_open(&writer, 1000000);
    for (size_t index = 0; index < sizeof launches / sizeof *launches; index++)
        timeline_json_add(&writer, &launches[index]);
    timeline_json_close(&writer);
    struct text json = writer.json.text;
    for (size_t index = 0; index < sizeof expected / sizeof *expected; index++)
        cr_expect(strstr(json.data, expected[index]), "%s is not in %s", expected[index], json.data);
    text_free(&json);
}

Test(timeline, a_launch_that_waited_behind_another_queues_does_not_overlap_itself) {
    char path[] = "/tmp/timeline-XXXXXX", text[4096] = "";
    int descriptor = mkstemp(path);
    struct open_launch ended = {.launch = launches[0]};
    timeline_file_open(path, 1000000);
    timeline_file_add(&(struct timed_launch){"before", .queue_serial = 1, .start = 1, .end = 2});
    timeline_file_update(&ended);
    timeline_file_add(&ended.launch);
    timeline_file_close();
    unlink(path);
    cr_assert(read(descriptor, text, sizeof text - 1) > 0);
    cr_expect(strstr(text, "\"dur\": 20.000") && !strstr(text, "overlapping"), "%s", text);
}
