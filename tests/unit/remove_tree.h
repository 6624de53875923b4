/* Clearing away a test's scratch folder. */
#ifndef FEEDFS_TESTS_UNIT_REMOVE_TREE_H
#define FEEDFS_TESTS_UNIT_REMOVE_TREE_H

#include <ftw.h>
#include <stdio.h>

static inline int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* Returns 0 if all of it went. */
static inline int remove_tree(const char *folder)
{
    return nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

#endif
