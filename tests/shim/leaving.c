// usage: leaving CODE_OBJECT LAUNCHES WAY
// Spills that many launches of $KERNEL, or else of `mirror`, and then leaves in that way. After `main` it prints its
// peak memory. $ROOM limits the size of files. With `wait` it waits for its input to close.
#include <fcntl.h>
#include <hip/hip_runtime_api.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void leave_at_once(int number) { _exit(number != SIGTERM); }

// Standard output becomes a full pipe that nobody reads.
static void block_output(void) {
    int ends[2];
    if (pipe(ends) || dup2(ends[1], STDOUT_FILENO) < 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK))
        abort();
    while (write(ends[1], "x", 1) > 0)
        continue;
    fcntl(ends[1], F_SETFL, 0);
}

static int launch(const char *path, int count) {
    hipModule_t module;
    hipFunction_t function;
    void *out;
    unsigned words = 96 * 256, seed = 1;
    const char *name = getenv("KERNEL") ? getenv("KERNEL") : "mirror";
    if (hipModuleLoad(&module, path) || hipModuleGetFunction(&function, module, name) || hipMalloc(&out, 4096))
        return 1;
    for (int index = 0; index < count; index++) {
        if (hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 4 * words, NULL, (void *[]){&out, &words, &seed}, NULL))
            return 1;
        if (!index && getenv("ROOM")) // once ROCm has made its own files
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){strtol(getenv("ROOM"), NULL, 10), RLIM_INFINITY});
    }
    return hipDeviceSynchronize();
}

__attribute__((destructor)) static void print_peak_memory(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r"); // getrusage would count the parent's peak too
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6))
            printf("%ld\n", strtol(line + 6, NULL, 10) * 1024);
    if (status)
        fclose(status);
    fflush(stdout);
}

int main(int count, char **words) {
    if (count != 4 || launch(words[1], (int)strtol(words[2], NULL, 10)))
        return 2;
    const char *way = words[3];
    if (!fork())
        _exit(0); // which must leave the parent's files alone
    wait(NULL);
    if (!strcmp(way, "wait"))
        puts("waiting"), fflush(stdout), getchar();
    if (!strcmp(way, "_exit"))
        _exit(0);
    if (!strcmp(way, "blocked"))
        block_output(), signal(SIGTERM, leave_at_once), raise(SIGTERM);
    if (!strcmp(way, "quick_exit"))
        quick_exit(0);
    if (!strcmp(way, "handler"))
        signal(SIGTERM, leave_at_once), raise(SIGTERM);
    if (!strcmp(way, "killed"))
        raise(SIGKILL);
    return 0;
}
