/* Descriptors that threads share, each in a place that starts as -1. They are kept open up to a quarter of
 * the process's limit. Past that, a file is opened for each use. */
#ifndef FEEDFS_CACHE_SYSTEM_KEPT_DESCRIPTOR_H
#define FEEDFS_CACHE_SYSTEM_KEPT_DESCRIPTOR_H

/* Puts `fd` into its place if that is empty and there is room. Returns `fd`, which may be -1. */
int descriptor_keep(_Atomic int *place, int fd);

/* Closes `fd` unless it is the kept one or -1. Leaves errno as it is. */
void descriptor_give_back(const _Atomic int *place, int fd);

/* No thread may be using it. */
void descriptor_drop(_Atomic int *place);

#endif
