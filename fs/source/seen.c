#include "fs/source/seen.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "cache/io.h"
#include "fs/source/shard.h"

#define SPOT_BYTES 4096

_Static_assert(sizeof(struct seen) == 320, "stored as it is, and has no padding");

static struct file_id identify(int fd, const struct stat *status)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return (struct file_id){0};
    uint32_t type = (uint32_t)system.f_type;
    switch (type) {
    case 0x65735546:                                   /* FUSE */
    case 0xff534d42:                                   /* CIFS */
    case 0xfe534d42:                                   /* SMB2 */
    case 0x01021997:                                   /* 9P */
    case 0x00004d44:                                   /* FAT */
    case 0x2011bab0:                                   /* exFAT */
        return (struct file_id){0};                    /* these may make numbers up, anew for each mount */
    case 0x00006969:                                   /* NFS */
    case 0x0bd00bd0:                                   /* Lustre */
    case 0x47504653:                                   /* GPFS */
    case 0x00c36400:                                   /* Ceph */
    case 0x19830326:                                   /* BeeGFS */
        return (struct file_id){type, status->st_ino}; /* the server's, while the device is each node's own */
    default:
        return (struct file_id){(uint64_t)status->st_dev << 32 | type, status->st_ino};
    }
}

bool seen_open(struct seen_file *file, const char *path)
{
    file->fd = open_regular(path, &file->status);
    if (file->fd < 0)
        return false;
    file->id = identify(file->fd, &file->status);
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
    return true;
}

bool seen_load(struct store *store, const struct index_header *header, struct seen *out)
{
    size_t size;
    struct seen *stored = store_read_table(store, STORE_SEEN, header->key, &size);
    bool fits = stored && size == sizeof *stored && digest_equal(stored->stamp, header->stamp) &&
                digest_equal(stored->contents, header->contents);
    *out = fits ? *stored : (struct seen){0};
    free(stored);
    return fits;
}

void seen_save(struct store *store, const struct index_header *header, const struct seen *seen)
{
    store_write_table(store, STORE_SEEN, header->key, seen, sizeof *seen);
}

bool seen_covers(const struct seen_file *file)
{
    return file->status.st_size <= (off_t)SEEN_SPOTS * SPOT_BYTES;
}

static bool spot_agrees(const struct seen *seen, const struct seen_file *file, size_t spot)
{
    uint8_t bytes[SPOT_BYTES];
    if (spot > 0 && seen->spots[spot].offset == seen->spots[spot - 1].offset && spot < SEEN_SPOTS - 1)
        return true;
    ssize_t got = read_fully(file->fd, bytes, sizeof bytes, seen->spots[spot].offset);
    return got >= 0 && XXH3_64bits(bytes, (size_t)got) == seen->spots[spot].checksum;
}

enum seen_verdict seen_compare(const struct seen *seen, const struct seen_file *file)
{
    bool same_numbering = false, same_inode = false;
    for (size_t i = 0; i < SEEN_FILES && file->id.numbering; i++) {
        same_numbering |= seen->files[i].numbering == file->id.numbering;
        same_inode |= memcmp(&seen->files[i], &file->id, sizeof file->id) == 0;
    }
    if (same_numbering && !same_inode)
        return SEEN_OTHER;
    /* For a known inode the two ends will do. They tell apart disk images that number their files alike. */
    size_t step = same_inode && !seen_covers(file) ? SEEN_SPOTS - 1 : 1;
    for (size_t spot = 0; spot < SEEN_SPOTS; spot += step)
        if (!spot_agrees(seen, file, spot))
            return SEEN_OTHER;
    return same_inode || !file->id.numbering ? SEEN_BEFORE : SEEN_ELSEWHERE;
}

/* Spots are spread evenly, from the start to the end, where a compressed shard has its checksum. In a large
 * plain shard each ends with a record's checksum, and so stands for the whole record. */
bool seen_take(struct seen *out, const struct seen_file *file, const struct index_header *header,
               struct lazy_file *index)
{
    *out = (struct seen){
        .stamp = header->stamp, .contents = header->contents, .copy_digest = header->copy_digest};
    uint64_t size = (uint64_t)file->status.st_size;
    bool by_record = header->compression == COMPRESSION_NONE && header->records && !seen_covers(file);
    for (size_t spot = 0; spot < SEEN_SPOTS; spot++) {
        uint64_t offset = (size - min_u64(size, SPOT_BYTES)) * spot / (SEEN_SPOTS - 1);
        uint8_t entry[INDEX_PLACE_BYTES], bytes[SPOT_BYTES];
        struct frame_place place = {0};
        if (by_record) {
            uint64_t record = (header->records - 1) * spot / (SEEN_SPOTS - 1);
            if (lazy_file_read(index, entry, sizeof entry, index_entry_at(record)) != sizeof entry)
                return false;
            place = place_of(entry, record);
            offset = max_u64(place.offset + place.size, SPOT_BYTES) - SPOT_BYTES;
        }
        ssize_t got = read_fully(file->fd, bytes, sizeof bytes, offset);
        uint64_t end = place.offset + place.size - offset;
        if (got < 0 || (by_record && (end < FRAME_TRAILER_BYTES || end > (uint64_t)got ||
                                      load_u32(bytes + end - FRAME_TRAILER_BYTES) != place.checksum)))
            return false;
        out->spots[spot].offset = offset;
        out->spots[spot].checksum = XXH3_64bits(bytes, (size_t)got);
    }
    return true;
}

void seen_add_file(struct seen *seen, struct file_id id)
{
    for (size_t i = 0; i < SEEN_FILES; i++)
        if (memcmp(&seen->files[i], &id, sizeof id) == 0)
            return;
    memmove(seen->files + 1, seen->files, sizeof seen->files - sizeof id);
    seen->files[0] = id;
}
