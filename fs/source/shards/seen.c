#include "fs/source/shards/seen.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "cache/system/file.h"
#include "fs/source/shards/state.h"

#define SPOT_BYTES 4096
#define ONE_READ_BYTES (256 << 10) /* on slow storage, cheaper than several spots */

_Static_assert(sizeof(struct seen) == 320, "stored as it is, and has no padding");

static struct file_id identify(int fd, const struct stat *status)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return (struct file_id){0};
    uint32_t type = (uint32_t)system.f_type;
    switch (type) {
    case 0x65735546:                /* FUSE */
    case 0xff534d42:                /* CIFS */
    case 0xfe534d42:                /* SMB2 */
    case 0x01021997:                /* 9P */
    case 0x00004d44:                /* FAT */
    case 0x2011bab0:                /* exFAT */
        return (struct file_id){0}; /* these may make numbers up, anew for each mount */
    case 0x00006969:                /* NFS */
    case 0x0bd00bd0:                /* Lustre */
    case 0x47504653:                /* GPFS */
    case 0x00c36400:                /* Ceph */
    case 0x19830326:                /* BeeGFS */
        return (struct file_id){type,
                                status->st_ino}; /* the inode is the server's, but st_dev differs by node */
    default:
        return (struct file_id){(uint64_t)status->st_dev << 32 | type, status->st_ino};
    }
}

bool seen_open(struct seen_file *file, struct input_place place)
{
    file->id = (struct file_id){0};
    if (!input_open(&file->input, place, NULL))
        return false;
    file->input.flags = 0;
    if (far_is_object(place.far))
        return true;
    file->id = identify(file->input.fd, &file->input.status);
    if (!place.held)
        posix_fadvise(file->input.fd, 0, 0, POSIX_FADV_RANDOM);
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
    return file->input.size <= (uint64_t)SEEN_SPOTS * SPOT_BYTES;
}

/* A mount of a store fetches megabytes for any spot but the last. */
static bool has_one_spot(const struct seen_file *file)
{
    return file->input.far && !seen_covers(file);
}

struct spot_reader {
    struct input *input;
    uint8_t *whole; /* NULL unless the file is small */
    size_t size;
    uint8_t spot[SPOT_BYTES];
};

/* The caller frees `whole`. */
static void spots_begin(struct spot_reader *reader, struct input *input, bool wants_all)
{
    reader->input = input;
    reader->size = input->size;
    reader->whole = wants_all && reader->size <= ONE_READ_BYTES ? malloc(reader->size + 1) : NULL;
    if (reader->whole && input_read(input, reader->whole, reader->size, 0) != (ssize_t)reader->size) {
        free(reader->whole);
        reader->whole = NULL;
    }
}

/* Its data is NULL if the read fails. */
static struct slice spot_at(struct spot_reader *reader, uint64_t offset)
{
    if (reader->whole && offset <= reader->size)
        return (struct slice){reader->whole + offset, min_u64(SPOT_BYTES, reader->size - offset)};
    ssize_t got = input_read(reader->input, reader->spot, SPOT_BYTES, offset);
    return got < 0 ? (struct slice){0} : (struct slice){reader->spot, (size_t)got};
}

/* Compares every `step`th spot, from the last. */
static bool spots_agree(const struct seen *seen, const struct seen_file *file, int step)
{
    struct spot_reader reader;
    struct input original = {.fd = file->input.fd, .size = file->input.size}; /* not its local copy */
    spots_begin(&reader, &original, step == 1);
    bool agree = true;
    for (int i = SEEN_SPOTS - 1; i >= 0 && agree; i -= step) {
        struct slice spot = spot_at(&reader, seen->spots[i].offset);
        agree = spot.data && XXH3_64bits(spot.data, spot.size) == seen->spots[i].checksum;
    }
    free(reader.whole);
    return agree;
}

enum seen_verdict seen_compare(const struct seen *seen, const struct seen_file *file, bool hurry)
{
    if (far_is_object(file->input.far))
        return SEEN_BEFORE;
    bool same_numbering = false, same_inode = false;
    for (size_t i = 0; i < SEEN_FILES; i++) {
        same_numbering |= seen->files[i].numbering == file->id.numbering;
        same_inode |= memcmp(&seen->files[i], &file->id, sizeof file->id) == 0;
    }
    bool is_known = same_inode || !file->id.numbering; /* or there is no inode to go by */
    bool all_spots = !hurry || !is_known || seen_covers(file);
    int step = all_spots ? 1 : SEEN_SPOTS - 1;
    if (has_one_spot(file))
        step = SEEN_SPOTS;
    if ((same_numbering && !is_known) || !spots_agree(seen, file, step))
        return SEEN_OTHER;
    return is_known ? SEEN_BEFORE : SEEN_ELSEWHERE;
}

/* Spots are spread evenly, from the start to the end, where a compressed shard has its checksum. In a large
 * plain shard each ends with a record's checksum, and so stands for the whole record. */
bool seen_take(struct seen *out, struct seen_file *file, const struct index_header *header,
               struct lazy_file *index)
{
    *out = (struct seen){
        .stamp = header->stamp, .contents = header->contents, .copy_digest = header->copy_digest};
    if (far_is_object(file->input.far))
        return true;
    uint64_t size = file->input.size;
    bool by_record = header->compression == COMPRESSION_NONE && header->records && !seen_covers(file);
    struct spot_reader reader;
    spots_begin(&reader, &file->input, true);
    size_t i = 0;
    for (; i < SEEN_SPOTS; i++) {
        if (i > 0 && has_one_spot(file)) {
            out->spots[i] = out->spots[0];
            continue;
        }
        uint64_t nth = has_one_spot(file) ? SEEN_SPOTS - 1 : i;
        uint64_t end =
            size - saturating_difference(size, SPOT_BYTES) * (SEEN_SPOTS - 1 - nth) / (SEEN_SPOTS - 1);
        struct frame_place place = {0};
        if (by_record) {
            uint64_t record = (header->records - 1) * nth / (SEEN_SPOTS - 1);
            uint8_t entry[INDEX_PLACE_BYTES];
            if (lazy_file_read(index, entry, sizeof entry, index_entry_at(record)) != sizeof entry)
                break;
            place = place_of(entry, record);
            end = place.offset + place.size;
        }
        uint64_t offset = saturating_difference(end, SPOT_BYTES), ends_at = end - offset;
        struct slice spot = spot_at(&reader, offset);
        if (!spot.data ||
            (by_record && (ends_at < FRAME_TRAILER_BYTES || ends_at > spot.size ||
                           load_u32(spot.data + ends_at - FRAME_TRAILER_BYTES) != place.checksum)))
            break;
        out->spots[i].offset = offset;
        out->spots[i].checksum = XXH3_64bits(spot.data, spot.size);
    }
    free(reader.whole);
    return i == SEEN_SPOTS;
}

void seen_add_file(struct seen *seen, struct file_id id)
{
    for (size_t i = 0; i < SEEN_FILES; i++)
        if (memcmp(&seen->files[i], &id, sizeof id) == 0)
            return;
    memmove(seen->files + 1, seen->files, sizeof seen->files - sizeof id);
    seen->files[0] = id;
}
