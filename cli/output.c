// Messages, and text that is safe to print.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/progress.h"
#include "common/output.h"

int complain(const char *format, ...) {
    progress_hide();
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    output_line(NULL, "rocshim: ", format, arguments);
    va_end(arguments);
    return EXIT_TROUBLE;
}

void put_escaped(const char *string) {
    struct text text = {0};
    text_escape(&text, string);
    if (text.data)
        fputs(text.data, stdout);
    text_free(&text);
}

void json_print(struct json *json) {
    if (json->text.truncated)
        exit(complain("out of memory"));
    if (json->text.data)
        fputs(json->text.data, stdout);
    text_free(&json->text);
}

struct size_text size_text(uint64_t bytes) {
    struct size_text result;
    bool whole = bytes && bytes % 1024 == 0;
    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", whole ? bytes / 1024 : bytes, whole ? "K" : "");
    return result;
}

void glob_quote(struct text *pattern, const char *bytes, size_t length) {
    for (size_t index = 0; index < length; index++)
        text_printf(pattern, "%s%c", strchr("\\*?[{},", bytes[index]) ? "\\" : "", bytes[index]);
}

bool is_same_file(const char *left, const char *right) {
    struct stat a, b;
    return !stat(left, &a) && !stat(right, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
