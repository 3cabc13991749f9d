#include "cli/tree.h"

#include <errno.h>
#include <fts.h>
#include <search.h>
#include <sys/stat.h>

struct identity {
    dev_t device;
    ino_t inode;
};

typedef ARRAY(char *) link_list;

static int by_identity(const void *left, const void *right) { return memcmp(left, right, sizeof(struct identity)); }
static int by_name(const FTSENT **left, const FTSENT **right) { return strcmp((*left)->fts_name, (*right)->fts_name); }

static bool is_new(struct tree *tree, const struct stat *status) {
    struct identity *identity = malloc(sizeof *identity), **stored = NULL;
    if (identity) {
        *identity = (struct identity){status->st_dev, status->st_ino};
        stored = (struct identity **)tsearch(identity, &tree->seen, by_identity);
    }
    tree->out_of_memory |= !stored;
    if (stored && *stored == identity)
        return true;
    free(identity);
    return false;
}

static void add(struct tree *tree, const char *path, struct tree_file file) {
    if (!(file.path = strdup(path)) || !ARRAY_PUSH(&tree->files, file)) {
        free(file.path);
        tree->out_of_memory = true;
    }
}

static void postpone(struct tree *tree, link_list *links, const char *path) {
    char *copy = strdup(path);
    if (!copy || !ARRAY_PUSH(links, copy)) {
        free(copy);
        tree->out_of_memory = true;
    }
}

// Pipes, sockets and devices hold no code, and count only when they are named.
static void list_from(struct tree *tree, const char *start, bool is_root, link_list *links) {
    struct stat status;
    bool exists = !stat(start, &status);
    FTS *walk =
        exists ? fts_open((char *[]){(char *)start, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name) : NULL;
    if (!walk) {
        add(tree, start, (struct tree_file){.error = errno});
        return;
    }
    for (FTSENT *entry; (entry = fts_read(walk));) {
        bool is_start = entry->fts_level == FTS_ROOTLEVEL;
        struct tree_file file = {.is_named = is_start && is_root};
        switch (entry->fts_info) {
        case FTS_D:
            if (!is_new(tree, entry->fts_statp))
                fts_set(walk, entry, FTS_SKIP);
            continue;
        case FTS_SL: postpone(tree, links, entry->fts_path); continue;
        case FTS_F:
            file.size = entry->fts_statp->st_size;
            file.is_alias = !is_new(tree, entry->fts_statp) && is_start;
            break;
        case FTS_DNR:
        case FTS_ERR:
        case FTS_NS: file.error = entry->fts_errno; break;
        default:
            if (!file.is_named || entry->fts_info == FTS_DP)
                continue;
        }
        add(tree, entry->fts_path, file);
    }
    if (errno)
        add(tree, start, (struct tree_file){.error = errno});
    fts_close(walk);
}

// Links come last, so that a file with several names is listed under its real one.
void tree_list(struct tree *tree, const char *root) {
    link_list links = {0};
    list_from(tree, root, true, &links);
    for (size_t index = 0; index < links.count; index++) {
        list_from(tree, links.items[index], false, &links);
        free(links.items[index]);
    }
    free((void *)links.items);
}

bool tree_has(const struct tree *tree, const char *path) {
    struct stat status;
    return !stat(path, &status) && tfind(&(struct identity){status.st_dev, status.st_ino}, &tree->seen, by_identity);
}

void tree_free(struct tree *tree) {
    for (size_t index = 0; index < tree->files.count; index++)
        free(tree->files.items[index].path);
    free(tree->files.items);
    tdestroy(tree->seen, free);
}
