#include "cache/system/kept_descriptor.h"

#include <stdatomic.h>
#include <unistd.h>

#include "cache/system/file.h"

static _Atomic uint64_t kept; /* of the whole process, as its limit is */

int descriptor_keep(_Atomic int *place, int fd)
{
    int none = -1;
    if (fd >= 0 && kept < descriptor_limit() / 4 && atomic_compare_exchange_strong(place, &none, fd))
        kept++;
    return fd;
}

void descriptor_give_back(const _Atomic int *place, int fd)
{
    if (fd < 0 || fd == atomic_load_explicit(place, memory_order_relaxed))
        return;
    int saved = errno;
    close(fd);
    errno = saved;
}

void descriptor_drop(_Atomic int *place)
{
    if (*place < 0)
        return;
    close(*place);
    *place = -1;
    kept--;
}
