// Writes that cannot harm the host process.
#include "common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/typed.h"

static int write_all(int descriptor, off_t offset, const char *bytes, size_t length) {
    while (length) {
        ssize_t written = offset < 0 ? write(descriptor, bytes, length) : pwrite(descriptor, bytes, length, offset);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return written ? errno : EIO;
        bytes += written;
        length -= written;
        offset += offset < 0 ? 0 : written;
    }
    return 0;
}

// A closed pipe and a file size limit each raise a signal that would end the process. It is held back and taken.
int output_write_at(int descriptor, off_t offset, const char *bytes, size_t length) {
    int saved_errno = errno;
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    int error = write_all(descriptor, offset, bytes, length);
    if (error == EPIPE || error == EFBIG) {
        sigdelset(&fatal, error == EPIPE ? SIGXFSZ : SIGPIPE);
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = saved_errno;
    return error;
}

int output_write(int descriptor, const char *bytes, size_t length) {
    return output_write_at(descriptor, -1, bytes, length);
}

void output_expand_path(struct text *path, const char *pattern) {
    for (; *pattern; pattern++) {
        if (pattern[0] == '%' && pattern[1] == 'p') {
            text_printf(path, "%d", getpid());
            pattern++;
        } else {
            text_append(path, pattern, 1);
            pattern += pattern[0] == '%' && pattern[1] == '%';
        }
    }
}

void output_quote_path(struct text *pattern, const char *path) {
    for (; *path; path++)
        text_append(pattern, *path == '%' ? "%%" : path, *path == '%' ? 2 : 1);
}

// Opened by name, a stream that goes to a file would have a position of its own, and the two writers would collide.
int output_stream(const char *pattern) {
    if (list_holds("/dev/stdout /dev/fd/1 /proc/self/fd/1", " ", pattern))
        return STDOUT_FILENO;
    return list_holds("/dev/stderr /dev/fd/2 /proc/self/fd/2", " ", pattern) ? STDERR_FILENO : -1;
}

// A pipe keeps only PIPE_BUF bytes together, so longer writers take turns. This lock belongs to the process, and so
// holds among those that inherited one descriptor.
static int write_together(int descriptor, const char *bytes, size_t length) {
    bool locked = length > PIPE_BUF && !fcntl(descriptor, F_SETLKW, &(struct flock){.l_type = F_WRLCK});
    int error = output_write(descriptor, bytes, length);
    if (locked)
        fcntl(descriptor, F_SETLK, &(struct flock){.l_type = F_UNLCK});
    return error;
}

static int write_to_path(const char *pattern, int mode, const char *bytes, size_t length) {
    char storage[PATH_MAX];
    struct text path = text_in(storage, sizeof storage);
    output_expand_path(&path, pattern);
    if (path.truncated)
        return ENAMETOOLONG;
    // O_NONBLOCK keeps a named pipe with no reader from hanging the open.
    int descriptor = open(path.data, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK | mode, 0666);
    if (descriptor < 0)
        return errno;
    fcntl(descriptor, F_SETFL, mode & O_APPEND);
    int error = write_together(descriptor, bytes, length);
    close(descriptor);
    return error;
}

int output_to_file(const char *pattern, int mode, const char *bytes, size_t length) {
    int saved_errno = errno, stream = output_stream(pattern);
    int error = stream < 0 ? write_to_path(pattern, mode, bytes, length) : write_together(stream, bytes, length);
    errno = saved_errno;
    return error;
}

static size_t character_start(const char *data, size_t offset) {
    while (offset && (data[offset] & 0xc0) == 0x80)
        offset--;
    return offset;
}

// The end of a message holds its cause, and the middle of a long one is a kernel's name.
static void append_shortened(struct text *line, const struct text *message) {
    size_t room = line->capacity - line->length - sizeof "...\n" - 4;
    if (message->length <= room) {
        text_append(line, message->data, message->length);
        return;
    }
    size_t tail = character_start(message->data, message->length - room / 2);
    text_append(line, message->data, character_start(message->data, room / 2));
    text_printf(line, "...%s", message->data + tail);
}

int output_line(const char *pattern, const char *prefix, const char *format, va_list arguments) {
    int saved_errno = errno;
    char storage[PIPE_BUF];
    struct text raw = {0}, escaped = {0}, line = text_in(storage, sizeof storage);
    text_vprintf(&raw, format, arguments);
    text_escape(&escaped, raw.data ? raw.data : format);
    text_printf(&line, "%s", prefix);
    if (escaped.data)
        append_shortened(&line, &escaped);
    text_append(&line, "\n", 1);
    text_free(&raw);
    text_free(&escaped);
    errno = saved_errno;
    return pattern ? output_to_file(pattern, O_APPEND, line.data, line.length)
                   : output_write(STDERR_FILENO, line.data, line.length);
}
