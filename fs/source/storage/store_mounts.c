#include "fs/source/storage/store_mounts.h"

#include <mntent.h>
#include <stdio.h>

#include "cache/system/path.h"

static bool is_of_store(const struct mntent *mount)
{
    return strcmp(mount->mnt_type, "fuse.rclone") == 0 || strcmp(mount->mnt_type, "fuse.gcsfuse") == 0 ||
           strcmp(mount->mnt_fsname, "mountpoint-s3") == 0;
}

bool is_on_store_mount(const char *folder)
{
    char line[4 * PATH_MAX];
    struct mntent mount;
    bool found = false;
    FILE *table = setmntent("/proc/self/mounts", "re");
    while (table && getmntent_r(table, &mount, line, sizeof line))
        if (path_within(folder, mount.mnt_dir))
            found = is_of_store(&mount); /* a later mount lies over an earlier one */
    if (table)
        endmntent(table);
    return found;
}
