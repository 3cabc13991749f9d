// Text buffers, escaping, and output that cannot harm its process.
#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/output.h"

Test(text, fixed_storage_truncates) {
    char storage[8];
    struct text text = text_in(storage, sizeof storage);
    text_printf(&text, "%d", 1234);
    text_printf(&text, "%s", "56789");
    text_append(&text, "x", 1);
    cr_expect(text.truncated);
    cr_expect_str_eq(storage, "1234567");
}

Test(text, heap_storage_grows) {
    struct text text = {0};
    text_printf(&text, "%5000d|", 1);
    cr_expect(text.length == 5001 && !text.truncated);
    cr_expect_str_eq(text.data + 4998, " 1|");
    text_free(&text);
}

Test(text, escaping) {
    const char *name = "a\"\\\n\x1b[2J\u00e9\xff\xc0\x80\u2028";
    struct text log = {0}, json = {0};
    text_escape(&log, name);
    text_json_string(&json, name);
    cr_expect_str_eq(log.data, "a\"\\\\x0a\\x1b[2J\u00e9\\xff\\xc0\\x80\\xe2\\x80\\xa8");
    cr_expect_str_eq(json.data, "\"a\\\"\\\\\\u000a\\u001b[2J\u00e9\\ufffd\\ufffd\\ufffd\\u2028\"");
    text_free(&log);
    text_free(&json);
}

Test(output, path_patterns) {
    char storage[64], expected[64];
    struct text path = text_in(storage, sizeof storage);
    output_expand_path(&path, "a%p%%p%x%");
    snprintf(expected, sizeof expected, "a%d%%p%%x%%", getpid());
    cr_expect_str_eq(storage, expected);
}

Test(output, failures_raise_no_signal_and_keep_errno) {
    int ends[2], file = fileno(tmpfile());
    cr_assert_eq(pipe(ends), 0);
    close(ends[0]);
    errno = EDOM;
    int broken = output_write(ends[1], "x", 1), full = output_to_file("/dev/full", O_APPEND, "x", 1), after = errno;
    cr_expect(broken == EPIPE && full == ENOSPC && after == EDOM);

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    int limited = output_write(file, "x", 1);
    setrlimit(RLIMIT_FSIZE, &before);
    cr_expect_eq(limited, EFBIG);
}

static void say(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cr_assert_eq(output_line(path, "p: ", format, arguments), 0);
    va_end(arguments);
}

Test(output, a_long_line_keeps_both_ends) {
    char path[] = "/tmp/rocshim-line-XXXXXX", line[2 * PIPE_BUF] = {0};
    int file = mkstemp(path);
    say(path, "kernel\n%9000d: cause", 1);
    ssize_t length = read(file, line, sizeof line - 1);
    unlink(path);
    cr_assert(length > 4000 && length <= PIPE_BUF);
    cr_expect_eq(strncmp(line, "p: kernel\\x0a ", 14), 0);
    cr_expect_str_eq(line + length - 9, "1: cause\n");
}
