// Offers a ROCm to the command of `rocshim run`.
//
// The loader has no place of last resort: LD_LIBRARY_PATH overrides a RUNPATH and the system's libraries, in every
// descendant too. So its variables change only for a program that cannot start as it is. In Python the companion
// steps in instead, after a library has failed to load.
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/plain_path.h"
#include "cli/rocm.h"

#define FOR_COMPANION "_ROCSHIM_RUN_WHEEL"

static bool is_program(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

// The file that execvp will run, by a path that has a slash.
static bool find_program(const char *command, char path[PATH_MAX]) {
    if (strchr(command, '/'))
        return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX && is_program(path);
    for (const char *entry = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";; entry++) {
        int length = (int)strcspn(entry, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s/%s", length, entry, length ? "" : ".", command) < PATH_MAX &&
            is_program(path))
            return true;
        if (!*(entry += length))
            return false;
    }
}

// Only glibc's loader lists libraries when asked to. With any other, or none, the program would really run.
static bool find_loader(const char *program, char loader[PATH_MAX]) {
    int file = open(program, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    GElf_Phdr segment;
    ssize_t length = 0;
    for (int index = 0; length <= 0 && gelf_getphdr(elf, index, &segment); index++)
        if (segment.p_type == PT_INTERP)
            length = pread(file, loader, PATH_MAX - 1, (off_t)segment.p_offset);
    elf_end(elf);
    close(file);
    loader[length > 0 ? length : 0] = '\0';
    return !strcmp(basename(loader), "ld-linux-x86-64.so.2");
}

// What ldd prints. The path is the real one, from which the program's $ORIGIN follows.
static FILE *list_libraries(const char *program, pid_t *child) {
    char loader[PATH_MAX], path[PATH_MAX];
    int ends[2];
    if (!find_loader(program, loader) || !realpath(program, path) || pipe2(ends, O_CLOEXEC))
        return NULL;
    if (!(*child = fork())) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0 &&
            !fcntl(STDOUT_FILENO, F_SETFD, 0) && !setenv("LD_TRACE_LOADED_OBJECTS", "1", true))
            execl(loader, loader, path, NULL);
        _exit(EXIT_TROUBLE);
    }
    close(ends[1]);
    FILE *list = *child > 0 ? fdopen(ends[0], "r") : NULL;
    if (!list)
        close(ends[0]);
    return list;
}

// The wheels keep the runtime in one folder, and rocBLAS, RCCL and the like in another beside it.
static void find_folders(const struct rocm *rocm, glob_t *folders) {
    struct text pattern = {0};
    glob_quote(&pattern, rocm->root, strlen(rocm->root));
    text_printf(&pattern, rocm->from_pip ? "{,/../_rocm_sdk_libraries*}/lib" : "/lib");
    if (!pattern.truncated)
        glob(pattern.data, GLOB_BRACE, NULL, folders);
    text_free(&pattern);
}

static bool find_in(const glob_t *folders, const char *name, char path[PATH_MAX]) {
    for (size_t index = 0; index < folders->gl_pathc; index++)
        if (snprintf(path, PATH_MAX, "%s/%s", folders->gl_pathv[index], name) < PATH_MAX && !access(path, F_OK))
            return true;
    return false;
}

static bool is_runtime(const char *name) {
    return !fnmatch(HIP_LIBRARY "*", name, 0) || !fnmatch("libhsa-runtime64.so.*", name, 0);
}

struct needs {
    struct text missing; // the offered files that the program needs and does not find, each with its NUL
    bool would_hide;     // it finds another file for a name that is offered
    bool has_own_rocm;
};

// A library's line is "\tNAME => PATH (ADDRESS)" or "\tNAME => not found".
static void note_library(char *line, const glob_t *folders, struct needs *needs) {
    char *arrow = strstr(line, " => "), offered[PATH_MAX];
    if (line[0] != '\t' || !arrow)
        return;
    *arrow = '\0';
    char *name = line + 1, *found = arrow + strlen(" => "), *address = strrchr(found, ' ');
    bool is_offered = find_in(folders, name, offered);
    if (address && address[1] == '(') {
        *address = '\0';
        bool is_another = !is_offered || !is_same_file(found, offered);
        needs->would_hide |= is_offered && is_another;
        needs->has_own_rocm |= is_runtime(name) && is_another;
    } else if (is_offered) {
        text_append(&needs->missing, offered, strlen(offered) + 1);
    }
}

// `marks` are the characters that this variable cannot hold.
static bool append_path(const char *variable, const char *marks, const char *given) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", given);
    return (!strpbrk(path, marks) || make_path_plain(path)) && append_to_variable(variable, path);
}

// The folders go on the library path, unless they would hide a library that the program finds elsewhere. Then just
// the missing files are preloaded, which is the second choice because every child loads them too.
static bool supply(const struct needs *needs, const glob_t *folders) {
    const struct text *missing = &needs->missing;
    for (size_t at = 0; needs->would_hide && at < missing->length; at += strlen(missing->data + at) + 1)
        if (!append_path("LD_PRELOAD", " :$", missing->data + at))
            return false;
    for (size_t index = 0; !needs->would_hide && index < folders->gl_pathc; index++)
        if (!append_path("LD_LIBRARY_PATH", ":;$", folders->gl_pathv[index]))
            return false;
    return true;
}

// One release's rocBLAS must not run on another's HIP, though the sonames would let it.
static bool supply_missing(FILE *list, const glob_t *folders) {
    struct needs needs = {0};
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, list) > 0;)
        note_library(line, folders, &needs);
    bool supplied = !needs.missing.length || needs.has_own_rocm || supply(&needs, folders);
    free(line);
    text_free(&needs.missing);
    return supplied;
}

bool rocm_offer(const char *command) {
    char program[PATH_MAX];
    struct rocm rocm;
    unsetenv(FOR_COMPANION);
    if (!find_program(command, program) || !rocm_find(program, &rocm))
        return true;
    if (rocm.from_pip)
        setenv(FOR_COMPANION, rocm.root, true);
    pid_t child;
    FILE *list = list_libraries(program, &child);
    if (!list)
        return true;
    glob_t folders = {0};
    find_folders(&rocm, &folders);
    bool supplied = supply_missing(list, &folders);
    globfree(&folders);
    fclose(list);
    waitpid(child, NULL, 0);
    return supplied;
}
