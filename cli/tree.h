// Lists the files in a folder and behind its symbolic links.
#pragma once

#include "emu/array.h"

struct tree_file {
    char *path;
    uint64_t size;
    int error;     // why it cannot be looked at, or 0
    bool is_named; // it is the root itself
    bool is_alias; // a link to a file that is listed before it
};

struct tree {
    ARRAY(struct tree_file) files;
    void *seen;
    bool out_of_memory;
};

// Fills an empty tree: the files by name, and then what links lead to. No folder is entered twice.
void tree_list(struct tree *tree, const char *root);
bool tree_has(const struct tree *tree, const char *path);
void tree_free(struct tree *tree);
