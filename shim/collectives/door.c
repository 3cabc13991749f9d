// An abstract socket through which the first rank hands out the memory that all share.
#include "shim/collectives/door.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MOMENT_MS = 20, ANSWER_MS = 1000, NOBODY = 65534 };

// One byte, with room for a descriptor.
struct parcel {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct door *doors;

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void after_fork(void) { pthread_mutex_unlock(&lock); }

// A child would keep a name taken, and let nobody in.
static void after_fork_in_child(void) {
    for (; doors; doors = doors->next)
        close(doors->socket);
    after_fork();
}

static void watch_forks(void) { pthread_atfork(before_fork, after_fork, after_fork_in_child); }

static int make_socket(struct door *door) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    *door = (struct door){.next = doors, .socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    int error = door->socket < 0 ? errno : 0;
    if (!error)
        doors = door;
    pthread_mutex_unlock(&lock);
    return error;
}

void door_close(struct door *door) {
    pthread_mutex_lock(&lock);
    struct door **link = &doors;
    while (*link && *link != door)
        link = &(*link)->next;
    if (*link) {
        *link = door->next;
        close(door->socket);
    }
    door->is_open = false;
    pthread_mutex_unlock(&lock);
}

static struct msghdr *wrap(struct parcel *parcel) {
    *parcel = (struct parcel){.data = {&parcel->byte, 1}};
    parcel->message = (struct msghdr){.msg_iov = &parcel->data,
                                      .msg_iovlen = 1,
                                      .msg_control = parcel->control,
                                      .msg_controllen = sizeof parcel->control};
    return &parcel->message;
}

static bool stirs_within(int socket, int milliseconds) {
    return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, milliseconds) > 0;
}

// In a user namespace, all who have no id there seem to be `nobody`. The right to signal goes by the true ids.
static bool leads_to_this_user(int socket) {
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 || peer.uid != geteuid())
        return false;
    return peer.uid != NOBODY || (peer.pid > 0 && kill(peer.pid, 0) == 0);
}

static int receive_memory(int socket, int *memory) {
    struct parcel parcel;
    if (!leads_to_this_user(socket))
        return EPERM;
    if (!stirs_within(socket, ANSWER_MS) || recvmsg(socket, wrap(&parcel), MSG_CMSG_CLOEXEC) != 1)
        return EAGAIN;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof *memory))
        return EMFILE; // the kernel drops a descriptor for which there is no room
    memcpy(memory, CMSG_DATA(header), sizeof *memory);
    return 0;
}

static int open_or_knock(struct door *door, const char *name, int *memory) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size =
        offsetof(struct sockaddr_un, sun_path) + 1 + snprintf(address.sun_path + 1, DOOR_NAME_BYTES, "%s", name);
    if (bind(door->socket, (struct sockaddr *)&address, size) == 0) {
        door->is_open = true;
        if (listen(door->socket, SOMAXCONN) != 0)
            return errno;
        return (*memory = memfd_create("rocshim-collectives", MFD_CLOEXEC)) < 0 ? errno : 0;
    }
    if (errno != EADDRINUSE)
        return errno;
    if (connect(door->socket, (struct sockaddr *)&address, size) != 0)
        return errno == ECONNREFUSED ? EAGAIN : errno;
    return receive_memory(door->socket, memory);
}

int door_enter(struct door *door, const char *name, int *memory) {
    int error = make_socket(door);
    if (!error && (error = open_or_knock(door, name, memory)))
        door_close(door);
    return error;
}

void door_admit(const struct door *door, int memory) {
    int guest = stirs_within(door->socket, MOMENT_MS) ? accept4(door->socket, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (guest < 0)
        return;
    struct parcel parcel;
    wrap(&parcel);
    struct cmsghdr *header = (struct cmsghdr *)parcel.control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &memory, sizeof memory);
    if (leads_to_this_user(guest) && sendmsg(guest, &parcel.message, MSG_NOSIGNAL) == 1)
        stirs_within(guest, MOMENT_MS);
    close(guest);
}
