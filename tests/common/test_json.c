// The JSON writer's punctuation and layout.
#include <criterion/criterion.h>

#include "common/json.h"

static char *sample(unsigned lined_depth) {
    struct json json = {.lined_depth = lined_depth};
    json_open_object(&json, NULL);
    json_put_string(&json, "a\"", NULL);
    json_open_array(&json, "none");
    json_close(&json);
    json_open_array(&json, "rows");
    json_open_object(&json, NULL);
    json_put_number(&json, "n", UINT64_MAX);
    json_put_bool(&json, "b", false);
    json_close(&json);
    json_put_spelt(&json, NULL, "%d", -1);
    json_close(&json);
    json_close(&json);
    return json.text.data;
}

Test(json, on_one_line) {
    char *text = sample(0);
    cr_expect_str_eq(text,
                     "{\"a\\\"\": null, \"none\": [], \"rows\": [{\"n\": 18446744073709551615, \"b\": false}, -1]}\n");
    free(text);
}

Test(json, with_a_line_for_each_row) {
    char *text = sample(2);
    cr_expect_str_eq(text, "{\n  \"a\\\"\": null,\n  \"none\": [],\n  \"rows\": [\n"
                           "    {\"n\": 18446744073709551615, \"b\": false},\n    -1\n  ]\n}\n");
    free(text);
}
